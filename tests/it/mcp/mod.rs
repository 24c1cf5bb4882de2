//! MCP servers as tools, and the commands for those who write them.

mod cancellation;
mod changing_tools;
mod entries;
mod http;
mod listing;
mod scripts;
mod stdio;
mod workbench;
