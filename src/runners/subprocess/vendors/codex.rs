//! The Codex CLI.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::config::Kind;
use crate::environment::Environment;
use crate::event::{Failure, FailureKind, Usage};
use crate::process::Version;
use crate::runners::subprocess::dialect::{
    CliCommand, CliEvent, CliStart, CliUsage, Dialect, ResultContent, TOKEN_VARIABLE,
    provider_failure,
};
use crate::runners::subprocess::lenient::{Lenient, parse_or_default};
use crate::runners::subprocess::vendor::{
    Capabilities, CostReports, Instructions, Output, UsageReports, Vendor, starts_with_any, urls_of,
};
use crate::{files, text};

pub(super) static VENDOR: Vendor = Vendor {
    kind: Kind::Codex,
    install_advice: "install it with `npm install -g @openai/codex`",
    oldest_version: Some(Version([0, 177, 3])),
    feature_listing: Some(&["features", "list"]),
    login_advice: "Check OPENAI_API_KEY, or log in with `codex login`.",
    credentials: |env, _| {
        let config = CodexConfig::of_user(env);
        env.filtered(|name| starts_with_any(name, &["OPENAI_", "CODEX_"]) || config.has_key(name))
    },
    provider_urls: |env, _| {
        let mut urls =
            urls_of(env, "OPENAI_BASE_URL", &["api.openai.com", "auth.openai.com", "chatgpt.com"]);
        let providers = CodexConfig::of_user(env).model_providers.into_values();
        urls.extend(providers.filter_map(|provider| provider.base_url));
        urls
    },
    state_folders: |env| home(env).into_iter().collect(),
    account_file: |_| None,
    guarded_settings: &[
        "config.toml",
        "AGENTS.md",
        "AGENTS.override.md",
        "hooks.json",
        "rules",
        "prompts",
        "skills",
        ".env",
    ],
    temp_variable: None,
    dialect: || Box::<Codex>::default(),
    capabilities: Capabilities {
        output: Output::Events,
        usage: UsageReports::AtEnd,
        cost: CostReports::Never,
        instructions: Instructions::ReadsAllIfTrusted,
        removes_tools: false,
        lacks_tools: &[],
        couples_write_and_edit: false,
        limits_iterations: false,
        limits_output_tokens: false,
        can_ignore_project: true,
        takes_system_prompt: true,
        has_slash_commands: true,
    },
};

const UNWANTED_FEATURES: [&str; 6] = [
    // These call models, and Codex leaves that out of its usage.
    "multi_agent_v2",
    "memories",
    "image_generation",
    // These bring tools that would get past the allowlist.
    "apps",
    "plugins",
    // With this it would wait for ever for a provider that is down.
    "unbounded_connection_retries",
];
/// Added to a server's name where Codex's config has one of that name, since the two would merge.
const RENAMED: &str = "_reckon";
/// The briefing goes in one argument, whose length the system limits.
const MAX_BRIEFING: usize = 60_000;

fn home(env: &Environment) -> Option<PathBuf> {
    env.folder("CODEX_HOME", ".codex")
}

/// The little that reckon must know of a `config.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CodexConfig {
    mcp_servers: BTreeMap<String, IgnoredAny>,
    model_providers: BTreeMap<String, ModelProvider>,
}

#[derive(Deserialize)]
struct ModelProvider {
    env_key: Option<String>,
    base_url: Option<String>,
}

impl CodexConfig {
    /// Codex itself complains of a file that it cannot read.
    fn read(folder: &Path) -> Self {
        let bytes = files::read_regular(&folder.join("config.toml"), files::MIB);
        bytes.ok().and_then(|bytes| toml::from_slice(&bytes).ok()).unwrap_or_default()
    }

    fn of_user(env: &Environment) -> Self {
        home(env).map(|folder| Self::read(&folder)).unwrap_or_default()
    }

    /// Whether some provider takes its key from this variable.
    fn has_key(&self, variable: &str) -> bool {
        self.model_providers.values().any(|provider| provider.env_key.as_deref() == Some(variable))
    }
}

#[derive(Default)]
struct Codex {
    open_calls: HashSet<String>,
    retries: u32,
}

