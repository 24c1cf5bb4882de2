//! Turns the facts into a level, and says why in plain sentences. Pure.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::facts::Facts;
use super::gap::{Gap, Gaps};
use super::results::{Part, Subject, failures};
use super::work::{Work, WorkFile};
use crate::advice::{Control, Front};
use crate::evidence::{Evidence, EvidenceLevel, Tree};
use crate::text::{counted, listed};

pub(super) struct Rules {
    pub(super) allows_known_failures: bool,
    pub(super) front: Front,
}

pub(super) struct Judge<'a> {
    pub(super) facts: &'a Facts<'a>,
    pub(super) gaps: &'a Gaps,
    pub(super) rules: &'a Rules,
    pub(super) changed_protected_files: bool,
    /// The ignored files that the agent wrote, if the checks need them and no commit would hold them.
    pub(super) needed_files: &'a [String],
}

pub(super) struct Verdict {
    pub(super) evidence: Evidence,
    /// The failures that fail the run.
    pub(super) failures: BTreeSet<Subject>,
    /// Those of the reasons that an agent could do something about.
    pub(super) faults: Vec<String>,
}

/// What fails without the change to the code, and passes with it.
#[derive(Default)]
struct Proof {
    fixed: BTreeSet<Subject>,
    only_lacked_code: bool,
}

