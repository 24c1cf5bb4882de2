//! Who does the work. A runner responds to one message: it works until it has an answer.
//! Knows nothing of checks, repairs or where records are kept.

mod expansion;
mod giving_up;
mod hooking;
mod mock;
mod rlm;
mod subprocess;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use expansion::Expansion;
pub(crate) use giving_up::GIVE_UP;
pub(crate) use hooking::{StopHooks, run_hooks};
pub(crate) use subprocess::{CliSetup, RunRules, SettingsBaseline, SettingsGuard, SettingsPlaces};

use crate::config::{AgentConfig, ConfigError, Kind};
use crate::conversation::Image;
use crate::environment::Environment;
use crate::event::{EventKind, Failure, FailureKind, Place};
use crate::extensions::Guidance;
use crate::hooks::Hooks;
use crate::interpreter;
use crate::journal::{Purpose, Record};
use crate::model::{ModelSetup, ScriptMode};
use crate::permissions::Permissions;
use crate::process::{Background, OutputLimit, Setup};
use crate::tools::Toolbox;

#[async_trait]
pub(crate) trait Runner: Send {
    /// Takes in one record of the run so far, before a resumed run goes on.
    fn restore(&mut self, record: Record);

    /// Works until the agent answers. With no message, goes on from where it left off.
    async fn respond(
        &mut self,
        message: Option<Message>,
        host: &dyn Host,
    ) -> Result<String, Failure>;

    /// Records the end of whatever a dropped `respond` had begun.
    fn interrupt(&mut self, host: &dyn Host) -> Result<(), Failure>;

    /// They go with the user's next message. Other agents are told where the files are.
    fn add_images(&mut self, _: Vec<Image>) {}

    /// Replaces the conversation with a summary.
    async fn compact_now(&mut self, _: &dyn Host) -> Result<(), Failure> {
        Err(Failure::new(FailureKind::Runner, "this agent compacts its conversation by itself"))
    }

    fn context_use(&self) -> Option<ContextUse> {
        None
    }

    /// Ends what a dropped `respond` has left at work, where another may follow.
    async fn shut_down_turn(&mut self) {}

    /// Ends the runner's own processes.
    async fn shut_down(&mut self) {}
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Message {
    pub(crate) purpose: Purpose,
    pub(crate) text: String,
}

/// In tokens.
#[derive(Clone, Copy)]
pub(crate) struct ContextUse {
    pub(crate) tokens: u64,
    pub(crate) window: u64,
}

/// The run, as its runner sees it.
#[async_trait]
pub(crate) trait Host: Send + Sync {
    /// Journals a record and then tells the world. Returns it as the conversation is to hold it.
    fn record(&self, record: Record) -> Result<Record, Failure>;

    /// Tells the world something that does not last.
    fn show(&self, event: EventKind) {
        self.show_at(&Place::default(), event);
    }

    fn show_at(&self, place: &Place, event: EventKind);

    fn allowance(&self) -> Allowance;

    /// The final answer, if the work has been handed in and needs no closing words.
    fn delivered(&self) -> Option<String> {
        None
    }

    /// What hooks have for the model, if no message has carried it. It is given once.
    fn take_hook_context(&self) -> Option<String> {
        None
    }

    /// The next message that steers the run. It is given again until it is recorded.
    async fn steering(&self) -> Result<Option<Message>, Failure> {
        Ok(None)
    }

    /// Cancelled when the turn is to stop.
    fn cancellation(&self) -> &CancellationToken;

