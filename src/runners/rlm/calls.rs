//! Performs the calls of the model's last reply, and records their starts and finishes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;

use super::state::RunState;
use super::team::{Member, Relay, Team};
use super::{guidance, messages, script, sub_agent};
use crate::config::LoopTool;
use crate::event::{Failure, HookRun, millis};
use crate::journal::Record;
use crate::runners::Host;
use crate::tools::{Caller, Delegation, Identity, ToolCall, ToolOutput, dispatch};

/// Runs these calls side by side.
pub(super) async fn run(
    indices: Range<usize>,
    state: &mut RunState,
    agent: &Member,
    host: &Relay<'_>,
) -> Result<(), Failure> {
    let calls: Vec<_> =
        indices.clone().map(|index| (index, state.history.call(index).clone())).collect();
    let batch = Mutex::new(Batch {
        state,
        unstarted: indices.len(),
        next_to_record: indices.start,
        finished: BTreeMap::new(),
    });
    let running = calls.into_iter().map(async |(index, call)| {
        let call =
            ToolCall { id: host.call_id(&call.id), tool: call.tool, arguments: call.arguments };
        let caller = LoopCaller { index, batch: &batch, agent, host };
        dispatch(&agent.team.toolbox, call, &caller, host.cancellation()).await
    });
    // If one ends the run, the model calls that others have under way must still be counted.
    join_all(running).await.into_iter().try_for_each(|result| result.map(drop))
}

/// Answers a call without running it.
pub(super) fn reject(
    index: usize,
    error: &str,
    state: &mut RunState,
    host: &Relay<'_>,
) -> Result<(), Failure> {
    record_start(index, state, host)?;
    record_finish(index, ToolOutput::error(error), Duration::ZERO, state, host)
}

/// Gives a result to each call that started and never finished, in sub-agents and scripts first.
pub(super) fn report_interrupted(
    state: &mut RunState,
    team: &Team,
    host: &Relay<'_>,
) -> Result<(), Failure> {
    let interrupted = |host: &Relay, tool: &str, call_id: &str| {
        let is_script = tool == LoopTool::Code.name();
        let effects = if is_script { host.effects_of(call_id) } else { String::new() };
        let mut output = ToolOutput::error([messages::CALL_INTERRUPTED, &effects].concat());
        output.result.interrupted = true;
        output
    };
    let open_calls = team.log.lock().open_calls();
    for call in open_calls.into_iter().rev() {
        let host = host.at(call.place, call.in_script);
        host.record(Record::CallFinished {
            index: call.index,
            result: interrupted(&host, &call.tool, &call.call_id).result,
            call_id: call.call_id,
            tool: call.tool,
            duration_ms: 0,
            diff: None,
            file: None,
            more_files: Vec::new(),
        })?;
    }
    for index in state.history.running_calls() {
        let call = state.history.call(index);
        let output = interrupted(host, &call.tool, &host.call_id(&call.id));
        record_finish(index, output, Duration::ZERO, state, host)?;
    }
    Ok(())
}

/// Calls that run side by side. All their starts are recorded first and then their finishes in
/// order, so that the same reply always gives the same events.
struct Batch<'a> {
    state: &'a mut RunState,
    unstarted: usize,
    next_to_record: usize,
    /// Results that wait for their place in the order.
    finished: BTreeMap<usize, (ToolOutput, Duration)>,
}

struct LoopCaller<'a, 'state> {
    index: usize,
    batch: &'a Mutex<Batch<'state>>,
    agent: &'a Member,
    host: &'a Relay<'a>,
}

#[async_trait]
impl Caller for LoopCaller<'_, '_> {
    fn identity(&self) -> Identity {
        self.agent.identity.clone()
    }

    async fn perform(&self, delegation: Delegation, id: &str) -> Result<ToolOutput, Failure> {
        match delegation {
            Delegation::Agent(args) => sub_agent::run(args, id, self.agent, self.host).await,
            Delegation::Code(args) => script::run(args.code, id, self.agent, self.host).await,
            Delegation::Skill(args) => guidance::use_skill(args, id, self.agent, self.host).await,
        }
    }

    fn record_hook(&self, run: HookRun) -> Result<(), Failure> {
        self.host.record(Record::Hook(run)).map(drop)
    }

    async fn before_write(&self) {
        self.host.before_write().await;
    }

    fn record_start(&self) -> Result<(), Failure> {
        let mut batch = self.batch.lock();
        batch.unstarted -= 1;
        record_start(self.index, batch.state, self.host)
    }

    fn record_finish(&self, output: &ToolOutput, duration: Duration) -> Result<(), Failure> {
        let mut batch = self.batch.lock();
        batch.finished.insert(self.index, (output.clone(), duration));
        while batch.unstarted == 0 {
            let index = batch.next_to_record;
            let Some((output, duration)) = batch.finished.remove(&index) else { break };
            record_finish(index, output, duration, batch.state, self.host)?;
            batch.next_to_record += 1;
        }
        Ok(())
    }
}

fn record_start(index: usize, state: &mut RunState, host: &Relay<'_>) -> Result<(), Failure> {
    let call = state.history.call(index).clone();
    let record = Record::CallStarted {
        index,
        call_id: host.call_id(&call.id),
        tool: call.tool,
        input: call.arguments.into(),
    };
    state.apply_live(host.record(record)?);
    Ok(())
}

fn record_finish(
    index: usize,
    mut output: ToolOutput,
    duration: Duration,
    state: &mut RunState,
    host: &Relay<'_>,
) -> Result<(), Failure> {
    state.images.leave_out_excess(&mut output.result);
    let mut unstored = Vec::new();
    if !state.images.fit_in_journal(&output.result.images) {
        unstored = std::mem::take(&mut output.result.images);
        output.result.images_dropped = !unstored.is_empty();
    }
    let call = state.history.call(index);
    let mut files = output.files.into_iter();
    let record = Record::CallFinished {
        index,
        call_id: host.call_id(&call.id),
        tool: call.tool.clone(),
        result: output.result,
        duration_ms: millis(duration),
        diff: output.diff,
        file: files.next(),
        more_files: files.collect(),
    };
    let mut record = host.record(record)?;
    if let Record::CallFinished { result, .. } = &mut record {
        // The model sees them all the same. Only a resume must do without.
        result.images.append(&mut unstored);
    }
    state.apply_live(record);
    Ok(())
}
