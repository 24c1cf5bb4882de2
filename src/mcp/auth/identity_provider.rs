//! Trades an ID token of a company's identity provider for a server's access token, in two steps:
//! a token exchange at the provider (RFC 8693), and a JWT grant at the server (RFC 7523).

use std::path::{Path, PathBuf};

use oauth2::ClientSecret;
use reqwest::Url;
use rmcp::transport::auth::enterprise::{
    EmaAuthorizationServer, EmaClientAuthentication, EmaError, EmaExchangeRequest, EmaExchangeStage,
};
use rmcp::transport::auth::{AuthorizationMetadata, OAuthAddressPolicy, default_oauth_http_client};

use crate::config::IdentityProviderSettings;
use crate::environment::Environment;
use crate::mcp::variables::expand;
use crate::{files, text};

#[derive(Clone)]
pub(super) struct IdentityProvider {
    issuer: String,
    token_endpoint: String,
    client: Client,
    id_token: IdToken,
}

/// reckon, as one of the two sides has it registered.
#[derive(Clone)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) secret: Option<String>,
}

#[derive(Clone)]
enum IdToken {
    Given(String),
    File(PathBuf),
}

impl IdentityProvider {
    /// An error says what is wrong with the server, in the form of a `Fault`.
    pub(super) fn resolve(
        settings: &IdentityProviderSettings,
        cwd: &Path,
        env: &Environment,
    ) -> Result<Self, String> {
        let optional =
            |text: &Option<String>| text.as_deref().map(|text| expand(env, text)).transpose();
        let required = |text, key: &str| {
            optional(text)?.ok_or_else(|| format!("lacks oauth.identityProvider.{key}"))
        };
        let id_token = match optional(&settings.id_token_file)? {
            Some(file) => IdToken::File(env.locate(cwd, Path::new(&file))),
            None => IdToken::Given(required(&settings.id_token, "idToken or idTokenFile")?),
        };
        Ok(Self {
            issuer: required(&settings.issuer, "issuer")?,
            token_endpoint: required(&settings.token_endpoint, "tokenEndpoint")?,
            client: Client {
                id: required(&settings.client_id, "clientId")?,
                secret: optional(&settings.client_secret)?,
            },
            id_token,
        })
    }

    fn id_token(&self) -> Result<String, String> {
        match &self.id_token {
            IdToken::Given(token) => Ok(token.trim().to_owned()),
            IdToken::File(file) => files::read_regular(file, files::MIB)
                .map(|bytes| text::decode(&bytes).trim().to_owned())
                .map_err(|error| format!("{} cannot be read: {error}", file.display())),
        }
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = (String, String)> {
        let id_token = self.id_token().ok().map(|token| ("id_token".to_owned(), token));
        let secret = self.client.secret.clone().map(|secret| ("client_secret".to_owned(), secret));
        id_token.into_iter().chain(secret)
    }

    /// An access token for the MCP server at `resource`, from the authorisation server that
    /// `metadata` describes and that knows reckon as `client`.
    pub(super) async fn access_token(
        &self,
        resource: &Url,
        metadata: &AuthorizationMetadata,
        client: &Client,
        scopes: &[String],
    ) -> Result<String, String> {
        let provider =
            EmaAuthorizationServer::new(&self.issuer, &self.token_endpoint, &self.client.id)
                .with_client_authentication(self.client.authentication(false));
        let server = authorisation_server(resource, metadata, client)?;
        let id_token = self.id_token()?;
        let http = default_oauth_http_client().map_err(|error| error.to_string())?;
        let request =
            EmaExchangeRequest::new_with_id_token(provider, server, resource.as_str(), &id_token);
        match request.with_scopes(scopes).exchange(&http, &http).await {
            Ok(token) => Ok(token.access_token.into_secret()),
            Err(EmaError::InvalidGrant(EmaExchangeStage::IdentityProvider)) => {
                Err("the identity provider refuses the ID token, which may have expired".to_owned())
            }
            Err(error) => {
                Err(format!("the token exchange failed ({error}); check oauth.identityProvider"))
            }
        }
    }
}

fn authorisation_server(
    resource: &Url,
    metadata: &AuthorizationMetadata,
    client: &Client,
) -> Result<EmaAuthorizationServer, String> {
    let issuer = metadata.issuer.as_deref().ok_or("it names no authorisation server")?;
    // The server chose this address, and must not aim a request at this machine's own services.
    let policy = OAuthAddressPolicy::new(resource).allowing_private_addresses();
    let is_allowed = |url: Url| {
        policy.allows_url(&url) && (url.scheme() == "https" || resource.scheme() == "http")
    };
    if !Url::parse(&metadata.token_endpoint).is_ok_and(is_allowed) {
        return Err("its token endpoint has an address that is not allowed".to_owned());
    }
    let methods = metadata.additional_fields.get("token_endpoint_auth_methods_supported");
    let refuses_header = methods
        .and_then(|methods| methods.as_array())
        .is_some_and(|methods| methods.iter().all(|method| method != "client_secret_basic"));
    Ok(EmaAuthorizationServer::new(issuer, &metadata.token_endpoint, &client.id)
        .with_client_authentication(client.authentication(refuses_header)))
}

impl Client {
    fn authentication(&self, in_body: bool) -> EmaClientAuthentication {
        match self.secret.clone().map(ClientSecret::new) {
            None => EmaClientAuthentication::None,
            Some(secret) if in_body => EmaClientAuthentication::ClientSecretPost(secret),
            Some(secret) => EmaClientAuthentication::ClientSecretBasic(secret),
        }
    }
}
