//! The command line of `reckon mcp`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::cli::args::RunFlags;
use crate::config::{McpRevision, McpServer, parse_seconds};

#[derive(Subcommand)]
pub(crate) enum McpCommand {
    /// Start each server, and show its state, start time and tools
    List(Which),
    /// Call one tool; exit 1 if it reports an error
    Call {
        /// As in mcp__server__tool, or the tool's own name
        tool: String,
        /// A JSON object, or - to read it from stdin
        #[arg(default_value = "{}")]
        arguments: String,
        #[command(flatten)]
        which: Which,
    },
    /// Report what providers would refuse, and each tool's size in the prompt
    Check {
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        which: Which,
    },
    /// Log in to an HTTP server, in a browser
    Login {
        /// Its name in the config, or its URL
        server: String,
        /// Only print the address of the login page
        #[arg(long)]
        no_browser: bool,
        /// How long to wait for the login
        #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_seconds)]
        timeout: u64,
        /// A file with mcpServers (repeatable)
        #[arg(long, value_name = "FILE")]
        mcp_config: Vec<PathBuf>,
    },
    /// Forget the login to an HTTP server
    Logout {
        /// Its name in the config, or its URL
        server: String,
        /// A file with mcpServers (repeatable)
        #[arg(long, value_name = "FILE")]
        mcp_config: Vec<PathBuf>,
    },
    /// Offer reckon's own tools to an MCP client, over stdio
    Serve(Box<RunFlags>),
}

/// Which servers to use.
#[derive(Args, Default)]
pub(crate) struct Which {
    /// A file with mcpServers (repeatable)
    #[arg(long, value_name = "FILE")]
    pub(crate) mcp_config: Vec<PathBuf>,
    /// Only the configured server of this name; with --, the name to give that one
    #[arg(long, value_name = "NAME")]
    pub(crate) server: Option<String>,
    /// How long a server may take to start, and a call to answer
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    pub(crate) timeout: Option<u64>,
    #[command(flatten)]
    pub(crate) direct: DirectServer,
}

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
            is_direct: true,
            ..McpServer::default()
        })
    }
}
