//! The lines of a journal. Every later release must read what this one writes: add fields with
//! defaults, and raise [`VERSION`] for anything else.

use std::path::PathBuf;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::config::{Settings, Sources, TrySettings};
use crate::conversation::{CallResult, Content, FileTouch, Image, Reply, ToolSpec};
use crate::event::{
    CheckResult, EventKind, HookRun, ModelSwitch, Outcome, Place, RefusedHost, Try, TryOutcome,
    Usage,
};
use crate::evidence::{Evidence, EvidenceRun};
use crate::extensions::Controls;

pub(crate) const VERSION: u32 = 1;

/// The first line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "run")]
pub(crate) struct Header {
    pub(crate) version: u32,
    pub(crate) id: String,
    pub(crate) created_ms: u64,
    pub(crate) cwd: PathBuf,
    pub(crate) workspace: PathBuf,
    pub(crate) prompt: String,
    /// As first given. Each resume records its own.
    pub(crate) options: Options,
}

/// How a run was asked to work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Options {
    /// Stored without `agent.env`, `agent.headers` and `mcpServers`, which may hold secrets.
    #[serde(serialize_with = "without_secrets")]
    pub(crate) settings: Settings,
    /// Where a resume finds those again.
    pub(crate) sources: Sources,
    /// The untrusted key, if any, whose commands need an enforced sandbox.
    pub(crate) needs_sandbox: Option<String>,
    pub(crate) phase: Option<String>,
    pub(crate) allowed_tools: Option<Vec<String>>,
    pub(crate) append_system_prompt: Option<String>,
    pub(crate) output_schema: Option<Value>,
    /// The script is a test: every call is held to its expectation, and every server is required.
    pub(crate) is_replay: bool,
    /// There is no agent, and only the checks run.
    pub(crate) checks_only: bool,
    /// Such as "item 001". Only that can go on with the run.
    pub(crate) part_of: Option<String>,
    /// It is one of the tries of the run that `part_of` names.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_try: bool,
    /// Its agents worked in runs of their own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_tries: bool,
    /// Absent in the journals of releases that had none.
    pub(crate) controls: Option<Controls>,
    /// Of the task and all its follow-ups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) attachments: Vec<StoredAttachment>,
}

/// A copy of something that the user gave beside a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredAttachment {
    /// As the user gave it.
    pub(crate) name: String,
    /// Its name in the run's folder of attachments.
    pub(crate) file: String,
    pub(crate) is_image: bool,
}

fn without_secrets<S: Serializer>(settings: &Settings, serializer: S) -> Result<S::Ok, S::Error> {
    let mut settings = settings.clone();
    settings.mcp_servers.clear();
    // The run has its own copies, and a resume must not attach them again.
    settings.attach = None;
    settings.hooks.clear();
    settings.environments.clear();
    settings.server.projects.clear();
    settings.agent.rlm.forget_secrets();
    for phase in settings.phases.values_mut() {
        phase.agent.rlm.forget_secrets();
    }
    for one in settings.tries.iter_mut().flatten() {
        if let TrySettings::Full(agent) = one {
            agent.rlm.forget_secrets();
        }
    }
    settings.to_tree().serialize(serializer)
}

