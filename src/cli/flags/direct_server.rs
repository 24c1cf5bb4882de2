//! An MCP server that is given on the command line.

use clap::Args;

use crate::config::{McpRevision, McpServer};

/// A server given on the command line, in place of the configured ones.
#[derive(Args, Default)]
#[command(next_help_heading = "A server with no config")]
pub(crate) struct DirectServer {
    /// A variable for that server (repeatable)
    #[arg(long, value_name = "NAME=VALUE", requires = "command", value_parser = |text: &str| pair(text, '='))]
    env: Vec<(String, String)>,
    /// A header for that server (repeatable)
    #[arg(long, value_name = "NAME: VALUE", requires = "command", value_parser = |text: &str| pair(text, ':'))]
    header: Vec<(String, String)>,
    /// Speak this revision to that server, from 2024-11-05 to 2026-07-28
    #[arg(long, value_name = "DATE", requires = "command")]
    protocol_version: Option<McpRevision>,
    /// Accept a form of that server's whose defaults answer it
    #[arg(long, requires = "command")]
    accept_defaults: bool,
    /// The server's command and arguments, or its URL
    #[arg(last = true, value_name = "SERVER")]
    pub(crate) command: Vec<String>,
}

fn pair(text: &str, between: char) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once(between).ok_or(format!("write it as NAME{between}VALUE"))?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

pub(crate) fn is_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

impl DirectServer {
    /// What the server is called, unless it is told otherwise.
    pub(crate) const DEFAULT_NAME: &str = "server";

    pub(crate) fn settings(&self) -> Option<McpServer> {
        let (first, args) = self.command.split_first()?;
        let (url, command) =
            if is_url(first) { (Some(first.clone()), None) } else { (None, Some(first.clone())) };
        Some(McpServer {
            url,
            command,
            args: Some(args.to_vec()),
            env: self.env.iter().cloned().collect(),
            headers: self.header.iter().cloned().collect(),
            protocol_version: self.protocol_version,
            accept_defaults: self.accept_defaults.then_some(true),
            is_direct: true,
            ..McpServer::default()
        })
    }
}
