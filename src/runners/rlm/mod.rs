//! reckon's own loop: think, act, observe. `state` decides each step; this file performs it.

mod compaction;
mod model_host;
mod prompt;
mod repetition;
mod state;
mod verdict;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesOrdered;

use crate::model::ModelSetup;

use self::compaction::Cause;
use self::state::{RunState, Step};
use super::{Briefing, Host, Message, Runner};
use crate::config::ConfigError;
use crate::conversation::{Call, CallResult};
use crate::environment::Secrets;
use crate::event::{Failure, FailureKind, millis};
use crate::journal::{Context, Record};
use crate::model::{Client, ModelRequest, Script};
use crate::tools::{ToolOutput, Toolbox};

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

    async fn turn(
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
                Step::Run(calls) => self.run(calls, host).await?,
                Step::Decline(index, why) => {
                    self.start_call(index, host)?;
                    self.finish_call(index, ToolOutput::error(format!("Error: {why}")), 0, host)?;
                }
                Step::ReportInterrupted => self.interrupt(host)?,
                Step::Compact(cause) => self.compact(cause, host).await?,
                Step::End(ending) => return ending,
            }
        }
    }

    fn interrupt(&mut self, host: &dyn Host) -> Result<(), Failure> {
        const TEXT: &str = "Error: this call was interrupted, and may or may not have taken effect. Check before you repeat it.";
        for index in self.state.running_calls() {
            let result = CallResult { interrupted: true, ..ToolOutput::error(TEXT).result };
            self.finish_call(index, ToolOutput { result, ..ToolOutput::default() }, 0, host)?;
        }
        Ok(())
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

    async fn run(&mut self, indices: Range<usize>, host: &dyn Host) -> Result<(), Failure> {
        if indices.clone().any(|index| self.toolbox.may_write(&self.state.call(index).tool)) {
            host.before_write().await;
        }
        let mut running = FuturesOrdered::new();
        for index in indices {
            let Call { tool, arguments, .. } = self.start_call(index, host)?;
            let toolbox = Arc::clone(&self.toolbox);
            running.push_back(async move {
                let began = Instant::now();
                (index, toolbox.call(&tool, arguments).await, millis(began.elapsed()))
            });
        }
        while let Some((index, output, duration_ms)) = running.next().await {
            self.finish_call(index, output, duration_ms, host)?;
        }
        Ok(())
    }

    fn start_call(&mut self, index: usize, host: &dyn Host) -> Result<Call, Failure> {
        let call = self.state.call(index).clone();
        let (call_id, tool, input) =
            (call.id.clone(), call.tool.clone(), call.arguments.clone().into());
        self.record(host, Record::CallStarted { index, call_id, tool, input })?;
        Ok(call)
    }

    fn finish_call(
        &mut self,
        index: usize,
        output: ToolOutput,
        duration_ms: u64,
        host: &dyn Host,
    ) -> Result<(), Failure> {
        let Call { id, tool, .. } = self.state.call(index);
        let ToolOutput { result, diff, file } = output;
        self.record(
            host,
            Record::CallFinished {
                index,
                call_id: id.clone(),
                tool: tool.clone(),
                result,
                duration_ms,
                diff,
                file,
            },
        )
    }

    async fn compact(&mut self, cause: Cause, host: &dyn Host) -> Result<(), Failure> {
        let record = compaction::compact(&self.state, cause, &mut self.client, host).await?;
        self.record(host, record)?;
        self.state.check_compaction()
    }
}
