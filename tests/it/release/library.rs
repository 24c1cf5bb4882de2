//! Every public item of the library, with its type. Most of this is checked by compiling it.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use reckon::{
    AgentConfig, Canceller, CheckResult, CliConfig, Effort, Event, EventKind, Failure, FailureKind,
    MockConfig, Outcome, Prices, ProcessConfig, Provider, RlmConfig, Run, RunBuilder, RunStarted,
    SandboxMode, SkippedCheck, StartError, StartErrorKind, Status, Stream, Tool, ToolOutput,
    ToolSpec, UnknownKeyword, Usage,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Compiles only if each of the types has all of the traits.
macro_rules! implement {
    ([$($type:ty),+]: $($traits:tt)+) => {
        const _: () = {
            const fn check<T: $($traits)+>() {}
            $(check::<$type>();)+
        };
    };
}

implement!(
    [
        AgentConfig, CheckResult, CliConfig, Effort, Event, EventKind, Failure, FailureKind,
        MockConfig, Outcome, Prices, ProcessConfig, Provider, RlmConfig, RunStarted,
        SandboxMode, SkippedCheck, Status, Stream, ToolSpec, Usage
    ]: Clone + Debug + Serialize + DeserializeOwned + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe
);
implement!([Run, RunBuilder, Canceller, Box<dyn Tool>]: Send + Sync + Unpin);
implement!(
    [
        StartError, StartErrorKind, ToolOutput, UnknownKeyword
    ]: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe
);
implement!([Canceller]: Clone + Debug + UnwindSafe + RefUnwindSafe);
implement!([ToolOutput]: Clone + Default);
implement!(
    [
        AgentConfig, CliConfig, MockConfig, ProcessConfig, RlmConfig, Usage
    ]: Default + PartialEq
);
implement!([Failure, Prices, ToolSpec]: PartialEq);
implement!([Prices, Usage]: Copy);
implement!([FailureKind, StartErrorKind, Status, Stream]: Copy + Eq);
implement!([Effort, Provider, SandboxMode]: Copy + Ord + Display + FromStr<Err = UnknownKeyword>);
implement!(
    [
        CheckResult, Effort, Failure, FailureKind, Prices, Provider, RlmConfig, SandboxMode,
        SkippedCheck, Status, Usage
    ]: JsonSchema
);
implement!([Failure, StartError, UnknownKeyword]: Error);
implement!([StartError, StartErrorKind]: Serialize);
implement!([Failure]: From<std::io::Error> + From<StartError>);

// The fields of each struct.
const _: fn(Event) = |value| {
    let _: EventKind = value.kind;
    let _: String = value.run_id;
    let _: u64 = value.ts;
};
const _: fn(RunStarted) = |value| {
    let _: String = value.agent;
    let _: Option<String> = value.provider;
    let _: Option<String> = value.model;
    let _: PathBuf = value.cwd;
    let _: Option<String> = value.phase;
    let _: Vec<String> = value.tools;
    let _: String = value.sandbox;
    let _: bool = value.sandbox_enforced;
    let _: Vec<String> = value.sandbox_gaps;
    let _: Vec<String> = value.withheld_env;
    let _: bool = value.resumed;
};
const _: fn(Usage) = |value| {
    let _: u64 = value.input_tokens;
    let _: u64 = value.cached_tokens;
    let _: u64 = value.output_tokens;
    let _: Option<f64> = value.cost_usd;
};
const _: fn(CheckResult) = |value| {
    let _: String = value.name;
    let _: String = value.command;
    let _: bool = value.passed;
    let _: String = value.output;
    let _: u64 = value.duration_ms;
};
const _: fn(SkippedCheck) = |value| {
    let _: String = value.name;
    let _: String = value.reason;
};
const _: fn(Outcome) = |value| {
    let _: Status = value.status;
    let _: u8 = value.exit_code;
    let _: String = value.output;
    let _: Option<Failure> = value.error;
    let _: bool = value.verified;
    let _: Vec<CheckResult> = value.checks;
    let _: u64 = value.iterations;
    let _: Usage = value.usage;
    let _: Vec<String> = value.files_changed;
    let _: bool = value.files_changed_partial;
    let _: u64 = value.duration_ms;
};
const _: fn(Failure) = |value| {
    let _: FailureKind = value.kind;
    let _: String = value.message;
};
const _: fn(StartError) = |value| {
    let _: StartErrorKind = value.kind;
    let _: String = value.message;
};
const _: fn(ToolSpec) = |value| {
    let _: String = value.name;
    let _: String = value.description;
    let _: Value = value.parameters;
    let _: bool = value.read_only;
};
const _: fn(RlmConfig) = |value| {
    let _: Option<Provider> = value.ai_provider;
    let _: Option<String> = value.model;
    let _: Option<u64> = value.max_iterations;
    let _: Option<u64> = value.max_tokens;
    let _: Option<String> = value.base_url;
    let _: Option<String> = value.api_key_env;
    let _: Option<Effort> = value.effort;
    let _: Option<u64> = value.context_window;
    let _: Option<Prices> = value.prices;
    let _: Option<u32> = value.max_retries;
    let _: Option<u64> = value.retry_delay_ms;
    let _: Option<u64> = value.idle_timeout_seconds;
    let _: BTreeMap<String, String> = value.env;
};
const _: fn(CliConfig) = |value| {
    let _: Option<String> = value.model;
    let _: Option<u64> = value.max_iterations;
    let _: Option<u64> = value.max_tokens;
    let _: Option<Prices> = value.prices;
    let _: Option<String> = value.command;
    let _: Vec<String> = value.args;
    let _: BTreeMap<String, String> = value.env;
};
const _: fn(ProcessConfig) = |value| {
    let _: String = value.command;
    let _: Vec<String> = value.args;
    let _: Option<String> = value.completion_signal;
    let _: BTreeMap<String, String> = value.env;
};
const _: fn(MockConfig) = |value| {
    let _: BTreeMap<String, String> = value.env;
};
const _: fn(Prices) = |value| {
    let _: f64 = value.input;
    let _: f64 = value.output;
    let _: Option<f64> = value.cache_read;
    let _: Option<f64> = value.cache_write;
};

