//! Decides which extra runs a round of checks is worth, and has them made. Does not judge them.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::Investigator;
use super::extra_run::{Attempt, ExtraRunner, Request};
use super::facts::Facts;
use super::gap::{Gap, Gaps};
use super::history::{History, Kind};
use super::results::{Part, Results, Subject, are_alike};
use super::work::{TreeId, Work};
use crate::config::Requirement;
use crate::event::Failure;
use crate::evidence::Tree;
use crate::run::RunSpec;

/// An extra run that nobody asked for has this long, or ten times as long as the round took.
const LEAST_PATIENCE: Duration = Duration::from_secs(120);
/// With less time than this before the deadline, it is not begun.
const LEAST_TIME_LEFT: Duration = Duration::from_secs(3);

pub(super) fn facts_of<'a>(
    spec: &'a RunSpec,
    history: &'a History,
    work: Option<&'a Work>,
    now: &'a Results,
) -> Facts<'a> {
    let on = |tree| {
        let work = work?;
        let id = work.id_of(tree);
        if tree != Tree::Start && id == work.id_of(Tree::Current) {
            Some(now)
        } else {
            history.results_on(&id)
        }
    };
    Facts {
        checks: &spec.checks.commands,
        work,
        now,
        start: on(Tree::Start),
        with_starting_tests: on(Tree::StartingTests),
        with_starting_code: on(Tree::StartingCode),
        flaky: history.flaky(),
    }
}

/// The extra runs for one round.
pub(super) struct Inquiry<'a, 'r> {
    pub(super) known: &'a mut Investigator,
    pub(super) runner: ExtraRunner<'r>,
    pub(super) now: &'a Results,
    pub(super) work: Option<&'a Work>,
    pub(super) gaps: Gaps,
    pub(super) needed_files: Vec<String>,
    pub(super) deadline: Instant,
}

