//! The stored login for one server's URL, in a format of our own.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{files, text};

const VERSION: u32 = 1;
const LOCK_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Login {
    version: u32,
    pub(crate) client_id: String,
    /// Given by the server when reckon registered with it.
    pub(crate) client_secret: Option<String>,
    issuer: Option<String>,
    /// The `WWW-Authenticate` header that led to the login, which may be all that names the issuer.
    pub(crate) challenge: Option<String>,
    /// The token endpoint's answer, as in RFC 6749.
    pub(crate) token: Option<Value>,
    /// Unix seconds.
    received_at: Option<u64>,
    pub(crate) granted_scopes: Vec<String>,
    /// Scopes that a call turned out to need, for the next login to ask for.
    pub(crate) wanted_scopes: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct TokenFile(PathBuf);

impl TokenFile {
    /// By URL and not by name, so that a token goes to no other server.
    pub(crate) fn new(home: &Path, url: &str) -> Self {
        Self(home.join("mcp").join(text::digest(url) + ".json"))
    }

    /// A file that cannot be used counts as no login, and the next login replaces it.
    pub(crate) fn read(&self) -> Login {
        let login = std::fs::read(&self.0)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Login>(&bytes).ok());
        login.filter(|login| login.version == VERSION).unwrap_or_default()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Login)) -> io::Result<()> {
        let mut login = Login { version: VERSION, ..self.read() };
        change(&mut login);
        files::write_private(&self.0, &serde_json::to_vec(&login)?)
    }

    /// Whether there was a login.
    pub(crate) fn remove(&self) -> io::Result<bool> {
        let was_logged_in = self.read().token.is_some();
        match std::fs::remove_file(&self.0) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(was_logged_in),
        }
    }
}

fn store_error(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let Login { client_id, issuer, token, received_at, granted_scopes, .. } = self.read();
        let token = token.and_then(|token| serde_json::from_value(token).ok());
        Ok(token.map(|token| {
            StoredCredentials::new(client_id, Some(token), granted_scopes, received_at)
                .with_issuer(issuer)
        }))
    }

    async fn save(&self, stored: StoredCredentials) -> Result<(), AuthError> {
        let token =
            stored.token_response.map(serde_json::to_value).transpose().map_err(store_error)?;
        self.update(|login| {
            login.client_id = stored.client_id;
            login.issuer = stored.issuer;
            login.token = token;
            login.received_at = stored.token_received_at;
            login.granted_scopes = stored.granted_scopes;
        })
        .map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.remove().map(drop).map_err(store_error)
    }

    /// A refresh token may work only once, and many runs may share it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = File::create(self.0.with_extension("lock")).map_err(store_error)?;
        let wait = async {
            while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(LOCK_PATIENCE, wait)
            .await
            .map_err(|_| store_error("another process holds the login"))?;
        Ok(Some(CredentialRefreshGuard::new(lock)))
    }
}
