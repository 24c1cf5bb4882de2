//! Whether a final answer is what was asked for, and what to tell the agent if it is not.

use std::sync::Arc;

use crate::event::{Failure, FailureKind};
use crate::journal::Purpose;
use crate::model::OutputSchema;
use crate::runners::Message;

/// How often an answer is sent back before its rejection ends the turn.
pub(crate) const MAX_ANSWER_RETRIES: u32 = 2;

/// Given a final answer, tells the agent why its work is not complete, if it is not.
pub(crate) type AnswerCheck = Arc<dyn Fn(&str) -> Result<(), String> + Send + Sync>;

/// Gives the final answer once a phase's result has been handed in.
pub(crate) type Delivery = Arc<dyn Fn() -> Option<String> + Send + Sync>;

pub(crate) enum Rejection {
    /// A phase's result is missing or invalid.
    Incomplete(String),
    OffSchema(String),
}

/// Returns the answer as it is to be reported. With a schema, that is the bare JSON.
pub(crate) fn accept(
    answer: String,
    check: Option<&AnswerCheck>,
    schema: Option<&OutputSchema>,
) -> Result<String, Rejection> {
    if let Some(check) = check {
        check(&answer).map_err(Rejection::Incomplete)?;
    }
    match schema {
        Some(schema) => schema.check(&answer).map_err(Rejection::OffSchema),
        None => Ok(answer),
    }
}

impl Rejection {
    pub(crate) fn retry_request(&self) -> Message {
        match self {
            Self::Incomplete(why) => Message {
                purpose: Purpose::Repair,
                text: format!(
                    "You are not done: {why}. Mend that, and then give your final answer again."
                ),
            },
            Self::OffSchema(why) => Message {
                purpose: Purpose::SchemaRetry,
                text: format!(
                    "Your final answer does not fit the schema: {why}. Give it again, as nothing \
                     but JSON."
                ),
            },
        }
    }

    pub(crate) fn failure(&self) -> Failure {
        match self {
            Self::Incomplete(why) => Failure::new(
                FailureKind::Artifact,
                format!("the phase did not deliver its result: {why}"),
            ),
            Self::OffSchema(why) => Failure::new(
                FailureKind::OutputSchema,
                format!("the final answer does not fit the output schema: {why}"),
            ),
        }
    }
}
