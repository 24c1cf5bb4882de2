//! A server over the length of a run: deadlines, and a new session after a crash.

use std::sync::Arc;

use rmcp::ServiceError;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::list_changed::Stale;
use super::listing::{Offer, offer_of};
use super::session::Session;
use super::shared::Shared;
use super::spec::{Address, ServerSpec};
use super::stdio::Noise;
use crate::event::EventKind;
use crate::mcp::error::{Fault, McpError};

const MAX_RESTARTS: u32 = 3;

pub(crate) struct Connection {
    pub(crate) spec: ServerSpec,
    shared: Arc<Shared>,
    noise: Arc<Noise>,
    pub(super) stale: Stale,
    state: Mutex<ConnectionState>,
}

pub(crate) struct CallFailure {
    pub(crate) message: String,
    /// The failure is not the server's own answer.
    pub(crate) unanswered: bool,
}

impl From<&str> for CallFailure {
    fn from(message: &str) -> Self {
        Self { message: message.to_owned(), unanswered: false }
    }
}

#[derive(Default)]
struct ConnectionState {
    session: Option<Arc<Session>>,
    restarts: u32,
}

impl Connection {
    pub(crate) fn new(spec: &ServerSpec, shared: &Arc<Shared>) -> Self {
        Self {
            spec: spec.clone(),
            shared: Arc::clone(shared),
            noise: Arc::default(),
            stale: Stale::default(),
            state: Mutex::default(),
        }
    }

    /// An error says what is wrong with the server, in the form of a `Fault`.
    pub(crate) async fn start(&self) -> Result<Offer, String> {
        self.try_start().await.map_err(|error| self.explain(error))
    }

    pub(crate) async fn try_start(&self) -> Result<Offer, Fault> {
        let (session, offer) = self.open().await?;
        self.state.lock().await.session = Some(session);
        Ok(offer)
    }

    async fn open(&self) -> Result<(Arc<Session>, Offer), Fault> {
        let open = async {
            let session = Session::open(&self.spec, &self.shared, &self.noise, &self.stale).await?;
            let offer = offer_of(&session).await?;
            Ok((Arc::new(session), offer))
        };
        let limit = self.spec.start_timeout;
        let too_slow = |_| {
            Err(Fault::Other(format!(
                "was not ready within {} s (startTimeoutSeconds)",
                limit.as_secs()
            )))
        };
        timeout(limit, Box::pin(open)).await.unwrap_or_else(too_slow)
    }

    /// Makes one request. One that may have reached the server is never made again.
    pub(crate) async fn request<T, F>(
        &self,
        send: impl Fn(Arc<Session>) -> F,
    ) -> Result<T, CallFailure>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        let attempt = async || {
            let session = self.session().await?;
            let limit = self.spec.call_timeout;
            let too_slow = |_| {
                Err(Fault::Other(format!(
                    "did not answer within {} s (callTimeoutSeconds), and the call was cancelled",
                    limit.as_secs()
                )))
            };
            let answer = timeout(limit, session.until_gone(send(Arc::clone(&session))))
                .await
                .unwrap_or_else(too_slow);
            answer.map_err(|error| match error {
                Fault::Gone(how) => Fault::Gone(format!(
                    "{how}. The call was not repeated, and may or may not have taken effect"
                )),
                error => error,
            })
        };
        let mut answer = attempt().await;
        // A token that was had with nobody there cannot be refreshed, but another can be had.
        if let (Err(Fault::Unauthorised(_)), Ok(Address::Remote(remote))) =
            (&answer, &self.spec.address)
            && remote.oauth.is_unattended()
            && self.try_start().await.is_ok()
        {
            self.stale.set();
            answer = attempt().await;
        }
        answer.map_err(|error| CallFailure {
            unanswered: !matches!(error, Fault::Refused(_)),
            message: McpError::Server {
                server: self.spec.name.clone(),
                fault: self.explain(error),
            }
            .to_string(),
        })
    }

    /// Has the server list something, and neither starts nor restarts it for that.
    /// An error says what is wrong with the server, in the form of a `Fault`.
    pub(crate) async fn list<T, F>(
        &self,
        ask: impl FnOnce(Arc<Session>) -> F,
    ) -> Option<Result<T, String>>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let session = self.state.lock().await.session.clone()?;
        let limit = self.spec.start_timeout;
        Some(match timeout(limit, ask(session)).await {
            Ok(listed) => listed.map_err(|error| self.explain(error)),
            Err(_) => {
                Err(format!("did not answer within {} s (startTimeoutSeconds)", limit.as_secs()))
            }
        })
    }

    pub(crate) async fn list_again(&self) -> Option<Result<Offer, String>> {
        self.list(|session| async move { offer_of(&session).await }).await
    }

    pub(super) fn warn(&self, message: String) {
        self.shared.tell(EventKind::Warning { message });
    }

    async fn session(&self) -> Result<Arc<Session>, Fault> {
        let mut state = self.state.lock().await;
        if let Some(session) = state.session.as_ref().filter(|session| !session.is_gone()) {
            return Ok(Arc::clone(session));
        }
        state.session = None;
        // Connecting again costs a remote server nothing.
        if matches!(self.spec.address, Ok(Address::Program(_))) {
            if state.restarts == MAX_RESTARTS {
                return Err(Fault::Gone(format!(
                    "has stopped again after {MAX_RESTARTS} restarts, and stays down"
                )));
            }
            state.restarts += 1;
            let (name, count) = (&self.spec.name, state.restarts);
            let message = format!(
                "restarting the MCP server `{name}`, which had stopped ({count} of {MAX_RESTARTS})"
            );
            self.warn(message);
        }
        let (session, _) = self.open().await?;
        // A new session need not have the tools that the last one had come to have.
        self.stale.set();
        Ok(Arc::clone(state.session.insert(session)))
    }

    pub(crate) fn explain(&self, error: Fault) -> String {
        match (error, &self.spec.address) {
            (Fault::Unauthorised(_), Ok(Address::Remote(remote))) if remote.has_own_token() => {
                "refuses the token in its Authorization header".to_owned()
            }
            (Fault::Unauthorised(challenge), Ok(Address::Remote(remote))) => remote.oauth.advice(
                &challenge,
                if self.spec.is_direct { remote.url.as_str() } else { &self.spec.name },
            ),
            (Fault::Refused(why), _)
                if self.state.try_lock().is_ok_and(|state| state.session.is_some()) =>
            {
                why
            }
            (error, _) => format!("{error}{}", self.noise.quoted_stderr()),
        }
    }

    pub(crate) fn junk(&self) -> Option<String> {
        self.noise.junk()
    }

    pub(crate) async fn close(&self) {
        if let Some(session) = self.state.lock().await.session.take() {
            session.close().await;
        }
    }
}
