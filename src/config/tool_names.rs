//! How tools are named. An MCP server's tool is `mcp__server__tool`.

use itertools::Itertools;

use crate::text;

/// How the name of every MCP tool begins.
pub(crate) const MCP_PREFIX: &str = "mcp__";

/// `name` with only characters that every provider takes.
pub(crate) fn legal_name(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// How the names of a server's tools begin. A long name is cut to leave room for the tool's.
pub(crate) fn mcp_prefix(server: &str) -> String {
    const MAX_SERVER_NAME: usize = 40;
    // With `__` in it, one server's prefix could begin with another's.
    let legal = legal_name(server);
    let mut words = text::head(&legal, MAX_SERVER_NAME).split('_').filter(|word| !word.is_empty());
    format!("{MCP_PREFIX}{}__", words.join("_"))
}

/// The parts of `mcp__server__tool`.
#[derive(Debug, PartialEq)]
pub(crate) struct McpToolName<'a> {
    pub(crate) server: &'a str,
    pub(crate) tool: &'a str,
}

impl<'a> McpToolName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let (server, tool) = name.strip_prefix(MCP_PREFIX)?.split_once("__")?;
        Some(Self { server, tool })
    }
}

/// The server's part of `mcp__server__tool`.
pub(crate) fn mcp_server_of(tool: &str) -> Option<&str> {
    Some(McpToolName::parse(tool)?.server)
}
