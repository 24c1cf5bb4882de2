//! What a config file may say of an MCP server.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keyword::keywords;

pub(crate) const DEFAULT_MAX_MCP_TOOLS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct McpServer {
    #[serde(rename = "type")]
    pub(crate) transport: Option<McpTransport>,
    pub(crate) command: Option<String>,
    pub(crate) args: Option<Vec<String>>,
    pub(crate) env: BTreeMap<String, String>,
    /// The folder that the server starts in.
    pub(crate) cwd: Option<String>,
    /// A file of NAME=value lines, added to env.
    pub(crate) env_file: Option<String>,
    pub(crate) url: Option<String>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) oauth: OAuthSettings,
    /// Speak this revision, and negotiate none.
    pub(crate) protocol_version: Option<McpRevision>,
    /// Accept a form of the server's whose defaults answer it. Otherwise every form is declined.
    pub(crate) accept_defaults: Option<bool>,
    pub(crate) disabled: Option<bool>,
    /// Do not run without this server.
    pub(crate) required: Option<bool>,
    #[schemars(range(min = 1))]
    pub(crate) start_timeout_seconds: Option<u64>,
    #[schemars(range(min = 1))]
    pub(crate) call_timeout_seconds: Option<u64>,
    /// Why this entry of another tool's file could not be read.
    #[schemars(skip)]
    pub(crate) fault: Option<String>,
    /// Given on the command line.
    #[serde(skip)]
    pub(crate) is_direct: bool,
}

keywords! {
    pub(crate) enum McpTransport { Stdio = "stdio", Http = "http" | "streamable-http", Sse = "sse", WebSocket = "ws" }
}

keywords! {
    pub(crate) enum McpRevision {
        V2024_11_05 = "2024-11-05",
        V2025_03_26 = "2025-03-26",
        V2025_06_18 = "2025-06-18",
        V2025_11_25 = "2025-11-25",
        V2026_07_28 = "2026-07-28",
    }
}

/// Needed only where the server's own discovery and registration are not enough.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct OAuthSettings {
    pub(crate) grant: Option<Grant>,
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    /// The address of a client metadata document, for servers that take one as a client id.
    pub(crate) client_metadata_url: Option<String>,
    scopes: Option<Scopes>,
    /// The port of http://localhost:PORT/callback, for a client that is registered by hand.
    pub(crate) callback_port: Option<u16>,
    /// A PEM file, for client credentials by signed assertion.
    pub(crate) private_key_file: Option<String>,
    pub(crate) signing_algorithm: Option<SigningAlgorithm>,
    /// Get the token through a company's identity provider, with no login to the server.
    pub(crate) identity_provider: Option<IdentityProviderSettings>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct IdentityProviderSettings {
    pub(crate) issuer: Option<String>,
    pub(crate) token_endpoint: Option<String>,
    /// The client to which the provider issued the ID token.
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) id_token: Option<String>,
    /// A file with the ID token. It is read for each exchange, so another program can renew it.
    pub(crate) id_token_file: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Scopes {
    Spaced(String),
    Listed(Vec<String>),
}

impl OAuthSettings {
    pub(crate) fn scopes(&self) -> Vec<String> {
        match &self.scopes {
            Some(Scopes::Spaced(scopes)) => scopes.split_whitespace().map(str::to_owned).collect(),
            Some(Scopes::Listed(scopes)) => scopes.clone(),
            None => Vec::new(),
        }
    }
}

keywords! {
    pub(crate) enum Grant { AuthorizationCode = "authorization_code", ClientCredentials = "client_credentials" }
}

keywords! {
    pub(crate) enum SigningAlgorithm {
        Rs256 = "RS256",
        Rs384 = "RS384",
        Rs512 = "RS512",
        Es256 = "ES256",
        Es384 = "ES384",
    }
}
