//! What the next try is told of the last, and how a run ends that no try wins. Pure.

use std::path::Path;

use itertools::Itertools;

use crate::event::{CheckResult, Failure, FailureKind, TryOutcome};
use crate::text;

const MAX_NOTE: usize = 1500;
const FILES_NAMED: usize = 10;

/// `prompt`, with a note on why `last` failed.
pub(super) fn prompt_after(prompt: &str, last: &TryOutcome) -> String {
    let mut facts = Vec::from_iter(last.error.iter().map(|failure| failure.message.clone()));
    facts.extend(last.evidence.reasons.iter().cloned());
    if !last.files_changed.is_empty() {
        let files = last.files_changed.iter().take(FILES_NAMED).join(", ");
        facts.push(format!("It had changed: {files}"));
    }
    let facts =
        facts.iter().map(|fact| format!("- {}", text::abridge(fact, MAX_NOTE / 3))).join("\n");
    format!(
        "{prompt}\n\n---\nAn earlier try at this task failed. Its work was discarded, so the files \
         are as they were before it. Why it failed:\n{}",
        text::abridge(&facts, MAX_NOTE)
    )
}

/// A run in which some try came as far as the checks has failed verification. Any other ends as its
/// last try did that could start.
pub(super) fn failure_of_all(tries: &[TryOutcome]) -> Failure {
    let failures = || tries.iter().filter_map(|one| Some((&one.which, one.error.as_ref()?)));
    let telling = failures()
        .rfind(|(_, failure)| failure.kind == FailureKind::Verification)
        .or_else(|| failures().rfind(|(which, _)| which.try_run_id.is_some()))
        .or_else(|| failures().next_back());
    let Some((which, failure)) = telling else { return Failure::crashed() };
    Failure::new(failure.kind, format!("no try won. Try {}: {failure}", which.number))
}

/// Whether a failed check was refused a file of the folder `closed`, which no agent can mend.
pub(super) fn was_shut_out(checks: &[CheckResult], closed: &Path) -> bool {
    let inside = format!("{}/", closed.display());
    let mut lines = checks.iter().filter(|it| !it.passed).flat_map(|check| check.output.lines());
    lines.any(|line| {
        line.to_lowercase().contains("permission denied")
            && line.split([' ', '\'', '"', '`', '(']).any(|word| word.starts_with(&inside))
    })
}
