//! Runs a tool that works on files on a thread that may block.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::tools::{CallContext, FileAccess, ToolOutput, TypedTool};

/// Work for which tokio cannot start a thread waits for a busy one, which may be another task's.
const WAIT_FOR_THREAD: Duration = Duration::from_secs(5);
const NO_THREAD: &str = "the call was not run, as no thread could be started for it. The user or \
    the machine is at its limit of processes; try again when some have ended.";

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
        let workspace = self.workspace.for_caller(context.identity());
        let stop = context.cancellation().clone();
        let (begin, mut begun) = oneshot::channel();
        let work = tokio::task::spawn_blocking(move || {
            begin.send(()).map_err(|()| NO_THREAD)?;
            T::run(&workspace, args, &stop)
        });
        if timeout(WAIT_FOR_THREAD, &mut begun).await.is_err() {
            begun.close();
            begun.try_recv().map_err(|_| NO_THREAD)?;
        }
        work.await.map_err(|error| format!("the tool crashed: {error}"))?
    }
}
