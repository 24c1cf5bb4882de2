//! What a tool knows of the call that it is performing.

use std::fmt;

use tokio_util::sync::CancellationToken;

use super::identity::Identity;

/// One call of a tool: its id, and whether its caller still wants the result.
#[derive(Clone)]
pub struct CallContext {
    id: String,
    cancellation: CancellationToken,
    identity: Identity,
}

impl fmt::Debug for CallContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallContext").field("id", &self.id).finish_non_exhaustive()
    }
}

impl CallContext {
    pub(super) fn new(id: String, cancellation: CancellationToken, identity: Identity) -> Self {
        Self { id, cancellation, identity }
    }

    /// A context that is never cancelled, for calling a tool outside a run, as in a test.
    pub fn detached(id: impl Into<String>) -> Self {
        Self::new(id.into(), CancellationToken::new(), Identity::default())
    }

    /// With reckon's own loop, this is the `call_id` of the call's events.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// Waits until the call is cancelled. A clone of the context can wait in a task of its own.
    pub async fn cancelled(&self) {
        self.cancellation.cancelled().await;
    }

    pub(super) fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(crate) fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }
}