// The variants that hold something.
const _: fn(RlmConfig) -> AgentConfig = AgentConfig::Rlm;
const _: fn(CliConfig) -> AgentConfig = AgentConfig::Claude;
const _: fn(CliConfig) -> AgentConfig = AgentConfig::Codex;
const _: fn(CliConfig) -> AgentConfig = AgentConfig::Opencode;
const _: fn(CliConfig) -> AgentConfig = AgentConfig::Amp;
const _: fn(ProcessConfig) -> AgentConfig = AgentConfig::Process;
const _: fn(MockConfig) -> AgentConfig = AgentConfig::Mock;
const _: fn(RunStarted) -> EventKind = EventKind::RunStarted;
const _: fn(CheckResult) -> EventKind = EventKind::CheckFinished;
const _: fn(SkippedCheck) -> EventKind = EventKind::CheckSkipped;
const _: fn(Outcome) -> EventKind = EventKind::RunFinished;
const _: fn(EventKind) = |kind| match kind {
    EventKind::TextDelta { text, .. } => {
        let _: String = text;
    }
    EventKind::Text { text, .. } => {
        let _: String = text;
    }
    EventKind::Thinking { text, .. } => {
        let _: String = text;
    }
    EventKind::ToolStarted { call_id, tool, input, .. } => {
        let _: String = call_id;
        let _: String = tool;
        let _: Value = input;
    }
    EventKind::ToolFinished { call_id, tool, output, is_error, duration_ms, diff, .. } => {
        let _: String = call_id;
        let _: String = tool;
        let _: String = output;
        let _: bool = is_error;
        let _: u64 = duration_ms;
        let _: Option<String> = diff;
    }
    EventKind::ToolProgress { server, message, progress, total, .. } => {
        let _: String = server;
        let _: String = message;
        let _: f64 = progress;
        let _: Option<f64> = total;
    }
    EventKind::Output { stream, message, server, .. } => {
        let _: Stream = stream;
        let _: String = message;
        let _: Option<String> = server;
    }
    EventKind::Usage { iteration, usage, .. } => {
        let _: u64 = iteration;
        let _: Usage = usage;
    }
    EventKind::CheckStarted { name, command, .. } => {
        let _: String = name;
        let _: String = command;
    }
    EventKind::Retry { message, attempt, wait_ms, .. } => {
        let _: String = message;
        let _: u32 = attempt;
        let _: u64 = wait_ms;
    }
    EventKind::Compacted { message, tokens_before, tokens_after, .. } => {
        let _: String = message;
        let _: u64 = tokens_before;
        let _: u64 = tokens_after;
    }
    EventKind::Warning { message, .. } => {
        let _: String = message;
    }
    _ => {}
};

