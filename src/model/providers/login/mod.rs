//! Shows a provider who sends a request. Knows nothing of what the request says.

mod cloud;
mod command;
mod crypto;

use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderName, HeaderValue};

use self::cloud::CloudSigner;
use self::command::TokenSource;
use crate::config::{Api, Endpoint, Login, Provider};
use crate::environment::{Environment, Secrets};

/// No credential could be had.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct LoginError {
    message: String,
    /// It worked before, so it may again.
    pub(super) may_pass: bool,
}

pub(super) enum Authoriser {
    None,
    Key { header: HeaderName, value: String },
    Command { header: HeaderName, command: TokenSource },
    Cloud(Box<CloudSigner>),
}

impl Authoriser {
    /// `secrets` learns each token that is got.
    pub(super) fn new(endpoint: &Endpoint, env: &Environment, secrets: &Secrets) -> Self {
        let own_header = match (endpoint.provider, endpoint.api) {
            (Provider::Anthropic | Provider::Azure, Api::Messages) => {
                HeaderName::from_static("x-api-key")
            }
            (Provider::Azure, _) => HeaderName::from_static("api-key"),
            (_, Api::Gemini) => HeaderName::from_static("x-goog-api-key"),
            _ => AUTHORIZATION,
        };
        match &endpoint.login {
            Login::None | Login::Header => Self::None,
            Login::Key(key) => {
                let header = if key.is_token() { AUTHORIZATION } else { own_header };
                Self::Key { header, value: key.value.clone() }
            }
            Login::Command(command) => {
                let header =
                    if endpoint.provider == Provider::Google { own_header } else { AUTHORIZATION };
                Self::Command { header, command: TokenSource::new(command, env, secrets) }
            }
            Login::Aws { service, region } => {
                Self::Cloud(Box::new(CloudSigner::aws(service, region, env, secrets)))
            }
            Login::Google => Self::Cloud(Box::new(CloudSigner::google(env, secrets))),
        }
    }

    /// A header that `request` already has stays, as the user has set it.
    pub(super) async fn authorise(
        &self,
        request: &mut Parts,
        body: &[u8],
    ) -> Result<(), LoginError> {
        let (header, secret) = match self {
            Self::None => return Ok(()),
            Self::Cloud(signer) => return signer.sign(request, body).await,
            Self::Key { header, value } => (header, value.clone()),
            Self::Command { header, command } => (header, command.token().await?),
        };
        let scheme = if header == AUTHORIZATION { "Bearer " } else { "" };
        if let Ok(mut value) = HeaderValue::try_from(format!("{scheme}{secret}")) {
            value.set_sensitive(true);
            request.headers.entry(header).or_insert(value);
        }
        Ok(())
    }

    /// Drops a token that was refused. Returns whether another can be had.
    pub(super) fn renew(&self) -> bool {
        match self {
            Self::Command { command, .. } => command.forget(),
            Self::Cloud(signer) => signer.forget(),
            Self::None | Self::Key { .. } => return false,
        }
        true
    }
}