/// Every line after the first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Record {
    Resumed {
        ts: u64,
        options: Box<Options>,
    },
    Context(Context),
    /// These go with the task or the follow-up that comes next.
    Images {
        images: Vec<Image>,
    },
    Message {
        purpose: Purpose,
        text: String,
    },
    Reply {
        reply: Reply,
        usage: Usage,
        /// The model wrote a secret, so this is not quite what it signed.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        masked: bool,
    },
    /// Written before the call runs. `index` counts the calls of the last reply.
    CallStarted {
        index: usize,
        call_id: String,
        tool: String,
        input: Value,
    },
    CallFinished {
        index: usize,
        call_id: String,
        tool: String,
        result: CallResult,
        duration_ms: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<FileTouch>,
        /// Those after the first, for a call that touched several.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        more_files: Vec<FileTouch>,
    },
    /// `message` replaces all of the conversation before it.
    Compacted {
        message: String,
        /// The part of it that the next summary builds on.
        summary: String,
        /// The summariser's, if a model wrote it.
        usage: Option<Usage>,
        tokens_before: u64,
        tokens_after: u64,
    },
    /// Old results have given way to short notes.
    Cleared {
        results: Vec<ClearedResult>,
        tokens_before: u64,
        tokens_after: u64,
    },
    /// Something that the provider refused has left the history.
    Remedied {
        remedy: Remedy,
    },
    ModelSwitched(ModelSwitch),
    /// An estimate for a reply that broke off. It counts against the budget, and is not reported.
    Wasted {
        usage: Usage,
    },
    /// A record of a sub-agent or of a script. `record` is never itself of this kind.
    Nested {
        #[serde(flatten)]
        place: Place,
        /// It is no part of its agent's conversation.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        in_script: bool,
        record: Box<Record>,
    },
    /// A sub-agent begins its task, or takes it up again.
    SubAgent {
        /// Absent if the main agent started it.
        started_by: Option<String>,
        kind: String,
        prompt: String,
    },
    /// A script has stored a value as JSON, or removed it.
    Stored {
        key: String,
        json: Option<String>,
    },
    /// What the model or a sub-agent answered to a script.
    Asked {
        prompt_digest: String,
        answer: String,
    },
    /// A script got such an answer from an earlier one.
    Reused {
        prompt_digest: String,
    },
    /// The id of a CLI's own conversation.
    Session {
        id: String,
    },
    /// A piece of text from a CLI.
    Said {
        text: String,
        is_thinking: bool,
    },
    /// What a CLI reported of its own model calls, or a call that left no reply of its own.
    Spent {
        iterations: u64,
        usage: Option<Usage>,
        /// The part of the input that was written to the cache.
        #[serde(default)]
        cache_write_tokens: u64,
        /// The CLI's own figure for the whole run, which replaces the sum so far.
        cost_so_far: Option<f64>,
    },
    /// A CLI's final answer.
    Answered {
        text: String,
    },
    Check(CheckResult),
    EvidenceRun(EvidenceRun),
    HostRefused(RefusedHost),
    Hook(HookRun),
    /// The work goes back to the agent.
    Repair {
        evidence: Evidence,
    },
    TryStarted(Try),
    TryFinished(Box<TryOutcome>),
    Warning {
        message: String,
    },
    /// The next message that steers the run has no record of its own: a hook has refused it, or it
    /// leads the user's next message.
    SteeringTaken,
    /// A conversation's checks have failed. The agent gets `text` with the user's next message.
    ChecksFailed {
        text: String,
    },
    /// The user has taken back a turn. The agent gets `text` in the same way.
    Undone {
        text: String,
    },
    /// Something else that it gets in the same way.
    Note {
        text: String,
    },
    TurnFinished(Outcome),
    Finished(Outcome),
}

impl Record {
    /// For a model call that is no iteration.
    pub(crate) fn spent(usage: Option<Usage>) -> Self {
        Self::Spent { iterations: 0, usage, cost_so_far: None, cache_write_tokens: 0 }
    }

    /// The record itself, wherever in the run it was made.
    pub(crate) fn inner(&self) -> &Self {
        match self {
            Self::Nested { record, .. } => record,
            record => record,
        }
    }

    pub(crate) fn inner_mut(&mut self) -> &mut Self {
        match self {
            Self::Nested { record, .. } => record,
            record => record,
        }
    }

    pub(crate) fn into_inner(self) -> Self {
        match self {
            Self::Nested { record, .. } => *record,
            record => record,
        }
    }

    pub(crate) fn place(&self) -> Place {
        match self {
            Self::Nested { place, .. } => place.clone(),
            _ => Place::default(),
        }
    }

    /// What the call of this record did with files.
    pub(crate) fn files(&self) -> impl Iterator<Item = &FileTouch> {
        let touched = match self.inner() {
            Self::CallFinished { file, more_files, .. } => Some(file.iter().chain(more_files)),
            _ => None,
        };
        touched.into_iter().flatten()
    }

    /// How many iterations this record stands for.
    pub(crate) fn iterations(&self) -> u64 {
        match self.inner() {
            Self::Reply { .. } => 1,
            Self::Spent { iterations, .. } => *iterations,
            Self::TryFinished(outcome) => outcome.iterations,
            _ => 0,
        }
    }

