//! The end of what the running command has printed, for a front that shows it meanwhile.

use std::sync::Arc;

use parking_lot::Mutex;

/// It is masked, and empty while no command runs.
#[derive(Clone, Default)]
pub(crate) struct LiveOutput(Arc<Mutex<String>>);

/// Empties it when dropped.
pub(super) struct Showing<'a>(&'a LiveOutput);

impl LiveOutput {
    pub(super) const BYTES: usize = 2000;

    pub(crate) fn text(&self) -> String {
        self.0.lock().clone()
    }

    pub(super) fn show(&self) -> Showing<'_> {
        Showing(self)
    }
}

impl Showing<'_> {
    pub(super) fn set(&self, text: String) {
        *self.0.0.lock() = text;
    }
}

impl Drop for Showing<'_> {
    fn drop(&mut self) {
        self.set(String::new());
    }
}
