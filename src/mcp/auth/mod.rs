//! OAuth for MCP servers over HTTP.

mod identity_provider;
pub(super) mod oauth;
pub(super) mod tokens;
