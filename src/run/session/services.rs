//! A run's tools, and the processes behind them.

use std::sync::Arc;

use crate::config::DEFAULT_MAX_MCP_TOOLS;
use crate::mcp::Servers;
use crate::process::Shell;
use crate::run::{RunSpec, StartError, StartErrorKind};
use crate::tools;
use crate::tools::{FileAccess, Tool, Toolbox};

pub(crate) struct Services {
    pub(crate) shell: Arc<Shell>,
    pub(crate) workspace: Arc<FileAccess>,
    pub(crate) servers: Servers,
    /// How each server wants to be used.
    pub(crate) instructions: Vec<String>,
    remote_tools: Vec<Arc<dyn Tool>>,
}

impl Services {
    /// Starts no process.
    pub(crate) fn new(spec: &RunSpec) -> Self {
        let shell = Shell::new(
            &spec.cwd,
            spec.command_env.0.clone(),
            spec.sandbox.clone(),
            spec.output.clone(),
            spec.folder.end_marker(),
        );
        let workspace = FileAccess::new(
            &spec.cwd,
            &spec.env,
            spec.sandbox.clone(),
            spec.secrets().clone(),
            spec.output.bytes,
        );
        Self {
            shell: Arc::new(shell),
            workspace: Arc::new(workspace),
            servers: Servers::new(&spec.workspace, &spec.env),
            instructions: Vec::new(),
            remote_tools: Vec::new(),
        }
    }

    /// Starts the MCP servers, and returns warnings about them.
    pub(crate) async fn connect(&mut self, spec: &RunSpec) -> Result<Vec<String>, StartError> {
        let mut warnings = Vec::new();
        for report in self.servers.start(&spec.servers).await {
            let name = &report.name;
            match &report.failure {
                Some(why) if report.required || spec.options.is_replay => {
                    self.shut_down().await;
                    let message = format!("the MCP server `{name}` is required, and {why}");
                    return Err(StartError::new(
                        StartErrorKind::Mcp,
                        spec.secrets().mask(&message),
                    ));
                }
                Some(why) => {
                    warnings.push(format!("going on without the MCP server `{name}`, which {why}"))
                }
                None => warnings.extend(report.left_out_warnings()),
            }
            self.remote_tools.extend(report.tools());
            self.instructions.extend(
                report
                    .instructions
                    .iter()
                    .map(|text| format!("\nThe MCP server {name} says of its tools:\n{text}")),
            );
        }
        let toolbox = self.toolbox(spec);
        let unmatched = spec
            .allowlist
            .unmatched(&Vec::from_iter(toolbox.allowed().map(|tool| tool.name.as_str())));
        let misspelt =
            unmatched.into_iter().filter(|entry| entry.starts_with("mcp__") && *entry != "mcp__*");
        warnings
            .extend(misspelt.map(|entry| {
                format!("`{entry}` is allowed, but no MCP server offers such a tool")
            }));
        Ok(warnings)
    }

    pub(crate) fn toolbox(&self, spec: &RunSpec) -> Toolbox {
        let tools = [
            tools::built_in(&self.workspace, &self.shell),
            spec.extra_tools.clone(),
            self.remote_tools.clone(),
        ];
        let max_remote = spec.options.settings.max_mcp_tools.unwrap_or(DEFAULT_MAX_MCP_TOOLS);
        Toolbox::new(tools.concat(), |name| spec.allows(name), max_remote, spec.output.clone())
    }

    /// Ends every process that the run started.
    pub(crate) async fn shut_down(&self) {
        tokio::join!(self.shell.shut_down(), self.servers.shut_down());
    }
}
