//! What all connections of a run have in common.

use std::sync::OnceLock;

use crate::event::EventKind;
use crate::process::Supervisor;

pub(crate) struct Shared {
    pub(super) supervisor: Supervisor,
    /// The workspace, as a URL.
    pub(super) root: Option<String>,
    pub(super) listener: OnceLock<Box<dyn Fn(EventKind) + Send + Sync>>,
}

impl Shared {
    pub(super) fn tell(&self, event: EventKind) {
        if let Some(listener) = self.listener.get() {
            listener(event);
        }
    }
}
