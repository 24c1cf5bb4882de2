//! Performs the calls of the model's last reply, and records their starts and finishes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use parking_lot::Mutex;

use super::messages;
use super::state::RunState;
use crate::event::{Failure, millis};
use crate::journal::Record;
use crate::runners::Host;
use crate::tools::{Caller, ToolCall, ToolOutput, Toolbox, dispatch};

/// Runs these calls side by side.
pub(super) async fn run(
    indices: Range<usize>,
    state: &mut RunState,
    toolbox: &Toolbox,
    host: &dyn Host,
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
        let call = ToolCall { id: call.id, tool: call.tool, arguments: call.arguments };
        let caller = LoopCaller { index, batch: &batch, host };
        dispatch(toolbox, call, &caller, host.cancellation()).await
    });
    try_join_all(running).await?;
    Ok(())
}

/// Answers a call without running it.
pub(super) fn reject(
    index: usize,
    error: &str,
    state: &mut RunState,
    host: &dyn Host,
) -> Result<(), Failure> {
    record_start(index, state, host)?;
    record_finish(index, ToolOutput::error(error), Duration::ZERO, state, host)
}

/// Gives a result to each call that started and never finished.
pub(super) fn report_interrupted(state: &mut RunState, host: &dyn Host) -> Result<(), Failure> {
    for index in state.history.running_calls() {
        let mut output = ToolOutput::error(messages::CALL_INTERRUPTED);
        output.result.interrupted = true;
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
    host: &'a dyn Host,
}

#[async_trait]
impl Caller for LoopCaller<'_, '_> {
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

fn record_start(index: usize, state: &mut RunState, host: &dyn Host) -> Result<(), Failure> {
    let call = state.history.call(index).clone();
    let record = Record::CallStarted {
        index,
        call_id: call.id,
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
    host: &dyn Host,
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
        call_id: call.id.clone(),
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
