//! Stopping a run from outside.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use crate::event::Status;

/// Cancels a run, which then stops its children and ends as `cancelled`.
#[derive(Clone, Debug)]
pub struct Canceller {
    token: CancellationToken,
    exit_code: Arc<OnceLock<u8>>,
    parent: Option<Box<Self>>,
}

impl Canceller {
    pub(crate) fn new() -> Self {
        Self { token: CancellationToken::new(), exit_code: Arc::default(), parent: None }
    }

    /// Cancelled with this one, and not the other way round.
    pub(crate) fn child(&self) -> Self {
        Self {
            token: self.token.child_token(),
            exit_code: Arc::default(),
            parent: Some(Box::new(self.clone())),
        }
    }

    pub fn cancel(&self) {
        self.cancel_with(Status::Cancelled.exit_code());
    }

    /// The first exit code that is given stays.
    pub(crate) fn cancel_with(&self, exit_code: u8) {
        let _ = self.exit_code.set(exit_code);
        self.token.cancel();
    }

    /// `None` until this one or a parent is cancelled.
    pub(crate) fn exit_code(&self) -> Option<u8> {
        let inherited = self.parent.as_ref().and_then(|parent| parent.exit_code());
        inherited.or(self.exit_code.get().copied())
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    pub(crate) async fn cancelled(&self) {
        self.token.cancelled().await;
    }

    pub(super) fn token(&self) -> &CancellationToken {
        &self.token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cancellation_goes_down_and_never_up() {
        let parent = Canceller::new();
        let first = parent.child();
        let second = parent.child();
        first.cancel();
        assert_eq!((parent.is_cancelled(), parent.exit_code()), (false, None));
        parent.cancel_with(130);
        assert_eq!((second.is_cancelled(), second.exit_code()), (true, Some(130)));
    }
}
