//! Connects to MCP servers, and offers what they have as tools.

pub(super) mod connection;
pub(super) mod content;
pub(super) mod find_tool;
pub(super) mod finding;
pub(super) mod handler;
pub(super) mod list_changed;
pub(super) mod listing;
pub(super) mod live_tools;
pub(super) mod names;
pub(super) mod pages;
pub(super) mod references;
pub(super) mod remote_tool;
pub(super) mod repair_response;
pub(super) mod report;
pub(super) mod schema;
pub(super) mod servers;
pub(super) mod session;
pub(super) mod shared;
pub(super) mod spec;
pub(super) mod stdio;
