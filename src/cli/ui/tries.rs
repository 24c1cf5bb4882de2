//! Several tries as lines for a person.

use console::Style;

use super::output::{labelled, paint};
use crate::event::{Outcome, Try, TryOutcome};

pub(super) fn started(which: &Try, fancy: bool) -> Vec<String> {
    let label = format!("try {}:", which.number);
    let id = which.try_run_id.as_ref().map(|id| format!(" · run {id}")).unwrap_or_default();
    vec![String::new(), labelled(&label, Style::new().bold(), &(which.label() + &id), fancy)]
}

pub(super) fn finished(outcome: &TryOutcome, fancy: bool) -> Vec<String> {
    let number = outcome.which.number;
    let Some(failure) = &outcome.error else {
        let label = format!("✓ try {number} won:");
        let next = "applying it, and checking your folder";
        return vec![labelled(&label, Style::new().green(), next, fancy)];
    };
    let label = format!("✗ try {number} lost:");
    let mut lines = vec![labelled(&label, Style::new().red(), &failure.message, fancy)];
    for reason in &outcome.evidence.reasons {
        lines.push(paint(&format!("  {}", reason.replace('\n', " ")), Style::new().dim(), fancy));
    }
    lines
}

/// For the end of a run: each try, and where the work is that was not applied.
pub(super) fn summary(outcome: &Outcome, fancy: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for one in &outcome.tries {
        let result = match &one.error {
            None => "won".to_owned(),
            Some(_) if one.which.try_run_id.is_none() => "could not start".to_owned(),
            Some(_) => one.status.as_str().replace('_', " "),
        };
        lines.push(format!("  try {}, {}: {result}", one.which.number, one.which.label()));
        let is_applied = one.error.is_none() && !outcome.files_changed.is_empty();
        let patch = one.patch.iter().filter(|_| !is_applied);
        lines.extend(patch.map(|path| format!("    its work: {}", path.display())));
        lines.extend(one.other_files.iter().map(|it| format!("    in no patch: {}", it.display())));
    }
    if let Some(patch) = outcome.spared.as_ref().and_then(|spared| spared.patch.as_ref()) {
        lines.push(format!("    not applied: {}", patch.display()));
    }
    lines.iter().map(|line| paint(line, Style::new(), fancy)).collect()
}
