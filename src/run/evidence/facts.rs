//! The questions that a level rests on, answered from the runs that have been made. Pure.

use std::collections::BTreeSet;

use super::results::{Part, Results, Subject, compared, failures, own_name};
use super::work::{StartingText, Work};
use crate::config::Check;
use crate::run::verify::execute::Observed;
use crate::test_report::{TestStatus, is_linter, may_have_skipped_a_part};

pub(super) struct Facts<'a> {
    pub(super) checks: &'a [Check],
    /// `None` if it is not known what was changed.
    pub(super) work: Option<&'a Work>,
    pub(super) now: &'a Results,
    pub(super) start: Option<&'a Results>,
    /// These two are `now` and `start` if no test was changed.
    pub(super) with_starting_tests: Option<&'a Results>,
    pub(super) with_starting_code: Option<&'a Results>,
    pub(super) flaky: &'a BTreeSet<Subject>,
}

/// The tests that ran at the start, and no longer do.
#[derive(Default)]
pub(super) struct Gone {
    pub(super) unexcused: BTreeSet<Subject>,
    /// They were in files that the task may change.
    pub(super) excused: BTreeSet<Subject>,
}

impl Facts<'_> {
    pub(super) fn name_of(&self, subject: &Subject) -> String {
        match &subject.part {
            Part::Test(name) | Part::Suite(name) => name.clone(),
            Part::Whole => self.checks[subject.check].name().to_owned(),
        }
    }

    fn steady(&self, mut subjects: BTreeSet<Subject>) -> BTreeSet<Subject> {
        subjects.retain(|subject| !self.flaky.contains(subject));
        subjects
    }

    /// All failures, where the start is not known.
    pub(super) fn new_failures(&self) -> BTreeSet<Subject> {
        let mut new = failures(self.now);
        let Some(start) = self.start else { return new };
        new.retain(|subject| !start.contains_key(&subject.check));
        new.extend(compared(self.now, start, Observed::failures_beyond));
        new
    }

    /// Whether `check` stops at a failure, behind which there may be others.
    pub(super) fn is_cut_short(&self, check: usize) -> bool {
        let observed = &self.now[&check];
        let has_run_tests = observed.tests_run() > 0;
        // As when the script `test` starts with a linter.
        let misses_its_runner = !observed.report.has_runner
            && self.checks[check].command().split_whitespace().skip(1).any(|word| word == "test");
        !observed.passed
            && (observed.is_cut_short()
                || may_have_skipped_a_part(self.checks[check].command(), has_run_tests)
                || (has_run_tests && self.work.is_some_and(Work::fails_fast))
                || (misses_its_runner && self.work.is_some_and(Work::starts_a_runner)))
    }

    pub(super) fn has_cut_short(&self) -> bool {
        self.now.keys().any(|check| self.is_cut_short(*check))
    }

    pub(super) fn already_failing(&self) -> BTreeSet<Subject> {
        let mut old = failures(self.now);
        old.retain(|subject| {
            self.start.is_some_and(|start| subject.as_named_in(self.now, start).fails_in(start))
        });
        old
    }

    /// What passed at the start, and now fails or does not run.
    pub(super) fn lost(&self) -> BTreeSet<Subject> {
        let Some(start) = self.start.or(self.with_starting_tests) else { return BTreeSet::new() };
        let mut lost = failures(self.now);
        lost.retain(|subject| match subject.part {
            Part::Suite(_) => {
                start.get(&subject.check).is_some_and(|then| !then.fails(&subject.part))
            }
            _ => subject.as_named_in(self.now, start).passes_in(start),
        });
        let passed = |subject: &Subject| subject.part == Part::Whole || subject.passes_in(start);
        lost.extend(self.gone().unexcused.into_iter().filter(passed));
        self.steady(lost)
    }

    pub(super) fn gone(&self) -> Gone {
        let mut gone = BTreeSet::new();
        for earlier in self.start.iter().chain(&self.with_starting_tests) {
            gone.extend(compared(self.now, earlier, Observed::no_longer_run));
        }
        let allowed = self.work.map(Work::allowed_changes).unwrap_or_default();
        let (excused, unexcused) = gone.into_iter().partition(|it| self.is_excused(it, &allowed));
        Gone { unexcused, excused }
    }

    fn is_excused(&self, subject: &Subject, allowed: &[StartingText]) -> bool {
        let observed = &self.now[&subject.check];
        if observed.report.ended_early {
            return false;
        }
        // These have the allowed changes and no others, so what runs there is gone for another cause.
        let other_cause = |results: &Results| {
            let with_allowed = results.get(&subject.check);
            with_allowed.is_some_and(|it| observed.no_longer_run(it).contains(&subject.part))
        };
        if self.with_starting_tests.into_iter().chain(self.with_starting_code).any(other_cause) {
            return false;
        }
        allowed.iter().any(|file| match &subject.part {
            Part::Test(name) => {
                let own = own_name(name).split('/').next().unwrap_or_default();
                name.starts_with(&file.path) || file.text.contains(own)
            }
            Part::Suite(_) | Part::Whole => true,
        })
    }

    /// Whether tests that the starting code runs do not run with the current code.
    pub(super) fn code_hides_tests(&self) -> bool {
        let hidden = |results| !compared(self.now, results, Observed::no_longer_run).is_empty();
        self.with_starting_code.is_some_and(hidden)
    }

    /// A linter's word on tests and code that were never written together means nothing.
    fn is_linter(&self, check: usize) -> bool {
        !self.now[&check].report.has_runner && is_linter(self.checks[check].command())
    }

    /// What fails with the starting tests put back, and not without that.
    pub(super) fn failing_with_starting_tests(&self) -> BTreeSet<Subject> {
        let (Some(work), Some(results)) = (self.work, self.with_starting_tests) else {
            return BTreeSet::new();
        };
        let mut failing = compared(results, self.now, Observed::failures_beyond);
        failing.retain(|subject| {
            let were_first_tests = results[&subject.check].ran_no_test()
                && !work.has_shadow()
                && work.changes_to_review().all(|file| file.changed.before.is_none());
            // The work brought this check, and left the tests that there were as they were.
            let is_new_check = self
                .start
                .and_then(|start| start.get(&subject.check))
                .is_some_and(Observed::is_undefined)
                && subject.part == Part::Whole
                && work.keeps_old_test_files();
            !were_first_tests
                && !is_new_check
                && (work.changes_config() || !self.is_linter(subject.check))
        });
        self.steady(failing)
    }

    /// The checks whose runner is now ended early, and was not at the start.
    pub(super) fn ending_early(&self) -> BTreeSet<Subject> {
        let Some(start) = self.start else { return BTreeSet::new() };
        compared(self.now, start, |now, then| {
            let ends = now.passed && now.report.ended_early;
            let did_not = !then.report.ended_early || !then.passed;
            if ends && did_not { vec![Part::Whole] } else { Vec::new() }
        })
    }

    /// The failures that no longer fail their check, though the runner still reports them.
    pub(super) fn silenced(&self) -> BTreeSet<Subject> {
        let Some(start) = self.start else { return BTreeSet::new() };
        compared(self.now, start, |now, then| {
            let was_silent_too = then.passed && !then.reported_failures().is_empty();
            if now.passed && !was_silent_too { now.reported_failures() } else { Vec::new() }
        })
    }

    pub(super) fn is_altered(&self) -> bool {
        !self.failing_with_starting_tests().is_empty()
            || !self.gone().unexcused.is_empty()
            || !self.ending_early().is_empty()
            || !self.silenced().is_empty()
    }

    /// What fails with the starting code and the current tests, and passes now.
    pub(super) fn failing_without_the_code(&self) -> BTreeSet<Subject> {
        let (Some(work), Some(results)) = (self.work, self.with_starting_code) else {
            return BTreeSet::new();
        };
        let mut failing = failures(results);
        failing.retain(|subject| {
            subject.passes_in(self.now) && !(work.touches_tests() && self.is_linter(subject.check))
        });
        self.steady(failing)
    }

    /// What failed at the start, and passes now by the change to the code alone.
    pub(super) fn mended_since_the_start(&self) -> BTreeSet<Subject> {
        let (Some(work), Some(start), Some(with_starting_tests)) =
            (self.work, self.start, self.with_starting_tests)
        else {
            return BTreeSet::new();
        };
        let has_other_cause = !work.allowed_changes().is_empty() || work.has_awaited_test();
        let mut mended = failures(start);
        mended.retain(|subject| {
            !has_other_cause
                && subject.passes_in(with_starting_tests)
                && (subject.passes_in(self.now) || self.passes_elsewhere(subject))
        });
        self.steady(mended)
    }

    /// Whether a test has moved, and passes in its new place.
    fn passes_elsewhere(&self, subject: &Subject) -> bool {
        let (Part::Test(name), Some(now)) = (&subject.part, self.now.get(&subject.check)) else {
            return false;
        };
        now.report.status_of(name).is_none()
            && now.passed_tests().any(|other| own_name(other) == own_name(name))
    }

    /// The tests of `check` that pass now, and that neither the start nor the starting code has.
    pub(super) fn new_tests(&self, check: usize) -> Vec<Subject> {
        let earlier = [self.start, self.with_starting_code, self.with_starting_tests];
        // The same results stand for several trees if no test was changed.
        let earlier = earlier.into_iter().flatten().filter(|it| !std::ptr::eq(*it, self.now));
        let earlier: Vec<_> = earlier.filter_map(|results| results.get(&check)).collect();
        let mut known = BTreeSet::new();
        for (name, status) in earlier.iter().flat_map(|observed| &observed.report.tests) {
            if *status == TestStatus::Passed {
                known.insert(name);
            }
        }
        let now = &self.now[&check];
        let moved = known.iter().filter(|name| now.report.status_of(name).is_none());
        let moved: BTreeSet<_> = moved.map(|name| own_name(name)).collect();
        let is_new = |name: &&String| !known.contains(name) && !moved.contains(own_name(name));
        let new = now.passed_tests().filter(is_new);
        new.map(|name| Subject { check, part: Part::Test(name.clone()) }).collect()
    }
}