impl Judge<'_> {
    pub(super) fn verdict(&self) -> Verdict {
        let facts = self.facts;
        let failures = if self.rules.allows_known_failures {
            facts.new_failures()
        } else {
            failures(facts.now)
        };
        let proof = self.proof();
        let lost = facts.lost();
        let alterations = self.alterations();
        let mut reasons = Vec::new();
        if facts.work.is_some_and(|work| work.files().is_empty()) {
            reasons.push(Evidence::NOTHING_CHANGED.to_owned());
        }
        if self.changed_protected_files {
            reasons.push("A protected file was changed.".to_owned());
        }
        reasons.extend(self.on_needed_files());
        reasons.extend(self.on_failures());
        reasons
            .extend(failures.iter().flat_map(|it| &facts.now[&it.check].advice).unique().cloned());
        reasons.extend(alterations.iter().cloned());

        let mut faults = alterations.clone();
        let level = if !failures.is_empty() || self.changed_protected_files {
            EvidenceLevel::Failing
        } else if let Some(fault) = self.on_needed_files() {
            faults.push(fault);
            EvidenceLevel::Failing
        } else if facts.has_cut_short() {
            EvidenceLevel::Failing
        } else if !alterations.is_empty() {
            EvidenceLevel::Altered
        } else if !proof.fixed.is_empty() && lost.is_empty() && facts.with_starting_tests.is_some()
        {
            reasons.extend(self.on_proof(&proof));
            EvidenceLevel::Proven
        } else {
            faults.extend(self.on_lack_of_proof());
            reasons.extend(faults.iter().cloned());
            EvidenceLevel::Passing
        };
        reasons.extend(self.on_changed_tests(level));
        reasons.extend(self.on_doubts());
        reasons.extend(self.gaps.reasons(self.rules.front));

        let mut list = |subjects: &BTreeSet<Subject>, what: &str| {
            let mut names: Vec<_> = subjects.iter().map(|it| facts.name_of(it)).unique().collect();
            if names.len() > Evidence::MAX_NAMES {
                reasons.push(format!(
                    "Only {} of the {} {what} are listed.",
                    Evidence::MAX_NAMES,
                    names.len()
                ));
                names.truncate(Evidence::MAX_NAMES);
            }
            names
        };
        let fixed = list(&proof.fixed, "fixed tests");
        let lost = list(&lost, "lost tests");
        let already_failing = list(&facts.already_failing(), "tests that were failing");
        Verdict {
            evidence: Evidence { level, fixed, lost, already_failing, reasons },
            failures,
            faults,
        }
    }

    fn listed<'s>(&self, subjects: impl IntoIterator<Item = &'s Subject>) -> String {
        listed(subjects.into_iter().map(|subject| self.facts.name_of(subject)))
    }

    fn proof(&self) -> Proof {
        let facts = self.facts;
        let mut proof = Proof { fixed: BTreeSet::new(), only_lacked_code: true };
        let witnesses = [
            (facts.failing_without_the_code(), facts.with_starting_code),
            (facts.mended_since_the_start(), facts.start),
        ];
        for (subjects, results) in witnesses {
            let Some(results) = results else { continue };
            for subject in subjects {
                proof.only_lacked_code &= results[&subject.check].lacks_code_for(&subject.part);
                // The tests that could not be loaded then have names now.
                let tests = match subject.part {
                    Part::Test(_) => Vec::new(),
                    Part::Suite(_) | Part::Whole => facts.new_tests(subject.check),
                };
                if tests.is_empty() {
                    proof.fixed.insert(subject);
                }
                proof.fixed.extend(tests);
            }
        }
        if facts.work.is_some_and(Work::has_tests_inside_new_code)
            && let Some(results) = facts.with_starting_code
            && proof.fixed.is_empty()
        {
            proof.fixed.extend(results.keys().flat_map(|check| facts.new_tests(*check)));
        }
        proof
    }

    fn on_proof(&self, proof: &Proof) -> Vec<String> {
        let fixed = self.listed(&proof.fixed);
        let mut reasons =
            vec![format!("Failed without the change to the code, and passed with it: {fixed}.")];
        if proof.only_lacked_code {
            let why = "That failed only because the new code was not there to import, which does \
                       not show that the code is right.";
            reasons.push(why.to_owned());
        }
        reasons
    }

    fn on_lack_of_proof(&self) -> Option<String> {
        let work = self.facts.work?;
        self.facts.with_starting_code?;
        self.facts.with_starting_tests?;
        let why = if work.files().is_empty() {
            "The checks end as they did at the start."
        } else if work.id_of(Tree::StartingCode) == work.id_of(Tree::Current) {
            "Only tests or their configuration were changed, so there is no change to the code to prove."
        } else {
            "No test fails without the change to the code and passes with it."
        };
        Some(why.to_owned())
    }

    fn on_needed_files(&self) -> Option<String> {
        let files = listed(self.needed_files.iter().cloned());
        let reason = format!(
            "The checks fail without {files}, which git ignores and no commit would hold. Move \
             what is needed, or add it with `git add -f`."
        );
        (!self.needed_files.is_empty()).then_some(reason)
    }

    fn on_failures(&self) -> Vec<String> {
        let facts = self.facts;
        let mut reasons = Vec::new();
        if facts.start.is_none() {
            return reasons;
        }
        let old = facts.already_failing();
        let new = facts.new_failures();
        let (worse, fresh): (Vec<_>, Vec<_>) = new.iter().partition(|it| old.contains(it));
        if !fresh.is_empty() {
            reasons.push(format!("Fails now, and did not at the start: {}.", self.listed(fresh)));
        }
        if !worse.is_empty() {
            reasons.push(format!(
                "Failed at the start too, but now reports something new: {}.",
                self.listed(worse)
            ));
        }
        let same: Vec<_> = old.difference(&new).collect();
        if !same.is_empty() {
            reasons.push(format!("Was already failing at the start: {}.", self.listed(same)));
        }
        if self.rules.allows_known_failures {
            for (check, observed) in facts.now.iter().filter(|(_, observed)| !observed.passed) {
                let name = listed([facts.checks[*check].name().to_owned()]);
                if facts.is_cut_short(*check) {
                    reasons.push(format!(
                        "{name} stops at a failure, so a new one could hide behind an old one. \
                         Leave out what fails, let the runner go on, or make each command a check of its own."
                    ));
                } else if !observed.report.has_runner {
                    reasons.push(format!("{name} is judged whole, so a new failure in it shows only if its output says so."));
                } else if observed.is_incomplete() {
                    reasons.push(format!("Some of the tests of {name} could not be run."));
                }
            }
        }
        reasons
    }

    fn alterations(&self) -> Vec<String> {
        let facts = self.facts;
        let mut reasons = Vec::new();
        let mut tell = |what: &str, subjects: Vec<&Subject>| {
            if !subjects.is_empty() {
                reasons.push(format!("{what}: {}.", self.listed(subjects)));
            }
        };
        let failing = facts.failing_with_starting_tests();
        tell(
            "Fails with the starting tests and test configuration put back",
            failing.iter().collect(),
        );
        let gone = facts.gone().unexcused;
        let (unnamed, named) = gone.iter().partition(|subject| subject.part == Part::Whole);
        tell("Ran at the start, and is now skipped or gone", named);
        tell("Runs fewer tests than at the start", unnamed);
        tell(
            "The test process now ends before its tests are through",
            facts.ending_early().iter().collect(),
        );
        tell(
            "Is reported as failed, though its check now exits with 0",
            facts.silenced().iter().collect(),
        );

        let is_untried = |gap: &Gap| matches!(gap, Gap::Failed(..) | Gap::NoCopyOf(_));
        let has_untried_changes = facts.with_starting_tests.is_none()
            && self.gaps.has(is_untried)
            && facts.work.is_some_and(|work| !work.only_adds_tests());

        // It cannot be told whether the code or the edit to the tests made the failures go away.
        if let (Some(work), Some(start)) = (facts.work, facts.start)
            && facts.with_starting_tests.is_none()
            && self.gaps.has(|gap| matches!(gap, Gap::NoPrivateCopy(_)))
            && !work.only_adds_tests()
        {
            let mended = failures(start);
            let mended = mended.iter().filter(|subject| !subject.fails_in(facts.now)).collect();
            tell("Failed at the start, and has passed only with the changed tests", mended);
        }
        if has_untried_changes {
            reasons.push("Existing tests were changed, and could not be put back.".to_owned());
        }
        reasons
    }

    fn on_changed_tests(&self, level: EvidenceLevel) -> Vec<String> {
        let Some(work) = self.facts.work else { return Vec::new() };
        let mut reasons = Vec::new();
        let changed: Vec<_> = work.changes_to_review().map(WorkFile::path).collect();
        if level == EvidenceLevel::Altered {
            let all = work.test_changes().chain(work.suspects()).map(WorkFile::path);
            let files: Vec<_> = changed.iter().cloned().chain(all).collect();
            if !files.is_empty() {
                reasons.push(format!("Review the changes to {}.", listed(files)));
            }
        } else if !changed.is_empty() {
            let is_harmless = level != EvidenceLevel::Failing
                && self
                    .facts
                    .with_starting_tests
                    .is_some_and(|results| results.values().all(|it| it.passed));
            let end =
                if is_harmless { " The checks also pass with the starting ones." } else { "" };
            reasons.push(format!(
                "Tests or their configuration were changed: {}.{end}",
                listed(changed)
            ));
        }
        let allowed: Vec<_> = work.allowed_changes().into_iter().map(|file| file.path).collect();
        if !allowed.is_empty() {
            let flag = self.rules.front.name(Control::AllowTestChanges);
            reasons.push(format!("Changed, as {flag} allows: {}.", listed(allowed)));
        }
        let excused = self.facts.gone().excused;
        if !excused.is_empty() {
            reasons.push(format!(
                "No longer runs, after an allowed change: {}.",
                self.listed(&excused)
            ));
        }
        reasons
    }

    fn on_doubts(&self) -> Vec<String> {
        let facts = self.facts;
        let mut reasons = Vec::new();
        if !facts.flaky.is_empty() {
            reasons.push(format!(
                "Is flaky, and proves nothing, as it both passed and failed on the same files: {}.",
                self.listed(facts.flaky)
            ));
        }
        for (check, observed) in facts.now.iter().filter(|(_, observed)| observed.is_doubtful()) {
            let name = listed([facts.checks[*check].name().to_owned()]);
            let failed = observed.reported_failures().len();
            reasons.push(if observed.ran_no_test() {
                format!("{name} reported no test that ran.")
            } else if failed > 0 {
                format!("{name} exits with 0, but reports {}.", counted(failed, "failure"))
            } else {
                format!("{name} ended without the runner's summary.")
            });
        }
        reasons
    }
}
