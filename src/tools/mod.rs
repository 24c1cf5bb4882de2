//! What the model can do: the `Tool` trait, the six built-in tools, and the `Toolbox` that every
//! call goes through. Knows no model and no loop.

mod arguments;
mod builtin;
mod coerce;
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
pub(crate) use fs::access::FileAccess;
pub(crate) use fs::image::checked_image;
pub(crate) use toolbox::Toolbox;

use self::builtin::{bash, edit, glob, grep, read, write};
use crate::conversation::{CallResult, FileTouch, ToolSpec};
use crate::process::Shell;

/// Something that the model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// Asked once, when a run starts.
    fn spec(&self) -> ToolSpec;

    /// Performs one call. `arguments` is the object that the model sent, unchecked. If the run is
    /// cancelled, the future is dropped.
    async fn call(&self, arguments: Value) -> ToolOutput;
}

/// What a tool tells the model.
#[derive(Clone, Debug, Default)]
pub struct ToolOutput {
    pub(crate) result: CallResult,
    pub(crate) diff: Option<String>,
    pub(crate) file: Option<FileTouch>,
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
        let workspace = Arc::clone(&self.workspace);
        arguments::with_parsed(arguments, |args| async {
            let stop = CancellationToken::new();
            let _when_dropped = stop.clone().drop_guard();
            let work = tokio::task::spawn_blocking(move || T::run(&workspace, args, &stop));
            work.await.map_err(|error| format!("the tool crashed: {error}"))?
        })
        .await
    }
}

pub(crate) fn built_in(workspace: &Arc<FileAccess>, shell: &Arc<Shell>) -> Vec<Arc<dyn Tool>> {
    fn on_thread<T: FileTool>(workspace: &Arc<FileAccess>) -> Arc<dyn Tool> {
        Arc::new(OnThread::<T> { workspace: Arc::clone(workspace), tool: PhantomData })
    }
    vec![
        on_thread::<read::Read>(workspace),
        on_thread::<write::Write>(workspace),
        on_thread::<edit::Edit>(workspace),
        on_thread::<glob::Glob>(workspace),
        on_thread::<grep::Grep>(workspace),
        Arc::new(bash::Bash { shell: Arc::clone(shell), secrets: workspace.secrets.clone() }),
    ]
}
