//! opencode.

use std::io;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::{BuiltInTool, Kind};
use crate::environment::Environment;
use crate::event::{Failure, FailureKind};
use crate::process::Version;
use crate::runners::subprocess::dialect::{
    CliCommand, CliEvent, CliStart, Dialect, TOKEN_VARIABLE, TokenCounts, provider_failure,
};
use crate::runners::subprocess::lenient::{Lenient, parse_or_default};
use crate::runners::subprocess::vendor::{
    Capabilities, CostReports, Instructions, Output, UsageReports, Vendor, starts_with_any,
    urls_of, xdg_folders,
};
use crate::{config, files, text};

pub(super) static VENDOR: Vendor = Vendor {
    kind: Kind::Opencode,
    install_advice: "install it with `npm install -g opencode-ai`",
    oldest_version: Some(Version([1, 19, 5])),
    feature_listing: None,
    login_advice: "Check the provider's key, or log in with `opencode auth login`.",
    credentials,
    provider_urls,
    state_folders: |env| xdg_folders(env, "opencode"),
    account_file: |_| None,
    guarded_settings: &[
        "opencode.json",
        "opencode.jsonc",
        "config.json",
        "AGENTS.md",
        "plugin",
        "plugins",
        "tool",
        "tools",
        "agent",
        "agents",
        "command",
        "commands",
        "skill",
        "skills",
        "mode",
        "modes",
    ],
    temp_variable: None,
    dialect: || Box::new(Opencode),
    capabilities: Capabilities {
        output: Output::Events,
        usage: UsageReports::PerStep,
        cost: CostReports::PerStep,
        instructions: Instructions::ReadsAllIfTrusted,
        removes_tools: true,
        lacks_tools: &[],
        couples_write_and_edit: true,
        limits_iterations: false,
        limits_output_tokens: true,
        // It loads a project's plugins whatever it is told.
        can_ignore_project: false,
        takes_system_prompt: false,
        has_slash_commands: true,
    },
};

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const CALL_TIMEOUT_MS: u64 = 86_400_000;

/// A model given as `provider/name` gets only that provider's key. Any other gets the usual ones.
fn credentials(env: &Environment, model: Option<&str>) -> Environment {
    let provider = model.and_then(|model| model.split_once('/')).map(|(provider, _)| provider);
    let key = provider.map(|provider| provider.to_uppercase().replace('-', "_") + "_API_KEY");
    let prefixes: &[&str] = match key.as_deref() {
        Some("GOOGLE_API_KEY") => &["GOOGLE_API_", "GOOGLE_GENERATIVE_", "GEMINI_"],
        Some(key) => &[key],
        None => &["ANTHROPIC_", "OPENAI_", "GOOGLE_GENERATIVE_", "GEMINI_", "OPENROUTER_"],
    };
    env.filtered(|name| name.starts_with("OPENCODE_") || starts_with_any(name, prefixes))
}

fn provider_urls(env: &Environment, model: Option<&str>) -> Vec<String> {
    let chosen = model.and_then(|model| model.split_once('/')).map(|(provider, _)| provider);
    let known = [
        ("anthropic", "ANTHROPIC_BASE_URL", "api.anthropic.com"),
        ("openai", "OPENAI_BASE_URL", "api.openai.com"),
        ("google", "", "generativelanguage.googleapis.com"),
        ("openrouter", "", "openrouter.ai"),
        ("opencode", "", "opencode.ai"),
    ];
    let config = given_config(env).unwrap_or_default();
    let configured = config["provider"].as_object().into_iter().flatten();
    let mut urls: Vec<_> = configured
        .filter_map(|(_, provider)| Some(provider["options"]["baseURL"].as_str()?.to_owned()))
        .collect();
    for (provider, variable, host) in known {
        if chosen.is_none_or(|chosen| chosen == provider) {
            urls.extend(urls_of(env, variable, &[host]));
        }
    }
    urls
}

struct Opencode;

