//! Claude Code.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Kind;
use crate::event::{Failure, FailureKind};
use crate::process::Version;
use crate::runners::subprocess::dialect::{
    CliCommand, CliEvent, CliStart, CliUsage, Dialect, ResultContent, TokenCounts, provider_failure,
};
use crate::runners::subprocess::lenient::{Lenient, LenientList, parse_or_default};
use crate::runners::subprocess::vendor::{
    Capabilities, CostReports, Instructions, Output, UsageReports, Vendor, starts_with_any, urls_of,
};

pub(super) static VENDOR: Vendor = Vendor {
    kind: Kind::Claude,
    install_advice: "install it with `npm install -g @anthropic-ai/claude-code`",
    oldest_version: Some(Version([2, 1, 358])),
    feature_listing: None,
    login_advice: "Check ANTHROPIC_API_KEY, or log in with `claude /login`.",
    credentials: |env, _| {
        env.filtered(|name| starts_with_any(name, &["ANTHROPIC_", "CLAUDE_CODE_"]))
    },
    provider_urls: |env, _| {
        let own = ["api.anthropic.com", "platform.claude.com", "console.anthropic.com"];
        urls_of(env, "ANTHROPIC_BASE_URL", &own)
    },
    state_folders: |env| env.folder("CLAUDE_CONFIG_DIR", ".claude").into_iter().collect(),
    account_file: |env| {
        let folder = env.path("CLAUDE_CONFIG_DIR").or_else(|| env.home())?;
        Some(folder.join(".claude.json"))
    },
    guarded_settings: &[
        "settings.json",
        "settings.local.json",
        "CLAUDE.md",
        "agents",
        "commands",
        "skills",
        "hooks",
        "rules",
        "plugins/installed_plugins.json",
    ],
    temp_variable: Some("CLAUDE_CODE_TMPDIR"),
    dialect: || Box::<Claude>::default(),
    capabilities: Capabilities {
        output: Output::Events,
        usage: UsageReports::PerStep,
        cost: CostReports::KeepsLimit,
        instructions: Instructions::ReadsClaudeMdIfTrusted,
        removes_tools: true,
        lacks_tools: &[],
        couples_write_and_edit: false,
        limits_iterations: true,
        limits_output_tokens: true,
        can_ignore_project: true,
        takes_system_prompt: true,
        has_slash_commands: true,
    },
};

/// Claude Code sets this for its commands, and refuses to start where it is set. No CLI gets it,
/// since any of them may start Claude Code.
pub(crate) const NESTING_VARIABLE: &str = "CLAUDECODE";

#[derive(Default)]
pub(super) struct Claude {
    streaming: Option<StreamedReply>,
    /// The last reply that was counted, or that will be when its stream ends.
    counted_id: String,
}

struct StreamedReply {
    usage: Tokens,
    calls_tools: bool,
}

impl Dialect for Claude {
    fn command(&mut self, invocation: &CliStart) -> std::io::Result<CliCommand> {
        let mut command = CliCommand::default();
        command.add(["-p", "--verbose", "--output-format", "stream-json"]);
        command.add(["--include-partial-messages"]);

        // `--tools` removes the others. Skipping permissions outright is refused to root.
        command.add(["--tools", &invocation.tools.join(","), "--permission-mode", "dontAsk"]);
        let servers = invocation.servers().map(|(name, _)| format!("mcp__{name}"));
        let approvals = |tool: &&str| match invocation.permissions {
            Some(permissions) => permissions.written_approvals(tool),
            None => vec![(*tool).to_owned()],
        };
        let approved =
            invocation.tools.iter().flat_map(approvals).chain(servers).unique().join(",");
        // Without trust it reads no rule of the project's by itself.
        for denied in invocation.permissions.iter().flat_map(|it| it.written_denials()) {
            command.add(["--disallowedTools", &denied]);
        }
        if !approved.is_empty() {
            command.add(["--allowedTools", &approved]);
        }
        let mcp_config = json!({ "mcpServers": invocation.server_entries() });
        command.add(["--strict-mcp-config", "--mcp-config", &mcp_config.to_string()]);
        if !invocation.trusts_project {
            command.add(["--setting-sources", "user"]);
        }

        command.option("--model", invocation.model);
        command.add(["--max-turns", &invocation.iterations_left.to_string()]);
        command.option("--max-budget-usd", invocation.usd_limit);
        command.option("--resume", invocation.session);
        let briefing = invocation.files.join("briefing.txt");
        std::fs::write(&briefing, invocation.briefing)?;
        command.add(["--append-system-prompt-file", &briefing.to_string_lossy()]);
        command.add(invocation.args);

        command.set("DISABLE_AUTOUPDATER", 1);
        // Its notes would steer later runs.
        command.set("CLAUDE_CODE_DISABLE_AUTO_MEMORY", 1);
        if let Some(tokens) = invocation.max_tokens {
            command.set("CLAUDE_CODE_MAX_OUTPUT_TOKENS", tokens);
        }
        Ok(command)
    }

