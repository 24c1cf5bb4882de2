//! The system prompt. It holds nothing that changes by itself, such as a date, so it caches well.

use serde_json::{Value, json};

use super::messages;
use crate::config::BuiltInTool;
use crate::conversation::ToolSpec;
use crate::journal::Context;
use crate::runners::Briefing;
use crate::text;
use crate::tools::{APPLY_PATCH, Toolbox};

pub(super) fn context(briefing: &Briefing, toolbox: &Toolbox) -> Context {
    let mut conditions = vec![messages::working_directory(&briefing.cwd)];
    conditions.extend(briefing.conditions.iter().cloned());
    let mut parts = vec![messages::method(), conditions.join("\n")];
    parts.extend(briefing.instructions.iter().map(Briefing::quote));
    parts.extend(briefing.additions.iter().cloned());

    let tools: Vec<_> = toolbox.specs().cloned().collect();
    let context_digest = digest(&briefing.additions, &tools);
    Context { system: parts.join("\n\n"), context_digest, tools }
}

/// Whether the user has chosen the same for both, and only reckon's own tools are described anew.
/// An upgrade then costs a resumed run no compaction.
pub(super) fn differs_only_by_release(
    recorded: &Context,
    now: &Context,
    additions: &[String],
) -> bool {
    fn chosen(context: &Context) -> Vec<(&str, Option<&Value>)> {
        let tools = context.tools.iter().filter(|tool| tool.name != APPLY_PATCH).map(|tool| {
            let is_users = BuiltInTool::named(&tool.name).is_none();
            (tool.name.as_str(), is_users.then_some(&tool.parameters))
        });
        tools.collect()
    }
    recorded.context_digest == digest(additions, &recorded.tools) && chosen(recorded) == chosen(now)
}

fn digest(additions: &[String], tools: &[ToolSpec]) -> String {
    let callable: Vec<_> = tools.iter().map(|tool| (&tool.name, &tool.parameters)).collect();
    let mut chosen = json!([additions, callable]);
    chosen.sort_all_objects();
    text::digest(chosen.to_string())
}
