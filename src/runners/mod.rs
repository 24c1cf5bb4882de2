//! Who does the work. A runner performs one turn: a message goes in, and an answer comes out.
//! Knows nothing of checks, repairs or where records are kept.

mod mock;
mod rlm;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::Instant;

pub(crate) use rlm::{
    ModelSetup, ScriptFile, ScriptedCall, ScriptedStep, chat_template_takes_tools,
};

use crate::config::{AgentConfig, ConfigError};
use crate::environment::{Environment, Secrets};
use crate::event::{EventKind, Failure};
use crate::journal::{Purpose, Record};
use crate::tools::Toolbox;

#[async_trait]
pub(crate) trait Runner: Send {
    /// Takes in one record of the run so far, before the first turn of a resume.
    fn restore(&mut self, record: Record);

    /// Works until the agent answers. With no message, goes on from where it left off.
    async fn turn(&mut self, message: Option<Message>, host: &dyn Host) -> Result<String, Failure>;

    /// Records the end of whatever a dropped turn had begun.
    fn interrupt(&mut self, host: &dyn Host) -> Result<(), Failure>;
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    pub(crate) purpose: Purpose,
    pub(crate) text: String,
}

/// The run, as its runner sees it.
#[async_trait]
pub(crate) trait Host: Send + Sync {
    /// Journals a record and then tells the world. Returns it as the conversation is to hold it.
    fn record(&self, record: Record) -> Result<Record, Failure>;

    /// Tells the world something that does not last.
    fn show(&self, event: EventKind);

    fn allowance(&self) -> Allowance;

    /// Waits until whoever reads the events has caught up.
    async fn keep_pace(&self);

    /// Must come before anything that may change the workspace.
    async fn before_write(&self);
}

/// What is left of the run's limits.
#[derive(Clone, Debug)]
pub(crate) struct Allowance {
    /// Why no further model call may be made.
    pub(crate) exhausted: Option<Failure>,
    /// What to tell the model when a limit is near.
    pub(crate) notice: Option<Message>,
    pub(crate) deadline: Instant,
}

/// What the agent is told before the task.
#[derive(Clone, Default)]
pub(crate) struct Briefing {
    pub(crate) cwd: PathBuf,
    /// The project's AGENTS.md files, with their text.
    pub(crate) instructions: Vec<(PathBuf, String)>,
    /// What the run will hold the agent to, and what it may not do.
    pub(crate) conditions: Vec<String>,
    /// What the user added. A resume that changes this needs a new system prompt.
    pub(crate) additions: Vec<String>,
}

/// An `AgentConfig`, checked and ready to run.
pub(crate) enum Agent {
    Rlm(Box<ModelSetup>),
    Mock,
}

impl Agent {
    /// `claude` holds the provider variables of Claude Code's settings.
    pub(crate) fn resolve(
        config: &AgentConfig,
        cwd: &std::path::Path,
        env: &Environment,
        claude: &Environment,
        is_replay: bool,
    ) -> Result<Self, ConfigError> {
        Ok(match config {
            AgentConfig::Rlm(config) => {
                Self::Rlm(Box::new(ModelSetup::resolve(config, cwd, env, claude, is_replay)?))
            }
            AgentConfig::Mock(_) => Self::Mock,
        })
    }

    pub(crate) fn model(&self) -> Option<&ModelSetup> {
        match self {
            Self::Rlm(setup) => Some(setup),
            Self::Mock => None,
        }
    }

    pub(crate) fn runner(
        &self,
        briefing: &Briefing,
        toolbox: Arc<Toolbox>,
        secrets: &Secrets,
    ) -> Result<Box<dyn Runner>, ConfigError> {
        Ok(match self {
            Self::Rlm(setup) => Box::new(rlm::Rlm::new(setup, briefing, toolbox, secrets)?),
            Self::Mock => Box::new(mock::Mock::new(&briefing.cwd)),
        })
    }
}
