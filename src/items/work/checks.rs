//! Which checks an item's work must pass. A story can add a detected check, and cannot take one
//! away.

use super::Work;
use crate::config::Check;
use crate::detect::is_install;
use crate::event::Failure;
use crate::items::Phase;
use crate::run::{RunRequest, is_auto};
use crate::workflow::PRE_COMMIT_HOOK;

impl Work<'_> {
    /// The checks for the checkout as it is, and those that were detected earlier.
    pub(crate) async fn checks(&mut self, request: &RunRequest) -> Result<Vec<Check>, Failure> {
        let mut checks = self.group.checks_for(request, &self.checkout).await?;
        let configured = request.settings().checks();
        let uses_detection = configured.is_empty() || configured.iter().any(is_auto);
        if !uses_detection {
            return Ok(checks);
        }
        if self.checkpoint.is_in_the_middle_of(Phase::Implement) {
            // An agent's half-done work has no say.
            checks.retain(|check| !was_detected(check, configured));
        }
        keep_earlier(&mut checks, &self.checkpoint.checks);
        self.checkpoint.checks =
            checks.iter().filter(|check| was_detected(check, configured)).cloned().collect();
        let skipped = &mut self.group.task_outcome.skipped_checks;
        skipped.retain(|skipped| checks.iter().all(|check| check.name() != skipped.name));
        Ok(checks)
    }
}

/// A check is from the user's settings, or is the pre-commit hook, or else was detected.
fn was_detected(check: &Check, configured: &[Check]) -> bool {
    check.name() != PRE_COMMIT_HOOK
        && configured.iter().all(|other| other.command() != check.command())
}

/// Puts each check that was detected earlier back into `checks`, as it was then. Only an install
/// step follows the project, and gives way to a new one.
fn keep_earlier(checks: &mut Vec<Check>, detected_earlier: &[Check]) {
    for (place, earlier) in detected_earlier.iter().enumerate() {
        let is_same = |check: &&mut Check| {
            check.name() == earlier.name() && check.command().ends_with(earlier.command())
        };
        let is_replaced = is_install(earlier) && checks.iter().any(is_install);
        match checks.iter_mut().find(is_same) {
            Some(check) => check.clone_from(earlier),
            None if is_replaced => {}
            None => checks.insert(place.min(checks.len()), earlier.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `NAME: COMMAND`.
    fn check(text: &str) -> Check {
        let (name, command) = text.split_once(": ").unwrap();
        let name = Some(name.to_owned());
        Check::Named { name, command: command.to_owned(), timeout_seconds: None }
    }

    #[test]
    fn what_is_neither_configured_nor_the_hook_was_detected() {
        let configured = [check("mine: make all")];
        for (text, wanted) in [
            ("test: make test", true),
            ("build: make all", false),
            ("pre-commit hook: ./hook", false),
        ] {
            assert_eq!(was_detected(&check(text), &configured), wanted, "{text}");
        }
    }

    #[test]
    fn a_story_cannot_take_a_check_away() {
        let cases: [(&[&str], &[&str], &[&str]); 5] = [
            (&["test: a"], &[], &["test: a"]),
            (&["test: a"], &["lint: b", "test: a"], &["lint: b", "test: a"]),
            (&["test: a"], &["test: true"], &["test: a", "test: true"]),
            (&["test: a"], &["test: true || a"], &["test: a"]),
            (&["install: npm ci"], &["install: yarn"], &["install: yarn"]),
        ];
        for (earlier, now, wanted) in cases {
            let earlier: Vec<_> = earlier.iter().copied().map(check).collect();
            let mut checks = now.iter().copied().map(check).collect();
            keep_earlier(&mut checks, &earlier);
            let found: Vec<_> =
                checks.iter().map(|one| format!("{}: {}", one.name(), one.command())).collect();
            assert_eq!(found, wanted);
        }
    }
}
