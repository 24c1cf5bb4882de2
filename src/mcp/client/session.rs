//! One live connection to a server, from its handshake to its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::ServiceError;
use rmcp::model::ProtocolVersion;
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

use super::handler::Handler;
use super::list_changed::Stale;
use super::shared::Shared;
use super::spec::{Address, Remote, SSE_ADVICE, ServerSpec};
use super::stdio::{Messages, Noise, PATIENCE, Process};
use crate::config::McpRevision;
use crate::mcp::auth::oauth::Access;
use crate::mcp::error::Fault;
use crate::process::Launch;
use crate::{net, text};

pub(crate) struct Session {
    pub(crate) service: RunningService<RoleClient, Handler>,
    process: Option<Process>,
    /// Set at once, while the service may take a moment to notice.
    lost: AtomicBool,
    _subscription: Option<DropGuard>,
}

impl Session {
    /// Tries `initialize` first. Every older server answers it, and a newer one refuses at once,
    /// while older servers meet the newer greeting with silence, junk or a crash.
    pub(super) async fn open(
        spec: &ServerSpec,
        shared: &Arc<Shared>,
        noise: &Arc<Noise>,
        stale: &Stale,
    ) -> Result<Self, Fault> {
        let attempt = |revision| Self::open_as(revision, spec, shared, noise, stale);
        match attempt(spec.revision.unwrap_or(McpRevision::V2025_11_25)).await {
            Err(refusal @ Fault::Refused(_)) if spec.revision.is_none() => {
                match attempt(McpRevision::V2026_07_28).await {
                    Err(Fault::Refused(_) | Fault::Gone(_) | Fault::Other(_)) => Err(refusal),
                    second => second,
                }
            }
            first => first,
        }
    }

    async fn open_as(
        revision: McpRevision,
        spec: &ServerSpec,
        shared: &Arc<Shared>,
        noise: &Arc<Noise>,
        stale: &Stale,
    ) -> Result<Self, Fault> {
        let known = ProtocolVersion::KNOWN_VERSIONS
            .iter()
            .find(|known| known.as_str() == revision.as_str());
        let revision = known.cloned().unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let mode = match revision.has_initialize() {
            true => ClientLifecycleMode::Initialize,
            false => ClientLifecycleMode::Discover { preferred_versions: vec![revision.clone()] },
        };
        let is_stateless = !revision.has_initialize();
        let handler = Handler::new(spec, revision, shared);
        let (service, process) =
            match spec.address.as_ref().map_err(|fault| Fault::Other(fault.clone()))? {
                Address::Remote(remote) => (connect(remote, handler, mode, stale).await?, None),
                Address::Program(launch) => {
                    let (process, pipes) = start(&spec.name, launch, shared, noise).await?;
                    (greet(&process, pipes, handler, mode, stale).await?, Some(process))
                }
            };
        let mut session = Self { service, process, lost: false.into(), _subscription: None };
        if is_stateless && session.tools_may_change() {
            session._subscription = stale.subscribe(session.service.peer().clone()).await;
        }
        Ok(session)
    }

    /// Whether the server says so of itself.
    pub(crate) fn tools_may_change(&self) -> bool {
        self.service.peer_info().is_some_and(|about| {
            about.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true))
        })
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
            || self.service.is_transport_closed()
            || self.process.as_ref().is_some_and(|process| process.exited.is_cancelled())
    }

    /// Awaits an answer, but not from a server that has ended while its child holds the pipe open.
    pub(crate) async fn until_gone<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, Fault> {
        let ended = async {
            match &self.process {
                Some(process) => process.exited.cancelled().await,
                None => std::future::pending().await,
            }
            // Its last answer may still be in the pipe.
            tokio::time::sleep(PATIENCE).await;
        };
        let error = tokio::select! {
            answer = request => match answer {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            },
            () = ended => ServiceError::TransportClosed,
        };
        if let Some(challenge) = error.auth_challenge() {
            return Err(Fault::Unauthorised(challenge.to_owned()));
        }
        let is_lost = matches!(
            (&error, &self.process),
            (ServiceError::TransportClosed, _) | (ServiceError::TransportSend(_), Some(_))
        );
        self.lost.fetch_or(is_lost, Ordering::Relaxed);
        Err(match (error, &self.process) {
            (ServiceError::McpError(error), _) => {
                let detail = error
                    .data
                    .map(|data| format!(" {}", text::abridge(&data.to_string(), 2000)))
                    .unwrap_or_default();
                Fault::Refused(format!("refused the request: {}{detail}", error.message))
            }
            (ServiceError::TransportClosed | ServiceError::TransportSend(_), Some(process)) => {
                Fault::Gone(
                    process.ending().await.map_or("has stopped".to_owned(), |status| {
                        format!("has stopped ({status})")
                    }),
                )
            }
            (ServiceError::TransportClosed, None) => {
                Fault::Gone("has closed the connection".to_owned())
            }
            (ServiceError::TransportSend(error), None) => match http_cause(&*error.error) {
                cause if is_bare_401(&cause) => Fault::Unauthorised(String::new()),
                cause => Fault::Other(format!("did not answer: {cause}")),
            },
            (ServiceError::ResponseTooLarge { .. }, _) => {
                Fault::Other("sent a message above the limit of 16 MiB".to_owned())
            }
            (error, _) => Fault::Other(format!("gave no usable answer: {error}")),
        })
    }

    /// Closes a program's input, or ends an HTTP session, and gives either a moment.
    pub(crate) async fn close(&self) {
        self.service.cancellation_token().cancel();
        let closed = async {
            match &self.process {
                Some(process) => process.exited.cancelled().await,
                None => {
                    while !self.service.is_transport_closed() {
                        tokio::time::sleep(PATIENCE / 50).await;
                    }
                }
            }
        };
        let _ = timeout(PATIENCE, closed).await;
    }
}

