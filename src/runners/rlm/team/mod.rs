//! What the main agent, its sub-agents and their scripts share, and what each agent has for itself.

mod log;
mod models;
mod relay;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

pub(super) use self::log::TeamLog;
pub(super) use self::models::SubModels;
pub(super) use self::relay::Relay;
use crate::config::LoopTool;
use crate::extensions::AgentType;
use crate::hooks::Hooks;
use crate::interpreter::Interpreter;
use crate::permissions::Permissions;
use crate::process::{Background, OutputLimit};
use crate::runners::{Briefing, ScriptTerms};
use crate::tools::{Identity, Rights, Toolbox};

pub(super) struct Team {
    pub(super) toolbox: Arc<Toolbox>,
    pub(super) permissions: Arc<Permissions>,
    pub(super) hooks: Arc<Hooks>,
    /// Where reckon finds the files at the top of the workspace.
    pub(super) workspace: PathBuf,
    pub(super) briefing: Briefing,
    pub(super) agent_types: Arc<[AgentType]>,
    pub(super) limit: OutputLimit,
    pub(super) scripts: ScriptTerms,
    pub(super) models: SubModels,
    pub(super) log: Mutex<TeamLog>,
}

/// One agent of a team.
pub(super) struct Member {
    pub(super) team: Arc<Team>,
    /// 0 for the main agent.
    pub(super) depth: usize,
    pub(super) identity: Identity,
    pub(super) background: Arc<Background>,
    /// Absent before its first script, and while one runs.
    pub(super) interpreter: Mutex<Option<Interpreter>>,
    /// It ran scripts before a resume, and has not been told that their variables are gone.
    pub(super) has_lost_variables: AtomicBool,
}

impl Team {
    /// Holds a skill or a type of sub-agent to the rules. The error is for the model.
    pub(super) fn check_name(
        &self,
        rights: &Rights,
        tool: LoopTool,
        names: &[&str],
    ) -> Result<(), String> {
        let mut all = [&self.permissions].into_iter().chain(&rights.rules);
        all.try_for_each(|rules| rules.check_name(tool.name(), names))
    }
}

impl Member {
    pub(super) fn new(
        team: Arc<Team>,
        depth: usize,
        identity: Identity,
        background: Arc<Background>,
    ) -> Self {
        let has_lost_variables = AtomicBool::new(false);
        Self {
            team,
            depth,
            identity,
            background,
            interpreter: Mutex::default(),
            has_lost_variables,
        }
    }
}
