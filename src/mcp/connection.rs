//! A server over the length of a run: deadlines, and a new session after a crash.

use std::sync::Arc;

use rmcp::ServiceError;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::listing::{Offer, offer_of};
use super::session::{Session, Trouble};
use super::spec::Address;
use super::stdio::Noise;
use super::{ServerSpec, Shared};
use crate::event::EventKind;

const MAX_RESTARTS: u32 = 3;

pub(super) struct Connection {
    pub(super) spec: ServerSpec,
    shared: Arc<Shared>,
    noise: Arc<Noise>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    restarts: u32,
}

impl Connection {
    pub(super) fn new(spec: &ServerSpec, shared: &Arc<Shared>) -> Self {
        Self {
            spec: spec.clone(),
            shared: Arc::clone(shared),
            noise: Arc::default(),
            state: Mutex::default(),
        }
    }

    /// An error goes on from "the server …".
    pub(super) async fn start(&self) -> Result<Offer, String> {
        self.try_start().await.map_err(|trouble| self.explain(trouble))
    }

    pub(super) async fn try_start(&self) -> Result<Offer, Trouble> {
        let (session, offer) = self.open().await?;
        self.state.lock().await.session = Some(session);
        Ok(offer)
    }

    async fn open(&self) -> Result<(Arc<Session>, Offer), Trouble> {
        let open = async {
            let session = Session::open(&self.spec, &self.shared, &self.noise).await?;
            let offer = offer_of(&session).await?;
            Ok((Arc::new(session), offer))
        };
        let limit = self.spec.start_timeout;
        let too_slow = |_| {
            Err(Trouble::Other(format!(
                "was not ready within {} s (startTimeoutSeconds)",
                limit.as_secs()
            )))
        };
        timeout(limit, Box::pin(open)).await.unwrap_or_else(too_slow)
    }

    /// Makes one request. One that may have reached the server is never made again.
    pub(super) async fn request<T, F>(&self, send: impl Fn(Arc<Session>) -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        let attempt = async || {
            let session = self.session().await?;
            let limit = self.spec.call_timeout;
            let too_slow = |_| {
                Err(Trouble::Other(format!(
                    "did not answer within {} s (callTimeoutSeconds), and the call was cancelled",
                    limit.as_secs()
                )))
            };
            let answer = timeout(limit, session.until_gone(send(Arc::clone(&session))))
                .await
                .unwrap_or_else(too_slow);
            answer.map_err(|trouble| match trouble {
                Trouble::Gone(how) => {
                    session.service.cancellation_token().cancel();
                    Trouble::Gone(format!(
                        "{how}. The call was not repeated, and may or may not have taken effect"
                    ))
                }
                trouble => trouble,
            })
        };
        let mut answer = attempt().await;
        // A token from client credentials cannot be refreshed, but another can be had.
        if let (Err(Trouble::Unauthorised(_)), Ok(Address::Remote(remote))) =
            (&answer, &self.spec.address)
            && remote.oauth.is_unattended()
            && self.try_start().await.is_ok()
        {
            answer = attempt().await;
        }
        answer.map_err(|trouble| {
            format!("the MCP server `{}` {}", self.spec.name, self.explain(trouble))
        })
    }

    async fn session(&self) -> Result<Arc<Session>, Trouble> {
        let mut state = self.state.lock().await;
        if let Some(session) = state.session.as_ref().filter(|session| !session.is_gone()) {
            return Ok(Arc::clone(session));
        }
        state.session = None;
        if state.restarts == MAX_RESTARTS {
            return Err(Trouble::Gone(format!(
                "has stopped again after {MAX_RESTARTS} restarts, and stays down"
            )));
        }
        state.restarts += 1;
        let message = format!(
            "restarting the MCP server `{}`, which had stopped ({} of {MAX_RESTARTS})",
            self.spec.name, state.restarts
        );
        self.shared.tell(EventKind::Warning { message });
        Ok(Arc::clone(state.session.insert(self.open().await?.0)))
    }

    pub(super) fn explain(&self, trouble: Trouble) -> String {
        match (trouble, &self.spec.address) {
            (Trouble::Unauthorised(_), Ok(Address::Remote(remote))) if remote.has_own_token() => {
                "refuses the token in its Authorization header".to_owned()
            }
            (Trouble::Unauthorised(challenge), Ok(Address::Remote(remote))) => {
                remote.oauth.advice(&challenge, &self.spec.name)
            }
            (Trouble::Refused(why), _)
                if self.state.try_lock().is_ok_and(|state| state.session.is_some()) =>
            {
                why
            }
            (trouble, _) => format!("{trouble}{}", self.noise.quoted_stderr()),
        }
    }

    pub(super) fn junk(&self) -> Option<String> {
        self.noise.junk()
    }

    pub(super) async fn close(&self) {
        if let Some(session) = self.state.lock().await.session.take() {
            session.close().await;
        }
    }
}
