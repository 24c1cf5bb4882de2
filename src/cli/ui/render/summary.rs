//! The closing lines of a run, and of a conversation's turn.

use console::Style;

use super::{Renderer, changed_files, duration, expenses, spending};
use crate::cli::ui::output::{labelled, paint};
use crate::cli::ui::{evidence, tries};
use crate::event::{Outcome, Status};
use crate::evidence::EvidenceLevel;
use crate::text::counted;

impl Renderer {
    pub(super) fn summary(&self, outcome: &Outcome, run_id: &str) -> Vec<String> {
        let headline = self.headline(outcome);
        if !self.has_agent {
            return vec![String::new(), headline];
        }
        let spent = format!("  {}", expenses(outcome));
        let changed = format!("  {}", changed_files(&outcome.files_changed));
        let changed = if outcome.files_changed_partial {
            changed + " by Write and Edit; what commands changed is not known"
        } else {
            changed
        };
        let has_tries = self.has_tries || !outcome.tries.is_empty();
        let level = outcome.evidence.as_ref().map(|evidence| evidence.level);
        let next_step = match outcome.status {
            Status::Completed if level == Some(EvidenceLevel::Altered) => Some(
                "to have such work sent back, and such a run fail: --require passing".to_owned(),
            ),
            Status::Completed => None,
            _ if has_tries || self.is_replay => None,
            Status::BudgetExhausted => {
                Some(format!("to go on, add a higher limit to: reckon resume {run_id}"))
            }
            _ => Some(format!("to go on: reckon resume {run_id}")),
        };
        let mut lines = vec![String::new(), headline];
        lines.extend(outcome.evidence.iter().flat_map(|it| evidence::lines(it, self.fancy)));
        lines.extend(tries::summary(outcome, self.fancy));
        lines.extend([self.dim(&changed), self.dim(&spent)]);
        lines.extend(next_step.map(|step| self.dim(&format!("  {step}"))));
        lines
    }

    /// A turn that only talks has no verdict.
    pub(super) fn turn_summary(&self, outcome: &Outcome) -> Vec<String> {
        let has_changes = !outcome.files_changed.is_empty() || outcome.files_changed_partial;
        let yellow = |label, text| labelled(label, Style::new().yellow(), text, self.fancy);
        let mut lines = vec![String::new()];
        match outcome.status {
            Status::Cancelled if has_changes => {
                lines.push(yellow("■ stopped:", "the changes are not verified"))
            }
            Status::Cancelled => lines.push(paint("■ stopped", Style::new().yellow(), self.fancy)),
            Status::Completed if outcome.checks.is_empty() && has_changes => {
                lines.push(yellow("✓ not verified:", "no check was run"));
            }
            Status::Completed if outcome.checks.is_empty() => lines.clear(),
            _ => lines.push(self.headline(outcome)),
        }
        if outcome.status != Status::Cancelled {
            lines.extend(outcome.evidence.iter().flat_map(|it| evidence::lines(it, self.fancy)));
        }
        if !outcome.files_changed.is_empty() {
            lines.push(self.dim(&format!("  {}", changed_files(&outcome.files_changed))));
        }
        lines.push(self.dim(&format!(
            "  {} · so far {}",
            duration(outcome.duration_ms),
            spending(outcome.usage)
        )));
        lines
    }

    fn headline(&self, outcome: &Outcome) -> String {
        let level = outcome.evidence.as_ref().map(|evidence| evidence.level);
        let is_outdated = outcome.evidence.as_ref().is_some_and(|it| it.is_outdated());
        match &outcome.error {
            None if level == Some(EvidenceLevel::Altered) => labelled(
                "! completed, altered:",
                Style::new().yellow(),
                "the checks pass, but not as they were",
                self.fancy,
            ),
            None if !outcome.verified && is_outdated => labelled(
                "✓ completed, not verified:",
                Style::new().yellow(),
                "files were changed after the checks",
                self.fancy,
            ),
            None if !outcome.verified && !outcome.checks.is_empty() => labelled(
                "✓ completed, not verified:",
                Style::new().yellow(),
                "only what was already failing still fails",
                self.fancy,
            ),
            None if outcome.verified => labelled(
                "✓ completed, verified:",
                Style::new().green(),
                &format!("{} passed", counted(outcome.checks.len(), "check")),
                self.fancy,
            ),
            None if self.is_replay => paint("✓ replay passed", Style::new().green(), self.fancy),
            None => labelled(
                "✓ completed, not verified:",
                Style::new().yellow(),
                if self.has_turns { "no check was run" } else { "there is no check (--verify)" },
                self.fancy,
            ),
            Some(failure) => labelled(
                &format!("✗ {}:", outcome.status.as_str().replace('_', " ")),
                Style::new().red(),
                &failure.message,
                self.fancy,
            ),
        }
    }
}
