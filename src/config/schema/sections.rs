//! The groups of keys below the top level, such as `agent` and `verify`.
//!
//! A higher layer is written out as JSON to be merged, so every field is an `Option` or a map.
//! A plain list or flag would be written even when unset, and erase the value below it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::agent::{AgentConfig, CliConfig, Kind, MockConfig, ProcessConfig, RlmConfig};
use super::keyword::keywords;
use crate::evidence::EvidenceLevel;

/// Where pull requests are opened.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ForgeSettings {
    /// The kind of forge. With `none`, a job only pushes. Default: by the repository's host, else
    /// `none`.
    pub(crate) kind: Option<ForgeKind>,
    /// The base URL of the forge's API. Default: on the repository's host.
    pub(crate) url: Option<String>,
}

/// What a fresh clone needs before an agent can work in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct EnvironmentSettings {
    /// Commands that run in order, in the sandbox.
    pub(crate) setup: Option<Vec<String>>,
    /// Variables that commands get, whether or not they look secret.
    pub(crate) env: BTreeMap<String, String>,
    /// The image of a job's Pod, on Kubernetes.
    pub(crate) image: Option<String>,
}

keywords! {
    pub(crate) enum ForgeKind { GitHub = "github", Gitea = "gitea" | "forgejo", GitLab = "gitlab", None = "none" }
}

keywords! {
    pub(crate) enum Fallback { Mock = "mock", None = "none" }
}

/// Who does the work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct AgentSettings {
    /// `rlm`, for recursive language model, is reckon's own agent. `claude`, `codex`, `opencode`
    /// and `amp` are those programs, and `process` is any command. `mock` calls no model, and
    /// writes the prompt to `.reckon-mock.md`. Default: `rlm`.
    pub(crate) kind: Option<Kind>,
    #[serde(flatten)]
    pub(crate) rlm: RlmConfig,
    /// The program of another agent. It is an error for `rlm`, as are the next two keys.
    pub(crate) command: Option<String>,
    /// More arguments for that program.
    pub(crate) args: Option<Vec<String>>,
    /// Text that a `process` agent must print to have succeeded.
    pub(crate) completion_signal: Option<String>,
}

/// What a run may spend, over all its resumes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct BudgetSettings {
    /// Input and output tokens together.
    #[schemars(range(min = 1))]
    pub(crate) tokens: Option<u64>,
    /// US dollars.
    #[schemars(range(min = 0))]
    pub(crate) usd: Option<f64>,
}

impl BudgetSettings {
    /// The lower of each limit.
    pub(crate) fn within(&self, other: &Self) -> Self {
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            usd: self.usd.into_iter().chain(other.usd).reduce(f64::min),
        }
    }
}

/// What the processes of a run may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct LimitSettings {
    /// The memory of all processes together, in MiB.
    #[schemars(range(min = 1))]
    pub(crate) memory_mib: Option<u64>,
    /// How many processes may run at once.
    #[schemars(range(min = 1))]
    pub(crate) processes: Option<u64>,
    /// How much the workspace and the temp folder may grow, in MiB.
    #[schemars(range(min = 1))]
    pub(crate) disk_mib: Option<u64>,
}

