//! Runs a tool that works on files on a thread that may block.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::tools::{CallContext, FileAccess, ToolOutput, TypedTool};

pub(super) trait FileTool: 'static {
    type Args: DeserializeOwned + JsonSchema + Send + 'static;
    const DESCRIPTION: &str;

    /// An error is a message for the model. `stop` is set when nobody waits for the result.
    fn run(
        workspace: &FileAccess,
        args: Self::Args,
        stop: &CancellationToken,
    ) -> Result<ToolOutput, String>;
}

pub(super) struct OnThread<T> {
    workspace: Arc<FileAccess>,
    tool: PhantomData<fn() -> T>,
}

impl<T> OnThread<T> {
    pub(super) fn new(workspace: &Arc<FileAccess>) -> Self {
        Self { workspace: Arc::clone(workspace), tool: PhantomData }
    }
}

#[async_trait]
impl<T: FileTool> TypedTool for OnThread<T> {
    type Args = T::Args;

    fn description(&self) -> &str {
        T::DESCRIPTION
    }

    /// Waits for the thread even when cancelled, so that no write outlasts its call.
    async fn run(&self, args: T::Args, context: &CallContext) -> Result<ToolOutput, String> {
        let workspace = Arc::clone(&self.workspace);
        let stop = context.cancellation().clone();
        let work = tokio::task::spawn_blocking(move || T::run(&workspace, args, &stop));
        work.await.map_err(|error| format!("the tool crashed: {error}"))?
    }
}
