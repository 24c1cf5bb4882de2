//! MCP servers as tools, and the commands for those who write them.

mod http;
mod stdio;
mod workbench;