// Functions and methods. One that is generic is named with both an owned and a borrowed type.
const _: fn() -> ExitCode = reckon::cli_main;
const _: fn(f64, f64) -> Prices = Prices::new;
const _: fn(&Usage) -> u64 = Usage::total_tokens;
const _: fn(Status) -> &'static str = Status::as_str;
const _: fn(Effort) -> &'static str = Effort::as_str;
const _: fn(Provider) -> &'static str = Provider::as_str;
const _: fn(SandboxMode) -> &'static str = SandboxMode::as_str;
const _: fn(String, &'static str, Value) -> ToolSpec = ToolSpec::new;
const _: fn(&'static str, String, Value) -> ToolSpec = ToolSpec::new;
const _: fn(ToolSpec) -> ToolSpec = ToolSpec::read_only;
const _: fn(String) -> ToolOutput = ToolOutput::text;
const _: fn(&'static str) -> ToolOutput = ToolOutput::text;
const _: fn(String) -> ToolOutput = ToolOutput::error;
const _: fn(&'static str) -> ToolOutput = ToolOutput::error;
const _: fn(&Canceller) = Canceller::cancel;
const _: fn(AgentConfig, String) -> RunBuilder = Run::builder;
const _: fn(AgentConfig, &'static str) -> RunBuilder = Run::builder;
const _: fn(&Run) -> &str = Run::id;
const _: fn(&Run) -> Canceller = Run::canceller;
const _: fn(RunBuilder, PathBuf) -> RunBuilder = RunBuilder::cwd;
const _: fn(RunBuilder, &'static Path) -> RunBuilder = RunBuilder::cwd;
const _: fn(RunBuilder, Vec<(OsString, String)>) -> RunBuilder = RunBuilder::environment;
const _: fn(RunBuilder, [(&'static str, &'static str); 1]) -> RunBuilder = RunBuilder::environment;
const _: fn(RunBuilder, Echo) -> RunBuilder = RunBuilder::tool;
const _: fn(RunBuilder, Vec<String>) -> RunBuilder = RunBuilder::allowed_tools;
const _: fn(RunBuilder, [&'static str; 1]) -> RunBuilder = RunBuilder::allowed_tools;
const _: fn(RunBuilder, String) -> RunBuilder = RunBuilder::verify;
const _: fn(RunBuilder, &'static str) -> RunBuilder = RunBuilder::verify;
const _: fn(RunBuilder, u32) -> RunBuilder = RunBuilder::max_repairs;
const _: fn(RunBuilder, Duration) -> RunBuilder = RunBuilder::timeout;
const _: fn(RunBuilder, SandboxMode) -> RunBuilder = RunBuilder::sandbox;

// The async methods. Their futures are `Send`, so that a caller can spawn them.
const _: fn(RunBuilder) = |builder| resolves_to::<Result<Run, StartError>>(builder.start());
const _: fn(&mut Run) = |run| resolves_to::<Option<Event>>(run.next_event());
const _: fn(Run) = |run| resolves_to::<Outcome>(run.wait());

fn resolves_to<T>(_: impl Future<Output = T> + Send) {}

/// Stops compiling if `Tool` gains a method with no default.
struct Echo;

#[reckon::async_trait]
impl Tool for Echo {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("Echo", "Repeats its arguments.", json!({ "type": "object" }))
    }

    async fn call(&self, arguments: Value) -> ToolOutput {
        ToolOutput::text(arguments.to_string())
    }
}

#[test]
fn a_tool_can_be_used_as_a_trait_object() {
    let tool: &dyn Tool = &Echo;
    assert_eq!(tool.spec().name, "Echo");
    resolves_to::<ToolOutput>(tool.call(json!({})));
}

#[test]
fn every_plain_variant_keeps_its_name_in_json() {
    let cases = [
        (json!(Stream::Stdout), "stdout"),
        (json!(Stream::Stderr), "stderr"),
        (json!(Status::Completed), "completed"),
        (json!(Status::NoChanges), "no_changes"),
        (json!(Status::Failed), "failed"),
        (json!(Status::MaxIterations), "max_iterations"),
        (json!(Status::BudgetExhausted), "budget_exhausted"),
        (json!(Status::Stuck), "stuck"),
        (json!(Status::VerificationFailed), "verification_failed"),
        (json!(Status::TimedOut), "timed_out"),
        (json!(Status::Cancelled), "cancelled"),
        (json!(FailureKind::Authentication), "authentication"),
        (json!(FailureKind::Quota), "quota"),
        (json!(FailureKind::UnknownModel), "unknown_model"),
        (json!(FailureKind::Unreachable), "unreachable"),
        (json!(FailureKind::ContextOverflow), "context_overflow"),
        (json!(FailureKind::Provider), "provider"),
        (json!(FailureKind::Runner), "runner"),
        (json!(FailureKind::Refusal), "refusal"),
        (json!(FailureKind::GaveUp), "gave_up"),
        (json!(FailureKind::OutputSchema), "output_schema"),
        (json!(FailureKind::Io), "io"),
        (json!(FailureKind::Internal), "internal"),
        (json!(FailureKind::MaxIterations), "max_iterations"),
        (json!(FailureKind::Budget), "budget"),
        (json!(FailureKind::Stuck), "stuck"),
        (json!(FailureKind::Verification), "verification"),
        (json!(FailureKind::ScriptMismatch), "script_mismatch"),
        (json!(FailureKind::Timeout), "timeout"),
        (json!(FailureKind::Cancelled), "cancelled"),
        (json!(FailureKind::Artifact), "artifact"),
        (json!(FailureKind::Review), "review"),
        (json!(FailureKind::Config), "config"),
        (json!(FailureKind::Setup), "setup"),
        (json!(FailureKind::Git), "git"),
        (json!(FailureKind::Forge), "forge"),
        (json!(FailureKind::Secret), "secret"),
        (json!(FailureKind::Fenced), "fenced"),
        (json!(FailureKind::Interrupted), "interrupted"),
        (json!(StartErrorKind::Usage), "usage"),
        (json!(StartErrorKind::Config), "config"),
        (json!(StartErrorKind::NoKey), "no_key"),
        (json!(StartErrorKind::MissingCli), "missing_cli"),
        (json!(StartErrorKind::Untrusted), "untrusted"),
        (json!(StartErrorKind::Journal), "journal"),
        (json!(StartErrorKind::Mcp), "mcp"),
        (json!(Provider::Anthropic), "anthropic"),
        (json!(Provider::OpenAi), "openai"),
        (json!(Provider::Google), "google"),
        (json!(Provider::OpenAiCompatible), "openai-compatible"),
        (json!(Provider::OpenRouter), "openrouter"),
        (json!(Provider::Ollama), "ollama"),
        (json!(Provider::Script), "script"),
        (json!(Effort::Minimal), "minimal"),
        (json!(Effort::Low), "low"),
        (json!(Effort::Medium), "medium"),
        (json!(Effort::High), "high"),
        (json!(Effort::XHigh), "xhigh"),
        (json!(Effort::Max), "max"),
        (json!(SandboxMode::ReadOnly), "read-only"),
        (json!(SandboxMode::Workspace), "workspace"),
        (json!(SandboxMode::Off), "off"),
    ];
    for (written, name) in cases {
        assert_eq!(written, name);
    }
}

#[test]
fn an_agent_is_still_read_from_each_name_of_its_kind() {
    let cases = [
        ("rlm", AgentConfig::default()),
        ("mock", AgentConfig::Mock(MockConfig::default())),
        ("process", AgentConfig::Process(ProcessConfig::default())),
        ("claude", AgentConfig::Claude(CliConfig::default())),
        ("claude_sdk", AgentConfig::Claude(CliConfig::default())),
        ("codex", AgentConfig::Codex(CliConfig::default())),
        ("codex_sdk", AgentConfig::Codex(CliConfig::default())),
        ("opencode", AgentConfig::Opencode(CliConfig::default())),
        ("opencode_sdk", AgentConfig::Opencode(CliConfig::default())),
        ("amp", AgentConfig::Amp(CliConfig::default())),
        ("amp_sdk", AgentConfig::Amp(CliConfig::default())),
    ];
    for (kind, expected) in cases {
        let agent: AgentConfig = serde_json::from_value(json!({ "kind": kind })).unwrap();
        assert_eq!(agent, expected);
    }
}

#[test]
fn keywords_keep_their_order() {
    use Effort::{High, Low, Max, Medium, Minimal, XHigh};
    assert!([Minimal, Low, Medium, High, XHigh, Max].is_sorted());
    assert!([SandboxMode::ReadOnly, SandboxMode::Workspace, SandboxMode::Off].is_sorted());
}
