//! The Codex CLI.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::environment::Environment;
use crate::event::{FailureKind, Usage};
use crate::files;
use crate::runners::subprocess::dialect::{
    CliCommand, CliEvent, Counted, Dialect, Invocation, TOKEN_VARIABLE, content_text, count,
    provider_failure, string,
};

/// The little that reckon must know of a `config.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CodexConfig {
    mcp_servers: BTreeMap<String, IgnoredAny>,
    model_providers: BTreeMap<String, ModelProvider>,
}

#[derive(Deserialize)]
struct ModelProvider {
    env_key: Option<String>,
}

impl CodexConfig {
    /// Codex itself complains of a file that it cannot read.
    fn read(folder: &Path) -> Self {
        let bytes = files::read_regular(&folder.join("config.toml"), files::MIB);
        bytes.ok().and_then(|bytes| toml::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub(crate) fn of_user(env: &Environment) -> Self {
        env.folder("CODEX_HOME", ".codex").map(|folder| Self::read(&folder)).unwrap_or_default()
    }

    pub(crate) fn key_variables(&self) -> impl Iterator<Item = &str> {
        self.model_providers.values().filter_map(|provider| provider.env_key.as_deref())
    }
}

#[derive(Default)]
pub(crate) struct Codex {
    started: HashSet<String>,
    retries: u32,
}

impl Dialect for Codex {
    fn invocation(&mut self, turn: &Invocation) -> std::io::Result<CliCommand> {
        let (setup, mut call) = (turn.setup, CliCommand::default());
        // Its own sandbox cannot start inside reckon's, which confines all of it.
        call.add([
            "exec",
            "--json",
            "--skip-git-repo-check",
            "--dangerously-bypass-approvals-and-sandbox",
        ]);
        let features = ["multi_agent", "apps", "plugins", "unbounded_connection_retries"];
        call.add(features.into_iter().flat_map(|feature| ["--disable", feature]));
        call.option("-m", setup.model.as_ref());

        // A JSON string is a TOML string too.
        let mut settings = vec![
            r#"web_search="disabled""#.to_owned(),
            format!(
                "developer_instructions={}",
                json!(crate::text::abridge(turn.briefing, 60_000))
            ),
        ];
        settings.extend(
            setup.env.get("OPENAI_BASE_URL").map(|url| format!("openai_base_url={}", json!(url))),
        );
        let level = if setup.trusts_project { "trusted" } else { "untrusted" };
        let folders = files::up_to_workspace(&setup.cwd);
        let projects: Vec<_> = folders
            .clone()
            .map(|folder| format!("{}={{trust_level=\"{level}\"}}", json!(folder)))
            .collect();
        settings.push(format!("projects={{{}}}", projects.join(",")));
        // Its own servers would get past the allowlist.
        let in_project = folders
            .filter(|_| setup.trusts_project)
            .map(|folder| CodexConfig::read(&folder.join(".codex")));
        let own = in_project
            .chain([CodexConfig::of_user(&setup.env)])
            .flat_map(|config| config.mcp_servers.into_keys());
        let own: HashSet<_> = own.collect();
        let mut servers: Vec<_> =
            own.iter().map(|name| format!("{}={{enabled=false}}", json!(name))).collect();
        for (name, url) in turn.servers() {
            let name = if own.contains(name) { format!("{name}{RENAMED}") } else { name.clone() };
            let rest =
                r#"required=true,default_tools_approval_mode="approve",tool_timeout_sec=86400"#;
            servers.push(format!(
                "{}={{url={},bearer_token_env_var=\"{TOKEN_VARIABLE}\",{rest}}}",
                json!(name),
                json!(url)
            ));
        }
        settings.push(format!("mcp_servers={{{}}}", servers.join(",")));
        call.add(settings.iter().flat_map(|setting| ["-c", setting]));
        call.add(&setup.args);
        call.option("resume", turn.session);
        call.add(["-"]);

        // `codex exec` takes a key from this variable alone, and would prefer it to a login.
        let is_logged_in = setup
            .env
            .folder("CODEX_HOME", ".codex")
            .is_some_and(|home| home.join("auth.json").exists());
        if let (false, None, Some(key)) =
            (is_logged_in, setup.env.get("CODEX_API_KEY"), setup.env.get("OPENAI_API_KEY"))
        {
            call.set("CODEX_API_KEY", key);
        }
        Ok(call)
    }

    fn parse_line(&mut self, line: &Value) -> Vec<CliEvent> {
        let usage = &line["usage"];
        match line["type"].as_str().unwrap_or_default() {
            "thread.started" => vec![CliEvent::Session(string(&line["thread_id"]))],
            "item.started" => self.item(&line["item"], false),
            "item.completed" => self.item(&line["item"], true),
            // Any other error comes again in `turn.failed`.
            "error" if string(&line["message"]).starts_with("Reconnecting") => {
                self.retries += 1;
                vec![match failure(&line["message"]) {
                    // When a WebSocket is refused, it goes on to plain HTTP.
                    failure
                        if failure.kind == FailureKind::Provider
                            || failure.message.contains("url: ws") =>
                    {
                        CliEvent::Retry {
                            message: failure.message,
                            attempt: self.retries,
                            wait_ms: 0,
                        }
                    }
                    lasting => CliEvent::Hopeless(lasting),
                }]
            }
            "turn.failed" => vec![CliEvent::Ended(Err(failure(&line["error"]["message"])))],
            "turn.completed" => {
                let [input_tokens, cached_tokens, output_tokens] =
                    ["input_tokens", "cached_input_tokens", "output_tokens"]
                        .map(|name| count(&usage[name]));
                let total = Counted {
                    usage: Usage { input_tokens, cached_tokens, output_tokens, cost_usd: None },
                    cache_write: 0,
                };
                vec![
                    CliEvent::Step { usage: None, goes_on: false },
                    CliEvent::ConversationTotal(total),
                    CliEvent::Ended(Ok(String::new())),
                ]
            }
            _ => Vec::new(),
        }
    }
}

/// Added to a server's name where Codex's config has one of that name, since the two would merge.
const RENAMED: &str = "_reckon";

/// The status is only in the text.
fn failure(message: &Value) -> crate::event::Failure {
    let message = string(message);
    let status = message.split_once("status ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    provider_failure(status, message)
}

impl Codex {
    fn item(&mut self, item: &Value, is_complete: bool) -> Vec<CliEvent> {
        let (tool, input, output) = match item["type"].as_str().unwrap_or_default() {
            "agent_message" if is_complete => return vec![CliEvent::Text(string(&item["text"]))],
            "reasoning" if is_complete => return vec![CliEvent::Thinking(string(&item["text"]))],
            // reckon has given its own advice on trust.
            "error" if is_complete && !string(&item["message"]).contains("exec --trust") => {
                return vec![CliEvent::Warning(string(&item["message"]))];
            }
            "command_execution" => (
                "Bash".to_owned(),
                json!({ "command": item["command"] }),
                string(&item["aggregated_output"]),
            ),
            "file_change" => (
                "Edit".to_owned(),
                json!({ "file_path": item["changes"][0]["path"], "changes": item["changes"] }),
                string(&item["status"]),
            ),
            "mcp_tool_call" => {
                let name = format!(
                    "mcp__{}__{}",
                    string(&item["server"]).trim_end_matches(RENAMED),
                    string(&item["tool"])
                );
                (
                    name,
                    item["arguments"].clone(),
                    content_text(&item["result"]["content"]) + &string(&item["error"]["message"]),
                )
            }
            _ => return Vec::new(),
        };
        let id = string(&item["id"]);
        let mut heard = Vec::new();
        if self.started.insert(id.clone()) {
            heard.push(CliEvent::CallStarted { id: id.clone(), tool, input });
        }
        if is_complete {
            self.started.remove(&id);
            // It does not show its model calls, so each tool call stands for one.
            heard.extend([
                CliEvent::CallFinished { id, output, is_error: item["status"] != "completed" },
                CliEvent::Step { usage: None, goes_on: true },
            ]);
        }
        heard
    }
}
