//! What the model can do: the `Tool` trait, the six built-in tools, a run's `Toolbox`, and
//! `dispatch`, which every call goes through. Knows no model and no loop.

mod arguments;
mod builtin;
mod coerce;
mod context;
mod dispatch;
mod fs;
mod tool_search;
mod toolbox;

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use coerce::coerce;
pub use context::CallContext;
pub(crate) use dispatch::{Caller, Reader, ToolCall, dispatch};
pub(crate) use fs::access::FileAccess;
pub(crate) use fs::image::checked_image;
pub(crate) use toolbox::{DescribedTool, Toolbox};

use self::builtin::{bash, edit, glob, grep, read, write};
use crate::conversation::{CallResult, FileTouch, ToolSpec};
use crate::process::Shell;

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
    pub(crate) file: Option<FileTouch>,
    /// From `Caller::after_write`, to go beside the result.
    pub(crate) note: Option<String>,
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

    fn cancelled() -> Self {
        Self::error("the call was cancelled")
    }
}

/// A built-in tool that works on files, and so on a thread that may block.
trait FileTool: 'static {
    type Args: DeserializeOwned + JsonSchema + Send + 'static;
    const NAME: &str;
    const DESCRIPTION: &str;
    const READ_ONLY: bool;

    /// An error is a message for the model. `stop` is set when nobody waits for the result.
    fn run(
        workspace: &FileAccess,
        args: Self::Args,
        stop: &CancellationToken,
    ) -> Result<ToolOutput, String>;
}

struct OnThread<T> {
    workspace: Arc<FileAccess>,
    tool: PhantomData<fn() -> T>,
}

#[async_trait]
impl<T: FileTool> Tool for OnThread<T> {
    fn spec(&self) -> ToolSpec {
        let spec = ToolSpec::new(T::NAME, T::DESCRIPTION, arguments::advertised::<T::Args>());
        ToolSpec { read_only: T::READ_ONLY, ..spec }
    }

    async fn call(&self, arguments: Value) -> ToolOutput {
        self.call_with(arguments, &CallContext::detached("")).await
    }

    /// Waits for the thread even when cancelled, so that no write outlasts its call.
    async fn call_with(&self, arguments: Value, context: &CallContext) -> ToolOutput {
        let workspace = Arc::clone(&self.workspace);
        arguments::with_parsed(arguments, |args| async {
            let stop = context.cancellation().clone();
            let work = tokio::task::spawn_blocking(move || T::run(&workspace, args, &stop));
            work.await.map_err(|error| format!("the tool crashed: {error}"))?
        })
        .await
    }
}

pub(crate) fn built_in(workspace: &Arc<FileAccess>, shell: &Arc<Shell>) -> Vec<DescribedTool> {
    fn on_thread<T: FileTool>(workspace: &Arc<FileAccess>) -> Arc<dyn Tool> {
        Arc::new(OnThread::<T> { workspace: Arc::clone(workspace), tool: PhantomData })
    }
    let tools: [Arc<dyn Tool>; 6] = [
        on_thread::<read::Read>(workspace),
        on_thread::<write::Write>(workspace),
        on_thread::<edit::Edit>(workspace),
        on_thread::<glob::Glob>(workspace),
        on_thread::<grep::Grep>(workspace),
        Arc::new(bash::Bash { shell: Arc::clone(shell), secrets: workspace.secrets.clone() }),
    ];
    tools.into_iter().map(DescribedTool::new).collect()
}
