//! What a test tells the model to say, in a form that is the same on every wire.

use std::time::Duration;

use serde_json::{Value, json};

use super::Request;

#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) script: Script,
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// 529 or 503.
    Overloaded,
    /// 429, with the wait where that provider puts it.
    RateLimited {
        wait_ms: u64,
    },
    /// Spent for good, so retrying cannot help.
    Quota,
    UnknownModel,
    /// An HTTP error, except on Responses, where it comes inside the 200 stream.
    Overflow,
    /// 200 with a web page.
    Html,
    /// The reply's parts, then a server error inside the 200 stream.
    ErrorInStream(Box<Reply>),
    /// The reply's parts, then the socket closes.
    Dropped(Box<Reply>),
    /// The reply's parts, then silence until the client leaves or the server stops.
    Stalled(Box<Reply>),
    /// Keep-alives for ever.
    PingsOnly,
    /// An HTTP error with this status and body.
    Error(u16, Value),
    /// A 200 stream of this one event.
    Event(Value),
}

impl Reply {
    pub fn empty() -> Self {
        let script = Script::Turn(Turn::default());
        Self { script }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::empty().and_text(text)
    }

    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::empty().and_call(name, arguments)
    }

    /// Ollama has no way to signal a refusal, so there it is plain text.
    pub fn refusal(why: impl Into<String>) -> Self {
        Self::empty().edit(|turn| turn.stop = Stop::Refusal(why.into()))
    }

    pub fn fault(fault: Fault) -> Self {
        let script = Script::Fault(fault);
        Self { script }
    }

    /// An error in the shape that most providers have. `code` may be empty.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::fault(Fault::Error(status, json!({"error": {"code": code, "message": message}})))
    }

    /// As the Responses API ends a reply that fails.
    pub fn error_in_stream(code: &str, message: &str) -> Self {
        let response = json!({"status": "failed", "error": {"code": code, "message": message}});
        Self::fault(Fault::Event(json!({"type": "response.failed", "response": response})))
    }

    /// Replaces a piece of the stream's text, for a field that only one wire has.
    pub fn rewritten(self, from: &str, to: &str) -> Self {
        self.edit(|turn| turn.rewrite = Some((from.into(), to.into())))
    }

    /// Sends only keep-alives for so long, as a model does that thinks in private.
    pub fn after_pings(self, time: Duration) -> Self {
        self.edit(|turn| turn.pings = time)
    }

    pub fn and_text(self, text: impl Into<String>) -> Self {
        self.edit(|turn| turn.parts.push(Part::Text(text.into())))
    }

    pub fn and_call(self, name: impl Into<String>, arguments: Value) -> Self {
        self.and_raw_call(name, arguments.to_string())
    }

    /// On Gemini and Ollama, whose arguments are objects, anything else is sent as `{}`.
    pub fn and_raw_call(self, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        let (name, arguments) = (name.into(), arguments.into());
        self.edit(|turn| turn.parts.push(Part::Call { name, arguments }))
    }

    /// Starts the reply with reasoning, signed where the wire signs it.
    pub fn thinking(self, text: impl Into<String>) -> Self {
        self.edit(|turn| turn.thinking = Some(text.into()))
    }

    /// Stops at the output limit, in the middle of a final call's arguments if they are streamed.
    pub fn cut_off(self) -> Self {
        self.edit(|turn| turn.stop = Stop::OutputLimit)
    }

    /// Adds pings, and the kinds of event and block that a provider might invent tomorrow.
    pub fn with_novelties(self) -> Self {
        self.edit(|turn| turn.novelties = true)
    }

    /// `input` includes `cached`.
    pub fn usage(self, input: u64, cached: u64, output: u64) -> Self {
        assert!(cached <= input, "input tokens include the cached ones");
        let usage = Usage { input, cached, output };
        self.edit(|turn| turn.usage = Some(usage))
    }

    fn edit(self, change: impl FnOnce(&mut Turn)) -> Self {
        let mut turn = self.into_turn();
        change(&mut turn);
        let script = Script::Turn(turn);
        Self { script }
    }

    pub(crate) fn into_turn(self) -> Turn {
        match self.script {
            Script::Turn(turn) => turn,
            Script::Fault(fault) => panic!("{fault:?} is a fault, and has no parts"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Script {
    Turn(Turn),
    Fault(Fault),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Turn {
    pub thinking: Option<String>,
    pub parts: Vec<Part>,
    pub stop: Stop,
    pub novelties: bool,
    pub rewrite: Option<(String, String)>,
    pub pings: Duration,
    usage: Option<Usage>,
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    Call { name: String, arguments: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Stop {
    #[default]
    Finished,
    OutputLimit,
    Refusal(String),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Turn {
    pub fn usage(&self, request: &Request) -> Usage {
        self.usage.unwrap_or(Usage { input: request.tokens() as u64, cached: 0, output: 10 })
    }

    pub fn has_calls(&self) -> bool {
        let is_call = |part: &Part| matches!(part, Part::Call { .. });
        self.parts.iter().any(is_call)
    }

    /// The parts as sent by a wire that streams arguments as text, and so can cut them short.
    pub fn streamed_parts(&self) -> Vec<Part> {
        let mut parts = self.parts.clone();
        if self.stop == Stop::OutputLimit
            && let Some(Part::Call { arguments, .. }) = parts.last_mut()
        {
            *arguments = cut_mid_string(arguments).into();
        }
        parts
    }
}

/// Ends JSON half way through its longest string, as a long file write would end.
fn cut_mid_string(json: &str) -> &str {
    let mut strings = Vec::new();
    let mut opened = None;
    let mut chars = json.char_indices();
    while let Some((at, character)) = chars.next() {
        match (character, opened.take()) {
            ('"', None) => opened = Some(at + 1),
            ('"', Some(start)) => strings.push(start..at),
            (_, start) => {
                opened = start;
                if character == '\\' {
                    chars.next();
                }
            }
        }
    }
    let is_value = |closing_quote: usize| !json[closing_quote + 1..].starts_with(':');
    let longest = strings.into_iter().max_by_key(|string| (is_value(string.end), string.len()));
    longest.map_or("{\"", |string| {
        let middle = json.floor_char_boundary(string.start.midpoint(string.end));
        json[..middle].trim_end_matches('\\')
    })
}

/// Arguments as sent by a wire that can only carry an object.
pub(crate) fn as_object(arguments: &str) -> Value {
    let parsed = serde_json::from_str(arguments).ok();
    parsed.filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Splits text into a few deltas.
pub(crate) fn deltas(mut text: &str) -> Vec<&str> {
    let size = text.len().div_ceil(3);
    let mut deltas = Vec::new();
    while !text.is_empty() {
        let (delta, rest) = text.split_at(text.ceil_char_boundary(size));
        deltas.push(delta);
        text = rest;
    }
    deltas
}