impl Dialect for Codex {
    fn command(&mut self, invocation: &CliStart) -> std::io::Result<CliCommand> {
        let mut command = CliCommand::default();
        command.add(["exec", "--json", "--skip-git-repo-check"]);
        // Its own sandbox cannot start inside reckon's, which confines all of it.
        command.add(["--dangerously-bypass-approvals-and-sandbox"]);
        for feature in UNWANTED_FEATURES {
            // A name that it does not know is fatal to it.
            if invocation.features.is_none_or(|listing| lists(listing, feature)) {
                command.add(["--disable", feature]);
            }
        }
        command.option("-m", invocation.model);
        for setting in settings(invocation) {
            command.add(["-c", &setting]);
        }
        command.add(invocation.args);
        command.option("resume", invocation.session);
        command.add(["-"]);

        // `codex exec` takes a key from this variable alone, and would prefer it to a login.
        let env = invocation.env;
        let is_logged_in = home(env).is_some_and(|home| home.join("auth.json").exists());
        if !is_logged_in
            && env.get("CODEX_API_KEY").is_none()
            && let Some(key) = env.get("OPENAI_API_KEY")
        {
            command.set("CODEX_API_KEY", key);
        }
        Ok(command)
    }

    fn parse_line(&mut self, line: Value) -> Vec<CliEvent> {
        match parse_or_default(line) {
            Line::ThreadStarted { thread_id } => vec![CliEvent::Session(thread_id.0)],
            Line::ItemStarted { item } => self.item_started(item.0),
            Line::ItemCompleted { item } => self.item_completed(item.0),
            Line::Error(ErrorMessage { message }) if message.0.starts_with("Reconnecting") => {
                vec![self.reconnecting(message.0)]
            }
            Line::TurnFailed { error: Lenient(error) } => {
                vec![CliEvent::Ended(Err(failure(error.message.0)))]
            }
            Line::TurnCompleted { usage } => vec![
                CliEvent::Step { usage: None, goes_on: false },
                CliEvent::ConversationTotal(usage.0.into()),
                CliEvent::Ended(Ok(String::new())),
            ],
            // Any other error comes again in `turn.failed`.
            Line::Error(_) | Line::Other => Vec::new(),
        }
    }
}

/// Each line of `codex features list` starts with a name.
fn lists(listing: &str, feature: &str) -> bool {
    listing.lines().any(|line| line.split_whitespace().next() == Some(feature))
}

/// The values for `-c`, in TOML. A JSON string is a TOML string too.
fn settings(invocation: &CliStart) -> Vec<String> {
    let briefing = text::abridge(invocation.briefing, MAX_BRIEFING);
    let mut settings = vec![
        r#"web_search="disabled""#.to_owned(),
        // Its usage would leave out that of its sub-agents.
        "agents.enabled=false".to_owned(),
        format!("developer_instructions={}", json!(briefing)),
    ];
    if let Some(url) = invocation.env.get("OPENAI_BASE_URL") {
        settings.push(format!("openai_base_url={}", json!(url)));
    }
    let level = if invocation.trusts_project { "trusted" } else { "untrusted" };
    let projects = files::up_to_workspace(invocation.cwd)
        .map(|folder| format!("{}={{trust_level=\"{level}\"}}", json!(folder)))
        .join(",");
    settings.push(format!("projects={{{projects}}}"));
    settings.push(format!("mcp_servers={{{}}}", server_settings(invocation).join(",")));
    settings
}

/// Turns off Codex's own MCP servers, which would get past the allowlist, and adds reckon's.
fn server_settings(invocation: &CliStart) -> Vec<String> {
    let mut configs = vec![CodexConfig::of_user(invocation.env)];
    if invocation.trusts_project {
        let folders = files::up_to_workspace(invocation.cwd);
        configs.extend(folders.map(|folder| CodexConfig::read(&folder.join(".codex"))));
    }
    let own: BTreeSet<_> =
        configs.into_iter().flat_map(|config| config.mcp_servers.into_keys()).collect();
    let mut servers: Vec<_> =
        own.iter().map(|name| format!("{}={{enabled=false}}", json!(name))).collect();
    for (name, url) in invocation.servers() {
        let name = if own.contains(name) { format!("{name}{RENAMED}") } else { name.clone() };
        servers.push(format!(
            "{}={{url={},bearer_token_env_var=\"{TOKEN_VARIABLE}\",required=true,\
             default_tools_approval_mode=\"approve\",tool_timeout_sec=86400}}",
            json!(name),
            json!(url)
        ));
    }
    servers
}

