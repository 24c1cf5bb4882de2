//! Tool calls with no agent, under the rules of a run: those of an MCP client, and of a person.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::guard_set::GuardSet;
use super::session::Services;
use super::{Canceller, RunSpec};
use crate::mcp::serve_stdio;
use crate::tools::{
    Caller, DescribedTool, Identity, Reader, RemoteTools, Tool, ToolCall, ToolOutput, Toolbox,
    dispatch,
};
use crate::workspace::listings::Listings;
use crate::workspace::restorer::Findings;

/// The guards go round each call, since the user works on while the server lives.
struct McpClient {
    guards: GuardSet,
    /// What the guards found before the call, to be told with its result.
    untold: Mutex<Findings>,
    /// Why they last failed.
    failure: Mutex<Option<String>>,
}

#[async_trait]
impl Caller for McpClient {
    async fn before_write(&self) {
        let findings = self.guards.arm(Listings::default()).await;
        self.untold.lock().add(findings);
    }

    async fn after_write(&self) -> Option<String> {
        let mut findings = std::mem::take(&mut *self.untold.lock());
        let restored = self.guards.restore().await;
        if !restored.errors.is_empty() {
            *self.failure.lock() = Some(restored.errors.join("; "));
        }
        findings.add(restored);
        let said = [findings.errors, findings.warnings].concat();
        if said.is_empty() { None } else { Some(format!("[reckon {}]", said.join("; "))) }
    }
}

/// Serves on stdin and stdout until the client leaves, and returns the exit code.
pub(crate) async fn serve_tools(spec: &RunSpec, canceller: &Canceller) -> Result<u8, String> {
    let _in_use = spec.workspace.run_folder.borrow().map_err(|error| error.to_string())?;
    let services = Services::new(spec);
    services.check_firewall(spec).await.map_err(|error| error.worded(spec.front).message)?;
    let client = Arc::new(McpClient {
        guards: GuardSet::new(spec, None),
        untold: Mutex::default(),
        failure: Mutex::default(),
    });
    let toolbox = services.toolbox(spec, RemoteTools::default());
    let ended = tokio::select! {
        served = serve_stdio(toolbox, client.clone()) => served.map(|()| 0),
        () = canceller.cancelled() => Ok(canceller.exit_code().unwrap_or_default()),
    };
    services.shut_down().await;
    // For a call that was still going.
    client.after_write().await;
    client.failure.lock().take().map_or(ended, Err)
}

struct Person;

impl Caller for Person {
    fn identity(&self) -> Identity {
        Identity { reader: Reader::Person, ..Identity::default() }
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
    let toolbox = Toolbox::new(
        vec![tool],
        |_| true,
        RemoteTools::default(),
        usize::MAX,
        spec.tools.output.clone(),
    );
    let output = dispatch(&toolbox, call, &Person, &CancellationToken::new()).await;
    output.unwrap_or_else(|failure| ToolOutput::error(failure.message))
}
