//! The system prompt. It holds nothing that changes by itself, such as a date, so it caches well.

use serde_json::{Value, json};

use super::messages;
use super::team::Team;
use crate::config::{BuiltInTool, LoopTool};
use crate::conversation::ToolSpec;
use crate::journal::Context;
use crate::runners::Briefing;
use crate::text;
use crate::tools::{APPLY_PATCH, Rights};

pub(super) fn of_main_agent(team: &Team) -> Context {
    context(team, Rights::default(), &team.briefing.additions())
}

pub(super) fn of_sub_agent(team: &Team, rights: Rights) -> Context {
    let mut role = vec![messages::SUB_AGENT.to_owned()];
    if !rights.may_write {
        role.push(messages::ONLY_READS.to_owned());
    }
    let inputs: Vec<_> = team.scripts.setup.inputs.keys().collect();
    if !inputs.is_empty() && team.toolbox.has(LoopTool::Code) {
        role.push(messages::inputs(&inputs));
    }
    let additions: Vec<_> =
        team.briefing.appended.iter().cloned().chain([role.join(" ")]).collect();
    context(team, rights, &additions)
}

fn context(team: &Team, rights: Rights, additions: &[String]) -> Context {
    let briefing = &team.briefing;
    let mut conditions = vec![messages::working_directory(&briefing.cwd)];
    conditions.extend(briefing.conditions.iter().cloned());
    let mut parts = vec![messages::method(), conditions.join("\n")];
    parts.extend(briefing.instructions.iter().map(Briefing::quote));
    parts.extend(additions.iter().cloned());

    let tools = team.toolbox.specs_for(rights);
    let context_digest = digest(additions, &tools);
    Context { system: parts.join("\n\n"), context_digest, tools, knows_loop_tools: true }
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
