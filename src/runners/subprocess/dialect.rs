//! What differs from one CLI to the next: how it is started, and what its lines mean.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::CliSetup;
use crate::event::{Failure, FailureKind, Usage};
use crate::mcp::ToolEndpoint;

/// The variable that holds the token of reckon's MCP endpoint.
pub(super) const TOKEN_VARIABLE: &str = "RECKON_MCP_TOKEN";

/// Made anew for each turn.
pub(super) trait Dialect: Send {
    fn invocation(&mut self, turn: &Invocation) -> std::io::Result<CliCommand>;

    /// Passes over whatever it does not know.
    fn parse_line(&mut self, line: &Value) -> Vec<CliEvent>;
}

pub(super) struct Invocation<'a> {
    pub(super) setup: &'a CliSetup,
    /// The CLI's conversation, if there is one to continue.
    pub(super) session: Option<&'a str>,
    /// What would be in a system prompt.
    pub(super) briefing: &'a str,
    /// The built-in tools that are allowed, by reckon's names.
    pub(super) tools: Vec<&'a str>,
    pub(super) endpoint: Option<&'a ToolEndpoint>,
    pub(super) iterations_left: u64,
    pub(super) usd_limit: Option<f64>,
    /// A folder that the CLI can read and not write.
    pub(super) files: &'a Path,
}

impl Invocation<'_> {
    pub(super) fn servers(&self) -> impl Iterator<Item = (&String, &String)> {
        self.endpoint.into_iter().flat_map(|endpoint| &endpoint.urls)
    }

    /// The endpoint as `mcpServers` entries, which name the token's variable and not its value.
    pub(super) fn server_entries(&self) -> Value {
        let headers = json!({ "Authorization": format!("Bearer ${{{TOKEN_VARIABLE}}}") });
        Value::Object(
            self.servers()
                .map(|(name, url)| {
                    (name.clone(), json!({ "type": "http", "url": url, "headers": headers }))
                })
                .collect(),
        )
    }
}

#[derive(Default)]
pub(super) struct CliCommand {
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    /// The briefing has no flag, and must go with the prompt.
    pub(super) briefs_in_prompt: bool,
}

impl CliCommand {
    pub(super) fn add<S: ToString>(&mut self, args: impl IntoIterator<Item = S>) {
        self.args.extend(args.into_iter().map(|arg| arg.to_string()));
    }

    pub(super) fn option(&mut self, flag: &str, value: Option<impl ToString>) {
        self.add(value.into_iter().flat_map(|value| [flag.to_owned(), value.to_string()]));
    }

    pub(super) fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.to_owned(), value.to_string());
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum CliEvent {
    Session(String),
    Model(String),
    Delta(String),
    Text(String),
    Thinking(String),
    CallStarted {
        id: String,
        tool: String,
        input: Value,
    },
    CallFinished {
        id: String,
        output: String,
        is_error: bool,
    },
    /// One iteration is over. With `goes_on`, another will follow its calls.
    Step {
        usage: Option<Counted>,
        goes_on: bool,
    },
    /// All that this turn has used, and what the whole conversation has cost.
    ResponseTotal(Counted),
    /// All that the whole conversation has used.
    ConversationTotal(Counted),
    Retry {
        message: String,
        attempt: u32,
        wait_ms: u64,
    },
    Warning(String),
    /// No retry will help, so the CLI is stopped.
    Hopeless(Failure),
    /// The last event. An empty answer stands for the last text.
    Ended(Result<String, Failure>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Counted {
    pub(super) usage: Usage,
    /// The part of the input that was written to the cache.
    pub(super) cache_write: u64,
}

impl Counted {
    /// From counts in which the input leaves out what was cached.
    pub(super) fn from_parts(
        [fresh, read, written, output]: [&Value; 4],
        cost_usd: Option<f64>,
    ) -> Self {
        let [fresh, cached_tokens, cache_write, output_tokens] =
            [fresh, read, written, output].map(count);
        let input_tokens = fresh.saturating_add(cached_tokens).saturating_add(cache_write);
        Self { usage: Usage { input_tokens, cached_tokens, output_tokens, cost_usd }, cache_write }
    }
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(super) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// A result that is text, or a list of blocks.
pub(super) fn content_text(content: &Value) -> String {
    let Some(blocks) = content.as_array() else { return string(content) };
    let texts = blocks.iter().map(|block| {
        block["text"]
            .as_str()
            .map_or_else(|| format!("[{}]", string(&block["type"])), str::to_owned)
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// A provider's error as a CLI passes it on.
pub(super) fn provider_failure(status: Option<u64>, message: String) -> Failure {
    let kind = match status {
        Some(401 | 403) => FailureKind::Authentication,
        Some(402) => FailureKind::Quota,
        Some(404) => FailureKind::UnknownModel,
        _ => FailureKind::Provider,
    };
    Failure::new(kind, message)
}
