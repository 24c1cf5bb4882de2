//! What a run tells the world: its events and its outcome. The JSON form is a public format.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::advice::{Control, Front, Hint, Notice};
use crate::evidence::{Evidence, EvidenceRun, Tree};

/// Something that happened in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    #[serde(flatten)]
    pub kind: EventKind,
    pub run_id: String,
    /// Unix milliseconds.
    pub ts: u64,
}

/// The kinds of [`Event`]. `RunStarted` comes first; `RunFinished` comes last, exactly once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    RunStarted(RunStarted),
    /// A fragment of the text that the model is writing.
    #[non_exhaustive]
    TextDelta {
        text: String,
    },
    /// A finished piece of the model's text.
    #[non_exhaustive]
    Text {
        text: String,
    },
    #[non_exhaustive]
    Thinking {
        text: String,
    },
    #[non_exhaustive]
    ToolStarted {
        call_id: String,
        tool: String,
        input: Value,
    },
    #[non_exhaustive]
    ToolFinished {
        call_id: String,
        tool: String,
        output: String,
        is_error: bool,
        duration_ms: u64,
        diff: Option<String>,
    },
    /// How far an MCP server has come with a call.
    #[non_exhaustive]
    ToolProgress {
        server: String,
        message: String,
        progress: f64,
        total: Option<f64>,
    },
    /// A raw line from a program, such as an MCP server.
    #[non_exhaustive]
    Output {
        stream: Stream,
        message: String,
        server: Option<String>,
    },
    /// What one model call used.
    #[non_exhaustive]
    Usage {
        iteration: u64,
        #[serde(flatten)]
        usage: Usage,
    },
    #[non_exhaustive]
    CheckStarted {
        name: String,
        command: String,
    },
    CheckFinished(CheckResult),
    /// Detection found no such check in the project.
    CheckSkipped(SkippedCheck),
    /// A check is run once more, on other files, for the [`Evidence`].
    #[non_exhaustive]
    EvidenceRunStarted {
        name: String,
        command: String,
        tree: Tree,
    },
    EvidenceRunFinished(EvidenceRun),
    /// The work goes back to the agent, on this evidence.
    #[non_exhaustive]
    RepairStarted {
        evidence: Evidence,
    },
    /// A command was kept from a host that is not allowed.
    HostRefused(RefusedHost),
    /// One of several tries begins. The events up to `TryFinished` are its own.
    TryStarted(Try),
    TryFinished(Box<TryOutcome>),
    /// A model call failed and will be made again. Its deltas are void.
    #[non_exhaustive]
    Retry {
        message: String,
        attempt: u32,
        wait_ms: u64,
    },
    ModelSwitched(ModelSwitch),
    /// The conversation was replaced by a summary.
    #[non_exhaustive]
    Compacted {
        message: String,
        tokens_before: u64,
        tokens_after: u64,
    },
    #[non_exhaustive]
    Warning {
        message: String,
    },
    RunFinished(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Who works, where, and with what.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunStarted {
    pub agent: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub cwd: PathBuf,
    pub phase: Option<String>,
    pub tools: Vec<String>,
    /// `workspace`, `read-only` or `off`.
    pub sandbox: String,
    /// False if the sandbox is off or has gaps.
    pub sandbox_enforced: bool,
    /// Why the sandbox cannot be fully enforced.
    pub sandbox_gaps: Vec<String>,
    /// Variables that commands do not get.
    pub withheld_env: Vec<String>,
    pub resumed: bool,
    /// Each of several tries, as `KIND` or `KIND:MODEL`. The agent above is that of the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tries: Vec<String>,
}

impl RunStarted {
    /// The `agent` of a run that has none, such as `reckon verify`.
    pub(crate) const NO_AGENT: &str = "none";

    pub(crate) fn has_agent(&self) -> bool {
        self.agent != Self::NO_AGENT
    }
}

/// Tokens and their price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Cached ones included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// `None` if the price is unknown.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The sum, in which nothing spent does not make the price unknown.
    pub(crate) fn plus(self, other: Self) -> Self {
        let spent = [self, other].into_iter().filter(|usage| *usage != Self::default());
        spent.reduce(|total, usage| usage.added_to(Some(total))).unwrap_or_default()
    }

    /// Adds this to a running total. One unknown price makes the sum unknown.
    pub(crate) fn added_to(self, total: Option<Self>) -> Self {
        let Some(total) = total else { return self };
        Self {
            input_tokens: total.input_tokens.saturating_add(self.input_tokens),
            cached_tokens: total.cached_tokens.saturating_add(self.cached_tokens),
            output_tokens: total.output_tokens.saturating_add(self.output_tokens),
            cost_usd: total.cost_usd.zip(self.cost_usd).map(|(a, b)| a + b),
        }
    }
}