impl LimitSettings {
    /// The lower of each limit.
    pub(crate) fn within(self, other: Self) -> Self {
        let lower = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).min();
        Self {
            memory_mib: lower(self.memory_mib, other.memory_mib),
            processes: lower(self.processes, other.processes),
            disk_mib: lower(self.disk_mib, other.disk_mib),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PhaseSettings {
    /// The names of the phase's tools. `*` is a wildcard.
    pub(crate) tools: Option<Vec<String>>,
    /// The agent for this phase.
    pub(crate) agent: AgentSettings,
}

/// What must hold for a run to count as completed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct VerifySettings {
    /// Commands that must succeed. Each is a string or an object. `auto` stands for the detected
    /// checks, which are the default for `reckon verify`, items and jobs.
    pub(crate) checks: Option<Vec<Check>>,
    /// How many times a failure goes back to the agent. Default: 2, or 0 in a read-only sandbox.
    #[schemars(range(max = 1000))]
    pub(crate) max_repairs: Option<u32>,
    /// Globs of files that must not change, from the top of the workspace.
    pub(crate) protect: Option<Vec<String>>,
    /// The run fails if its evidence is below this level.
    pub(crate) require: Option<Requirement>,
    /// Globs of tests that the task may change, from the top of the workspace.
    pub(crate) allow_test_changes: Option<Vec<String>>,
    /// With true, what failed at the start does not fail the run. Default: false.
    pub(crate) allow_known_failures: Option<bool>,
    /// With false, no check is run an extra time to gather evidence. Default: true.
    pub(crate) evidence: Option<bool>,
}

keywords! {
    /// The least that the evidence must show, from the lowest up.
    #[non_exhaustive]
    pub enum Requirement { Passing = "passing", Proven = "proven" }
}

impl Requirement {
    pub(crate) fn is_met_by(self, level: EvidenceLevel) -> bool {
        level == EvidenceLevel::Proven || (level == EvidenceLevel::Passing && self == Self::Passing)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Check {
    Command(String),
    #[serde(rename_all = "camelCase")]
    Named {
        /// What reports call the check. Default: its command.
        name: Option<String>,
        /// The shell command.
        command: String,
        /// The check's own time limit.
        #[schemars(range(min = 1))]
        timeout_seconds: Option<u64>,
    },
}

impl Check {
    pub(crate) fn command(&self) -> &str {
        let (Self::Command(command) | Self::Named { command, .. }) = self;
        command
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Named { name: Some(name), .. } => name,
            _ => self.command(),
        }
    }

    pub(crate) fn timeout_seconds(&self) -> Option<u64> {
        match self {
            Self::Named { timeout_seconds, .. } => *timeout_seconds,
            Self::Command(_) => None,
        }
    }
}

/// What commands may touch.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct SandboxSettings {
    /// What commands may write. Default: `workspace`.
    pub(crate) mode: Option<SandboxMode>,
    /// Whether commands have a network. Default: true.
    pub(crate) network: Option<bool>,
    /// With a list, commands reach only these hosts, and servers that the run started. Default: any
    /// host.
    pub(crate) allowed_hosts: Option<Vec<String>>,
    /// More folders, files and sockets that commands may write.
    #[serde(serialize_with = "paths_as_text")]
    pub(crate) writable: Option<Vec<PathBuf>>,
    /// Credential stores that commands may read, which are otherwise hidden.
    #[serde(serialize_with = "paths_as_text")]
    pub(crate) readable: Option<Vec<PathBuf>>,
    /// Variables that commands get even though they look secret. `*` is a wildcard.
    pub(crate) pass_env: Option<Vec<String>>,
}

/// Never fails, unlike a path's own form. Flags and the builder refuse a path that is not UTF-8.
fn paths_as_text<S: Serializer>(paths: &Option<Vec<PathBuf>>, to: S) -> Result<S::Ok, S::Error> {
    let texts =
        paths.as_ref().map(|paths| paths.iter().map(|path| path.to_string_lossy()).collect_vec());
    texts.serialize(to)
}

keywords! {
    /// What commands may write, from strictest to loosest.
    #[non_exhaustive]
    pub enum SandboxMode { ReadOnly = "read-only", Workspace = "workspace", Off = "off" }
}

impl From<AgentConfig> for AgentSettings {
    fn from(config: AgentConfig) -> Self {
        match config {
            AgentConfig::Rlm(rlm) => Self { kind: Some(Kind::Rlm), rlm, ..Self::default() },
            AgentConfig::Claude(cli) => Self::of_cli(Kind::Claude, cli),
            AgentConfig::Codex(cli) => Self::of_cli(Kind::Codex, cli),
            AgentConfig::Opencode(cli) => Self::of_cli(Kind::Opencode, cli),
            AgentConfig::Amp(cli) => Self::of_cli(Kind::Amp, cli),
            AgentConfig::Process(ProcessConfig { command, args, completion_signal, env }) => {
                let cli = CliConfig { command: Some(command), args, env, ..CliConfig::default() };
                Self { completion_signal, ..Self::of_cli(Kind::Process, cli) }
            }
            AgentConfig::Mock(MockConfig { env }) => {
                Self::of_cli(Kind::Mock, CliConfig { env, ..CliConfig::default() })
            }
        }
    }
}

impl AgentSettings {
    fn of_cli(kind: Kind, cli: CliConfig) -> Self {
        let CliConfig { model, max_iterations, max_tokens, prices, command, args, env } = cli;
        Self {
            kind: Some(kind),
            rlm: RlmConfig {
                model,
                max_iterations,
                max_tokens,
                prices,
                env,
                ..RlmConfig::default()
            },
            command,
            // An empty list would replace the one in a config file.
            args: if args.is_empty() { None } else { Some(args) },
            completion_signal: None,
        }
    }
}

/// Rules such as `Bash(git push:*)` and `Read(./.env)`. The lists of all files add up.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PermissionSettings {
    /// Calls that are refused. A bare name removes the tool.
    pub(crate) deny: Option<Vec<String>>,
    /// Calls that need a person's consent. With nobody to ask, they are refused.
    pub(crate) ask: Option<Vec<String>>,
    /// Has no effect, since a call that matches no rule is allowed.
    pub(crate) allow: Option<Vec<String>>,
}
