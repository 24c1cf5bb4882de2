//! What the model can do: the `Tool` trait, the built-in tools, a run's `Toolbox`, and
//! `dispatch`, which every call goes through. Knows no model and no loop.

mod builtin;
mod caller;
mod coerce;
mod context;
mod dispatch;
mod fs;
mod identity;
mod inventory;
mod loop_tools;
mod oversight;
mod remote;
mod seen;
mod subject;
mod tool_changes;
mod tool_search;
mod toolbox;
mod typed;

use async_trait::async_trait;
use serde_json::Value;

pub(crate) use builtin::{apply_patch, built_in};
pub(crate) use caller::Caller;
pub(crate) use coerce::{coerce, referred};
pub use context::CallContext;
pub(crate) use dispatch::{ToolCall, dispatch};
pub(crate) use fs::access::FileAccess;
pub(crate) use fs::encoding::{decode as decode_file, is_binary};
pub(crate) use fs::image::{checked_image, format_of as image_format_of};
pub(crate) use fs::patch::paths_in_patch;
pub(crate) use identity::{Identity, Memory, Reader, Rights};
pub(crate) use inventory::DescribedTool;
pub(crate) use loop_tools::{AgentArgs, Delegation, SkillArgs};
pub(crate) use oversight::Oversight;
pub(crate) use remote::{Doubt, RemoteTools, ToolSource};
pub(crate) use subject::subject_of_call;
pub(crate) use tool_search::CALL as CALL_TOOL;
pub(crate) use toolbox::Toolbox;
pub(crate) use typed::advertised;
use typed::{Typed, TypedTool};

use crate::conversation::{CallResult, FileTouch, ToolSpec};

/// Something that the model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Asked once, when a run starts.
    fn spec(&self) -> ToolSpec;

    /// Performs one call. `arguments` is the object that the model sent, unchecked. If the call is
    /// cancelled, the future is dropped.
    async fn call(&self, arguments: Value) -> ToolOutput;

    /// What a run really calls. Implement it to learn the call's id, or to stop work of your own
    /// when the call is cancelled. It should then return soon. When the whole run is cancelled,
    /// the future is dropped, and only a clone of `context` still hears of it.
    async fn call_with(&self, arguments: Value, context: &CallContext) -> ToolOutput {
        let output = context.cancellation().run_until_cancelled(self.call(arguments)).await;
        output.unwrap_or_else(ToolOutput::cancelled)
    }
}

/// What a tool tells the model.
#[derive(Clone, Debug, Default)]
pub struct ToolOutput {
    pub(crate) result: CallResult,
    pub(crate) diff: Option<String>,
    pub(crate) files: Vec<FileTouch>,
    /// From `Caller::after_write`, to go beside the result.
    pub(crate) note: Option<String>,
    /// For a script: that of a command which has ended by itself.
    pub(crate) exit_code: Option<i32>,
}

impl ToolOutput {
    /// A result.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            result: CallResult { text: text.into(), ..CallResult::default() },
            ..Self::default()
        }
    }

    /// A failure, in words that the model can act on. The run goes on.
    pub fn error(text: impl Into<String>) -> Self {
        let mut output = Self::text(text);
        output.result.is_error = true;
        output
    }

    /// Adds to the text, unless that is a script's data.
    fn add_remark(&mut self, remark: &str, reader: Reader) {
        if reader != Reader::Script {
            self.result.text += remark;
        } else if !remark.is_empty() {
            *self.result.aside.get_or_insert_default() += remark;
        }
    }

    fn cancelled() -> Self {
        Self::error("the call was cancelled")
    }
}
