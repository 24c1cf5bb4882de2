//! A loopback model server that refuses what the real APIs refuse.
//!
//! It knows nothing of the program under test. Tests script it with [`Reply`] and read back
//! [`Request`]s, both of which look the same on every [`Wire`].

mod chat;
mod clouds;
mod gemini;
pub mod http;
mod messages;
mod ollama;
mod openai;
mod protocol;
mod reply;
mod request;
mod responses;
mod seal;
mod strictness;
mod tool_rules;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use self::http::{Ending, Incoming, Listener, Response};
use self::protocol::{Failure, Protocol};
use self::reply::{Script, Turn};

pub use reply::{Fault, Reply};
pub use request::{Item, Request};

pub const KEY: &str = "test-key-0123456789abcdef";
/// Anthropic takes this one only with the id of a workspace.
pub const WORKSPACES_KEY: &str = "test-key-for-many-workspaces-01";
pub const TEXT_ONLY_MODEL: &str = "text-only";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Messages,
    Responses,
    Chat,
    Gemini,
    Ollama,
}

impl Wire {
    pub const ALL: [Self; 5] =
        [Self::Messages, Self::Responses, Self::Chat, Self::Gemini, Self::Ollama];

    fn protocol(self) -> &'static dyn Protocol {
        match self {
            Self::Messages => &messages::Messages,
            Self::Responses => &responses::Responses,
            Self::Chat => &chat::Chat,
            Self::Gemini => &gemini::Gemini,
            Self::Ollama => &ollama::Ollama,
        }
    }
}

/// Serves until it is dropped.
pub struct ModelServer {
    service: Arc<Service>,
    listener: Listener,
}

impl ModelServer {
    /// Gives the replies in order. A request beyond the last is refused.
    pub fn scripted(wire: Wire, replies: Vec<Reply>) -> Self {
        let mut replies = replies.into_iter();
        Self::start(wire, Box::new(move |_| replies.next()))
    }

    /// Asks `respond` about each valid request, one at a time. A panic in it is a refusal.
    pub fn with(wire: Wire, mut respond: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        Self::start(wire, Box::new(move |request| Some(respond(request))))
    }

    fn start(wire: Wire, responder: Responder) -> Self {
        let service = Arc::new(Service {
            protocol: wire.protocol(),
            responder: Mutex::new(responder),
            context_window: Mutex::new(None),
            is_lenient: AtomicBool::new(false),
            log: Mutex::default(),
        });
        let serving = Arc::clone(&service);
        let listener = Listener::start(move |incoming| serving.answer(incoming));
        Self { service, listener }
    }

    /// Answers requests of more than `tokens` (four bytes each) with the wire's overflow error.
    pub fn context_window(self, tokens: usize) -> Self {
        *self.service.context_window.lock().unwrap() = Some(tokens);
        self
    }

    /// Checks only the route and the key: vendors' CLIs use parts of the APIs that it does not know.
    pub fn lenient(self) -> Self {
        self.service.is_lenient.store(true, Ordering::SeqCst);
        self
    }

    /// What a user would give as this provider's base URL.
    pub fn base_url(&self) -> String {
        let path = self.service.protocol.base_path();
        format!("http://{}{path}", self.listener.address())
    }

    /// The requests that passed validation, those that overflowed included.
    pub fn requests(&self) -> Vec<Request> {
        let accepted = self.service.log.lock().unwrap().accepted.clone();
        let parse = |incoming: &Arc<Incoming>| Request::parse(self.service.protocol, incoming);
        accepted.iter().flat_map(parse).collect()
    }

    /// The requests as they came, but for those that were refused.
    pub fn received(&self) -> Vec<Incoming> {
        let log = self.service.log.lock().unwrap();
        let original = |(place, accepted): (usize, &Arc<Incoming>)| {
            log.originals.get(&place).unwrap_or(accepted).clone()
        };
        log.accepted.iter().enumerate().map(original).collect()
    }

    /// `requests().len()` without parsing them all, for long runs and for polling.
    pub fn request_count(&self) -> usize {
        self.service.log.lock().unwrap().accepted.len()
    }

    /// Why each refused request was refused. A bad key does not count.
    pub fn refusals(&self) -> Vec<String> {
        self.service.log.lock().unwrap().refusals.clone()
    }

    /// How many requests exceeded [`Self::context_window`].
    pub fn overflows(&self) -> usize {
        self.service.log.lock().unwrap().overflows
    }
}

type Responder = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

struct Service {
    protocol: &'static dyn Protocol,
    responder: Mutex<Responder>,
    context_window: Mutex<Option<usize>>,
    is_lenient: AtomicBool,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    /// Kept as bytes: parsed, the requests of a long run would take gigabytes.
    accepted: Vec<Arc<Incoming>>,
    /// By their place in `accepted`, those that came in a cloud's form.
    originals: BTreeMap<usize, Incoming>,
    refusals: Vec<String>,
    overflows: usize,
}

