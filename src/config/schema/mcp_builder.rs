//! How a library user describes an MCP server.

use std::fmt;

use super::mcp::McpServer;

/// An MCP server for a run, like an entry of `mcpServers`. `${NAME}` in a value stands for one of
/// the run's variables.
#[derive(Clone)]
#[must_use]
pub struct McpServerConfig(McpServer);

impl McpServerConfig {
    /// A program that speaks MCP on its stdin and stdout. It runs outside the sandbox.
    pub fn stdio<S: Into<String>>(
        command: impl Into<String>,
        args: impl IntoIterator<Item = S>,
    ) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self(McpServer { command: Some(command.into()), args: Some(args), ..McpServer::default() })
    }

    /// A server that speaks streamable HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self(McpServer { url: Some(url.into()), ..McpServer::default() })
    }

    /// Gives the program a variable. It inherits only a few, such as `PATH`.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.env.insert(name.into(), value.into());
        self
    }

    /// Sends a header with each HTTP request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.headers.insert(name.into(), value.into());
        self
    }

    /// Accepts a form of the server's whose defaults answer it. Otherwise every form is declined.
    pub fn accept_defaults(mut self) -> Self {
        self.0.accept_defaults = Some(true);
        self
    }

    /// Keeps the run from starting without this server. Otherwise its failure is a warning.
    pub fn required(mut self) -> Self {
        self.0.required = Some(true);
        self
    }
}

/// Arguments, variables, headers and URLs may hold secrets, so they are left out.
impl fmt::Debug for McpServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServerConfig").field("command", &self.0.command).finish_non_exhaustive()
    }
}

impl From<McpServerConfig> for McpServer {
    fn from(config: McpServerConfig) -> Self {
        config.0
    }
}
