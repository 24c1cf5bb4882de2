//! What the caller holds of a run that has started.

use super::Canceller;
use super::recorder::EventReceiver;
use crate::environment::Secrets;
use crate::event::{Event, EventKind, Failure, FailureKind, Outcome};

/// A run that has started. It pauses if its events go unread, and is cancelled if it is dropped.
pub struct Run {
    id: String,
    events: EventReceiver,
    canceller: Canceller,
    outcome: Option<Outcome>,
    pub(crate) secrets: Secrets,
}

impl Run {
    pub(super) fn new(
        id: String,
        events: EventReceiver,
        canceller: Canceller,
        secrets: Secrets,
    ) -> Self {
        Self { id, events, canceller, outcome: None, secrets }
    }

    /// The id that events carry, and that [`Run::resume`] and `reckon runs show` take.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The next event, or `None` after `run_finished`.
    pub async fn next_event(&mut self) -> Option<Event> {
        if self.outcome.is_some() {
            return None;
        }
        let event = self.events.receive().await?;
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
        self.outcome.take().unwrap_or_else(|| {
            let why = "the runtime was shut down during the run";
            Outcome::of(Err(Failure::new(FailureKind::Internal, why)))
        })
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.canceller.cancel();
    }
}
