//! Brings the model what a team has written for it, when it is due: a skill that it asks for, and the
//! instructions for a file that it has touched.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::team::{Member, Relay};
use super::{Rlm, sub_agent};
use crate::config::LoopTool;
use crate::event::Failure;
use crate::extensions::Skill;
use crate::journal::{Purpose, Record};
use crate::runners::{Expansion, Host};
use crate::tools::{AgentArgs, SkillArgs, ToolOutput};
use crate::{files, text};

const SKILLS_SUGGESTED: usize = 30;

/// The files and folders for which one agent's instructions have been looked up.
#[derive(Default)]
pub(super) struct Visited {
    files: HashSet<String>,
    folders: HashSet<PathBuf>,
}

/// The `Skill` tool. An error ends the run.
pub(super) async fn use_skill(
    args: SkillArgs,
    call_id: &str,
    agent: &Member,
    host: &Relay<'_>,
) -> Result<ToolOutput, Failure> {
    let team = &agent.team;
    let skills = team.briefing.guidance.for_model();
    let Some(skill) = Skill::find(skills.clone(), &args.skill) else {
        let names = skills.map(|skill| skill.name.as_str());
        let near = text::near(&args.skill, names.clone()).into_iter();
        let names = near.chain(names).unique().take(SKILLS_SUGGESTED).join(", ");
        return Ok(ToolOutput::error(format!(
            "unknown skill `{}`; there are: {names}",
            args.skill
        )));
    };
    if let Err(refusal) = team.check_name(&agent.identity.rights, LoopTool::Skill, &skill.names()) {
        return Ok(ToolOutput::error(refusal));
    }
    let identity = agent.identity.clone();
    let project = &team.permissions.places().top;
    let expansion = Expansion { toolbox: &team.toolbox, host, identity, project };
    let text = expansion.text_of(skill, args.args.as_deref().unwrap_or_default()).await?;
    if skill.fork.is_some() && team.toolbox.offers(LoopTool::Agent, &agent.identity.rights) {
        return sub_agent::run(AgentArgs::new(text, skill.fork.clone()), call_id, agent, host)
            .await;
    }
    let mut output = ToolOutput::text(text);
    output.result.is_guidance = true;
    Ok(output)
}

impl Rlm {
    /// Comes before a model call. Returns whether a message was added.
    pub(super) fn tell_of_instructions(&mut self, host: &dyn Host) -> Result<bool, Failure> {
        let team = &self.member.team;
        let history = &self.state.history;
        let Some(later) = &team.briefing.guidance.later else { return Ok(false) };
        if self.visited.files.len() == history.files.len() {
            return Ok(false);
        }
        let mut texts = Vec::new();
        for file in history.files.keys().filter(|file| self.visited.files.insert((*file).clone())) {
            let Some(below) = files::below(&team.workspace, Path::new(file)) else { continue };
            let brought = later.for_file(below, &mut self.visited.folders);
            for message in brought.warnings {
                host.record(Record::Warning { message })?;
            }
            texts.extend(
                brought
                    .instructions
                    .iter()
                    .map(|it| team.limit.secrets.mask(&it.quoted()).into_owned()),
            );
        }
        let untold: Vec<_> =
            texts.into_iter().unique().filter(|text| !history.guidance.contains(text)).collect();
        let has_any = !untold.is_empty();
        for text in untold {
            self.record(host, Record::Message { purpose: Purpose::Instructions, text })?;
        }
        Ok(has_any)
    }
}
