//! The types of sub-agents that `.claude/agents` defines.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::findings::Topic;
use super::front_matter::Document;
use super::rules::{as_ours, is_known_tool};
use super::scan::Scan;
use super::skills::{Invocation, MAX_DESCRIPTION, MAX_NAME, NAME_IS_TAKEN, NO_DESCRIPTION, Skill};
use super::template::Piece;
use crate::config::{BuiltInTool, LoopTool, Rule};
use crate::text;

const MAX_PROMPT: usize = 128 * 1024;
const RESTRICTING_KEYS: &[&str] = &["hooks", "isolation"];
const IDLE_KEYS: &[&str] = &["effort", "mcpServers", "memory", "background"];

#[derive(Clone, Debug, Default)]
pub(crate) struct AgentType {
    pub(crate) name: String,
    pub(crate) description: String,
    /// Follows the usual system prompt.
    pub(crate) prompt: String,
    /// Of its parent's tools, it has only these.
    pub(crate) tools: Option<Vec<Rule>>,
    pub(crate) disallowed_tools: Vec<Rule>,
    pub(crate) only_reads: bool,
    pub(crate) model: Option<String>,
    pub(crate) max_turns: Option<u64>,
    pub(crate) file: PathBuf,
    /// To be said whenever it is used.
    pub(crate) warnings: Vec<String>,
}

pub(super) fn load(scan: &mut Scan, skills: &[Skill]) -> Vec<AgentType> {
    let kind = Topic::Agent;
    let mut names = HashSet::new();
    let mut loaded = Vec::new();
    for (home, owner) in scan.site.folders(&scan.site.cwd, &[".claude"]) {
        for file in scan.markdown_in(kind, &home.join("agents")) {
            let Some(real) = scan.follow(kind, &file, owner) else { continue };
            let Some(source) = scan.read(kind, &file, &real) else { continue };
            let mut notes = Vec::new();
            match parse(&file, &source, skills, scan.site.top(), &mut notes) {
                Err(why) => scan.findings.warn(kind, "", &file, why),
                Ok(agent) if !names.insert(agent.name.to_lowercase()) => {
                    scan.findings.unused(kind, &agent.name, &file, NAME_IS_TAKEN);
                }
                Ok(agent) => {
                    scan.findings.used(kind, &agent.name, &file, &notes);
                    loaded.push(agent);
                }
            }
        }
    }
    loaded
}

/// `notes` gains what of it is passed over.
fn parse(
    file: &Path,
    source: &str,
    skills: &[Skill],
    project: &Path,
    notes: &mut Vec<String>,
) -> Result<AgentType, &'static str> {
    let mut document = Document::parse(source)?;
    let description = document.text("description").ok_or(NO_DESCRIPTION)?;
    let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = text::head(&document.text("name").unwrap_or_else(stem), MAX_NAME).to_owned();

    let mut rules = |key| {
        let rules = Rule::list(&document.list(key)?);
        Some(rules.into_iter().map(as_ours).collect::<Vec<_>>())
    };
    let mut tools = rules("tools");
    let disallowed_tools = rules("disallowedTools").unwrap_or_default();
    let is_lacking = |rule: &mut Rule| !is_known_tool(&rule.tool) || rule.has_idle_pattern();
    let lacking: Vec<_> = tools.iter_mut().flat_map(|it| it.extract_if(.., is_lacking)).collect();
    if !lacking.is_empty() {
        notes.push(format!("reckon has no {}", text::listed(lacking.iter().map(Rule::to_string))));
    }
    let reads = |rule: &Rule| match LoopTool::named(&rule.tool) {
        Some(tool) => tool != LoopTool::Agent,
        None => BuiltInTool::named(&rule.tool).is_some_and(BuiltInTool::is_read_only),
    };
    let only_reads = document.text("permissionMode").as_deref() == Some("plan")
        || tools.as_ref().is_some_and(|tools| tools.iter().all(reads));

    let mut prompt = document.body.clone();
    for name in document.list("skills").unwrap_or_default().join(",").split([',', ' ']) {
        match Skill::find(skills.iter(), name) {
            Some(skill) => {
                let pieces = skill.text_for(&Invocation { arguments: "", project });
                prompt += "\n\n";
                prompt.extend(pieces.into_iter().map(Piece::unrun));
            }
            None if name.is_empty() => {}
            None => notes.push(format!("there is no skill `{name}`")),
        }
    }
    let mut restrictions = Vec::from_iter(document.passed_over(RESTRICTING_KEYS));
    if !lacking.is_empty() && tools.as_ref().is_some_and(Vec::is_empty) {
        restrictions.push("it is left with no tool".to_owned());
    }
    notes.extend(restrictions.iter().cloned().chain(document.passed_over(IDLE_KEYS)));
    Ok(AgentType {
        name,
        description: text::head(&description, MAX_DESCRIPTION).to_owned(),
        prompt: text::abridge(&prompt, MAX_PROMPT).into_owned(),
        tools,
        disallowed_tools,
        only_reads,
        model: document.text("model").filter(|model| model != "inherit"),
        max_turns: document.text("maxTurns").and_then(|turns| turns.parse().ok()),
        file: file.to_owned(),
        warnings: restrictions.iter().map(|why| format!("{}: {why}", file.display())).collect(),
    })
}
