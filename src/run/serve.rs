//! Tool calls with no agent, under the rules of a run: those of an MCP client, and of a person.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::session::Services;
use super::{Canceller, RunSpec};
use crate::config::SandboxMode;
use crate::mcp::serve_stdio;
use crate::tools::{Caller, DescribedTool, Reader, Tool, ToolCall, ToolOutput, Toolbox, dispatch};
use crate::workspace::git_guard::GitGuard;

/// The git guard goes round each call, since the user works on while the server lives.
struct McpClient {
    git_guard: Option<GitGuard>,
}

#[async_trait]
impl Caller for McpClient {
    async fn before_write(&self) {
        if let Some(guard) = &self.git_guard
            && let Err(error) = guard.arm().await
        {
            tracing::warn!(%error, "changes to git's hooks and config will not be undone");
        }
    }

    async fn after_write(&self) -> Option<String> {
        let warnings = self.git_guard.as_ref()?.restore(None).await;
        if warnings.is_empty() { None } else { Some(format!("[reckon {}]", warnings.join("; "))) }
    }
}

/// Serves on stdin and stdout until the client leaves, and returns the exit code.
pub(crate) async fn serve_tools(spec: &RunSpec, canceller: &Canceller) -> Result<u8, String> {
    let workspace = &spec.workspace;
    let _in_use = workspace.run_folder.borrow().map_err(|error| error.to_string())?;
    let services = Services::new(spec);
    let mut git_guard = None;
    if spec.tools.sandbox.mode == SandboxMode::Workspace {
        let folder = workspace.run_folder.baseline();
        git_guard = Some(GitGuard::new(&workspace.root, &folder, &workspace.env));
    }
    let client = Arc::new(McpClient { git_guard });
    let toolbox = services.toolbox(spec, Vec::new());
    let ended = tokio::select! {
        served = serve_stdio(toolbox, client.clone()) => served.map(|()| 0),
        () = canceller.cancelled() => Ok(canceller.exit_code().unwrap_or_default()),
    };
    services.shut_down().await;
    // For a call that was still going.
    client.after_write().await;
    ended
}

struct Person;

impl Caller for Person {
    fn reader(&self) -> Reader {
        Reader::Person
    }
}

/// Makes one call for a person who is trying a tool.
pub(crate) async fn call_by_hand(
    spec: &RunSpec,
    tool: Arc<dyn Tool>,
    arguments: Map<String, Value>,
) -> ToolOutput {
    let tool = DescribedTool::new(tool);
    let call = ToolCall { id: "1".to_owned(), tool: tool.spec.name.clone(), arguments };
    let toolbox = Toolbox::new(vec![tool], |_| true, usize::MAX, spec.tools.output.clone());
    let output = dispatch(&toolbox, call, &Person, &CancellationToken::new()).await;
    output.unwrap_or_else(|failure| ToolOutput::error(failure.message))
}
