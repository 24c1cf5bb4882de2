//! The one path of every tool call, whoever makes it:
//!
//! allowlist, wait for a turn, `before_write`, record the start, rules and hooks, run, hooks,
//! `after_write`, mask and cap, tell of changed tools, record the finish.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures::FutureExt;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::caller::Caller;
use super::oversight::Overseer;
use super::toolbox::{Allowed, Performer, Target, Toolbox};
use super::typed::Parsed;
use super::{CallContext, Reader, Tool, ToolOutput, loop_tools};
use crate::event::Failure;

/// How long a tool has to stop after its call is cancelled. Then its future is dropped.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) tool: String,
    pub(crate) arguments: Map<String, Value>,
}

/// Performs `call`. Every call gets a result, even a refused or a cancelled one. The only error is
/// that the caller could not record or perform it, or that a hook ended the run.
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
        Target::Call(Allowed { performer: Performer::Loop(_), .. }) => None,
        _ => Some(toolbox.wait_for_turn(may_write).await),
    };
    if may_write {
        caller.before_write().await;
    }

    caller.record_start()?;
    let began = Instant::now();
    let context = CallContext::new(call.id, cancellation.child_token(), identity.clone());
    let mut overseer = toolbox.oversight().map(|oversight| Overseer {
        oversight,
        caller,
        identity: &identity,
        call_id: context.id(),
        notes: String::new(),
        ending: None,
    });
    let mut output = match (target, &mut overseer) {
        (Target::Answered(output), _) => output,
        (Target::Call(call), None) => {
            perform(&call.performer, call.arguments, caller, &context).await?
        }
        (Target::Call(call), Some(overseer)) => {
            perform_overseen(call, overseer, toolbox, &context).await?
        }
    };
    if may_write {
        output.note = caller.after_write().await;
    }

    match identity.reader {
        Reader::Model => toolbox.prepare_for_model(&mut output.result),
        Reader::Person | Reader::Script => toolbox.mask(&mut output.result.text),
    }
    let (notes, ending) = overseer.map(|it| (it.notes, it.ending)).unwrap_or_default();
    if identity.reader == Reader::Script {
        output.add_remark(&notes, Reader::Script);
    } else if !notes.is_empty() {
        output.result.add_note(notes.trim_start());
    }
    // News is told once, and so to the agent that lasts.
    if identity.reader == Reader::Model && identity.sub_agent.is_none() {
        cancellation.run_until_cancelled(toolbox.add_news(&mut output.result)).await;
    }
    caller.record_finish(&output, began.elapsed())?;
    ending.map_or(Ok(output), Err)
}

async fn perform_overseen(
    Allowed { name, mut arguments, performer }: Allowed,
    overseer: &mut Overseer<'_>,
    toolbox: &Toolbox,
    context: &CallContext,
) -> Result<ToolOutput, Failure> {
    if let Some(refusal) = overseer.admit(&name, &mut arguments).await? {
        return Ok(ToolOutput::error(refusal));
    }
    if overseer.oversight.hooks.is_empty() {
        return perform(&performer, arguments, overseer.caller, context).await;
    }
    let mut output = perform(&performer, arguments.clone(), overseer.caller, context).await?;
    toolbox.mask(&mut output.result.text);
    overseer.review(&name, &arguments, &mut output).await?;
    Ok(output)
}

async fn perform(
    performer: &Performer,
    arguments: Map<String, Value>,
    caller: &dyn Caller,
    context: &CallContext,
) -> Result<ToolOutput, Failure> {
    let tool = match performer {
        Performer::Tool { tool, .. } => return Ok(run_tool(&**tool, arguments, context).await),
        Performer::Loop(tool) => *tool,
    };
    let Parsed { args, remark } = loop_tools::delegation(tool, arguments);
    let mut output = match args {
        Ok(delegation) => caller.perform(delegation, context.id()).await?,
        Err(why) => ToolOutput::error(why),
    };
    output.add_remark(&remark, context.identity().reader);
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
