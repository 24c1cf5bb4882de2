//! The text of a pull request. What the task or a model says goes into code blocks.

use itertools::Itertools;

use crate::detect::defines_checks;
use crate::text;
use crate::text::counted;
use crate::workflow::TaskOutcome;
use crate::workflow::commit_text::inert;

/// GitHub takes 65,536 characters in all.
const MAX_QUOTE: usize = 15_000;
const MAX_ROWS: usize = 40;
const WIDTH: usize = 100;

/// Who handed a task to a server, and where it can be seen there.
#[derive(Clone, Default)]
pub(crate) struct Provenance {
    pub(crate) creator: Option<String>,
    pub(crate) link: Option<reqwest::Url>,
}

pub(crate) fn describe(task: &str, task_outcome: &TaskOutcome, provenance: &Provenance) -> String {
    let outcome = &task_outcome.outcome;
    let mut parts = Vec::new();
    if task_outcome.mock {
        parts.push(
            "> **This is a mock result.** No model was called, and the task was not done."
                .to_owned(),
        );
    }
    parts.push(format!("## Task\n\n{}", block(task)));
    if !outcome.output.trim().is_empty() {
        parts.push(format!("## Summary\n\n{}", block(&outcome.output)));
    }
    parts.push("## Checks".to_owned());
    parts.push(match outcome.verified {
        true => format!(
            "Verified: reckon ran {} on these files, and none failed.",
            counted(outcome.checks.len(), "check")
        ),
        false => "**This change is not verified:** no check was configured or detected.".to_owned(),
    });
    let ran = outcome.checks.iter().take(MAX_ROWS).map(|check| {
        let result = if check.passed { "passed" } else { "**failed**" };
        format!(
            "| {} | {} | {result} in {:.1} s |",
            code(&check.name),
            code(&check.command),
            check.duration_ms as f64 / 1e3
        )
    });
    let skipped = task_outcome
        .skipped_checks
        .iter()
        .map(|check| format!("| {} | | skipped |", code(&check.name)));
    let rows: Vec<_> = ran.chain(skipped).collect();
    if !rows.is_empty() {
        parts.push(format!("| Check | Command | Result |\n|---|---|---|\n{}", rows.join("\n")));
    }
    let commands = || outcome.checks.iter().map(|check| check.command.as_str());
    let defining = outcome.files_changed.iter().filter(|path| defines_checks(path, commands()));
    let defining: Vec<_> = defining.take(MAX_ROWS).map(|path| code(path)).collect();
    if !defining.is_empty() {
        parts.push(format!(
            "**Look closely: this changes files that define the checks:** {}",
            defining.join(", ")
        ));
    }
    parts.extend(["---".to_owned(), footer(task_outcome, provenance)]);
    parts.join("\n\n") + "\n"
}

fn footer(task_outcome: &TaskOutcome, Provenance { creator, link }: &Provenance) -> String {
    let usage = task_outcome.outcome.usage;
    let agents: Vec<_> = task_outcome.agents.iter().map(|agent| code(agent)).collect();
    let parts = [
        Some(format!("Opened by reckon. Agent: {}", agents.join(", "))),
        Some(counted(usage.total_tokens(), "token")),
        Some(match usage.cost_usd {
            Some(usd) => format!("Cost: ${usd:.*}", if usd < 0.1 { 4 } else { 2 }),
            None => "Cost: unknown".to_owned(),
        }),
        creator.as_ref().map(|creator| format!("Requested by {}", code(creator))),
        link.as_ref().map(|link| format!("[Task](<{link}>)")),
    ];
    parts.into_iter().flatten().join(" · ")
}

/// One backtick more than any run of them in `text`.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, Ord::max))
}

/// Also inert, since a squash merge makes a commit message of the description.
fn block(text: &str) -> String {
    let text = inert(&text::abridge(text.trim(), MAX_QUOTE))
        .replace(|c: char| c.is_control() && !"\n\t".contains(c), "");
    // A code block does not wrap by itself.
    let mut wrapped = String::new();
    for line in text.lines() {
        let mut width = 0;
        for word in line.split_inclusive(' ') {
            if width > 0 && width + word.trim_end().chars().count() > WIDTH {
                wrapped.pop();
                wrapped.push('\n');
                width = 0;
            }
            wrapped += word;
            width += word.chars().count();
        }
        wrapped.push('\n');
    }
    // A fence as long as the text would take the description past its limit.
    let wrapped = wrapped.replace("``````````", "`````\u{2060}`````\u{2060}");
    let fence = fence(&wrapped, 3);
    format!("{fence}text\n{wrapped}{fence}")
}

/// A code span that is safe in a table.
fn code(text: &str) -> String {
    let text = inert(&text::abridge(text, 200))
        .replace(char::is_control, " ")
        .replace(r"\|", "\\\u{2060}|")
        .replace('|', r"\|");
    let fence = fence(&text, 1);
    let pad = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}
