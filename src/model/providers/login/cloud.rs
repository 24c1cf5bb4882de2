//! AWS's and Google's own credentials, which reqsign finds where their SDKs would, and renews.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use http::request::Parts;
use parking_lot::Mutex;
use reqsign_aws_v4 as aws;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Signer, StaticEnv,
};
use reqsign_google as google;

use super::crypto::Crypto;
use super::{LoginError, command};
use crate::environment::{Environment, Secrets};
use crate::process::output_of;
use crate::{files, net, text};

const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TIMEOUT: Duration = Duration::from_secs(30);
/// A machine's own metadata service answers at once, or is not there.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub(in crate::model::providers) struct CloudSigner {
    cloud: Cloud,
    context: Context,
    secrets: Secrets,
    /// It holds the credential that was found last.
    signer: Mutex<Option<AnySigner>>,
    has_signed: AtomicBool,
}

enum Cloud {
    Aws { service: &'static str, region: String },
    Google,
}

#[derive(Clone)]
enum AnySigner {
    Aws(Signer<aws::Credential>),
    Google(Signer<google::Credential>),
}

impl CloudSigner {
    pub(super) fn aws(
        service: &'static str,
        region: &str,
        env: &Environment,
        secrets: &Secrets,
    ) -> Self {
        Self::new(Cloud::Aws { service, region: region.to_owned() }, env, secrets)
    }

    pub(super) fn google(env: &Environment, secrets: &Secrets) -> Self {
        Self::new(Cloud::Google, env, secrets)
    }

    fn new(cloud: Cloud, env: &Environment, secrets: &Secrets) -> Self {
        let variables = env.texts().map(|(name, value)| (name.to_owned(), value.to_owned()));
        let context = Context::new()
            .with_env(StaticEnv { home_dir: env.home(), envs: variables.collect() })
            .with_file_read(Files)
            .with_http_send(Network)
            .with_command_execute(Programs(env.clone()))
            .with_crypto(Crypto);
        Self {
            cloud,
            context,
            secrets: secrets.clone(),
            signer: Mutex::default(),
            has_signed: AtomicBool::new(false),
        }
    }

    /// Where the user has named an identity, the machine's own must not take its place.
    fn new_signer(&self) -> AnySigner {
        let context = self.context.clone();
        let is_set = |variable| context.env_var(variable).is_some_and(|value| !value.is_empty());
        match &self.cloud {
            Cloud::Aws { service, region } => {
                let mut sources = aws::DefaultCredentialProvider::builder();
                if is_set("AWS_PROFILE") {
                    sources = sources.no_imds().no_ecs();
                }
                let signer = aws::RequestSigner::new(service, region)
                    .with_percent_encoding_mode(aws::PercentEncodingMode::Double);
                AnySigner::Aws(Signer::new(context, sources.build(), signer))
            }
            Cloud::Google => {
                let signer = google::RequestSigner::new("aiplatform").with_scope(GOOGLE_SCOPE);
                AnySigner::Google(if is_set("GOOGLE_APPLICATION_CREDENTIALS") {
                    Signer::new(context, google::EnvCredentialProvider::new(), signer)
                } else {
                    Signer::new(context, google::DefaultCredentialProvider::new(), signer)
                })
            }
        }
    }

    pub(super) async fn sign(&self, request: &mut Parts, body: &[u8]) -> Result<(), LoginError> {
        let signer = self.signer.lock().get_or_insert_with(|| self.new_signer()).clone();
        let (signed, advice) = match signer {
            AnySigner::Aws(signer) => {
                if let Ok(digest) = HeaderValue::try_from(text::digest(body)) {
                    request.headers.insert("x-amz-content-sha256", digest);
                }
                let advice = "Check AWS_PROFILE, set AWS_BEARER_TOKEN_BEDROCK or AWS_ACCESS_KEY_ID and \
                    AWS_SECRET_ACCESS_KEY, or log in with `aws sso login`.";
                (signer.sign(request, None).await, advice)
            }
            AnySigner::Google(signer) => {
                let advice = "Set GOOGLE_APPLICATION_CREDENTIALS, or log in with `gcloud auth \
                    application-default login`.";
                (signer.sign(request, None).await, advice)
            }
        };
        let sent = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = sent("authorization").and_then(|value| value.strip_prefix("Bearer "));
        if let Some(token) = bearer.or(sent("x-amz-security-token")) {
            self.secrets.learn("token", token);
        }
        let may_pass = self.has_signed.fetch_or(signed.is_ok(), Ordering::Relaxed);
        signed.map_err(|error| {
            let advice = net::advice_on_issuer(&error.to_string()).unwrap_or(advice);
            let message = format!("no credentials for the cloud could be had: {error}\n{advice}");
            LoginError { message, may_pass }
        })
    }

    pub(super) fn forget(&self) {
        *self.signer.lock() = None;
    }
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        let bytes = files::read_regular(Path::new(path), files::MIB).map_err(|error| {
            Error::config_invalid(format!("cannot read {path}: {error}")).with_source(error)
        })?;
        Ok(text::decode(&bytes).into_owned().into_bytes())
    }
}

#[derive(Debug)]
struct Network;

impl HttpSend for Network {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let failed = |error: reqwest::Error| Error::unexpected(net::root_cause(&error));
        let request = reqwest::Request::try_from(request).map_err(failed)?;
        let mut client = net::client_for(request.url()).timeout(TIMEOUT);
        if request.url().scheme() == "http" {
            client = client.no_proxy().connect_timeout(LOCAL_CONNECT_TIMEOUT);
        }
        let response = client.build().map_err(failed)?.execute(request).await.map_err(failed)?;
        let mut answer = http::Response::new(Bytes::new());
        *answer.status_mut() = response.status();
        answer.headers_mut().clone_from(response.headers());
        let body = net::read_body(response, 1 << 20).await;
        *answer.body_mut() = body.map_err(|error| Error::unexpected(error.to_string()))?.into();
        Ok(answer)
    }
}

/// Runs a profile's `credential_process`.
struct Programs(Environment);

impl std::fmt::Debug for Programs {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Programs")
    }
}

impl CommandExecute for Programs {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        let output = output_of(program, arguments, &self.0, command::DEADLINE).await;
        let output = output.map_err(|error| Error::unexpected(format!("{program}: {error}")))?;
        let status = output.status.code().unwrap_or(1);
        Ok(CommandOutput { status, stdout: output.stdout, stderr: output.stderr })
    }
}
