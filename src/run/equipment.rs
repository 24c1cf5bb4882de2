//! A run's tools, and the processes behind them.

use std::sync::Arc;

use super::{RunSpec, StartError, StartErrorKind};
use crate::mcp::Servers;
use crate::process::Shell;
use crate::tools::{self, Tool, Toolbox, Workspace};

pub(crate) struct Equipment {
    pub(crate) shell: Arc<Shell>,
    pub(super) workspace: Arc<Workspace>,
    servers: Servers,
    remote_tools: Vec<Arc<dyn Tool>>,
}

impl Equipment {
    /// Starts no process.
    pub(crate) fn new(spec: &RunSpec) -> Self {
        let shell = Shell::new(
            &spec.cwd,
            spec.command_env.0.clone(),
            spec.sandbox.clone(),
            spec.output.clone(),
            spec.folder.end_marker(),
        );
        let workspace = Workspace::new(
            &spec.cwd,
            &spec.env,
            spec.sandbox.clone(),
            spec.secrets().clone(),
            spec.output.bytes,
        );
        Self {
            shell: Arc::new(shell),
            workspace: Arc::new(workspace),
            servers: Servers::new(&spec.env),
            remote_tools: Vec::new(),
        }
    }

    /// Starts the MCP servers, and returns warnings about them.
    pub(crate) async fn connect(&mut self, spec: &RunSpec) -> Result<Vec<String>, StartError> {
        let mut started = self.servers.start(&spec.servers).await;
        if let Some(why) = started.fatal {
            self.shut_down().await;
            return Err(StartError::new(StartErrorKind::Mcp, spec.secrets().mask(&why)));
        }
        self.remote_tools = started.tools;
        let toolbox = self.toolbox(spec);
        let unmatched = spec.allowlist.unmatched(&toolbox.names()).into_iter();
        let misspelt = unmatched.filter(|entry| entry.starts_with("mcp__") && *entry != "mcp__*");
        started
            .warnings
            .extend(misspelt.map(|entry| {
                format!("`{entry}` is allowed, but no MCP server offers such a tool")
            }));
        Ok(started.warnings)
    }

    pub(crate) fn toolbox(&self, spec: &RunSpec) -> Toolbox {
        let tools = [
            tools::built_in(&self.workspace, &self.shell),
            spec.extra_tools.clone(),
            self.remote_tools.clone(),
        ];
        Toolbox::new(tools.concat(), |name| spec.allows(name), spec.output.clone())
    }

    /// Ends every process that the run started.
    pub(crate) async fn shut_down(&self) {
        tokio::join!(self.shell.shut_down(), self.servers.shut_down());
    }
}
