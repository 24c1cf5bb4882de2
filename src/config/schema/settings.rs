//! What one config file, or one set of flags, may say. Nothing here has a default yet.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::agent::{AgentConfig, CliConfig, Kind, MockConfig, ProcessConfig, RlmConfig};
use super::keyword::keywords;
use super::kubernetes::KubernetesSettings;
use super::mcp::McpServer;
use super::server::ServerSettings;
use crate::config::ConfigError;

pub(crate) const DEFAULT_MAX_ITERATIONS: u64 = 100;
pub(crate) const DEFAULT_TIMEOUT_SECONDS: u64 = 3600;
pub(crate) const DEFAULT_MAX_REPAIRS: u32 = 2;
pub(crate) const DEFAULT_MAX_REVIEWS: u32 = 3;
pub(crate) const DEFAULT_MAX_LOG_LINES: usize = 10_000;
pub(crate) const DEFAULT_TOOL_RESULT_BYTES: usize = 30_000;

/// reckon's configuration.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Settings {
    /// For editors; reckon passes over it.
    #[serde(rename = "$schema", skip_serializing)]
    #[schemars(!skip_serializing)]
    pub(crate) _editor_schema: Option<String>,
    /// The version of this format.
    #[schemars(range(min = 1, max = 1))]
    pub(crate) schema_version: Option<u32>,
    /// The branch that work starts from.
    pub(crate) base_branch: Option<String>,
    /// The default for agent.maxIterations.
    #[schemars(range(min = 1))]
    pub(crate) max_iterations: Option<u64>,
    /// The deadline of a run.
    #[schemars(range(min = 1))]
    pub(crate) timeout_seconds: Option<u64>,
    /// The most of one tool result that the model sees.
    #[schemars(range(min = 1000, max = 10_000_000))]
    pub(crate) tool_result_bytes: Option<usize>,
    pub(crate) agent: AgentSettings,
    pub(crate) budget: BudgetSettings,
    /// MCP servers, by name.
    pub(crate) mcp_servers: BTreeMap<String, McpServer>,
    /// Past so many MCP tools, the model searches for them.
    #[schemars(range(max = 120))]
    pub(crate) max_mcp_tools: Option<usize>,
    /// Named allowlists, for --phase.
    pub(crate) phases: BTreeMap<String, PhaseSettings>,
    pub(crate) verify: VerifySettings,
    pub(crate) sandbox: SandboxSettings,
    /// Who works when there is no key.
    pub(crate) fallback: Option<Fallback>,
    /// How often an item is reviewed before a rejection is final.
    #[schemars(range(min = 1, max = 100))]
    pub(crate) max_reviews: Option<u32>,
    /// How much of a job's log is kept.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub(crate) max_log_lines: Option<usize>,
    pub(crate) forge: ForgeSettings,
    /// By name, for --environment.
    pub(crate) environments: BTreeMap<String, EnvironmentSettings>,
    pub(crate) server: ServerSettings,
    pub(crate) kubernetes: KubernetesSettings,
}

/// Where pull requests are opened.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ForgeSettings {
    pub(crate) kind: Option<ForgeKind>,
    /// The base of its API.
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
    pub(crate) enum ForgeKind { GitHub = "github", Gitea = "gitea" | "forgejo", None = "none" }
}

keywords! {
    pub(crate) enum Fallback { Mock = "mock", None = "none" }
}

/// Who does the work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct AgentSettings {
    pub(crate) kind: Option<Kind>,
    #[serde(flatten)]
    pub(crate) rlm: RlmConfig,
    /// The program of a subprocess kind.
    pub(crate) command: Option<String>,
    /// Its further arguments.
    pub(crate) args: Option<Vec<String>>,
    /// Text that the process kind prints when it has succeeded.
    pub(crate) completion_signal: Option<String>,
}

/// What a run may spend, over all its resumes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct BudgetSettings {
    /// Input and output tokens together.
    #[schemars(range(min = 1))]
    pub(crate) tokens: Option<u64>,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PhaseSettings {
    /// Tool names and * patterns.
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) agent: AgentSettings,
}

/// What must hold for a run to count as completed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct VerifySettings {
    pub(crate) checks: Option<Vec<Check>>,
    /// How often a failure goes back to the agent.
    #[schemars(range(max = 1000))]
    pub(crate) max_repairs: Option<u32>,
    /// Globs, from the workspace, of files that must not change.
    pub(crate) protect: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Check {
    Command(String),
    #[serde(rename_all = "camelCase")]
    Named {
        name: Option<String>,
        command: String,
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
    pub(crate) mode: Option<SandboxMode>,
    pub(crate) network: Option<bool>,
    /// Further folders, files and sockets that may be written.
    pub(crate) writable: Option<Vec<PathBuf>>,
    /// Credential stores that may be read after all.
    pub(crate) readable: Option<Vec<PathBuf>>,
    /// Secret-looking variables that commands get after all.
    pub(crate) pass_env: Option<Vec<String>>,
}

keywords! {
    /// What commands may write, from strictest to loosest.
    #[non_exhaustive]
    pub enum SandboxMode { ReadOnly = "read-only", Workspace = "workspace", Off = "off" }
}

impl Settings {
    /// As JSON, without what is unset.
    pub(crate) fn to_tree(&self) -> Value {
        fn prune(tree: &mut Value) {
            match tree {
                Value::Object(fields) => fields.retain(|_, field| {
                    prune(field);
                    !field.is_null() && field.as_object().is_none_or(|inner| !inner.is_empty())
                }),
                Value::Array(items) => items.iter_mut().for_each(prune),
                _ => {}
            }
        }
        let mut tree = serde_json::to_value(self).unwrap_or_default();
        prune(&mut tree);
        tree
    }

    pub(crate) fn kind(&self) -> Kind {
        self.agent.kind.unwrap_or(Kind::Rlm)
    }

    /// The iteration limit, if one is set.
    pub(crate) fn iteration_limit(&self) -> Option<u64> {
        self.agent.rlm.max_iterations.or(self.max_iterations)
    }

    pub(crate) fn checks(&self) -> &[Check] {
        self.verify.checks.as_deref().unwrap_or_default()
    }

    pub(crate) fn protected(&self) -> &[String] {
        self.verify.protect.as_deref().unwrap_or_default()
    }

    pub(crate) fn agent_config(&self) -> Result<AgentConfig, ConfigError> {
        let (kind, mut tree) = (self.kind(), self.to_tree()["agent"].clone());
        let takes = |key: &str| match (kind, key) {
            (Kind::Mock, _) | (_, "kind" | "env" | "maxIterations") => true,
            (_, "command" | "args") => kind != Kind::Rlm,
            (_, "completionSignal") => kind == Kind::Process,
            (_, "model" | "maxTokens" | "prices") => kind != Kind::Process,
            _ => kind == Kind::Rlm,
        };
        if let Some(key) =
            tree.as_object().into_iter().flatten().map(|(key, _)| key).find(|key| !takes(key))
        {
            return Err(ConfigError::invalid(format!(
                "the agent `{kind}` cannot honour agent.{key}; remove that key, flag or variable (a CLI's own \
                 settings go into agent.args or agent.env)"
            )));
        }
        tree["kind"] = kind.as_str().into();
        serde_json::from_value(tree).map_err(|error| ConfigError::invalid(error.to_string()))
    }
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