impl Service {
    fn answer(&self, incoming: Incoming) -> Response {
        // Codex tries a WebSocket first. This answer alone makes it fall back without retries.
        if incoming.headers.contains_key("upgrade")
            && incoming.headers.values().any(|value| value.ends_with(KEY))
        {
            return Response::json(426, serde_json::json!({}));
        }
        let is_for_bedrock = clouds::is_for_bedrock(&incoming);
        let response = self.try_answer(incoming).unwrap_or_else(|failure| {
            let mut log = self.log.lock().unwrap();
            match &failure {
                Failure::Invalid(why) | Failure::NoRoute(why) => log.refusals.push(why.clone()),
                Failure::TooLarge => log.refusals.push("the body is too large".into()),
                Failure::Overflow { .. } => log.overflows += 1,
                _ => {}
            }
            self.protocol.failure(&failure)
        });
        if is_for_bedrock { clouds::framed(response) } else { response }
    }

    fn try_answer(&self, incoming: Incoming) -> Result<Response, Failure> {
        let check = if self.is_lenient.load(Ordering::SeqCst) {
            protocol::identify
        } else {
            protocol::admit
        };
        let plain = clouds::unwrapped(incoming.clone()).map_err(Failure::Invalid)?;
        let request = check(self.protocol, &plain)?;
        let mut log = self.log.lock().unwrap();
        if request.model == TEXT_ONLY_MODEL && request.items.contains(&Item::Image) {
            log.refusals.push("the model takes no images".into());
            return Ok(self.protocol.no_vision());
        }
        let place = log.accepted.len();
        if plain.target != incoming.target {
            log.originals.insert(place, incoming);
        }
        log.accepted.push(Arc::new(plain));
        drop(log);
        let tokens = request.tokens();
        if let Some(limit) = *self.context_window.lock().unwrap()
            && tokens > limit
        {
            return Err(Failure::Overflow { tokens, limit });
        }
        let reply = self.next_reply(&request).map_err(Failure::Invalid)?;
        Ok(self.perform(&request, reply))
    }

    fn next_reply(&self, request: &Request) -> Result<Reply, String> {
        let mut responder = self.responder.lock().unwrap();
        // A panic on this thread would otherwise look like a dropped connection and be retried.
        catch_unwind(AssertUnwindSafe(|| responder(request)))
            .map_err(|_| "the responder panicked")?
            .ok_or_else(|| "the script has no more replies".into())
    }

    fn perform(&self, request: &Request, reply: Reply) -> Response {
        let protocol = self.protocol;
        let fault = match reply.script {
            Script::Turn(turn) => {
                let frames = protocol.stream(request, &turn);
                let mut frames = [frames.parts, frames.end].concat();
                if let Some((from, to)) = &turn.rewrite {
                    frames = frames.iter().map(|frame| frame.replace(from, to)).collect();
                }
                let response = protocol.streamed(frames, Ending::Complete);
                return response.after_repeating(protocol.ping(), turn.pings);
            }
            Script::Fault(fault) => fault,
        };
        let unfinished = |turn: &Turn| protocol.stream(request, turn).parts;
        match fault {
            Fault::Overloaded => protocol.failure(&Failure::Overloaded),
            Fault::RateLimited { wait_ms } => protocol.failure(&Failure::RateLimited { wait_ms }),
            Fault::Quota => protocol.failure(&Failure::Quota),
            Fault::UnknownModel => protocol.failure(&Failure::UnknownModel(request.model.clone())),
            Fault::Overflow => protocol.failure(&Failure::Overflow {
                tokens: request.tokens(),
                limit: request.tokens().saturating_sub(1),
            }),
            Fault::Error(status, body) => Response::json(status, body),
            Fault::Event(event) => {
                protocol.streamed(vec![protocol::data_event(event)], Ending::Complete)
            }
            Fault::Html => Response::web_page(),
            Fault::ErrorInStream(reply) => {
                let mut frames = unfinished(&reply.into_turn());
                frames.push(protocol.stream_error());
                protocol.streamed(frames, Ending::Complete)
            }
            Fault::Dropped(reply) => {
                protocol.streamed(unfinished(&reply.into_turn()), Ending::Hangup)
            }
            Fault::Stalled(reply) => {
                protocol.streamed(unfinished(&reply.into_turn()), Ending::Silence)
            }
            Fault::PingsOnly => protocol.streamed(Vec::new(), Ending::Repeat(protocol.ping())),
        }
    }
}