    /// What the world is told of this record. `iteration` counts the replies up to and with it.
    pub(crate) fn events(&self, iteration: u64) -> Vec<EventKind> {
        match self.clone() {
            Self::Message { purpose: Purpose::Steer, text } => vec![EventKind::Steered { text }],
            Self::TurnFinished(outcome) => vec![EventKind::TurnFinished(Box::new(outcome))],
            Self::Resumed { .. }
            | Self::SteeringTaken
            | Self::Note { .. }
            | Self::ChecksFailed { .. }
            | Self::Undone { .. }
            | Self::Context(_)
            | Self::Images { .. }
            | Self::Message { .. }
            | Self::SubAgent { .. }
            | Self::Stored { .. }
            | Self::Asked { .. }
            | Self::Reused { .. }
            | Self::Remedied { .. }
            | Self::Wasted { .. } => Vec::new(),
            Self::Reply { reply, usage, .. } => {
                let said = reply.blocks.into_iter().filter_map(|block| match block.content {
                    Content::Text { text } if !text.trim().is_empty() => {
                        Some(EventKind::Text { text })
                    }
                    Content::Thinking { text, redacted: false } if !text.trim().is_empty() => {
                        Some(EventKind::Thinking { text })
                    }
                    _ => None,
                });
                said.chain([EventKind::Usage { iteration, usage }]).collect()
            }
            Self::CallStarted { call_id, tool, input, .. } => {
                vec![EventKind::ToolStarted { call_id, tool, input }]
            }
            Self::CallFinished { call_id, tool, result, duration_ms, diff, .. } => {
                vec![EventKind::ToolFinished {
                    call_id,
                    tool,
                    output: result.text,
                    is_error: result.is_error,
                    duration_ms,
                    diff,
                }]
            }
            Self::Compacted { usage, tokens_before, tokens_after, .. } => {
                let message = format!(
                    "compacted the conversation from about {tokens_before} to {tokens_after} tokens"
                );
                let usage = usage.map(|usage| EventKind::Usage { iteration, usage });
                usage
                    .into_iter()
                    .chain([EventKind::Compacted { message, tokens_before, tokens_after }])
                    .collect()
            }
            Self::Cleared { results, tokens_before, tokens_after } => {
                let message = format!(
                    "cleared {}, from about {tokens_before} to {tokens_after} tokens",
                    crate::text::counted(results.len(), "old result")
                );
                vec![EventKind::Cleared { message, tokens_before, tokens_after }]
            }
            Self::Nested { record, .. } => record.events(iteration),
            Self::Session { .. } | Self::Answered { .. } => Vec::new(),
            Self::Said { text, .. } if text.trim().is_empty() => Vec::new(),
            Self::Said { text, is_thinking: true } => vec![EventKind::Thinking { text }],
            Self::Said { text, .. } => vec![EventKind::Text { text }],
            Self::Spent { usage, iterations, .. } => {
                let is_news = |usage: &Usage| {
                    iterations > 0 || usage.total_tokens() > 0 || usage.cost_usd > Some(1e-9)
                };
                usage
                    .filter(is_news)
                    .map(|usage| EventKind::Usage { iteration, usage })
                    .into_iter()
                    .collect()
            }
            Self::ModelSwitched(switch) => vec![EventKind::ModelSwitched(switch)],
            Self::Check(check) => vec![EventKind::CheckFinished(check)],
            Self::EvidenceRun(run) => vec![EventKind::EvidenceRunFinished(run)],
            Self::Hook(run) => vec![EventKind::HookFinished(run)],
            Self::HostRefused(refused) => vec![EventKind::HostRefused(refused)],
            Self::Repair { evidence } => vec![EventKind::RepairStarted { evidence }],
            Self::TryStarted(which) => vec![EventKind::TryStarted(which)],
            Self::TryFinished(outcome) => vec![EventKind::TryFinished(outcome)],
            Self::Warning { message } => vec![EventKind::Warning { message }],
            Self::Finished(outcome) => vec![EventKind::RunFinished(outcome)],
        }
    }
}

/// What every request starts with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Context {
    pub(crate) system: String,
    pub(crate) tools: Vec<ToolSpec>,
    /// A digest of what the user chose of these. While it stays the same, so do they.
    #[serde(rename = "basis")]
    pub(crate) context_digest: String,
    /// Whether the release that made it had `Agent` and `Code` to offer.
    #[serde(default)]
    pub(crate) knows_loop_tools: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClearedResult {
    /// Counts the entries of the conversation since its last compaction.
    pub(crate) entry: usize,
    /// Counts the calls of that entry's reply.
    pub(crate) index: usize,
    /// What the model is sent in its place.
    pub(crate) note: String,
}

/// What is taken out of the history.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Remedy {
    Signatures,
    Images,
    /// Also those of later results.
    AllImages,
}

/// Why the model is sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Purpose {
    Task,
    FollowUp,
    /// The user's, while the agent is at work.
    Steer,
    Repair,
    SchemaRetry,
    /// The last reply was neither a call nor an answer.
    Nudge,
    NearLimit,
    LastIteration,
    Repeating,
    /// News of a background command.
    Background,
    /// Those for a file that the agent has touched.
    Instructions,
    /// What a hook has to say.
    Hook,
}

impl Purpose {
    /// Whether the message is the user's own.
    pub(crate) fn is_users(self) -> bool {
        matches!(self, Self::Task | Self::FollowUp | Self::Steer)
    }
}
