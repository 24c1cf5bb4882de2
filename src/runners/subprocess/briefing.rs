//! What a CLI is told beside its task.

use std::path::Path;

use super::CliSetup;
use super::vendor::Instructions;
use crate::config::Kind;
use crate::extensions::{Audience, Instruction};
use crate::runners::Briefing;
use crate::runners::giving_up::GIVE_UP;

pub(super) fn text_for(setup: &CliSetup, briefing: &Briefing) -> String {
    let mut parts = Vec::new();
    if setup.capabilities().instructions != Instructions::NotWanted {
        let company = if briefing.is_attended {
            "The user reads your final answer, and can answer a question in it."
        } else {
            "You work alone: nobody can answer a question."
        };
        parts.push(format!(
            "{company} Do not commit unless asked. If you \
             cannot do the task, start your final answer with \"{GIVE_UP}\" and the reason."
        ));
        parts.extend(briefing.conditions.iter().cloned());
        let unread = briefing.guidance.instructions.iter().filter(|it| !is_left_to(setup, it));
        parts.extend(unread.map(Instruction::quoted));
    }
    parts.extend(briefing.additions());
    parts.join("\n\n")
}

fn is_left_to(setup: &CliSetup, instruction: &Instruction) -> bool {
    match instruction.audience {
        Audience::All => reads_by_itself(setup, &instruction.file),
        Audience::Claude => setup.kind == Kind::Claude && setup.trusts_project,
        Audience::Reckon => false,
        Audience::ItsVendor => true,
    }
}

fn reads_by_itself(setup: &CliSetup, file: &Path) -> bool {
    match setup.capabilities().instructions {
        Instructions::ReadsAll => true,
        Instructions::ReadsAllIfTrusted => setup.trusts_project,
        Instructions::ReadsClaudeMdIfTrusted => setup.trusts_project && file.ends_with("CLAUDE.md"),
        Instructions::NotWanted => false,
    }
}