    fn parse_line(&mut self, line: Value) -> Vec<CliEvent> {
        match parse_or_default(line) {
            Line::System(SystemLine::Init(init)) => init.events(),
            Line::System(SystemLine::ApiRetry(retry)) => vec![retry.event()],
            Line::StreamEvent { event } => self.stream_event(event.0).into_iter().collect(),
            // The error comes again in the result.
            Line::Assistant { is_api_error_message: Lenient(true), .. } => Vec::new(),
            Line::Assistant { message, .. } => self.reply(message.0),
            Line::User { message } => tool_results(message.0),
            Line::Result(result) => result.events(),
            Line::System(SystemLine::Other) | Line::Other => Vec::new(),
        }
    }
}

impl Claude {
    fn stream_event(&mut self, event: StreamEvent) -> Option<CliEvent> {
        match event {
            StreamEvent::MessageStart { message: Lenient(message) } => {
                self.counted_id = message.id.0;
                if let Some(usage) = message.usage.0 {
                    self.streaming = Some(StreamedReply { usage, calls_tools: false });
                }
                None
            }
            StreamEvent::ContentBlockDelta { delta: Lenient(delta) } => {
                delta.text.0.map(CliEvent::Delta)
            }
            StreamEvent::MessageDelta { delta: Lenient(delta), usage } => {
                let reply = self.streaming.as_mut()?;
                reply.calls_tools = delta.stop_reason.0 == "tool_use";
                reply.usage.update(usage.0);
                None
            }
            StreamEvent::MessageStop => {
                let reply = self.streaming.take()?;
                let usage = Some(reply.usage.with_cost(None));
                Some(CliEvent::Step { usage, goes_on: reply.calls_tools })
            }
            StreamEvent::Other => None,
        }
    }

    fn reply(&mut self, message: Message) -> Vec<CliEvent> {
        let mut events = Vec::new();
        let mut calls_tools = false;
        for block in message.content.items() {
            match block {
                Block::Text { text } => events.push(CliEvent::Text(text.0)),
                Block::Thinking { thinking } => events.push(CliEvent::Thinking(thinking.0)),
                Block::ToolUse { id, name, input } => {
                    calls_tools = true;
                    events.push(CliEvent::CallStarted { id: id.0, tool: name.0, input: input.0 });
                }
                Block::ToolResult { .. } | Block::Other => {}
            }
        }
        // A reply that was not streamed, as none of Amp's are, is counted here.
        let Lenient(id) = message.id;
        if id.is_empty() || id != self.counted_id {
            let usage = message.usage.0.map(|usage| usage.with_cost(None));
            events.push(CliEvent::Step { usage, goes_on: calls_tools });
        }
        if !id.is_empty() {
            self.counted_id = id;
        }
        events
    }
}

fn tool_results(message: Message) -> Vec<CliEvent> {
    let results = message.content.items().filter_map(|block| match block {
        Block::ToolResult { tool_use_id, content, is_error } => Some(CliEvent::CallFinished {
            id: tool_use_id.0,
            output: content.0.into_text(),
            is_error: is_error.0,
        }),
        _ => None,
    });
    results.collect()
}

