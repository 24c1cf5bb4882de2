//! The system prompt. It holds nothing that changes by itself, such as a date, so it caches well.

use super::messages;
use crate::journal::Context;
use crate::runners::Briefing;
use crate::text;
use crate::tools::Toolbox;

pub(super) fn context(briefing: &Briefing, toolbox: &Toolbox) -> Context {
    let mut conditions = vec![messages::working_directory(&briefing.cwd)];
    conditions.extend(briefing.conditions.iter().cloned());
    let mut parts = vec![messages::method(), conditions.join("\n")];
    parts.extend(briefing.instructions.iter().map(Briefing::quote));
    parts.extend(briefing.additions.iter().cloned());

    let tools: Vec<_> = toolbox.specs().cloned().collect();
    let callable: Vec<_> = tools.iter().map(|tool| (&tool.name, &tool.parameters)).collect();
    let mut chosen = serde_json::json!([briefing.additions, callable]);
    chosen.sort_all_objects();
    Context { system: parts.join("\n\n"), context_digest: text::digest(chosen.to_string()), tools }
}
