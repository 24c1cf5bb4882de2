//! What the caller holds of a run that has started.

use super::recorder::EventReceiver;
use super::{Canceller, Steerer};
use crate::environment::Secrets;
use crate::event::{Event, EventKind, Failure, FailureKind, Outcome};
use crate::journal::{Inbox, RunFolder, SteerError};

/// A run that has started. It pauses if its events go unread, and is cancelled if it is dropped.
pub struct Run {
    id: String,
    events: EventReceiver,
    canceller: Canceller,
    inbox: Inbox,
    outcome: Option<Outcome>,
    pub(crate) secrets: Secrets,
}

impl Run {
    pub(super) fn new(
        folder: &RunFolder,
        events: EventReceiver,
        canceller: Canceller,
        secrets: Secrets,
    ) -> Self {
        Self {
            id: folder.id.clone(),
            inbox: Inbox::of(folder),
            events,
            canceller,
            outcome: None,
            secrets,
        }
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

    /// Gives the agent a message at its next step, and interrupts no call.
    pub fn steer(&self, message: &str) -> Result<(), SteerError> {
        self.steerer().steer(message)
    }

    /// A way to steer the run from elsewhere.
    pub fn steerer(&self) -> Steerer {
        Steerer { inbox: self.inbox.clone(), secrets: self.secrets.clone() }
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
