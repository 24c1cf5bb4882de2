//! The commands that every conversation has. Pure.

use itertools::Itertools;

use crate::extensions::Guidance;
use crate::text;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Command {
    Diff,
    Undo,
    Verify,
    Checks,
    Cost,
    Compact,
    Model,
    Help,
}

/// What a front offers for completion.
#[derive(Clone)]
pub(crate) struct CommandInfo {
    pub(crate) name: String,
    /// What may follow the name.
    pub(crate) hint: &'static str,
    pub(crate) description: String,
}

const BUILT_IN: [(Command, &str, &str, &str); 8] = [
    (Command::Diff, "diff", "", "Show what this conversation has changed"),
    (Command::Undo, "undo", "[force]", "Take back the last turn that changed files"),
    (Command::Verify, "verify", "", "Run the checks now"),
    (Command::Checks, "checks", "[on|off]", "Show the checks, or switch them on or off"),
    (Command::Cost, "cost", "", "Show tokens, cost, and how full the context is"),
    (Command::Compact, "compact", "", "Replace the conversation so far with a summary"),
    (Command::Model, "model", "[NAME]", "Show the model, or go on with another"),
    (Command::Help, "help", "", "List the commands"),
];

impl Command {
    /// The command that `line` gives, and what follows its name.
    pub(crate) fn in_line(line: &str) -> Option<(Self, &str)> {
        let line = line.trim().strip_prefix('/')?;
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (command, ..) = BUILT_IN.iter().find(|(_, known, ..)| *known == name)?;
        Some((*command, rest.trim()))
    }

    pub(super) fn takes_argument(self) -> bool {
        BUILT_IN.iter().any(|(command, _, hint, _)| *command == self && !hint.is_empty())
    }
}

/// The built-in ones, and then the project's and the user's own.
pub(super) fn all(guidance: &Guidance) -> Vec<CommandInfo> {
    let built_in = BUILT_IN.iter().map(|(_, name, hint, description)| CommandInfo {
        name: (*name).to_owned(),
        hint,
        description: (*description).to_owned(),
    });
    let own = guidance.for_user().map(|skill| CommandInfo {
        name: skill.name.clone(),
        hint: "[ARGUMENTS]",
        description: text::head(&skill.description, 200).to_owned(),
    });
    built_in.chain(own).unique_by(|command| command.name.clone()).collect()
}

pub(super) fn help(commands: &[CommandInfo]) -> String {
    let (built_in, own) = commands.split_at(BUILT_IN.len());
    let line = |CommandInfo { name, hint, description }: &CommandInfo| {
        format!("- `{}` {description}\n", format!("/{name} {hint}").trim_end())
    };
    let mut help: String = built_in.iter().map(line).collect();
    if !own.is_empty() {
        let names = own.iter().map(|command| format!("`/{}`", command.name)).join(", ");
        help += &format!("\nYour own commands and skills: {names}\n");
    }
    help
}