impl Dialect for Opencode {
    fn command(&mut self, invocation: &CliStart) -> io::Result<CliCommand> {
        let mut command = CliCommand::default();
        // With a title it makes no model call to find one.
        command.add(["run", "--format", "json", "--auto", "--title", "reckon"]);
        command.option("--model", invocation.model);
        command.option("--session", invocation.session);
        command.add(invocation.args);
        command.add(["--agent", "reckon"]);

        let mut config = given_config(invocation.env)?;
        config["mcp"] = servers(invocation).into();
        // Rules merge key by key with the user's, in their order. Those of an agent that the user
        // does not have come last of all.
        config["agent"] =
            json!({ "reckon": { "mode": "primary", "permission": permissions(invocation) } });
        command.set(CONFIG_VARIABLE, config);
        command.set("OPENCODE_DISABLE_AUTOUPDATE", 1);
        if !invocation.trusts_project {
            command.set("OPENCODE_DISABLE_PROJECT_CONFIG", 1);
        }
        if let Some(tokens) = invocation.max_tokens {
            command.set("OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX", tokens);
        }
        Ok(command)
    }

    fn parse_line(&mut self, line: Value) -> Vec<CliEvent> {
        match parse_or_default(line) {
            Line::StepStart { session_id } => vec![CliEvent::Session(session_id.0)],
            Line::Text { part: Lenient(part) } => vec![CliEvent::Text(part.text.0)],
            Line::Reasoning { part: Lenient(part) } => vec![CliEvent::Thinking(part.text.0)],
            Line::ToolUse { part } => part.0.events(),
            Line::StepFinish { part } => part.0.events(),
            Line::Error { error } => vec![CliEvent::Ended(Err(error.0.into_failure()))],
            Line::Other => Vec::new(),
        }
    }
}

/// The config that the user gave in the variable, to which reckon adds its own. Always an object.
fn given_config(env: &Environment) -> io::Result<Value> {
    let Some(json) = env.get(CONFIG_VARIABLE) else { return Ok(json!({})) };
    let given = config::parse_json(json, CONFIG_VARIABLE).map_err(io::Error::other)?;
    Ok(if given.is_object() { given } else { json!({}) })
}

/// The last rule that matches wins, and a denied tool is removed.
fn permissions(invocation: &CliStart) -> Map<String, Value> {
    let mut rules = Map::new();
    rules.insert("*".to_owned(), json!("deny"));
    let mut allow = |name: String| rules.insert(name, json!("allow"));
    for tool in &invocation.tools {
        // `edit` covers `write`.
        allow(if *tool == "Write" { "edit".to_owned() } else { tool.to_lowercase() });
    }
    if let Some(endpoint) = invocation.endpoint {
        for (server, tool) in endpoint.tools() {
            allow(format!("{server}_{tool}"));
        }
    }
    allow("external_directory".to_owned());
    allow("doom_loop".to_owned());
    rules
}

/// Turns off opencode's own MCP servers, which would get past the allowlist, and adds reckon's.
fn servers(invocation: &CliStart) -> Map<String, Value> {
    let mut configs = VENDOR.settings_paths(invocation.env, invocation.cwd);
    configs.extend(invocation.env.path("OPENCODE_CONFIG"));
    let mut servers = Map::new();
    for name in configs.into_iter().filter_map(server_names_in).flatten() {
        servers.insert(name, json!({ "enabled": false }));
    }
    for (name, url) in invocation.servers() {
        let server = json!({
            "type": "remote",
            "url": url,
            "headers": { "Authorization": format!("Bearer {{env:{TOKEN_VARIABLE}}}") },
            "oauth": false,
            "enabled": true,
            "timeout": CALL_TIMEOUT_MS,
        });
        servers.insert(name.clone(), server);
    }
    servers
}

fn server_names_in(file: PathBuf) -> Option<Vec<String>> {
    let bytes = files::read_regular(&file, files::MIB).ok()?;
    let config = config::parse_json(&text::decode(&bytes), "").ok()?;
    Some(config["mcp"].as_object()?.keys().cloned().collect())
}