impl Inquiry<'_, '_> {
    fn facts(&self) -> Facts<'_> {
        facts_of(self.runner.spec, &self.known.history, self.work, self.now)
    }

    pub(super) async fn make_runs(
        &mut self,
        work: &Work,
        has_violations: bool,
    ) -> Result<(), Failure> {
        let spec = self.runner.spec;
        let checks = &spec.checks;
        self.known.history.add(&work.id_of(Tree::Current), Kind::Round, self.now.clone());
        if !checks.makes_extra_runs {
            self.gaps.add(Gap::SwitchedOff);
            return Ok(());
        }
        if self.now.values().any(|observed| !observed.passed) {
            self.ensure(work, Tree::Start, checks.allows_known_failures).await?;
            let facts = self.facts();
            let is_new = !facts.new_failures().is_empty() || facts.has_cut_short();
            if !checks.allows_known_failures || is_new {
                return Ok(());
            }
        }
        if has_violations {
            return Ok(());
        }

        if spec.is_in_workflow() {
            self.try_without_ignored_files(work).await?;
        }
        if !self.needed_files.is_empty() {
            return Ok(());
        }

        let must_prove = checks.requirement == Some(Requirement::Proven);
        let is_required = checks.requirement.is_some();
        // Code can make a test skip itself, and an allowed change is not put back.
        let may_have_skipped = (is_required && !must_prove) || !work.allowed_changes().is_empty();
        let is_doubtful = work.may_hide_tests()
            || self.now.values().any(|it| it.is_doubtful())
            || (may_have_skipped && self.now.values().any(|it| it.has_skipped_tests()));
        if !must_prove && !is_doubtful && !work.touches_tests() && !checks.tries_for_proof {
            if self.facts().start.is_none() {
                self.gaps.add(Gap::NotAsked);
            }
            return Ok(());
        }
        self.ensure(work, Tree::StartingTests, is_required).await?;
        if is_doubtful || self.facts().is_altered() {
            self.ensure(work, Tree::Start, is_required).await?;
        }
        let failing = self.facts().failing_with_starting_tests();
        if self.facts().gone().unexcused.is_empty() {
            self.confirm(work, Tree::StartingTests, &failing, is_required).await?;
        }
        if self.facts().is_altered() {
            return Ok(());
        }

        self.ensure(work, Tree::StartingCode, must_prove).await?;
        let facts = self.facts();
        let is_incomplete = |results: &Results| results.values().any(|it| it.is_incomplete());
        if facts.code_hides_tests() || facts.with_starting_code.is_some_and(is_incomplete) {
            self.ensure(work, Tree::Start, is_required).await?;
        }
        let witnesses = self.facts().failing_without_the_code();
        self.confirm(work, Tree::StartingCode, &witnesses, must_prove).await?;
        if witnesses.is_empty() || work.touches_tests() {
            let mended = self.facts().mended_since_the_start();
            self.confirm(work, Tree::Start, &(&mended - &witnesses), must_prove).await?;
        }
        Ok(())
    }

    /// An item or a job commits no ignored file, so its checks must not need one that the agent wrote.
    async fn try_without_ignored_files(&mut self, work: &Work) -> Result<(), Failure> {
        let mut request = Request::of(Tree::Current, self.now.len() - 1);
        request.left_out = self.runner.changes.written_unseen();
        request.left_out.retain(|key| work.files().iter().all(|file| file.changed.key != *key));
        request.left_out.extend(work.ignored_sources().iter().cloned());
        request.left_out.sort();
        request.left_out.dedup();
        if request.left_out.is_empty() {
            return Ok(());
        }
        // Twice, or one flaky test would fail the work.
        for _ in 0..2 {
            let Some(give_up_at) = self.time_to_give_up(Tree::Current) else { return Ok(()) };
            request.give_up_at = Some(give_up_at);
            match self.runner.run(work, &request).await? {
                Ok(results) if are_alike(&results, self.now) => return Ok(()),
                Ok(_) => {}
                Err(gap) => {
                    self.gaps.add(gap);
                    return Ok(());
                }
            }
        }
        self.needed_files = request.left_out;
        Ok(())
    }

    /// Runs all checks on `tree`, unless that has been done.
    async fn ensure(&mut self, work: &Work, tree: Tree, is_asked_for: bool) -> Result<(), Failure> {
        if self.known.history.results_on(&work.id_of(tree)).is_none() {
            self.run(work, tree, self.now.len() - 1, is_asked_for).await?;
        }
        Ok(())
    }

    /// What failed on `tree` may be flaky, or may fail in any extra run. The runs that would show
    /// this put it among the flaky.
    async fn confirm(
        &mut self,
        work: &Work,
        tree: Tree,
        failing: &BTreeSet<Subject>,
        is_asked_for: bool,
    ) -> Result<(), Failure> {
        let last_check = |history: &History, is_settled: &dyn Fn(&History, &Subject) -> bool| {
            let open = failing
                .iter()
                .filter(|it| !history.flaky().contains(it) && !is_settled(history, it));
            open.map(|subject| subject.check).max()
        };
        let failed_in_a_round =
            |history: &History, it: &Subject| history.times_failed(it, Kind::Round) > 0;
        let is_steady = |history: &History, it: &Subject| {
            let times =
                history.times_failed(it, Kind::Round) + history.times_failed(it, Kind::Extra);
            matches!(it.part, Part::Suite(_)) || times > 1
        };
        if let Some(last) = last_check(&self.known.history, &is_steady) {
            self.run(work, tree, last, is_asked_for).await?;
        }
        let is_not_the_view = |history: &History, it: &Subject| {
            let whole = Subject { check: it.check, part: Part::Whole };
            failed_in_a_round(history, it)
                || history.has_passed_in_an_extra_run(it)
                || history.has_passed_in_an_extra_run(&whole)
        };
        if let Some(last) = last_check(&self.known.history, &is_not_the_view) {
            self.run(work, Tree::Current, last, is_asked_for).await?;
        }
        Ok(())
    }

    async fn run(
        &mut self,
        work: &Work,
        tree: Tree,
        last_check: usize,
        is_asked_for: bool,
    ) -> Result<(), Failure> {
        let id = work.id_of(tree);
        let tree = if id == TreeId::start() { Tree::Start } else { work.simplified(tree) };
        if let Some(gap) = self.known.failed_attempts.get(&id) {
            self.gaps.add(gap.clone());
            return Ok(());
        }
        let mut request = Request::of(tree, last_check);
        if !is_asked_for {
            let Some(give_up_at) = self.time_to_give_up(tree) else { return Ok(()) };
            request.give_up_at = Some(give_up_at);
        }
        let mut attempt = self.runner.run(work, &request).await?;
        let has_no_view = matches!(attempt, Err(Gap::NoPrivateCopy(_)));
        if has_no_view && self.runner.spec.tools.sandbox.is_enforced() {
            attempt = self.run_in_plain_copy(work, &request).await?;
        }
        match attempt {
            Ok(results) => self.known.history.add(&id, Kind::Extra, results),
            Err(gap) => {
                self.known.failed_attempts.insert(id, gap.clone());
                self.gaps.add(gap);
            }
        }
        Ok(())
    }

    /// For a run that nobody asked for. `None` if there is no time for it, which is then a gap.
    fn time_to_give_up(&mut self, tree: Tree) -> Option<Instant> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left < LEAST_TIME_LEFT || self.gaps.has(|gap| matches!(gap, Gap::OutOfTime(_))) {
            self.gaps.add(Gap::OutOfTime(tree));
            return None;
        }
        // At most half of what is left, so that the run can still end in time, or be repaired.
        let usual: Duration = self.now.values().map(|observed| observed.duration).sum();
        Some(Instant::now() + LEAST_PATIENCE.max(usual * 10).min(left / 2))
    }

    /// Checks may need the workspace's own path. So the first run in a copy is on the current files.
    async fn run_in_plain_copy(
        &mut self,
        work: &Work,
        request: &Request,
    ) -> Result<Attempt, Failure> {
        if self.known.plain_copy.is_none() {
            let mut trial = Request::of(Tree::Current, self.now.len() - 1);
            trial.give_up_at = request.give_up_at;
            let found = match self.runner.run_in_plain_copy(work, &trial).await? {
                Ok(results) if are_alike(&results, self.now) => {
                    self.known.history.add(&work.id_of(Tree::Current), Kind::Extra, results);
                    Ok(())
                }
                Ok(_) => Err(Gap::NoPrivateCopy(
                    "nothing can be mounted here, and they end otherwise in a copy at another path"
                        .to_owned(),
                )),
                Err(gap) => Err(gap),
            };
            self.known.plain_copy = Some(found);
        }
        if let Some(Err(gap)) = &self.known.plain_copy {
            return Ok(Err(gap.clone()));
        }
        self.runner.run_in_plain_copy(work, request).await
    }
}
