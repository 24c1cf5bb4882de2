//! Reads what a team has set up for its agents, in the files of Claude Code and Codex: instructions,
//! skills, commands, sub-agents, permission rules and hooks. Runs nothing, and knows no runner.

mod agent_types;
mod findings;
mod front_matter;
mod hook_files;
mod imports;
mod instructions;
mod rules;
mod scan;
mod settings_files;
mod skills;
mod template;

use std::path::Path;
use std::sync::Arc;

pub(crate) use self::agent_types::AgentType;
pub(crate) use self::findings::{Findings, Topic};
pub(crate) use self::instructions::{Audience, Instruction, LaterInstructions};
pub(crate) use self::rules::rules_of_own;
use self::scan::Scan;
pub(crate) use self::scan::{Site, TrustNeed};
pub(crate) use self::settings_files::Controls;
pub(crate) use self::skills::{Invocation, Skill};
pub(crate) use self::template::Piece;
use crate::config::ConfigError;
use crate::permissions::Permissions;

/// What an agent is told, and can ask for.
#[derive(Default)]
pub(crate) struct Guidance {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) later: Option<LaterInstructions>,
    pub(crate) skills: Vec<Skill>,
    /// Only the user can call these.
    pub(crate) commands: Vec<Skill>,
    pub(crate) agent_types: Vec<AgentType>,
}

/// Goes through the files of one run, and notes what it finds.
pub(crate) struct Loader<'a> {
    scan: Scan<'a>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(site: &'a Site) -> Self {
        Self { scan: Scan::new(site) }
    }

    /// Comes first, as a file that they deny is not read for the rest. Fails only if rules may be lost.
    pub(crate) fn controls(&mut self) -> Result<Controls, ConfigError> {
        settings_files::load(&mut self.scan)
    }

    pub(crate) fn guidance(&mut self, permissions: Option<Arc<Permissions>>) -> Guidance {
        let scan = &mut self.scan;
        scan.permissions = permissions;
        let (instructions, later) = instructions::load(scan);
        let skills = skills::load_skills(scan);
        let commands = skills::load_commands(scan, &skills);
        let agent_types = agent_types::load(scan, &skills);
        Guidance { instructions, later, skills, commands, agent_types }
    }

    pub(crate) fn findings(&mut self) -> &mut Findings {
        &mut self.scan.findings
    }

    pub(crate) fn into_findings(self) -> Findings {
        self.scan.findings
    }

    /// All that has asked for trust so far, whether it has that or not.
    pub(crate) fn into_trust_needs(self) -> Vec<TrustNeed> {
        self.scan.trust_needs
    }
}

impl Guidance {
    /// All that the user can call as `/name`. A skill wins over a command.
    pub(crate) fn for_user(&self) -> impl Iterator<Item = &Skill> + Clone {
        self.skills.iter().filter(|skill| skill.is_for_user).chain(&self.commands)
    }

    pub(crate) fn for_model(&self) -> impl Iterator<Item = &Skill> + Clone {
        self.skills.iter().filter(|skill| skill.is_for_model)
    }

    /// The folders whose files a skill may refer to.
    pub(crate) fn skill_folders(&self) -> impl Iterator<Item = &Path> {
        self.skills.iter().map(|skill| skill.folder.as_path())
    }

    pub(crate) fn users_skill_folders(&self) -> impl Iterator<Item = &Path> {
        self.skills.iter().filter(|skill| skill.is_users).map(|skill| skill.folder.as_path())
    }
}