/// A line of `opencode run --format json`.
#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    StepStart {
        #[serde(rename = "sessionID")]
        session_id: Lenient<String>,
    },
    Text {
        part: Lenient<TextPart>,
    },
    Reasoning {
        part: Lenient<TextPart>,
    },
    ToolUse {
        part: Lenient<ToolPart>,
    },
    StepFinish {
        part: Lenient<StepPart>,
    },
    Error {
        error: Lenient<NamedError>,
    },
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct TextPart {
    text: Lenient<String>,
}

#[derive(Default, Deserialize)]
struct ToolPart {
    #[serde(rename = "callID")]
    call_id: Lenient<String>,
    tool: Lenient<String>,
    state: Lenient<ToolState>,
}

#[derive(Default, Deserialize)]
struct ToolState {
    status: Lenient<String>,
    input: Lenient<Value>,
    output: Lenient<String>,
    error: Lenient<String>,
    metadata: Lenient<ToolMetadata>,
}

#[derive(Default, Deserialize)]
struct ToolMetadata {
    exit: Lenient<i64>,
}

impl ToolPart {
    /// opencode tells of a call only when the call is over.
    fn events(self) -> Vec<CliEvent> {
        let Self { call_id: Lenient(id), tool: Lenient(mut tool), state: Lenient(state) } = self;
        let Lenient(mut input) = state.input;
        if let Some(ours) =
            BuiltInTool::names_in_clis().find(|ours| ours.eq_ignore_ascii_case(&tool))
        {
            tool = (*ours).to_owned();
            let fields = input.as_object().into_iter().flatten();
            input = fields.map(|(name, value)| (config::snake_case(name), value.clone())).collect();
        }
        let Lenient(metadata) = state.metadata;
        let is_error = state.status.0 != "completed" || tool == "invalid" || metadata.exit.0 != 0;
        vec![
            CliEvent::CallStarted { id: id.clone(), tool, input },
            CliEvent::CallFinished { id, output: state.output.0 + &state.error.0, is_error },
        ]
    }
}

#[derive(Default, Deserialize)]
struct StepPart {
    reason: Lenient<String>,
    cost: Lenient<f64>,
    tokens: Lenient<Tokens>,
}

#[derive(Default, Deserialize)]
struct Tokens {
    input: Lenient<u64>,
    output: Lenient<u64>,
    reasoning: Lenient<u64>,
    cache: Lenient<CacheTokens>,
}

#[derive(Default, Deserialize)]
struct CacheTokens {
    read: Lenient<u64>,
    write: Lenient<u64>,
}

impl StepPart {
    fn events(self) -> Vec<CliEvent> {
        let Self { reason: Lenient(reason), cost: Lenient(cost), tokens: Lenient(tokens) } = self;
        let Lenient(cache) = tokens.cache;
        let counts = TokenCounts {
            fresh_input: tokens.input.0,
            cache_read: cache.read.0,
            cache_write: cache.write.0,
            output: tokens.output.0.saturating_add(tokens.reasoning.0),
        };
        // It gives 0 where it knows no price.
        let usage = Some(counts.with_cost((cost > 0.0).then_some(cost)));
        let ending = match reason.as_str() {
            "tool-calls" => return vec![CliEvent::Step { usage, goes_on: true }],
            "stop" => Ok(String::new()),
            _ => Err(Failure::new(
                FailureKind::Runner,
                format!("its last reply ended with `{reason}`"),
            )),
        };
        vec![CliEvent::Step { usage, goes_on: false }, CliEvent::Ended(ending)]
    }
}

#[derive(Default, Deserialize)]
struct NamedError {
    name: Lenient<String>,
    data: Lenient<ErrorData>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ErrorData {
    message: Lenient<Option<String>>,
    status_code: Lenient<Option<u64>>,
}

impl NamedError {
    fn into_failure(self) -> Failure {
        let Self { name: Lenient(name), data: Lenient(data) } = self;
        let status = match data.status_code.0 {
            None if name == "ProviderAuthError" => Some(401),
            status => status,
        };
        provider_failure(status, data.message.0.unwrap_or(name))
    }
}
