//! One run, from `run_started` to `run_finished`: its journal, limits, checks and repairs.
//! The library's entry point. Knows no terminal and no provider.

mod builder;
mod export;
mod handle;
mod serve;
mod session;
mod spec;
mod start;
mod verify;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

pub use builder::RunBuilder;
pub(crate) use export::export;
pub use handle::{Canceller, Run};
pub(crate) use serve::serve_tools;
pub(crate) use session::budget::Limits;
pub(crate) use session::services::Services;
pub(crate) use spec::{RunSpec, checked_folder};
pub(crate) use start::{MAX_PROMPT, Resumable, RunStart, check_message, start};
pub(crate) use verify::checks::{AUTO, expand_auto, is_auto};

use crate::config::{ConfigError, Endpoint, Fallback, Kind};
use crate::environment::{Environment, NoHome};
use crate::event::Usage;
use crate::journal::{JournalError, Options};
use crate::sandbox::Isolation;
use crate::tools::Tool;

/// A run as it was asked for. Nothing has been checked yet.
#[derive(Clone, Default)]
pub(crate) struct RunRequest {
    pub(crate) cwd: PathBuf,
    pub(crate) env: Environment,
    /// The provider variables of Claude Code's settings.
    pub(crate) claude_variables: Environment,
    pub(crate) options: Options,
    /// `--trust` was given.
    pub(crate) trusted: bool,
    /// Each line of the MCP servers' stderr becomes an event.
    pub(crate) verbose: bool,
    pub(crate) extra_tools: Vec<Arc<dyn Tool>>,
    /// From reading the config, to be told once the run has started.
    pub(crate) warnings: Vec<String>,
    /// This and the rest are for a run that is one of several.
    pub(crate) isolation: Isolation,
    pub(crate) answer_check: Option<AnswerCheck>,
    /// With the limit that it stands for.
    pub(crate) deadline: Option<(Instant, Duration)>,
    /// Counts against the budget.
    pub(crate) spent_before: Usage,
    /// Files that earlier checks made.
    pub(crate) generated_files: BTreeSet<String>,
}

/// Given a final answer, says why the run's work is not complete, if it is not.
pub(crate) type AnswerCheck = Arc<dyn Fn(&str) -> Result<(), String> + Send + Sync>;

impl RunRequest {
    /// With the mock in place of an agent that has no key, if the settings ask for that.
    pub(crate) fn with_fallback(mut self) -> Self {
        let lacks_key = || {
            let (settings, mut env) = (&self.options.settings, self.env.clone());
            env.extend(self.env.expand_values(&settings.agent.rlm.env).ok()?);
            let is_rlm = settings.kind() == Kind::Rlm;
            Endpoint::resolve(&settings.agent.rlm, &env, &self.claude_variables)
                .ok()
                .filter(|_| is_rlm)?
                .missing_key
        };
        if self.options.settings.fallback == Some(Fallback::Mock) && lacks_key().is_some() {
            self.warnings.push("there is no API key, so the mock agent stands in (fallback), and the task will not be done".to_owned());
            self.options.settings.agent.kind = Some(Kind::Mock);
        }
        self
    }

    /// Only the checks, once.
    pub(crate) fn without_agent(mut self) -> Self {
        let options = &mut self.options;
        options.settings.agent.kind = Some(Kind::Mock);
        options.settings.mcp_servers.clear();
        (options.checks_only, options.settings.verify.max_repairs) = (true, Some(0));
        (options.output_schema, options.allowed_tools, self.answer_check) =
            (None, Some(Vec::new()), None);
        self
    }
}

/// Why a run did not start. Nothing has been done.
#[derive(Debug, Serialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct StartError {
    pub kind: StartErrorKind,
    /// The cause, and what to do about it.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StartErrorKind {
    Usage,
    Config,
    NoKey,
    MissingCli,
    Untrusted,
    Journal,
    Mcp,
}

impl StartError {
    pub(crate) fn new(kind: StartErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(StartErrorKind::Usage, message)
    }
}

impl From<ConfigError> for StartError {
    fn from(error: ConfigError) -> Self {
        let kind = match error {
            ConfigError::Untrusted { .. } | ConfigError::UntrustedForCli { .. } => {
                StartErrorKind::Untrusted
            }
            _ => StartErrorKind::Config,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<NoHome> for StartError {
    fn from(error: NoHome) -> Self {
        ConfigError::from(error).into()
    }
}

impl From<JournalError> for StartError {
    fn from(error: JournalError) -> Self {
        Self::new(StartErrorKind::Journal, error.to_string())
    }
}
