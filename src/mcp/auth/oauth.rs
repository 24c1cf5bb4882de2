//! A server's OAuth settings, and getting a token with nobody there: from a stored login, by
//! client credentials, or through an identity provider.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadataResolution, ClientCredentialsConfig,
    JwtSigningAlgorithm, OAuthClientConfig, WWWAuthenticateParams,
};

use super::identity_provider::{Client, IdentityProvider};
use super::tokens::TokenFile;
use crate::config::{Grant, OAuthSettings, SigningAlgorithm};
use crate::environment::{Environment, Secrets};
use crate::files;
use crate::mcp::error::Fault;
use crate::mcp::variables::expand;

const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(30);

/// What authorises the requests of one session.
pub(crate) enum Access {
    /// It refreshes its token by itself, if it can.
    Managed(Box<AuthorizationManager>),
    Token(String),
}

#[derive(Clone)]
pub(crate) struct OAuth {
    url: Url,
    grant: Grant,
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    pub(crate) scopes: Vec<String>,
    pub(crate) callback_port: Option<u16>,
    private_key: Option<(PathBuf, SigningAlgorithm)>,
    identity_provider: Option<IdentityProvider>,
    pub(crate) tokens: TokenFile,
    /// Every access token of this process, which a run cannot know of when it starts.
    issued: Arc<Mutex<Vec<String>>>,
}

impl OAuth {
    pub(crate) fn resolve(
        settings: &OAuthSettings,
        url: &Url,
        cwd: &Path,
        env: &Environment,
    ) -> Result<Self, String> {
        let expanded =
            |text: &Option<String>| text.as_deref().map(|text| expand(env, text)).transpose();
        let key_file =
            expanded(&settings.private_key_file)?.map(|path| env.locate(cwd, Path::new(&path)));
        let provider = settings.identity_provider.as_ref();
        let identity_provider =
            provider.map(|it| IdentityProvider::resolve(it, cwd, env)).transpose()?;
        let oauth = Self {
            url: url.clone(),
            grant: settings.grant.unwrap_or(if key_file.is_some() {
                Grant::ClientCredentials
            } else {
                Grant::AuthorizationCode
            }),
            client_id: expanded(&settings.client_id)?,
            client_secret: expanded(&settings.client_secret)?,
            client_metadata_url: settings.client_metadata_url.clone(),
            scopes: settings.scopes(),
            callback_port: settings.callback_port,
            private_key: key_file
                .map(|file| (file, settings.signing_algorithm.unwrap_or(SigningAlgorithm::Rs256))),
            identity_provider,
            issued: Arc::default(),
            tokens: TokenFile::new(
                &env.reckon_home().map_err(|error| format!("cannot start, as {error}"))?,
                url.as_str(),
            ),
        };
        if oauth.identity_provider.is_some() {
            if oauth.client_id.is_none() || oauth.grant == Grant::ClientCredentials {
                return Err("uses an identity provider, which needs oauth.clientId, and goes \
                    with neither client credentials nor privateKeyFile"
                    .to_owned());
            }
        } else if oauth.is_unattended()
            && (oauth.client_id.is_none()
                || (oauth.client_secret.is_none() && oauth.private_key.is_none()))
        {
            return Err(
                "uses client credentials, which need oauth.clientId and either clientSecret \
                or privateKeyFile"
                    .to_owned(),
            );
        }
        Ok(oauth)
    }

    pub(crate) fn is_unattended(&self) -> bool {
        self.grant == Grant::ClientCredentials || self.identity_provider.is_some()
    }

    /// Remembers the access token in a token endpoint's answer, and returns the latest ones.
    fn note(&self, answer: Option<serde_json::Value>) -> Vec<String> {
        const REMEMBERED: usize = 8;
        let mut issued = self.issued.lock();
        if let Some(token) = answer.as_ref().and_then(|answer| answer["access_token"].as_str()) {
            issued.retain(|known| known != token);
            issued.insert(0, token.to_owned());
            issued.truncate(REMEMBERED);
        }
        issued.clone()
    }

    /// `text` from the server, without the tokens that it was sent.
    pub(crate) fn mask(&self, text: &str) -> String {
        let tokens = self.note(self.tokens.read().token);
        Secrets::new(tokens.iter().map(|token| ("access_token", token.as_str())), [])
            .mask(text)
            .into_owned()
    }

    pub(crate) fn secrets(&self) -> Vec<(String, String)> {
        let token = self.tokens.read().token.unwrap_or_default();
        let stored = ["access_token", "refresh_token"]
            .into_iter()
            .filter_map(|name| Some((name, token[name].as_str()?)));
        let all =
            stored.chain(self.client_secret.as_deref().map(|secret| ("client_secret", secret)));
        let own = all.map(|(name, value)| (name.to_owned(), value.to_owned()));
        own.chain(self.identity_provider.iter().flat_map(IdentityProvider::secrets)).collect()
    }

    /// Whether the server names an authorisation server, when it has not asked for a token.
    pub(crate) async fn is_offered(&self) -> bool {
        self.find_metadata().await.is_ok_and(|found| found.source.is_discovered())
    }

    async fn find_metadata(&self) -> Result<AuthorizationMetadataResolution, AuthError> {
        let manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        manager.resolve_metadata().await
    }

