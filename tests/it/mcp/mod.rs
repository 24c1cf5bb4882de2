//! MCP servers as tools, and the commands for those who write them.

mod cancellation;
mod http;
mod stdio;
mod workbench;