async fn start(
    name: &str,
    launch: &Launch,
    shared: &Arc<Shared>,
    noise: &Arc<Noise>,
) -> Result<(Process, Messages), Fault> {
    if !launch.cwd.is_dir() {
        let cwd = launch.cwd.display();
        return Err(Fault::Other(format!("cannot start in {cwd}, which is no folder")));
    }
    Process::start(name, launch, shared, noise)
        .await
        .map_err(|error| Fault::Other(format!("could not be started: {}: {error}", launch.program)))
}

async fn greet(
    process: &Process,
    (incoming, outgoing): Messages,
    handler: Handler,
    mode: ClientLifecycleMode,
    stale: &Stale,
) -> Result<RunningService<RoleClient, Handler>, Fault> {
    let transport = stale.watch(AsyncRwTransport::new(incoming, outgoing));
    match process.exited.run_until_cancelled(handler.serve_with_lifecycle(transport, mode)).await {
        Some(Ok(service)) => Ok(service),
        Some(Err(ClientInitializeError::JsonRpcError(error))) => {
            Err(Fault::Refused(format!("refused the handshake: {}", error.message)))
        }
        failed => Err(Fault::Gone(match (process.ending().await, failed) {
            (Some(status), _) if !status.success() => format!("ended while starting ({status})"),
            (_, Some(Err(error))) => {
                format!("failed its handshake ({})", text::abridge(&error.to_string(), 500))
            }
            _ => "ended while starting".to_owned(),
        })),
    }
}

async fn connect(
    remote: &Remote,
    handler: Handler,
    mode: ClientLifecycleMode,
    stale: &Stale,
) -> Result<RunningService<RoleClient, Handler>, Fault> {
    // Servers redirect /mcp to /mcp/, but the headers must not follow to another host.
    let origin = remote.url.origin();
    let redirects = reqwest::redirect::Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < 5 {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let client = net::client_for(&remote.url).redirect(redirects).build();
    let client = client.map_err(|error| {
        Fault::Other(format!("needs HTTPS, which cannot be set up: {}", net::root_cause(&error)))
    })?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
        .custom_headers(remote.headers.clone());
    let access = if remote.has_own_token() { None } else { remote.oauth.access().await? };
    if let Some(Access::Token(token)) = &access {
        config = config.auth_header(token);
    }
    let served = if let Some(Access::Managed(manager)) = access {
        let client = AuthClient::new(client, *manager);
        let transport = StreamableHttpClientTransport::with_client(client, config);
        handler.serve_with_lifecycle(stale.watch(transport), mode).await
    } else {
        let transport = StreamableHttpClientTransport::with_client(client, config);
        handler.serve_with_lifecycle(stale.watch(transport), mode).await
    };
    served.map_err(|error| match (error.auth_challenge(), &error) {
        (Some(challenge), _) => Fault::Unauthorised(challenge.to_owned()),
        (None, ClientInitializeError::TransportError { error, .. }) => {
            let cause = http_cause(&*error.error);
            let advice = if remote.url.path().ends_with("/sse") {
                format!(". It may speak only the retired SSE transport. {SSE_ADVICE}")
            } else {
                String::new()
            };
            if is_bare_401(&cause) {
                Fault::Unauthorised(String::new())
            } else {
                Fault::Refused(format!("cannot be used at its URL: {cause}{advice}"))
            }
        }
        (None, error) => Fault::Refused(format!(
            "failed its handshake ({})",
            text::abridge(&error.to_string(), 500)
        )),
    })
}

impl Remote {
    pub(crate) fn has_own_token(&self) -> bool {
        self.headers.contains_key(&http::header::AUTHORIZATION)
    }
}

/// rmcp does not give reqwest's error as a source, and the text of that holds the whole URL.
fn http_cause(error: &(dyn std::error::Error + Send + Sync + 'static)) -> String {
    use rmcp::transport::streamable_http_client::StreamableHttpError;
    let cause = match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => net::root_cause(error),
        _ => error.to_string(),
    };
    text::abridge(&cause, 500).into_owned()
}

/// rmcp has a type for a 401 only if it came with a challenge.
fn is_bare_401(cause: &str) -> bool {
    cause.contains("HTTP 401")
}