/// A line of `--output-format stream-json`.
#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    System(SystemLine),
    StreamEvent {
        event: Lenient<StreamEvent>,
    },
    Assistant {
        message: Lenient<Message>,
        is_api_error_message: Lenient<bool>,
    },
    User {
        message: Lenient<Message>,
    },
    Result(ResultLine),
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
enum SystemLine {
    Init(Init),
    ApiRetry(ApiRetry),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Init {
    session_id: Lenient<String>,
    model: Lenient<Option<String>>,
    mcp_servers: LenientList<McpServer>,
}

#[derive(Default, Deserialize)]
struct McpServer {
    name: Lenient<Value>,
    status: Lenient<String>,
}

impl Init {
    fn events(self) -> Vec<CliEvent> {
        let mut events = vec![CliEvent::Session(self.session_id.0)];
        events.extend(self.model.0.map(CliEvent::Model));
        for server in self.mcp_servers.items().filter(|server| server.status.0 == "failed") {
            let warning = format!("the CLI could not connect to the MCP server {}", server.name.0);
            events.push(CliEvent::Warning(warning));
        }
        events
    }
}

#[derive(Deserialize)]
struct ApiRetry {
    error: Lenient<String>,
    error_status: Lenient<Value>,
    attempt: Lenient<u32>,
    retry_delay_ms: Lenient<f64>,
}

impl ApiRetry {
    fn event(self) -> CliEvent {
        let Lenient(status) = self.error_status;
        let message = format!("the provider answered {status}: {}", self.error.0);
        match provider_failure(status.as_u64(), message) {
            Failure { kind: FailureKind::Provider, message, .. } => CliEvent::Retry {
                message,
                attempt: self.attempt.0,
                wait_ms: self.retry_delay_ms.0 as u64,
            },
            permanent => CliEvent::Fatal(permanent),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StreamEvent {
    MessageStart {
        message: Lenient<Message>,
    },
    ContentBlockDelta {
        delta: Lenient<Delta>,
    },
    MessageDelta {
        delta: Lenient<Delta>,
        usage: Lenient<Tokens>,
    },
    MessageStop,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct Delta {
    text: Lenient<Option<String>>,
    stop_reason: Lenient<String>,
}

#[derive(Default, Deserialize)]
struct Message {
    id: Lenient<String>,
    content: LenientList<Block>,
    usage: Lenient<Option<Tokens>>,
}

#[derive(Default, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: Lenient<String>,
    },
    Thinking {
        thinking: Lenient<String>,
    },
    ToolUse {
        id: Lenient<String>,
        name: Lenient<String>,
        input: Lenient<Value>,
    },
    ToolResult {
        tool_use_id: Lenient<String>,
        content: Lenient<ResultContent>,
        is_error: Lenient<bool>,
    },
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
struct Tokens {
    input_tokens: Lenient<u64>,
    cache_read_input_tokens: Lenient<u64>,
    cache_creation_input_tokens: Lenient<u64>,
    output_tokens: Lenient<u64>,
}

impl Tokens {
    /// Takes the counts that a later part of the stream gives, and keeps those that it leaves out.
    fn update(&mut self, later: Self) {
        let update = |count: &mut Lenient<u64>, later: Lenient<u64>| {
            if later.0 > 0 {
                *count = later;
            }
        };
        update(&mut self.input_tokens, later.input_tokens);
        update(&mut self.cache_read_input_tokens, later.cache_read_input_tokens);
        update(&mut self.cache_creation_input_tokens, later.cache_creation_input_tokens);
        update(&mut self.output_tokens, later.output_tokens);
    }

    fn with_cost(&self, cost_usd: Option<f64>) -> CliUsage {
        let counts = TokenCounts {
            fresh_input: self.input_tokens.0,
            cache_read: self.cache_read_input_tokens.0,
            cache_write: self.cache_creation_input_tokens.0,
            output: self.output_tokens.0,
        };
        counts.with_cost(cost_usd)
    }
}

/// The last line.
#[derive(Deserialize)]
struct ResultLine {
    subtype: Lenient<String>,
    is_error: Lenient<bool>,
    stop_reason: Lenient<String>,
    api_error_status: Lenient<Option<u64>>,
    result: Lenient<Option<String>>,
    error: Lenient<Option<String>>,
    errors: LenientList<String>,
    usage: Lenient<Option<Tokens>>,
    total_cost_usd: Lenient<Option<f64>>,
}

impl ResultLine {
    fn events(self) -> Vec<CliEvent> {
        let mut events = Vec::new();
        if let Some(usage) = &self.usage.0 {
            events.push(CliEvent::ResponseTotal(usage.with_cost(self.total_cost_usd.0)));
        }
        events.push(CliEvent::Ended(self.ending()));
        events
    }

    fn ending(self) -> Result<String, Failure> {
        let said = self.result.0.or(self.error.0).or(self.errors.items().next());
        let said = said.unwrap_or_default();
        if self.stop_reason.0 == "refusal" {
            return Err(Failure::new(FailureKind::Refusal, format!("the model refused: {said}")));
        }
        match self.subtype.0.as_str() {
            "success" if !self.is_error.0 => Ok(said),
            // An error of the API comes as a success that is an error.
            "success" if said.contains("/login") => {
                Err(Failure::new(FailureKind::Authentication, said))
            }
            "success" => Err(provider_failure(self.api_error_status.0, said)),
            "error_max_turns" => Err(Failure::new(FailureKind::MaxIterations, said)),
            "error_max_budget_usd" => Err(Failure::new(FailureKind::Budget, said)),
            subtype => Err(Failure::new(FailureKind::Runner, format!("{subtype}: {said}"))),
        }
    }
}
