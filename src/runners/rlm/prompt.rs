//! The system prompt. It holds nothing that changes by itself, such as a date, so it caches well.

use serde_json::{Value, json};

use super::team::Team;
use super::{catalogue, messages};
use crate::config::{APPLY_PATCH, BuiltInTool, LoopTool};
use crate::conversation::ToolSpec;
use crate::extensions::{AgentType, Instruction};
use crate::journal::Context;
use crate::text;
use crate::tools::Rights;

/// `window` is that of its model.
pub(super) fn of_main_agent(team: &Team, window: u64) -> Context {
    let method = messages::method(team.briefing.is_attended);
    context(team, method, &Rights::default(), &team.briefing.additions(), window)
}

pub(super) fn of_sub_agent(team: &Team, kind: &AgentType, rights: &Rights, window: u64) -> Context {
    let mut role = vec![messages::SUB_AGENT.to_owned()];
    if !rights.may_write {
        role.push(messages::ONLY_READS.to_owned());
    }
    let inputs: Vec<_> = team.scripts.setup.inputs.keys().collect();
    if !inputs.is_empty() && team.toolbox.offers(LoopTool::Code, rights) {
        role.push(messages::inputs(&inputs));
    }
    let mut additions = Vec::from_iter(team.briefing.appended.clone());
    additions.push(role.join(" "));
    additions.extend(Some(kind.prompt.clone()).filter(|prompt| !prompt.is_empty()));
    context(team, messages::method(false), rights, &additions, window)
}

fn context(
    team: &Team,
    method: String,
    rights: &Rights,
    additions: &[String],
    window: u64,
) -> Context {
    let briefing = &team.briefing;
    let mut conditions = vec![messages::working_directory(&briefing.cwd)];
    conditions.extend(briefing.conditions.iter().cloned());
    let mut parts = vec![method, conditions.join("\n")];
    parts.extend(briefing.guidance.instructions.iter().map(Instruction::quoted));
    parts.extend(catalogues(team, rights, catalogue::room_in(window)));
    parts.extend(additions.iter().cloned());

    let tools = team.toolbox.specs_for(rights);
    let context_digest = digest(additions, &tools);
    Context { system: parts.join("\n\n"), context_digest, tools, knows_loop_tools: true }
}

/// The skills and the types of sub-agents that it may ask for.
fn catalogues(team: &Team, rights: &Rights, room: usize) -> Vec<String> {
    let guidance = &team.briefing.guidance;
    let skills = guidance.for_model().map(|it| (&*it.name, &*it.description)).collect();
    let types = guidance.agent_types.iter().map(|it| (&*it.name, &*it.description)).collect();
    let all: [(_, _, Vec<_>); 2] = [
        (LoopTool::Skill, messages::SKILLS, skills),
        (LoopTool::Agent, messages::AGENT_TYPES, types),
    ];
    let mut lists = Vec::new();
    for (tool, title, mut entries) in all {
        entries.retain(|(name, _)| team.check_name(rights, tool, &[name]).is_ok());
        if team.toolbox.offers(tool, rights) && !entries.is_empty() {
            lists.push(format!("{title}{}", catalogue::list(&entries, room)));
        }
    }
    lists
}

/// Whether the user has chosen the same for both, and only reckon's own tools are described anew.
/// An upgrade then costs a resumed run no compaction.
pub(super) fn differs_only_by_release(
    recorded: &Context,
    now: &Context,
    additions: &[String],
) -> bool {
    let is_loop_tool = |name: &str| LoopTool::named(name).is_some();
    let is_new =
        |name: &str| name == APPLY_PATCH || (is_loop_tool(name) && !recorded.knows_loop_tools);
    let chosen = |context: &Context| -> Vec<(String, Option<Value>)> {
        let tools = context.tools.iter().filter(|tool| !is_new(&tool.name)).map(|tool| {
            let is_users = BuiltInTool::named(&tool.name).is_none() && !is_loop_tool(&tool.name);
            (tool.name.clone(), is_users.then(|| tool.parameters.clone()))
        });
        tools.collect()
    };
    recorded.context_digest == digest(additions, &recorded.tools) && chosen(recorded) == chosen(now)
}

fn digest(additions: &[String], tools: &[ToolSpec]) -> String {
    let callable: Vec<_> = tools.iter().map(|tool| (&tool.name, &tool.parameters)).collect();
    let mut chosen = json!([additions, callable]);
    chosen.sort_all_objects();
    text::digest(chosen.to_string())
}
