//! Connects to MCP servers, and offers what they have as tools.

pub(super) mod connection;
pub(super) mod content;
pub(super) mod find_tool;
pub(super) mod finding;
pub(super) mod handler;
pub(super) mod listing;
pub(super) mod names;
pub(super) mod remote_tool;
pub(super) mod repair_response;
pub(super) mod report;
pub(super) mod schema;
pub(super) mod servers;
pub(super) mod session;
pub(super) mod shared;
pub(super) mod spec;
pub(super) mod stdio;