/// Codex gives a provider's status only in the text.
fn failure(message: String) -> Failure {
    let status = message.split_once("status ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    provider_failure(status, message)
}

impl Codex {
    fn reconnecting(&mut self, message: String) -> CliEvent {
        self.retries += 1;
        let failure = failure(message);
        // When a WebSocket is refused, it goes on to plain HTTP.
        if failure.kind == FailureKind::Provider || failure.message.contains("url: ws") {
            CliEvent::Retry { message: failure.message, attempt: self.retries, wait_ms: 0 }
        } else {
            CliEvent::Fatal(failure)
        }
    }

    fn item_started(&mut self, item: Item) -> Vec<CliEvent> {
        match item.into_call() {
            Some(ItemCall { id, tool, input, .. }) if self.open_calls.insert(id.clone()) => {
                vec![CliEvent::CallStarted { id, tool, input }]
            }
            _ => Vec::new(),
        }
    }

    fn item_completed(&mut self, item: Item) -> Vec<CliEvent> {
        match item.details {
            Details::AgentMessage { text } => vec![CliEvent::Text(text.0)],
            Details::Reasoning { text } => vec![CliEvent::Thinking(text.0)],
            // reckon has given its own advice on trust.
            Details::Error { message } if message.0.contains("exec --trust") => Vec::new(),
            Details::Error { message } => vec![CliEvent::Warning(message.0)],
            _ => item.into_call().map(|call| self.call_completed(call)).unwrap_or_default(),
        }
    }

    fn call_completed(&mut self, call: ItemCall) -> Vec<CliEvent> {
        let ItemCall { id, tool, input, output, is_error } = call;
        let mut events = Vec::new();
        if !self.open_calls.remove(&id) {
            events.push(CliEvent::CallStarted { id: id.clone(), tool, input });
        }
        events.push(CliEvent::CallFinished { id, output, is_error });
        // It does not show its model calls, so each tool call stands for one.
        events.push(CliEvent::Step { usage: None, goes_on: true });
        events
    }
}

/// A line of `codex exec --json`.
#[derive(Default, Deserialize)]
#[serde(tag = "type")]
enum Line {
    #[serde(rename = "thread.started")]
    ThreadStarted { thread_id: Lenient<String> },
    #[serde(rename = "item.started")]
    ItemStarted { item: Lenient<Item> },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Lenient<Item> },
    #[serde(rename = "error")]
    Error(ErrorMessage),
    #[serde(rename = "turn.failed")]
    TurnFailed { error: Lenient<ErrorMessage> },
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: Lenient<Tokens> },
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct ErrorMessage {
    message: Lenient<String>,
}

#[derive(Default, Deserialize)]
struct Tokens {
    input_tokens: Lenient<u64>,
    cached_input_tokens: Lenient<u64>,
    cache_write_input_tokens: Lenient<u64>,
    output_tokens: Lenient<u64>,
}

impl From<Tokens> for CliUsage {
    fn from(tokens: Tokens) -> Self {
        let usage = Usage {
            input_tokens: tokens.input_tokens.0,
            cached_tokens: tokens.cached_input_tokens.0,
            output_tokens: tokens.output_tokens.0,
            cost_usd: None,
        };
        Self { usage, cache_write: tokens.cache_write_input_tokens.0 }
    }
}

#[derive(Default, Deserialize)]
struct Item {
    id: Lenient<String>,
    status: Lenient<String>,
    #[serde(flatten)]
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Details {
    AgentMessage {
        text: Lenient<String>,
    },
    Reasoning {
        text: Lenient<String>,
    },
    Error {
        message: Lenient<String>,
    },
    CommandExecution {
        command: Lenient<Value>,
        aggregated_output: Lenient<String>,
    },
    FileChange {
        changes: Lenient<Value>,
    },
    McpToolCall {
        server: Lenient<String>,
        tool: Lenient<String>,
        arguments: Lenient<Value>,
        result: Lenient<McpResult>,
        error: Lenient<ErrorMessage>,
    },
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct McpResult {
    content: Lenient<ResultContent>,
}

/// An item that is a tool call, in reckon's terms.
struct ItemCall {
    id: String,
    tool: String,
    input: Value,
    output: String,
    is_error: bool,
}

impl Item {
    fn into_call(self) -> Option<ItemCall> {
        let Self { id: Lenient(id), status: Lenient(status), details } = self;
        let is_error = status != "completed";
        match details {
            Details::CommandExecution { command, aggregated_output } => Some(ItemCall {
                id,
                tool: "Bash".to_owned(),
                input: json!({ "command": command.0 }),
                output: aggregated_output.0,
                is_error,
            }),
            Details::FileChange { changes: Lenient(changes) } => Some(ItemCall {
                id,
                tool: "Edit".to_owned(),
                input: json!({ "file_path": changes.pointer("/0/path"), "changes": changes }),
                output: status,
                is_error,
            }),
            Details::McpToolCall {
                server,
                tool,
                arguments,
                result: Lenient(result),
                error: Lenient(error),
            } => Some(ItemCall {
                id,
                tool: format!("mcp__{}__{}", server.0.trim_end_matches(RENAMED), tool.0),
                input: arguments.0,
                output: result.content.0.into_text() + &error.message.0,
                is_error,
            }),
            Details::AgentMessage { .. }
            | Details::Reasoning { .. }
            | Details::Error { .. }
            | Details::Other => None,
        }
    }
}
