//! Tells the model of its background commands: when one ends, and that one is still running before
//! its answer counts.

use itertools::Itertools;

use super::{Rlm, messages};
use crate::event::Failure;
use crate::journal::{Purpose, Record};
use crate::runners::Host;

impl Rlm {
    /// Comes before a model call. Returns whether a message was added.
    pub(super) fn tell_of_endings(&mut self, host: &dyn Host) -> Result<bool, Failure> {
        let reports = self.member.background.take_endings();
        self.tell(reports, host)
    }

    /// Returns whether the model must answer again, knowing more. A script has no step for that.
    pub(super) fn holds_back_answer(&mut self, host: &dyn Host) -> Result<bool, Failure> {
        if self.client.is_scripted() {
            return Ok(false);
        }
        // It takes one step to wait, and another to answer.
        let allowance = host.allowance();
        if allowance.exhausted.is_none() && allowance.iterations_left >= 2 {
            let mut reports = self.member.background.take_endings();
            let running = self.member.background.take_running();
            let advice = match (reports.is_empty(), running.is_empty()) {
                (true, true) => None,
                (_, true) => Some(messages::ANSWER_AGAIN),
                (_, false) if self.member.depth > 0 => Some(messages::WAIT_OR_REPORT),
                (_, false) => Some(messages::WAIT_OR_ANSWER),
            };
            reports.extend(running.into_iter().chain(advice.map(str::to_owned)));
            if self.tell(reports, host)? {
                return Ok(true);
            }
        }
        let running = self.member.background.running();
        if !running.is_empty() && self.member.depth == 0 {
            let commands = running.iter().map(|command| format!("`{command}`")).join(", ");
            let message = format!("the agent answered without waiting for {commands} to end");
            host.record(Record::Warning { message })?;
        }
        Ok(false)
    }

    fn tell(&mut self, paragraphs: Vec<String>, host: &dyn Host) -> Result<bool, Failure> {
        if paragraphs.is_empty() {
            return Ok(false);
        }
        let text = paragraphs.join("\n\n");
        self.record(host, Record::Message { purpose: Purpose::Background, text })?;
        Ok(true)
    }
}
