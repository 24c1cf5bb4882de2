//! reckon's own loop: think, act, observe. `state` decides each step; this file performs it.

mod calls;
mod compaction;
mod model_host;
mod prompt;
mod repetition;
mod state;
mod verdict;

use std::sync::Arc;

use async_trait::async_trait;

use crate::model::ModelSetup;

use self::compaction::Cause;
use self::state::{RunState, Step};
use super::{Briefing, Host, Message, Runner};
use crate::config::ConfigError;
use crate::environment::Secrets;
use crate::event::{Failure, FailureKind};
use crate::journal::{Context, Record};
use crate::model::{Client, ModelRequest, Script};
use crate::tools::Toolbox;

pub(super) struct Rlm {
    client: Client,
    toolbox: Arc<Toolbox>,
    /// What this invocation would start its requests with, were the run new.
    context: Context,
    state: RunState,
}

#[async_trait]
impl Runner for Rlm {
    fn restore(&mut self, record: Record) {
        self.state.apply(record);
    }

    async fn respond(
        &mut self,
        mut message: Option<Message>,
        host: &dyn Host,
    ) -> Result<String, Failure> {
        loop {
            host.wait_for_reader().await;
            match self.state.next(message.as_ref(), &self.context.context_digest, &host.allowance())
            {
                Step::Adopt => self.record(host, Record::Context(self.context.clone()))?,
                Step::Tell(Message { purpose, text }) => {
                    message.take_if(|message| message.purpose == purpose);
                    self.record(host, Record::Message { purpose, text })?;
                }
                Step::Ask => self.ask(host).await?,
                Step::Run(indices) => {
                    calls::run(indices, &mut self.state, &self.toolbox, host).await?
                }
                Step::Decline(index, why) => calls::decline(index, why, &mut self.state, host)?,
                Step::ReportInterrupted => self.interrupt(host)?,
                Step::Compact(cause) => self.compact(cause, host).await?,
                Step::End(ending) => return ending,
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
        secrets: &Secrets,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            client: Client::new(setup, secrets)?,
            context: prompt::context(briefing, &toolbox),
            state: RunState::new(setup.window, setup.max_tokens, setup.is_replay),
            toolbox,
        })
    }

    fn record(&mut self, host: &dyn Host, record: Record) -> Result<(), Failure> {
        self.state.apply_live(host.record(record)?);
        Ok(())
    }

    async fn ask(&mut self, host: &dyn Host) -> Result<(), Failure> {
        let state = &self.state;
        let request = ModelRequest {
            system: &state.context.system,
            tools: &state.context.tools,
            history: &state.history,
            generation: Some(state.generation),
            script: Some(Script { replies: state.replies, last_results: state.last_results() }),
        };
        match self.client.ask(&request, &host).await {
            Ok((reply, usage)) => self.record(host, Record::Reply { reply, usage, masked: false }),
            Err(failure) if failure.kind == FailureKind::ContextOverflow && state.can_compact() => {
                self.compact(Cause::Overflow, host).await
            }
            Err(failure) => Err(failure),
        }
    }

    async fn compact(&mut self, cause: Cause, host: &dyn Host) -> Result<(), Failure> {
        let record = compaction::compact(&self.state, cause, &mut self.client, host).await?;
        self.record(host, record)?;
        self.state.check_compaction()
    }
}
