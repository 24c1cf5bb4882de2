//! What the caller holds of a run that has started.

use std::sync::{Arc, OnceLock};

use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

use super::RunBuilder;
use crate::config::AgentConfig;
use crate::environment::Secrets;
use crate::event::{Event, EventKind, Failure, FailureKind, Outcome, Status};

/// A run that has started. It pauses if its events go unread, and is cancelled if it is dropped.
pub struct Run {
    id: String,
    events: Receiver<Event>,
    canceller: Canceller,
    outcome: Option<Outcome>,
    pub(crate) secrets: Secrets,
}

impl Run {
    /// Describes a run in the current folder, with this process's variables and default limits.
    pub fn builder(agent: AgentConfig, prompt: impl Into<String>) -> RunBuilder {
        RunBuilder::new(agent, prompt.into())
    }

    pub(super) fn new(
        id: String,
        events: Receiver<Event>,
        canceller: Canceller,
        secrets: Secrets,
    ) -> Self {
        Self { id, events, canceller, outcome: None, secrets }
    }

    /// The id that events carry, and that `reckon runs show` takes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The next event, or `None` after `run_finished`.
    pub async fn next_event(&mut self) -> Option<Event> {
        if self.outcome.is_some() {
            return None;
        }
        let event = self.events.recv().await?;
        if let EventKind::RunFinished(outcome) = &event.kind {
            self.outcome = Some(outcome.clone());
        }
        Some(event)
    }

    /// A way to cancel the run from elsewhere.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Passes over the remaining events, and says how the run ended.
    pub async fn wait(mut self) -> Outcome {
        while self.next_event().await.is_some() {}
        let lost = || {
            Outcome::of(Err(Failure::new(
                FailureKind::Internal,
                "the runtime was shut down during the run",
            )))
        };
        self.outcome.take().unwrap_or_else(lost)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.canceller.token.cancel();
    }
}

/// Cancels a run, which then stops its children and ends as `cancelled`.
#[derive(Clone, Debug)]
pub struct Canceller {
    token: CancellationToken,
    exit_code: Arc<OnceLock<u8>>,
}

impl Canceller {
    pub(crate) fn new() -> Self {
        Self { token: CancellationToken::new(), exit_code: Arc::default() }
    }

    /// Cancelled with this one, and not the other way round.
    pub(crate) fn child(&self) -> Self {
        Self { token: self.token.child_token(), exit_code: Arc::clone(&self.exit_code) }
    }

    pub fn cancel(&self) {
        self.cancel_with(Status::Cancelled.exit_code());
    }

    pub(crate) fn cancel_with(&self, exit_code: u8) {
        let _ = self.exit_code.set(exit_code);
        self.token.cancel();
    }

    pub(crate) fn exit_code(&self) -> Option<u8> {
        self.exit_code.get().copied()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.token.is_cancelled()
    }

    pub(crate) async fn cancelled(&self) {
        self.token.cancelled().await;
    }
}
