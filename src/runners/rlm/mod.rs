//! reckon's own loop: think, act, observe. `state` decides each step; this file performs it.

mod background;
mod calls;
mod compaction;
mod context_meter;
mod history;
mod images;
mod messages;
mod model_host;
mod prompt;
mod recovery;
mod repetition;
mod stall;
mod state;
mod transcript;
mod verdict;
mod waiting;

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;

use self::state::{CompactionCause, RunState, Step};
use super::{Briefing, Host, Message, Runner};
use crate::config::ConfigError;
use crate::environment::Secrets;
use crate::event::Failure;
use crate::journal::{Context, Record};
use crate::model::{Client, ModelSetup};
use crate::process::Background;
use crate::tools::Toolbox;

pub(super) struct Rlm {
    client: Client,
    fallbacks: VecDeque<Client>,
    toolbox: Arc<Toolbox>,
    background: Arc<Background>,
    /// What the user added to the system prompt.
    additions: Vec<String>,
    /// The system prompt and tools as they are now. The state holds those that were recorded.
    context: Context,
    /// That of a context which an earlier release recorded, and which is as good as this one.
    equivalent_digest: Option<String>,
    state: RunState,
}

#[async_trait]
impl Runner for Rlm {
    fn restore(&mut self, record: Record) {
        if let Record::Context(recorded) = &record
            && prompt::differs_only_by_release(recorded, &self.context, &self.additions)
        {
            self.equivalent_digest = Some(recorded.context_digest.clone());
        }
        self.state.apply(record);
    }

    async fn respond(
        &mut self,
        mut message: Option<Message>,
        host: &dyn Host,
    ) -> Result<String, Failure> {
        loop {
            host.wait_for_reader().await;
            let recorded = &self.state.context.context_digest;
            let equivalent = self.equivalent_digest.as_ref().filter(|digest| *digest == recorded);
            let context_digest = equivalent.unwrap_or(&self.context.context_digest);
            match self.state.next(message.as_ref(), context_digest, &host.allowance()) {
                Step::SetContext => self.record(host, Record::Context(self.context.clone()))?,
                Step::AddMessage(Message { purpose, text }) => {
                    message.take_if(|message| message.purpose == purpose);
                    self.record(host, Record::Message { purpose, text })?;
                }
                Step::CallModel if self.tell_of_endings(host)? => {}
                Step::CallModel => self.call_model(host).await?,
                Step::RunTools(indices) => {
                    calls::run(indices, &mut self.state, &self.toolbox, host).await?
                }
                Step::RejectCall { index, error } => {
                    calls::reject(index, error, &mut self.state, host)?
                }
                Step::ReportInterrupted => self.interrupt(host)?,
                Step::Compact(cause) => self.compact(cause, host).await?,
                Step::End(Ok(_)) if self.holds_back_answer(host)? => {}
                Step::End(ending) => {
                    self.background.stop_moved().await;
                    return ending;
                }
            }
        }
    }

    fn interrupt(&mut self, host: &dyn Host) -> Result<(), Failure> {
        calls::report_interrupted(&mut self.state, host)
    }
}

impl Rlm {
    pub(super) fn new(
        setup: &ModelSetup,
        briefing: &Briefing,
        toolbox: Arc<Toolbox>,
        background: Arc<Background>,
        secrets: &Secrets,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            client: Client::new(setup, secrets)?,
            fallbacks: setup.fallbacks.iter().map(|it| Client::new(it, secrets)).try_collect()?,
            context: prompt::context(briefing, &toolbox),
            state: RunState::new(setup.into(), setup.script_mode),
            toolbox,
            background,
            additions: briefing.additions.clone(),
            equivalent_digest: None,
        })
    }

    fn record(&mut self, host: &dyn Host, record: Record) -> Result<(), Failure> {
        self.state.apply_live(host.record(record)?);
        Ok(())
    }

    async fn compact(&mut self, cause: CompactionCause, host: &dyn Host) -> Result<(), Failure> {
        let has_fallback = !self.fallbacks.is_empty();
        match compaction::compact(&self.state, cause, &self.client, has_fallback, host).await {
            Ok(record) => self.record(host, record)?,
            Err(unanswered) if unanswered.cause.is_outage() => {
                return self.fall_back(unanswered.failure, host);
            }
            Err(unanswered) => return Err(unanswered.failure),
        }
        self.state.meter.check_room()
    }
}
