//! reckon's own tools for an MCP client, under the rules of a run.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Canceller, RunSpec, Services};
use crate::config::SandboxMode;
use crate::mcp::{Gate, serve_stdio};
use crate::workspace::git_guard::GitGuard;

/// The git guard goes round each call, since the user works on while the server lives.
struct Guarded(Option<GitGuard>);

#[async_trait]
impl Gate for Guarded {
    async fn before(&self) {
        if let Some(guard) = &self.0
            && let Err(error) = guard.arm().await
        {
            tracing::warn!(%error, "changes to git's hooks and config will not be undone");
        }
    }

    async fn after(&self) -> Option<String> {
        let warnings = self.0.as_ref()?.restore(None).await;
        (!warnings.is_empty()).then(|| format!("[reckon {}]", warnings.join("; ")))
    }
}

/// Serves on stdin and stdout until the client leaves, and returns the exit code.
pub(crate) async fn serve_tools(spec: &RunSpec, canceller: &Canceller) -> Result<u8, String> {
    let _in_use = spec.folder.borrow().map_err(|error| error.to_string())?;
    let services = Services::new(spec);
    let guard = (spec.sandbox.mode == SandboxMode::Workspace)
        .then(|| GitGuard::new(&spec.workspace, &spec.folder.baseline(), &spec.env));
    let gate = Arc::new(Guarded(guard));
    let ended = tokio::select! {
        served = serve_stdio(services.toolbox(spec), gate.clone()) => served.map(|()| 0),
        () = canceller.cancelled() => Ok(canceller.exit_code().unwrap_or_default()),
    };
    services.shut_down().await;
    gate.after().await;
    ended
}
