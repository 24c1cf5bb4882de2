//! Serves reckon's tools to an MCP client.

pub(super) mod endpoint;
pub(super) mod toolbox;
