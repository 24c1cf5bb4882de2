//! The messages that steer a task, as the API takes and shows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Problem, ProblemKind};
use super::task::{Steering, Task};
use crate::event::now_ms;
use crate::workflow::Stage;

const MAX_MESSAGES: usize = 20;
const MAX_CHARACTERS: usize = 4000;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSteering {
    #[schemars(length(min = 1, max = MAX_CHARACTERS), example = &"Leave the old API as it is.")]
    pub(crate) message: String,
}

impl Task {
    pub(super) fn add_steering(&mut self, message: String, user: String) -> Result<(), Problem> {
        if message.trim().is_empty() || message.chars().count() > MAX_CHARACTERS {
            let why = format!("`message` must have from 1 to {MAX_CHARACTERS} characters");
            return Err(ProblemKind::Invalid.because(why));
        }
        if !self.status.is_active() || self.cancel_requested || self.stage >= Some(Stage::Verified)
        {
            let why = "the task's agent has finished, and so would not hear the message";
            return Err(ProblemKind::Conflict.because(why));
        }
        if self.steering.len() == MAX_MESSAGES {
            let why = format!("the task has had {MAX_MESSAGES} messages, which is the limit");
            return Err(ProblemKind::Conflict.because(why));
        }
        self.steering.push(Steering { message, user, sent_at: now_ms(), heard: false });
        Ok(())
    }

    pub(super) fn steering_messages(&self) -> Vec<String> {
        self.steering.iter().map(|steering| steering.message.clone()).collect()
    }
}
