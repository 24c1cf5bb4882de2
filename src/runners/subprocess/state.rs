//! Where a CLI's conversation stands: a fold over the run's records.

use crate::event::Usage;
use crate::journal::{Purpose, Record};

const RESUMED: &str = "The run was interrupted and has been resumed. What you were doing may or may not have \
    taken effect, so check before you repeat it. Go on with this:";

#[derive(Default)]
pub(super) struct Conversation {
    pub(super) session: Option<String>,
    /// The task and its follow-ups.
    instructions: Vec<String>,
    /// What was said since the last answer.
    unanswered: Vec<(Purpose, String)>,
    pub(super) answer: Option<String>,
    /// The index, id and tool of each call that has not ended.
    pub(super) open_calls: Vec<(usize, String, String)>,
    pub(super) usage: Usage,
}

impl Conversation {
    pub(super) fn apply(&mut self, record: Record) {
        match record {
            Record::Message { purpose, text } => {
                if matches!(purpose, Purpose::Task | Purpose::FollowUp) {
                    self.instructions.push(text.clone());
                }
                self.unanswered.push((purpose, text));
                self.answer = None;
            }
            Record::Session { id } => self.session = Some(id),
            Record::Answered { text } => (self.answer, self.unanswered) = (Some(text), Vec::new()),
            Record::CallStarted { index, call_id, tool, .. } => {
                self.open_calls.push((index, call_id, tool))
            }
            Record::CallFinished { call_id, .. } => {
                self.open_calls.retain(|(_, id, _)| *id != call_id)
            }
            Record::Spent { usage: Some(usage), cost_so_far, .. } => {
                let cost_usd = cost_so_far
                    .or(usage.cost_usd.map(|usd| usd + self.usage.cost_usd.unwrap_or(0.0)))
                    .or(self.usage.cost_usd);
                self.usage = Usage { cost_usd, ..usage.added_to(Some(self.usage)) };
            }
            _ => {}
        }
    }

    /// What to send. `is_fresh` says that the last message has only just been given.
    pub(super) fn prompt(&self, is_fresh: bool) -> String {
        let unanswered = self.unanswered.iter();
        let parts: Vec<&str> = if self.session.is_none() {
            // There is no conversation to remember the task.
            let others = unanswered
                .filter(|(purpose, _)| !matches!(purpose, Purpose::Task | Purpose::FollowUp));
            self.instructions
                .iter()
                .chain(others.map(|(_, text)| text))
                .map(String::as_str)
                .collect()
        } else {
            let was_interrupted = !is_fresh || self.unanswered.len() > 1;
            was_interrupted
                .then_some(RESUMED)
                .into_iter()
                .chain(unanswered.map(|(_, text)| text.as_str()))
                .collect()
        };
        parts.join("\n\n")
    }
}
