//! MCP servers as tools, and tools as an MCP server. The only module that knows rmcp.

mod auth;
mod client;
mod error;
mod login;
mod server;
mod variables;

pub(crate) use client::find_tool::find_tool;
pub(crate) use client::finding::{Finding, Severity};
pub(crate) use client::listing::{Prompt, Prompts};
pub(crate) use client::live_tools::LiveTools;
pub(crate) use client::report::ServerReport;
pub(crate) use client::servers::Servers;
pub(crate) use client::spec::ServerSpec;
pub(crate) use login::{log_in, log_out};
pub(crate) use server::endpoint::ToolEndpoint;
pub(crate) use server::toolbox::serve_stdio;
