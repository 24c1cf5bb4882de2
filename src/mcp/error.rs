//! What can go wrong with an MCP server.

/// A failure, as a whole sentence for a person or the model.
#[derive(Debug, thiserror::Error)]
pub(crate) enum McpError {
    #[error("the MCP server `{server}` {fault}")]
    Server { server: String, fault: String },
    #[error("the tool `{tool}` is left out: {why}")]
    ToolLeftOut { tool: String, why: String },
    #[error("there is no tool `{tool}`; {advice}")]
    UnknownTool { tool: String, advice: String },
    #[error("several servers have a tool `{tool}`; name it as mcp__SERVER__{tool}")]
    AmbiguousTool { tool: String },
}

/// What a server did wrong, such as "refuses access". The text has no subject, because a run, a
/// report and a login each name the server in their own way.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// It wants a token, or a better one, and says so in this `WWW-Authenticate` header.
    #[error("refuses access")]
    Unauthorised(String),
    /// It answered, with an error.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Gone(String),
    #[error("{0}")]
    Other(String),
}
