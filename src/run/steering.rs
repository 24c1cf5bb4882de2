//! Correcting a run while it goes on.

use std::sync::Arc;

use crate::environment::{Environment, Secrets};
use crate::journal::{Inbox, RunFolder, Standing, SteerError};
use crate::run::StartError;

/// Where no sandbox keeps a run's commands from its inbox, they have the run's id in this.
pub(super) const OWN_RUN: &str = "RECKON_INTERNAL_RUN";

/// Gives all the messages so far for a job or for several tries. Each of their runs hears them all.
pub(crate) type SharedSteering = Arc<dyn Fn() -> Vec<String> + Send + Sync>;

/// Sends messages to a run that is going.
#[derive(Clone)]
pub struct Steerer {
    pub(super) inbox: Inbox,
    pub(super) secrets: Secrets,
}

impl Steerer {
    /// Stores `message`, and returns at once. The agent gets it at its next step.
    pub fn steer(&self, message: &str) -> Result<(), SteerError> {
        self.inbox.post(&self.secrets.mask(message))
    }
}

/// Steers the run of another process.
pub(crate) fn steer(run: &RunFolder, message: &str, env: &Environment) -> Result<(), StartError> {
    let id = &run.id;
    if env.get(OWN_RUN) == Some(id) {
        return Err(StartError::usage("a run's own commands cannot steer it"));
    }
    if !matches!(run.standing(), Standing::Running) {
        return Err(StartError::usage(format!(
            "run {id} is not going; give it a follow-up with: reckon resume {id} MESSAGE"
        )));
    }
    let steerer = Steerer { inbox: Inbox::of(run), secrets: Secrets::new([], env.texts()) };
    steerer.steer(message).map_err(|error| StartError::usage(format!("run {id}: {error}")))
}
