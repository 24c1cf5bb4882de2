//! Brings the messages that steer a run to its agent, and sees that none is lost in silence.

use std::sync::atomic::Ordering;

use super::Shared;
use crate::event::Failure;
use crate::journal::{Purpose, Record};
use crate::runners::{Host, Message};
use crate::text;

impl Shared {
    pub(super) fn listen(&self) {
        if self.spec.mode.has_agent() {
            self.inbox.open();
        }
    }

    /// Copies the new messages of the run's job or tries to its own inbox.
    fn take_shared_messages(&self) {
        let Some(parent) = self.spec.parent.as_ref().filter(|_| self.spec.mode.has_agent()) else {
            return;
        };
        for text in (parent.steering)().iter().skip(self.shared_messages.load(Ordering::Relaxed)) {
            self.shared_messages.fetch_add(1, Ordering::Relaxed);
            if let Err(error) = self.inbox.post(&self.spec.secrets().mask(text)) {
                self.recorder.warn(format!("a message did not reach the agent: {error}"));
            }
        }
    }

    fn unheard(&self) -> Vec<String> {
        let heard = self.recorder.with_ledger(|ledger| ledger.steering_heard);
        self.inbox.messages().into_iter().skip(heard).collect()
    }

    /// The next that no hook refuses. It counts as heard once the runner has recorded it.
    pub(super) async fn next_steering(&self, host: &dyn Host) -> Result<Option<Message>, Failure> {
        self.take_shared_messages();
        for text in self.unheard() {
            match self.admit_prompt(text, host).await? {
                Ok(text) => return Ok(Some(Message { purpose: Purpose::Steer, text })),
                Err(_) => host.record(Record::SteeringTaken)?,
            };
        }
        Ok(None)
    }

    /// Those that an earlier turn has left unheard. They lead a newer message, to keep the order.
    pub(super) async fn take_earlier_steering(&self, host: &dyn Host) -> Result<String, Failure> {
        let mut earlier = String::new();
        let unheard = self.unheard();
        for text in &unheard {
            if let Ok(text) = self.admit_prompt(text.clone(), host).await? {
                earlier += &format!("{text}\n\n");
            }
        }
        for _ in unheard {
            host.record(Record::SteeringTaken)?;
        }
        Ok(earlier)
    }

    /// Takes no more messages, unless one has yet to be heard. Returns whether it has stopped.
    pub(super) fn stop_listening_if_all_are_heard(&self) -> bool {
        if !self.spec.mode.has_agent() {
            return true;
        }
        self.take_shared_messages();
        self.inbox.close();
        let is_done = self.unheard().is_empty();
        if !is_done {
            self.inbox.open();
        }
        is_done
    }

    pub(super) fn stop_listening(&self) {
        if !self.spec.mode.has_agent() {
            return;
        }
        self.inbox.close();
        if let count @ 1.. = self.unheard().len() {
            let messages = text::counted(count, "message");
            let later = if self.spec.owns_workspace() { "" } else { ", and will when it goes on" };
            self.recorder.warn(format!("the agent has not heard {messages} yet{later}"));
        }
    }
}
