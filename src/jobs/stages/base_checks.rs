//! When a job's checks fail, finds out whether they also fail without its change.

use super::{Cloned, Job};
use crate::config::Check;
use crate::event::{CheckResult, Failure, FailureKind};
use crate::text;
use crate::workflow::Checkout;

impl Job {
    /// Runs the checks again on the base, and adds what they say to `failure`.
    pub(super) async fn compare_with_base(
        &mut self,
        base: &Cloned,
        mut failure: Failure,
    ) -> Failure {
        let results = worth_repeating(&self.group.task_outcome.outcome.checks);
        // The checkout is about to be replaced, so its work must be safe first.
        if results.is_empty() || self.keep_patches().await.is_err() {
            return failure;
        }
        let repository = self.repository.clone();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        let on_base = self.repeat_on_base(&checkout, base, &results).await;
        checkout.remove();
        match on_base {
            Ok(on_base) => {
                let comparison = Comparison::of(&results, &on_base, &base.branch);
                failure.message += &comparison.remarks;
                self.group.task_outcome.failing_on_base = Some(comparison.failing_on_base);
            }
            Err(why) if why.kind == FailureKind::Cancelled => return why,
            Err(why) => {
                let why = why.worded(self.group.front());
                failure.message += &format!("; the base could not be checked: {why}");
            }
        }
        failure
    }

    async fn repeat_on_base(
        &mut self,
        checkout: &Checkout<'_>,
        base: &Cloned,
        results: &[CheckResult],
    ) -> Result<Vec<CheckResult>, Failure> {
        self.group.bounded(checkout.create(&base.commit, &self.record.branch)).await?;
        let request = self.request(checkout)?;
        // A result does not say what its time limit was, so the checks are looked up again. That
        // must not change which ones the outcome calls skipped.
        let skipped = self.group.task_outcome.skipped_checks.clone();
        let known = self.group.checks_for(&request, checkout).await;
        self.group.task_outcome.skipped_checks = skipped;
        let known = known?;
        let mut checks = Vec::new();
        for result in results {
            let same = known.iter().find(|check| check.name() == result.name);
            checks.push(Check::Named {
                name: Some(result.name.clone()),
                command: result.command.clone(),
                timeout_seconds: same.and_then(Check::timeout_seconds),
            });
        }
        self.group.set_up(&request, checkout, false).await?;
        Ok(self.group.check(&request, checks, false).await?.checks)
    }
}

/// The checks up to the last that failed, since those before it may install or build what it needs.
/// `protect` has no command, and cannot fail on the base.
fn worth_repeating(results: &[CheckResult]) -> Vec<CheckResult> {
    let mut results: Vec<_> =
        results.iter().filter(|check| !check.command.is_empty()).cloned().collect();
    while results.last().is_some_and(|check| check.passed) {
        results.pop();
    }
    results
}

#[derive(Default)]
struct Comparison {
    /// For the end of the failure's message.
    remarks: String,
    failing_on_base: Vec<String>,
}

impl Comparison {
    fn of(with_change: &[CheckResult], on_base: &[CheckResult], branch: &str) -> Self {
        let mut comparison = Self::default();
        for (now, before) in with_change.iter().zip(on_base).filter(|(now, _)| !now.passed) {
            let name = text::abridge(&now.name, 100);
            let how = if before.passed { "passes" } else { "also fails" };
            comparison.remarks += &format!("; `{name}` {how} on the base {branch}");
            if !before.passed {
                comparison.failing_on_base.push(now.name.clone());
            }
        }
        comparison
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// Each word is a check's command, with `!` before it if it failed.
    fn results(words: &str) -> Vec<CheckResult> {
        let result = |word: &str| CheckResult {
            name: word.replace('!', ""),
            command: word.replace('!', ""),
            passed: !word.starts_with('!'),
            output: String::new(),
            duration_ms: 0,
        };
        words.split(' ').map(result).collect()
    }

    #[test]
    fn checks_are_repeated_up_to_the_last_failure() {
        for (ran, wanted) in [("a b", ""), ("a !", ""), ("a !b c", "a b"), ("!a b !c !", "a b c")] {
            let repeated = worth_repeating(&results(ran));
            assert_eq!(repeated.iter().map(|check| &check.name).join(" "), wanted, "{ran}");
        }
    }

    #[test]
    fn only_the_checks_that_failed_are_compared() {
        let found = Comparison::of(&results("a !b !c"), &results("!a b !c"), "main");
        assert_eq!(found.remarks, "; `b` passes on the base main; `c` also fails on the base main");
        assert_eq!(found.failing_on_base, ["c"]);
    }
}
