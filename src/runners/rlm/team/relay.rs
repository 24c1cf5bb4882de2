//! The run as one agent or one script sees it. It marks each record and event with its place, and
//! keeps the team's log.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::Team;
use crate::event::{EventKind, Failure, Place};
use crate::journal::{Purpose, Record};
use crate::runners::{Allowance, Host, Message};

#[derive(Clone)]
pub(crate) struct Relay<'a> {
    run: &'a dyn Host,
    team: &'a Team,
    place: Place,
    in_script: bool,
}

impl<'a> Relay<'a> {
    pub(in crate::runners::rlm) fn of_main_agent(run: &'a dyn Host, team: &'a Team) -> Self {
        Self { run, team, place: Place::default(), in_script: false }
    }

    pub(crate) fn at(&self, place: Place, in_script: bool) -> Self {
        Self { place, in_script, ..self.clone() }
    }

    /// For the script of this agent's call.
    pub(crate) fn for_script(&self, call_id: &str) -> Self {
        self.at(Place { agent_id: self.agent_id(), parent_call_id: Some(call_id.to_owned()) }, true)
    }

    pub(crate) fn agent_id(&self) -> Option<String> {
        self.place.agent_id.clone()
    }

    /// The id that events give to a call of the model's. Another agent's model may use the same `id`.
    pub(crate) fn call_id(&self, id: &str) -> String {
        self.place.agent_id.as_ref().map_or_else(|| id.to_owned(), |agent| format!("{agent}.{id}"))
    }

    /// What the script of this call has done so far, for the model.
    pub(crate) fn effects_of(&self, call_id: &str) -> String {
        self.team.log.lock().effects_of(&self.place.agent_id, call_id)
    }
}

#[async_trait]
impl Host for Relay<'_> {
    fn record(&self, mut record: Record) -> Result<Record, Failure> {
        if self.place.parent_call_id.is_some() {
            let (place, in_script) = (self.place.clone(), self.in_script);
            record = Record::Nested { place, in_script, record: Box::new(record) };
        }
        let record = self.run.record(record)?;
        self.team.log.lock().apply(&record);
        Ok(record.into_inner())
    }

    fn show(&self, event: EventKind) {
        self.run.show_at(&self.place, event);
    }

    fn show_at(&self, place: &Place, event: EventKind) {
        self.run.show_at(place, event);
    }

    fn allowance(&self) -> Allowance {
        let mut allowance = self.run.allowance();
        // A sub-agent's answer could not end the run, so it had better go on after a resume.
        if self.place.agent_id.is_some() {
            allowance.notice.take_if(|notice| notice.purpose == Purpose::LastIteration);
        }
        allowance
    }

    fn delivered(&self) -> Option<String> {
        self.place.agent_id.is_none().then(|| self.run.delivered())?
    }

    fn take_hook_context(&self) -> Option<String> {
        self.place.agent_id.is_none().then(|| self.run.take_hook_context())?
    }

    async fn steering(&self) -> Result<Option<Message>, Failure> {
        if self.place.parent_call_id.is_some() { Ok(None) } else { self.run.steering().await }
    }

    fn cancellation(&self) -> &CancellationToken {
        self.run.cancellation()
    }

    async fn wait_for_reader(&self) {
        self.run.wait_for_reader().await;
    }

    async fn before_write(&self) {
        self.run.before_write().await;
    }
}