/// One check, as reckon ran it.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct CheckResult {
    pub name: String,
    pub command: String,
    pub passed: bool,
    pub output: String,
    pub duration_ms: u64,
}

/// A kind of check that a project does not have.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct SkippedCheck {
    pub name: String,
    pub reason: String,
}

/// A fallback model has taken over.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelSwitch {
    /// The model that was gone, or kept failing.
    pub from: String,
    pub provider: String,
    pub model: String,
    /// The switch and its cause, in words.
    pub message: String,
}

/// Where a command tried to connect.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RefusedHost {
    /// A name or an address.
    pub host: String,
    /// `None` if only the name was looked up.
    pub port: Option<u16>,
    /// Why, and what would allow it.
    pub message: String,
}

/// How a run ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    pub status: Status,
    pub exit_code: u8,
    /// The agent's final answer, or nothing if it gave none.
    pub output: String,
    pub error: Option<Failure>,
    /// Some check ran, and all passed.
    pub verified: bool,
    /// The last round of checks.
    pub checks: Vec<CheckResult>,
    /// What that round shows. `None` only in what was stored before there was any.
    #[serde(default)]
    pub evidence: Option<Evidence>,
    pub iterations: u64,
    pub usage: Usage,
    /// Relative to the workspace.
    pub files_changed: Vec<String>,
    /// There was no snapshot, so `files_changed` lacks what commands changed.
    #[serde(default)]
    pub files_changed_partial: bool,
    pub duration_ms: u64,
    /// Those of several tries that began, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tries: Vec<TryOutcome>,
    /// Present if a try won, and not all of its work could be applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spared: Option<Spared>,
}

/// One of the agents that try a task in turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Try {
    /// From 1.
    pub number: usize,
    pub agent: String,
    pub model: Option<String>,
    /// The run that holds its transcript. `None` if it could not start.
    pub try_run_id: Option<String>,
}

impl Try {
    /// As `KIND` or `KIND:MODEL`.
    pub(crate) fn label(&self) -> String {
        match &self.model {
            Some(model) => format!("{}:{model}", self.agent),
            None => self.agent.clone(),
        }
    }
}

/// How one of several tries ended, in its own copy of the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TryOutcome {
    #[serde(flatten)]
    pub which: Try,
    /// The try that is `Completed` has won.
    pub status: Status,
    pub error: Option<Failure>,
    pub evidence: Evidence,
    pub iterations: u64,
    pub usage: Usage,
    pub files_changed: Vec<String>,
    /// Its work, for `git apply`. `None` if there is none to show.
    pub patch: Option<PathBuf>,
    /// A folder with the work that no patch holds.
    pub other_files: Option<PathBuf>,
    pub duration_ms: u64,
}

/// The files that keep the user's version, though the winning try changed them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spared {
    pub files: Vec<String>,
    /// The winner's changes to them.
    pub patch: Option<PathBuf>,
}

