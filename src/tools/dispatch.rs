//! The one path of every tool call, whoever makes it:
//!
//! allowlist, wait for a turn, `before_write`, record the start, run, `after_write`, mask and cap,
//! tell of changed tools, record the finish.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::toolbox::{Target, Toolbox};
use super::{CallContext, Delegation, Identity, Reader, Tool, ToolOutput};
use crate::event::Failure;

/// How long a tool has to stop after its call is cancelled. Then its future is dropped.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) tool: String,
    pub(crate) arguments: Map<String, Value>,
}

/// Whoever makes a call, and what they do around it. Each step does nothing by default.
#[async_trait]
pub(crate) trait Caller: Send + Sync {
    fn identity(&self) -> Identity {
        Identity::default()
    }

    /// Performs a call of `Agent` or `Code`, whose id is given. An error ends the run.
    async fn perform(&self, _: Delegation, _id: &str) -> Result<ToolOutput, Failure> {
        Ok(ToolOutput::error("only reckon's own loop has this tool"))
    }

    /// Comes before a call that may change the workspace. No other call is running.
    async fn before_write(&self) {}

    /// Comes after such a call, even a cancelled one. May return a note to go with the result.
    async fn after_write(&self) -> Option<String> {
        None
    }

    /// If this fails, the tool does not run.
    fn record_start(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn record_finish(&self, _output: &ToolOutput, _duration: Duration) -> Result<(), Failure> {
        Ok(())
    }
}

/// Performs `call`. Every call gets a result, even a refused or a cancelled one. The only error is
/// that the caller could not record or perform it.
///
/// Dropping the future cancels the call too, but does not wait for the tool to stop.
pub(crate) async fn dispatch(
    toolbox: &Toolbox,
    call: ToolCall,
    caller: &dyn Caller,
    cancellation: &CancellationToken,
) -> Result<ToolOutput, Failure> {
    let identity = caller.identity();
    let found = toolbox.look_up(&call.tool, call.arguments, &identity);
    let found = cancellation.run_until_cancelled(found).await;
    let target = found.unwrap_or_else(|| Target::Answered(ToolOutput::cancelled()));
    let may_write = target.may_write();
    let _turn = match target {
        // Its own calls wait for their turns.
        Target::Delegated { .. } => None,
        _ => Some(toolbox.wait_for_turn(may_write).await),
    };
    if may_write {
        caller.before_write().await;
    }

    caller.record_start()?;
    let began = Instant::now();
    let mut output = match target {
        Target::Tool { tool, arguments, .. } => {
            let context = CallContext::new(call.id, cancellation.child_token(), identity.clone());
            run_tool(&*tool, arguments, &context).await
        }
        Target::Delegated { delegation, remark } => {
            let mut output = caller.perform(delegation, &call.id).await?;
            output.add_remark(&remark, identity.reader);
            output
        }
        Target::Answered(output) => output,
    };
    if may_write {
        output.note = caller.after_write().await;
    }

    match identity.reader {
        Reader::Model => toolbox.prepare_for_model(&mut output.result),
        Reader::Person | Reader::Script => toolbox.mask(&mut output.result.text),
    }
    // News is told once, and so to the agent that lasts.
    if identity.reader == Reader::Model && identity.sub_agent.is_none() {
        cancellation.run_until_cancelled(toolbox.add_news(&mut output.result)).await;
    }
    caller.record_finish(&output, began.elapsed())?;
    Ok(output)
}

async fn run_tool(
    tool: &dyn Tool,
    arguments: Map<String, Value>,
    context: &CallContext,
) -> ToolOutput {
    if context.is_cancelled() {
        return ToolOutput::cancelled();
    }
    let cancel_if_dropped = context.cancellation().clone().drop_guard();
    let work = AssertUnwindSafe(tool.call_with(Value::Object(arguments), context)).catch_unwind();
    let overdue = async {
        context.cancelled().await;
        tokio::time::sleep(TIME_TO_STOP).await;
    };
    let output = tokio::select! {
        result = work => result.unwrap_or_else(|_| ToolOutput::error("the tool crashed")),
        () = overdue => ToolOutput::cancelled(),
    };
    cancel_if_dropped.disarm();
    output
}
