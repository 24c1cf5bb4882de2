//! How a CLI is started and what its lines mean, in terms that are the same for every vendor.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::lenient::Lenient;
use crate::environment::Environment;
use crate::event::{Failure, FailureKind, Usage};
use crate::mcp::ToolEndpoint;
use crate::permissions::Permissions;

/// The variable that holds the token of reckon's MCP endpoint.
pub(super) const TOKEN_VARIABLE: &str = "RECKON_MCP_TOKEN";

/// Made anew for each start of the CLI.
pub(super) trait Dialect: Send {
    fn command(&mut self, invocation: &CliStart) -> std::io::Result<CliCommand>;

    /// Passes over whatever it does not know.
    fn parse_line(&mut self, line: Value) -> Vec<CliEvent>;
}

/// What one start of the CLI is to work with.
pub(super) struct CliStart<'a> {
    pub(super) cwd: &'a Path,
    /// All of the run's variables, of which the CLI gets only some.
    pub(super) env: &'a Environment,
    pub(super) model: Option<&'a str>,
    pub(super) max_tokens: Option<u64>,
    /// The user's own arguments.
    pub(super) args: &'a [String],
    /// The CLI may load the repository's own settings.
    pub(super) trusts_project: bool,
    /// What it printed for `Vendor::feature_listing`, if that worked.
    pub(super) features: Option<&'a str>,
    /// The CLI's conversation, if there is one to continue.
    pub(super) session: Option<&'a str>,
    /// What would be in a system prompt.
    pub(super) briefing: &'a str,
    /// Which of the CLI's own tools are allowed, by reckon's names.
    pub(super) tools: Vec<&'a str>,
    pub(super) permissions: Option<&'a Permissions>,
    pub(super) endpoint: Option<&'a ToolEndpoint>,
    pub(super) iterations_left: u64,
    pub(super) usd_limit: Option<f64>,
    /// A folder that the CLI can read and not write.
    pub(super) files: &'a Path,
}

impl CliStart<'_> {
    /// The name and URL of each server of the endpoint.
    pub(super) fn servers(&self) -> impl Iterator<Item = (&String, &String)> {
        self.endpoint.into_iter().flat_map(|endpoint| &endpoint.urls)
    }

    /// The endpoint as `mcpServers` entries, which name the token's variable and not its value.
    pub(super) fn server_entries(&self) -> Value {
        let headers = json!({ "Authorization": format!("Bearer ${{{TOKEN_VARIABLE}}}") });
        let entries = self.servers().map(|(name, url)| {
            (name.clone(), json!({ "type": "http", "url": url, "headers": headers }))
        });
        Value::Object(entries.collect())
    }
}

#[derive(Default)]
pub(super) struct CliCommand {
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
}

impl CliCommand {
    pub(super) fn add<S: ToString>(&mut self, args: impl IntoIterator<Item = S>) {
        self.args.extend(args.into_iter().map(|arg| arg.to_string()));
    }

    /// Adds a flag and its value, if there is a value.
    pub(super) fn option(&mut self, flag: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.add([flag, &value.to_string()]);
        }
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
        usage: Option<CliUsage>,
        goes_on: bool,
    },
    /// The tokens that this response has used, and what the whole conversation has cost.
    ResponseTotal(CliUsage),
    /// All that the whole conversation has used.
    ConversationTotal(CliUsage),
    Retry {
        message: String,
        attempt: u32,
        wait_ms: u64,
    },
    Warning(String),
    /// No retry will help, so the CLI is stopped.
    Fatal(Failure),
    /// The last event. An empty answer stands for the last text.
    Ended(Result<String, Failure>),
}

/// Usage as a CLI reports it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct CliUsage {
    pub(super) usage: Usage,
    /// The part of the input that was written to the cache.
    pub(super) cache_write: u64,
}

impl CliUsage {
    /// The difference in tokens, without a cost.
    pub(super) fn minus(self, part: Self) -> Self {
        let usage = Usage {
            input_tokens: self.usage.input_tokens.saturating_sub(part.usage.input_tokens),
            cached_tokens: self.usage.cached_tokens.saturating_sub(part.usage.cached_tokens),
            output_tokens: self.usage.output_tokens.saturating_sub(part.usage.output_tokens),
            cost_usd: None,
        };
        // An older journal has no count of cache writes, so `part` may lack some.
        let unread = usage.input_tokens.saturating_sub(usage.cached_tokens);
        Self { usage, cache_write: self.cache_write.saturating_sub(part.cache_write).min(unread) }
    }
}

/// Counts of tokens in which the input leaves out what was cached.
pub(super) struct TokenCounts {
    pub(super) fresh_input: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    pub(super) output: u64,
}

impl TokenCounts {
    pub(super) fn with_cost(self, cost_usd: Option<f64>) -> CliUsage {
        let cached = self.cache_read.saturating_add(self.cache_write);
        let usage = Usage {
            input_tokens: self.fresh_input.saturating_add(cached),
            cached_tokens: self.cache_read,
            output_tokens: self.output,
            cost_usd,
        };
        CliUsage { usage, cache_write: self.cache_write }
    }
}

/// A tool's result, as Anthropic's API and MCP both write it.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum ResultContent {
    Text(String),
    Blocks(Vec<Lenient<ResultBlock>>),
}

#[derive(Default, Deserialize)]
pub(super) struct ResultBlock {
    #[serde(rename = "type")]
    kind: Lenient<String>,
    text: Lenient<Option<String>>,
}

impl Default for ResultContent {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl ResultContent {
    /// A block that is not text is shown by its type, such as `[image]`.
    pub(super) fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Blocks(blocks) => blocks
                .into_iter()
                .map(|Lenient(block)| block.text.0.unwrap_or_else(|| format!("[{}]", block.kind.0)))
                .join("\n"),
        }
    }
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
