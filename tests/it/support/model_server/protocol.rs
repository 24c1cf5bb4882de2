//! What each wire has to supply, and the checks that come before its own.

use serde_json::Value;

use super::http::{Ending, Incoming, Response};
use super::reply::Turn;
use super::request::{Conversation, Request};

const MAX_BODY_BYTES: usize = 32 << 20;

/// `Err` says which rule a request broke.
pub type Verdict = Result<(), String>;

/// Refuses the request, with the formatted reason, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($why:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($why)+));
        }
    };
}
pub(crate) use require;

pub(crate) trait Protocol: Sync {
    /// The part of the path that users put in their base URL.
    fn base_path(&self) -> &'static str {
        ""
    }

    fn serves(&self, path: &str) -> bool;

    /// Never fails: finding fault is left to `validate`.
    fn read(&self, target: &str, body: &Value) -> Conversation;

    fn authenticate(&self, request: &Request) -> Result<(), Failure>;

    fn validate(&self, request: &Request) -> Verdict;

    fn stream(&self, request: &Request, turn: &Turn) -> Frames;

    fn streamed(&self, frames: Vec<String>, ending: Ending) -> Response {
        Response::stream("text/event-stream; charset=utf-8", frames, ending)
    }

    fn ping(&self) -> String {
        ": keep-alive\n\n".into()
    }

    /// The frame that reports a passing server fault after the 200 has gone out.
    fn stream_error(&self) -> String;

    fn failure(&self, failure: &Failure) -> Response;

    fn no_vision(&self) -> Response {
        self.failure(&Failure::Invalid("this model does not support image input".into()))
    }
}

/// A stream in two halves, so that a fault can withhold the second.
pub struct Frames {
    pub parts: Vec<String>,
    pub end: Vec<String>,
}

/// An error that each provider words in its own way.
#[derive(Debug)]
pub enum Failure {
    NoRoute(String),
    TooLarge,
    BadKey,
    Invalid(String),
    UnknownModel(String),
    Overflow { tokens: usize, limit: usize },
    Overloaded,
    RateLimited { wait_ms: u64 },
    Quota,
}

/// Parses a request and puts it through every check.
pub(crate) fn admit(protocol: &dyn Protocol, incoming: &Incoming) -> Result<Request, Failure> {
    let request = identify(protocol, incoming)?;
    protocol.validate(&request).map_err(Failure::Invalid)?;
    Ok(request)
}

/// Parses a request, and checks only what every wire checks.
pub(crate) fn identify(protocol: &dyn Protocol, incoming: &Incoming) -> Result<Request, Failure> {
    let method = &incoming.method;
    let path = incoming.target.split('?').next().unwrap_or_default();
    if method != "POST" || !protocol.serves(path) {
        return Err(Failure::NoRoute(format!("no route for {method} {path}")));
    }
    if incoming.body.len() > MAX_BODY_BYTES {
        return Err(Failure::TooLarge);
    }
    let request = Request::parse(protocol, incoming)
        .map_err(|error| Failure::Invalid(format!("the body is not valid JSON: {error}")))?;
    protocol.authenticate(&request)?;
    if request.model.is_empty() {
        return Err(Failure::Invalid("model: field required".into()));
    }

    Ok(request)
}

/// The real APIs also answer in one piece; this server only streams.
pub fn check_streaming(streaming: bool) -> Verdict {
    require!(streaming, "this server answers only streamed requests");
    Ok(())
}

/// A server-sent event named after its `type`.
pub fn named_event(event: Value) -> String {
    let name = event["type"].as_str().unwrap_or_default();
    format!("event: {name}\ndata: {event}\n\n")
}

/// A server-sent event with no name.
pub fn data_event(event: Value) -> String {
    format!("data: {event}\n\n")
}

pub fn seconds(milliseconds: u64) -> f64 {
    milliseconds as f64 / 1000.0
}