impl Outcome {
    /// A run that ended with this answer or failure, and did nothing else.
    pub(crate) fn of(ending: Result<String, Failure>) -> Self {
        let status =
            ending.as_ref().map_or_else(|failure| failure.kind.status(), |_| Status::Completed);
        Self {
            status,
            exit_code: status.exit_code(),
            error: ending.as_ref().err().cloned(),
            output: ending.unwrap_or_default(),
            verified: false,
            checks: Vec::new(),
            evidence: Some(Evidence::default()),
            iterations: 0,
            usage: Usage::default(),
            files_changed: Vec::new(),
            files_changed_partial: false,
            duration_ms: 0,
            tries: Vec::new(),
            spared: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    Completed,
    /// An item or a job had nothing to deliver.
    NoChanges,
    Failed,
    MaxIterations,
    BudgetExhausted,
    Stuck,
    VerificationFailed,
    TimedOut,
    Cancelled,
}

impl Status {
    /// The name that events use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::NoChanges => "no_changes",
            Self::Failed => "failed",
            Self::MaxIterations => "max_iterations",
            Self::BudgetExhausted => "budget_exhausted",
            Self::Stuck => "stuck",
            Self::VerificationFailed => "verification_failed",
            Self::TimedOut => "timed_out",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Self::Completed | Self::NoChanges => 0,
            Self::Failed => 1,
            Self::MaxIterations | Self::BudgetExhausted | Self::Stuck => 3,
            Self::VerificationFailed => 4,
            Self::TimedOut => 124,
            Self::Cancelled => 143,
        }
    }
}

/// Why a run did not complete.
#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, thiserror::Error,
)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// `worded` moves it into the message before anyone outside sees the failure.
    #[serde(skip)]
    pub(crate) hint: Option<Hint>,
    /// A level is required, and there is no check. A job may learn that only once it has started.
    #[serde(skip)]
    pub(crate) lacks_check: bool,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, lacks_check: false }
    }

    pub(crate) fn with_hint(self, hint: Hint) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// Ends the message with the hint, in the terms of `front`.
    pub(crate) fn worded(self, front: Front) -> Self {
        let message = Notice { message: self.message, hint: self.hint }.worded(front);
        Self { message, hint: None, ..self }
    }

    /// The cause, without the advice that follows it.
    pub(crate) fn first_line(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    pub(crate) fn exit_code(&self) -> u8 {
        if self.lacks_check { 2 } else { self.kind.status().exit_code() }
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(FailureKind::Cancelled, "stopped by a signal or on request")
    }

    pub(crate) fn timed_out(limit: std::time::Duration) -> Self {
        let limit = humantime::format_duration(limit);
        Self::new(FailureKind::Timeout, format!("the time limit of {limit} has passed"))
            .with_hint(Hint(|front| format!("({})", front.name(Control::Timeout))))
    }

    pub(crate) fn crashed() -> Self {
        Self::new(FailureKind::Internal, "reckon crashed; this is a bug")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    Authentication,
    Quota,
    UnknownModel,
    Unreachable,
    ContextOverflow,
    Provider,
    /// A subprocess runner failed.
    Runner,
    Refusal,
    GaveUp,
    OutputSchema,
    Io,
    Internal,
    MaxIterations,
    Budget,
    Stuck,
    Verification,
    ScriptMismatch,
    Timeout,
    Cancelled,
    /// An item's phase did not deliver what it must.
    Artifact,
    Review,
    /// A run could not start.
    Config,
    Setup,
    Git,
    Forge,
    /// A secret was about to be pushed.
    Secret,
    /// The job had been given to another executor.
    Fenced,
    /// The process was killed.
    Interrupted,
    /// A limit on memory, processes or disk was passed.
    ResourceLimit,
}

impl FailureKind {
    pub(crate) fn status(self) -> Status {
        match self {
            Self::Authentication
            | Self::Quota
            | Self::UnknownModel
            | Self::Unreachable
            | Self::ContextOverflow
            | Self::Provider
            | Self::Runner
            | Self::Refusal
            | Self::GaveUp
            | Self::OutputSchema
            | Self::Io
            | Self::Internal
            | Self::Artifact
            | Self::Config
            | Self::Setup
            | Self::Git
            | Self::Forge
            | Self::Secret
            | Self::Fenced
            | Self::Interrupted => Status::Failed,
            Self::MaxIterations => Status::MaxIterations,
            Self::Budget | Self::ResourceLimit => Status::BudgetExhausted,
            Self::Stuck => Status::Stuck,
            Self::Verification | Self::ScriptMismatch | Self::Review => Status::VerificationFailed,
            Self::Timeout => Status::TimedOut,
            Self::Cancelled => Status::Cancelled,
        }
    }
}

pub(crate) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, millis)
}

pub(crate) fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