    /// Waits until whoever reads the events has caught up.
    async fn wait_for_reader(&self);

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
    /// For a CLI that counts its own iterations.
    pub(crate) iterations_left: u64,
    /// For a CLI that counts its own cost.
    pub(crate) usd_limit: Option<f64>,
}

/// What the agent is told before the task.
#[derive(Clone, Default)]
pub(crate) struct Briefing {
    pub(crate) cwd: PathBuf,
    pub(crate) guidance: Arc<Guidance>,
    /// It is a conversation: the user reads each answer, and may reply.
    pub(crate) is_attended: bool,
    /// What the run will hold the agent to, and what it may not do.
    pub(crate) conditions: Vec<String>,
    /// What the user added to the system prompt.
    pub(crate) appended: Option<String>,
    /// The form that the user wants the final answer in.
    pub(crate) answer_format: Option<String>,
}

/// What an agent works with.
pub(crate) struct Equipment {
    pub(crate) toolbox: Arc<Toolbox>,
    pub(crate) permissions: Arc<Permissions>,
    pub(crate) hooks: Arc<Hooks>,
    /// Where reckon finds the files at the top of the workspace.
    pub(crate) workspace: PathBuf,
    /// By the name that a type of sub-agent gives.
    pub(crate) agent_models: BTreeMap<String, ModelSetup>,
    pub(crate) background: Arc<Background>,
    pub(crate) limit: OutputLimit,
    pub(crate) scripts: ScriptTerms,
    /// Those that go with its first message.
    pub(crate) images: Vec<Image>,
}

pub(crate) struct ScriptTerms {
    pub(crate) setup: interpreter::Setup,
    /// For each script, not counting its calls.
    pub(crate) time_limit: Duration,
}

impl Briefing {
    /// A resume that changes these needs a new system prompt.
    fn additions(&self) -> Vec<String> {
        self.appended.iter().chain(&self.answer_format).cloned().collect()
    }
}

/// An `AgentConfig`, checked and ready to run.
pub(crate) enum Agent {
    Rlm(Box<ModelSetup>),
    Cli(Box<CliSetup>),
    Mock,
    /// Only the checks run.
    Absent,
}

impl Agent {
    /// `claude` holds the provider variables of Claude Code's settings.
    pub(crate) fn resolve(
        config: &AgentConfig,
        cwd: &std::path::Path,
        env: &Environment,
        claude: &Environment,
        script_mode: ScriptMode,
    ) -> Result<Self, ConfigError> {
        let vendor = |kind, config| {
            CliSetup::of_vendor(kind, config, cwd, env).map(|setup| Self::Cli(Box::new(setup)))
        };
        Ok(match config {
            AgentConfig::Claude(config) => vendor(Kind::Claude, config)?,
            AgentConfig::Codex(config) => vendor(Kind::Codex, config)?,
            AgentConfig::Opencode(config) => vendor(Kind::Opencode, config)?,
            AgentConfig::Amp(config) => vendor(Kind::Amp, config)?,
            AgentConfig::Process(config) => {
                Self::Cli(Box::new(CliSetup::of_process(config, cwd, env)?))
            }
            AgentConfig::Rlm(config) => {
                Self::Rlm(Box::new(ModelSetup::resolve(config, cwd, env, claude, script_mode)?))
            }
            AgentConfig::Mock(_) => Self::Mock,
        })
    }

    pub(crate) fn model(&self) -> Option<&ModelSetup> {
        match self {
            Self::Rlm(setup) => Some(setup),
            Self::Cli(_) | Self::Mock | Self::Absent => None,
        }
    }

    pub(crate) fn cli(&self) -> Option<&CliSetup> {
        match self {
            Self::Cli(setup) => Some(setup),
            Self::Rlm(_) | Self::Mock | Self::Absent => None,
        }
    }

    /// `cwd` is where reckon finds the files of the folder that `briefing` names.
    pub(crate) fn runner(
        &self,
        cwd: &std::path::Path,
        briefing: &Briefing,
        equipment: Equipment,
        confinement: impl FnOnce(&CliSetup) -> Setup,
    ) -> Result<Box<dyn Runner>, ConfigError> {
        Ok(match self {
            Self::Rlm(setup) => Box::new(rlm::Rlm::new(setup, briefing, equipment)?),
            Self::Cli(setup) => Box::new(subprocess::Subprocess::new(
                setup,
                confinement(setup),
                briefing,
                equipment.toolbox,
                &equipment.limit,
            )),
            Self::Absent => Box::new(Absent),
            Self::Mock => Box::new(mock::Mock::new(cwd)),
        })
    }
}

struct Absent;

#[async_trait]
impl Runner for Absent {
    fn restore(&mut self, _: Record) {}

    async fn respond(&mut self, _: Option<Message>, _: &dyn Host) -> Result<String, Failure> {
        Ok(String::new())
    }

    fn interrupt(&mut self, _: &dyn Host) -> Result<(), Failure> {
        Ok(())
    }
}