    /// A manager that has found the authorisation server, and whether that takes a URL as a client
    /// id.
    pub(crate) async fn discover(
        &self,
        challenge: Option<&str>,
    ) -> Result<(AuthorizationManager, bool), AuthError> {
        // A company's sign-in service often has a private address.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        let metadata = manager.resolve_metadata_from_challenge(challenge).await?.metadata;
        let takes_url = metadata
            .additional_fields
            .get("client_id_metadata_document_supported")
            .is_some_and(|flag| flag == true);
        manager.set_metadata(metadata);
        Ok((manager, takes_url))
    }

    /// `None` if a login is the only way, and there is none.
    pub(crate) async fn access(&self) -> Result<Option<Access>, Fault> {
        let no_token = |why: String| Fault::Other(format!("gave no token: {why}"));
        if let Some(provider) = &self.identity_provider {
            let token = self.by_identity_provider(provider).await.map_err(no_token)?;
            return Ok(Some(Access::Token(token)));
        }
        let manager = if self.is_unattended() {
            self.by_client_credentials().await.map(Some)
        } else {
            self.by_stored_login().await
        };
        let manager = manager.map_err(|error| no_token(error.to_string()))?;
        Ok(manager.map(|manager| Access::Managed(Box::new(manager))))
    }

    async fn by_identity_provider(&self, provider: &IdentityProvider) -> Result<String, String> {
        let metadata = self.find_metadata().await.map_err(|error| error.to_string())?.metadata;
        let client = Client {
            id: self.client_id.clone().unwrap_or_default(),
            secret: self.client_secret.clone(),
        };
        let token = provider.access_token(&self.url, &metadata, &client, &self.scopes).await?;
        self.note(Some(serde_json::json!({ "access_token": token })));
        Ok(token)
    }

    async fn by_stored_login(&self) -> Result<Option<AuthorizationManager>, AuthError> {
        let login = self.tokens.read();
        if login.token.is_none() {
            return Ok(None);
        }
        let (mut manager, _) = self.discover(login.challenge.as_deref()).await?;
        manager.set_credential_store(self.tokens.clone());
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        if let Some(secret) = login.client_secret.or(self.client_secret.clone()) {
            manager.configure_client(
                OAuthClientConfig::new(login.client_id, self.url.as_str())
                    .with_client_secret(secret),
            )?;
        }
        Ok(Some(manager))
    }

    async fn by_client_credentials(&self) -> Result<AuthorizationManager, AuthError> {
        let (mut manager, _) = self.discover(None).await?;
        let client_id = self.client_id.clone().unwrap_or_default();
        let (scopes, resource) = (self.scopes.clone(), Some(self.url.to_string()));
        let credentials = match &self.private_key {
            None => ClientCredentialsConfig::ClientSecret {
                client_id,
                client_secret: self.client_secret.clone().unwrap_or_default(),
                scopes,
                resource,
            },
            Some((file, algorithm)) => {
                let key = files::read_regular(file, files::MIB);
                let signing_key = key.map_err(|error| {
                    AuthError::JwtSigningError(format!("{}: {error}", file.display()))
                })?;
                let signing_algorithm = match algorithm {
                    SigningAlgorithm::Rs256 => JwtSigningAlgorithm::RS256,
                    SigningAlgorithm::Rs384 => JwtSigningAlgorithm::RS384,
                    SigningAlgorithm::Rs512 => JwtSigningAlgorithm::RS512,
                    SigningAlgorithm::Es256 => JwtSigningAlgorithm::ES256,
                    SigningAlgorithm::Es384 => JwtSigningAlgorithm::ES384,
                };
                ClientCredentialsConfig::PrivateKeyJwt {
                    client_id,
                    signing_key,
                    signing_algorithm,
                    token_endpoint_audience: None,
                    scopes,
                    resource,
                }
            }
        };
        manager.configure_client_credentials(&credentials)?;
        // rmcp's future for this cannot move between threads, so it gets one of its own.
        let exchange = move || {
            let exchange = tokio::time::timeout(
                EXCHANGE_TIMEOUT,
                manager.exchange_client_credentials(&credentials),
            );
            let late = |_| {
                Err(AuthError::ClientCredentialsError(
                    "the token endpoint did not answer".to_owned(),
                ))
            };
            tokio::runtime::Handle::current()
                .block_on(exchange)
                .unwrap_or_else(late)
                .map(|token| (manager, token))
        };
        let (manager, token) = tokio::task::spawn_blocking(exchange)
            .await
            .map_err(|error| AuthError::InternalError(error.to_string()))??;
        self.note(Some(serde_json::json!(token)));
        Ok(manager)
    }

    /// The scopes that a refusal says are missing.
    pub(crate) fn missing_scopes(&self, challenge: &str) -> Vec<String> {
        let challenge = WWWAuthenticateParams::parse(challenge, &self.url);
        let scopes = challenge.scope.as_deref().filter(|_| challenge.is_insufficient_scope());
        scopes.unwrap_or_default().split_whitespace().take(100).map(str::to_owned).collect()
    }

    /// What the user can do about a refusal. Missing scopes are noted for the next login.
    pub(crate) fn advice(&self, challenge: &str, server: &str) -> String {
        let missing = self.missing_scopes(challenge);
        let what = if missing.is_empty() {
            "needs a login".to_owned()
        } else {
            format!("needs the scope {}", missing.join(" "))
        };
        if self.is_unattended() {
            let source = if self.identity_provider.is_some() {
                "identity provider"
            } else {
                "client credentials"
            };
            return format!("refuses the token from its {source}, and {what}; check oauth.scopes");
        }
        if !missing.is_empty() {
            let _ = self.tokens.update(|login| login.wanted_scopes = missing);
        }
        format!("{what}; run `reckon mcp login {server}`")
    }
}
