//! OAuth for MCP servers over HTTP.

pub(super) mod oauth;
pub(super) mod tokens;
