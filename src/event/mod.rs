//! What a run tells the world: its events and its outcome. The JSON form is a public format.

mod failure;
mod outcome;
mod usage;

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::failure::{Failure, FailureKind, Status};
pub use self::outcome::{CheckResult, Outcome, Spared, Try, TryOutcome};
pub use self::usage::Usage;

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
    /// The sub-agent that it belongs to. `None` for the main agent, and for the run itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    /// The call of `Agent` or `Code` within which it happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_call_id: Option<String>,
}

impl Event {
    pub(crate) fn place(&self) -> Place {
        Place { agent_id: self.agent_id.clone(), parent_call_id: self.parent_call_id.clone() }
    }
}

/// Where in a run's tree of agents and calls something happened. The default is its top.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent_call_id: Option<String>,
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
    HookFinished(HookRun),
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
    /// Old results of tools were taken out of the conversation.
    #[non_exhaustive]
    Cleared {
        message: String,
        tokens_before: u64,
        tokens_after: u64,
    },
    #[non_exhaustive]
    Warning {
        message: String,
    },
    /// The agent has been given a message that steers it.
    #[non_exhaustive]
    Steered {
        text: String,
    },
    /// One turn of a conversation has ended. `files_changed` and `duration_ms` are its own.
    TurnFinished(Box<Outcome>),
    RunFinished(Outcome),
}

impl EventKind {
    /// Whether even a quiet front shows it.
    pub(crate) fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::Warning { .. } | Self::HookFinished(HookRun { verdict: HookVerdict::Failed, .. })
        )
    }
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

    /// The model or the agent, for a person.
    pub(crate) fn who(&self) -> String {
        match (&self.provider, &self.model) {
            _ if !self.tries.is_empty() => format!("trying {}", self.tries.join(", then ")),
            (Some(provider), _) if provider == "script" => "scripted replies".to_owned(),
            (Some(provider), Some(model)) => format!("{model} ({provider})"),
            (None, Some(model)) => format!("{model} ({})", self.agent),
            _ => format!("{} agent", self.agent),
        }
    }

    pub(crate) fn has_agent(&self) -> bool {
        self.agent != Self::NO_AGENT
    }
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

/// One run of a hook.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HookRun {
    /// Such as `PreToolUse`.
    pub event: String,
    pub command: String,
    /// The tool call that it was about, if any.
    pub call_id: Option<String>,
    pub verdict: HookVerdict,
    /// Why, or what the hook has to say to the user. It may be empty.
    pub message: String,
    pub duration_ms: u64,
}

/// What came of a hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HookVerdict {
    #[default]
    Passed,
    /// It refused a call or a prompt, objected to a result, or sent the agent back.
    Blocked,
    /// It ended the run.
    Stopped,
    /// It crashed or timed out, which blocks nothing.
    Failed,
}

impl HookRun {
    /// For a person. Absent if it passed and had nothing to say.
    pub(crate) fn remark(&self) -> Option<String> {
        let Self { event, command, message, .. } = self;
        let did = match self.verdict {
            HookVerdict::Passed if message.is_empty() => return None,
            HookVerdict::Passed => "says",
            HookVerdict::Blocked => "objects",
            HookVerdict::Stopped => "ends the run",
            HookVerdict::Failed => "failed, and so blocks nothing",
        };
        let command = crate::text::abridge(command, 100).replace('\n', " ");
        let message = crate::text::abridge(message, 500);
        Some(format!("the {event} hook `{command}` {did}: {message}"))
    }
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

pub(crate) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, millis)
}

pub(crate) fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
