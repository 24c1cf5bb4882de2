//! What a conversation's commands answer, in Markdown.

use itertools::Itertools;

use super::Update;
use crate::environment::Secrets;
use crate::run::session::Session;
use crate::text::{self, code_span};
use crate::workspace::{EDITED, Patch, Undone};

pub(super) const NO_CHECKS: &str =
    "no check is configured, and none was detected; name one in verify.checks";
const MAX_DIFF: usize = 500_000;
const MAX_FILES_NAMED: usize = 50;

fn named<'a>(files: impl IntoIterator<Item = &'a String>) -> String {
    let files: Vec<_> = files.into_iter().collect();
    let more = if files.len() > MAX_FILES_NAMED { ", …" } else { "" };
    files.into_iter().take(MAX_FILES_NAMED).map(|file| code_span(file)).join(", ") + more
}

pub(super) fn cost(session: Option<&Session>) -> String {
    let Some(session) = session else { return "Nothing has been spent yet.".to_owned() };
    let spent = session.recorder().with_ledger(|ledger| ledger.spent());
    let usage = spent.usage;
    let mut lines = vec![
        format!(
            "- Cost: {}",
            usage.cost_usd.map_or("unknown".to_owned(), |usd| format!("${usd:.4}"))
        ),
        format!(
            "- Tokens: {} in, of which {} cached, and {} out, in {}",
            usage.input_tokens,
            usage.cached_tokens,
            usage.output_tokens,
            text::counted(spent.iterations, "iteration")
        ),
    ];
    if let Some(context) = session.context_use() {
        let percent = context.tokens * 100 / context.window.max(1);
        lines.push(format!(
            "- Context: about {} of {} tokens ({percent}%)",
            context.tokens, context.window
        ));
    }
    lines.join("\n")
}

pub(super) fn checks(commands: &[String], are_on: bool) -> String {
    let start = match (commands, are_on) {
        ([], _) => return format!("There is nothing to run: {NO_CHECKS}."),
        (_, true) => "A turn that changes files ends with:",
        (_, false) => "The checks are off. `/verify` still runs:",
    };
    let items =
        commands.iter().map(|command| format!("\n- {}", code_span(&text::abridge(command, 500))));
    start.to_owned() + &items.collect::<String>()
}

pub(super) fn diff(patch: Option<Patch>, secrets: &Secrets) -> Vec<Update> {
    let Some(patch) = patch else {
        let why = "There is no snapshot to compare with. One is taken only in a git repository.";
        return vec![Update::Reply(why.to_owned())];
    };
    let mut updates = Vec::new();
    let mut notes = Vec::new();
    let whole = secrets.mask(&text::lenient(&patch.bytes)).into_owned();
    if !whole.is_empty() {
        updates.push(Update::Diff(text::head(&whole, MAX_DIFF).to_owned()));
    } else if patch.left_out.is_empty() {
        notes.push("No file has been changed.".to_owned());
    }
    if whole.len() > MAX_DIFF {
        notes.push(
            "That is only the start. `reckon runs diff` prints all, once you have left.".to_owned(),
        );
    }
    if !patch.left_out.is_empty() {
        notes.push(format!(
            "These changed too, but there is no copy to show: {}",
            named(&patch.left_out)
        ));
    }
    updates.extend(notes.into_iter().map(Update::Reply));
    updates
}

pub(super) fn undone(undone: Option<Undone>, was_forced: bool) -> String {
    let Some(Undone { restored, restaged, refused, removed_to }) = undone else {
        return "There is no turn to undo. reckon keeps those that change files in a git repository."
            .to_owned();
    };
    let mut parts = Vec::new();
    if !restored.is_empty() {
        parts.push(format!("Undone: {}", named(&restored)));
    }
    if !restaged.is_empty() {
        parts.push(format!("Undone in the index: {}", named(&restaged)));
    }
    for file in refused.iter().take(MAX_FILES_NAMED) {
        let why =
            if file.reason == EDITED { "it was edited after that turn" } else { &file.reason };
        parts.push(format!("{} was left as it is: {why}.", code_span(&file.path)));
    }
    if let Some(folder) = removed_to.filter(|_| was_forced) {
        parts.push(format!("What was replaced is in {}.", code_span(&folder.to_string_lossy())));
    }
    if !refused.is_empty() {
        parts.push("`/undo force` also takes back a file that you have edited.".to_owned());
    }
    if parts.is_empty() {
        parts.push("That turn's changes were gone already.".to_owned());
    }
    parts.join("\n\n")
}
