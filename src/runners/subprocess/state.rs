//! Where a CLI's conversation stands: a fold over the run's records.

use super::dialect::CliUsage;
use crate::event::{Status, Usage};
use crate::journal::{Purpose, Record};
use crate::runners::Message;

const RESUMED: &str = "The run was interrupted and has been resumed. What you were doing may or \
    may not have taken effect, so check before you repeat it. Go on with this:";

/// A call that has started and not ended.
#[derive(Clone)]
pub(super) struct OpenCall {
    pub(super) index: usize,
    pub(super) call_id: String,
    pub(super) tool: String,
}

#[derive(Default)]
pub(super) struct Conversation {
    pub(super) session: Option<String>,
    /// The task and its follow-ups.
    instructions: Vec<String>,
    /// What was said since the last answer.
    unanswered: Vec<Message>,
    /// The user has stopped the turn, so their next message takes the place of those.
    pub(super) was_stopped: bool,
    pub(super) answer: Option<String>,
    pub(super) open_calls: Vec<OpenCall>,
    pub(super) used: CliUsage,
}

/// The record of what a CLI has used since the last one.
pub(super) fn spent(iterations: u64, used: Option<CliUsage>, cost_so_far: Option<f64>) -> Record {
    Record::Spent {
        iterations,
        usage: used.map(|used| used.usage),
        cache_write_tokens: used.map_or(0, |used| used.cache_write),
        cost_so_far,
    }
}

impl Conversation {
    pub(super) fn apply(&mut self, record: Record) {
        match record {
            Record::Message { purpose, text } => {
                if std::mem::take(&mut self.was_stopped) && purpose == Purpose::FollowUp {
                    self.unanswered.clear();
                }
                if purpose.is_users() {
                    self.instructions.push(text.clone());
                }
                self.unanswered.push(Message { purpose, text });
                self.answer = None;
            }
            Record::TurnFinished(outcome) => self.was_stopped = outcome.status == Status::Cancelled,
            Record::Session { id } => self.session = Some(id),
            Record::Answered { text } => {
                self.answer = Some(text);
                self.unanswered.clear();
            }
            Record::CallStarted { index, call_id, tool, .. } => {
                self.open_calls.push(OpenCall { index, call_id, tool });
            }
            Record::CallFinished { call_id, .. } => {
                self.open_calls.retain(|call| call.call_id != call_id);
            }
            Record::Spent { usage: Some(usage), cache_write_tokens, cost_so_far, .. } => {
                let before = self.used.usage;
                let cost_usd = cost_so_far
                    .or(usage.cost_usd.map(|usd| usd + before.cost_usd.unwrap_or(0.0)))
                    .or(before.cost_usd);
                self.used.usage = Usage { cost_usd, ..usage.added_to(Some(before)) };
                self.used.cache_write = self.used.cache_write.saturating_add(cache_write_tokens);
            }
            _ => {}
        }
    }

    /// What to send. `is_fresh` says that the last message has only just been given.
    pub(super) fn prompt(&self, is_fresh: bool) -> String {
        let mut parts: Vec<&str> = Vec::new();
        if self.session.is_none() {
            // There is no conversation to remember the task.
            parts.extend(self.instructions.iter().map(String::as_str));
            let others = self.unanswered.iter().filter(|message| !message.purpose.is_users());
            parts.extend(others.map(|message| message.text.as_str()));
        } else {
            let was_interrupted = !is_fresh || self.unanswered.len() > 1;
            if was_interrupted {
                parts.push(RESUMED);
            }
            parts.extend(self.unanswered.iter().map(|message| message.text.as_str()));
        }
        parts.join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_after_a_stop_does_not_ask_to_go_on() {
        let mut conversation = Conversation::default();
        conversation.apply(Record::Message { purpose: Purpose::Task, text: "old".to_owned() });
        conversation.apply(Record::Session { id: "session".to_owned() });
        let stopped = crate::event::Outcome::of(Err(crate::event::Failure::cancelled()));
        conversation.apply(Record::TurnFinished(stopped));
        assert_eq!(conversation.prompt(false), format!("{RESUMED}\n\nold"));
        conversation.apply(Record::Message { purpose: Purpose::FollowUp, text: "new".to_owned() });
        assert_eq!(conversation.prompt(true), "new");
    }
}
