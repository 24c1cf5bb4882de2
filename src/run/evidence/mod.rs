//! Finds out what a round of checks shows: whether a failure is new, whether the checks pass only
//! because the tests were changed, and whether the change to the code is why they pass.
//!
//! It sorts the changed files into code and tests (`work`), runs the checks on mixes of their old
//! and new versions (`extra_run`), and judges the results (`facts`, `verdict`). `inquiry`
//! decides which runs are worth making.

mod beside;
mod extra_run;
mod facts;
mod gap;
mod history;
mod inquiry;
mod plain_copy;
mod renames;
mod repair;
mod results;
mod rewrites;
mod roles;
mod verdict;
mod work;

use std::collections::BTreeMap;

use tokio::time::Instant;

pub(super) use self::beside::Beside;
pub(super) use self::extra_run::ExtraRunner;
use self::extra_run::Request;
use self::gap::{Gap, Gaps};
use self::history::{History, Kind};
use self::inquiry::{Inquiry, facts_of};
use self::repair::{Grounds, Repairs};
pub(super) use self::rewrites::Originals;
use self::verdict::{Judge, Rules};
use self::work::{Setting, TreeId, Work};
use super::RunSpec;
use super::verify::checks::{PRE_COMMIT_HOOK, Round};
use crate::event::Failure;
use crate::evidence::{Evidence, EvidenceLevel, Tree};
use crate::files;

/// What a turn has learnt from its rounds of checks.
#[derive(Default)]
pub(super) struct Investigator {
    history: History,
    /// Not to be tried again.
    failed_attempts: BTreeMap<TreeId, Gap>,
    /// Whether the checks end in a plain copy as they do in the workspace, once that is known.
    plain_copy: Option<Result<(), Gap>>,
    repairs: Repairs,
}

pub(super) struct Assessment {
    pub(super) evidence: Evidence,
    /// `None` if the work is accepted.
    pub(super) rejection: Option<Rejection>,
}

pub(super) struct Rejection {
    /// For the agent. `None` if reckon could not find out what is required, which no agent can help.
    pub(super) repair_request: Option<String>,
}

/// The level of a round that nothing more is known of.
pub(super) fn at_first_sight(round: &Round) -> Evidence {
    let level = if !round.has_passed() {
        EvidenceLevel::Failing
    } else if round.results.iter().all(|check| check.name == PRE_COMMIT_HOOK) {
        // A hook may well look at nothing.
        EvidenceLevel::None
    } else {
        EvidenceLevel::Passing
    };
    Evidence { level, ..Evidence::default() }
}

impl Investigator {
    /// Where the checks cannot be run on the starting files later, runs them before the agent starts.
    pub(super) async fn prepare(&mut self, runner: &mut ExtraRunner<'_>) -> Result<(), Failure> {
        let is_untouched =
            runner.changes.so_far().await.ok().flatten().is_some_and(|it| it.is_empty());
        if !is_untouched || runner.has_a_place().await {
            return Ok(());
        }
        let request = Request::of(Tree::Start, usize::MAX - 1);
        if let Ok(results) = runner.run_as_it_is(&request).await? {
            self.history.add(&TreeId::start(), Kind::Round, results);
        }
        Ok(())
    }

    pub(super) async fn assess(
        &mut self,
        round: &Round,
        runner: ExtraRunner<'_>,
        deadline: Instant,
    ) -> Result<Assessment, Failure> {
        let spec = runner.spec;
        let changed = runner.changes.so_far().await.ok().flatten();
        let work = changed.map(|changed| Work::of(changed, &setting(spec)));
        let mut inquiry = Inquiry {
            known: self,
            runner,
            now: &round.observed,
            work: work.as_ref(),
            gaps: Gaps::default(),
            needed_files: Vec::new(),
            deadline,
        };
        match &work {
            Some(work) => inquiry.make_runs(work, round.violations.is_some()).await?,
            None if files::git_root(&spec.workspace.root).is_none()
                && !spec.checks.asks_for_evidence() =>
            {
                inquiry.gaps.add(Gap::OutsideGit)
            }
            None => inquiry.gaps.add(Gap::NoSnapshot),
        }

        let Inquiry { gaps, needed_files, .. } = inquiry;
        let facts = facts_of(spec, &self.history, work.as_ref(), &round.observed);
        if let (Some(parent), Some(start)) = (&spec.parent, facts.start) {
            let command = |place: &usize| spec.checks.commands[*place].command().to_owned();
            *parent.base_results.lock() =
                start.iter().map(|(place, it)| (command(place), it.passed)).collect();
        }
        let rules =
            Rules { allows_known_failures: spec.checks.allows_known_failures, front: spec.front };
        let judge = Judge {
            facts: &facts,
            gaps: &gaps,
            rules: &rules,
            changed_protected_files: round.violations.is_some(),
            needed_files: &needed_files,
        };
        let verdict = judge.verdict();
        let level = verdict.evidence.level;
        let requirement = spec.checks.requirement;
        let mut rejection = None;
        if level == EvidenceLevel::Failing || requirement.is_some_and(|it| !it.is_met_by(level)) {
            let grounds = Grounds {
                facts: &facts,
                verdict: &verdict,
                requirement,
                violations: round.violations.as_deref(),
                max_bytes: spec.tools.output.bytes,
            };
            let can_be_helped = !verdict.failures.is_empty()
                || !verdict.faults.is_empty()
                || round.violations.is_some();
            let repair_request = can_be_helped.then(|| self.repairs.request(&grounds));
            rejection = Some(Rejection { repair_request });
        }
        Ok(Assessment { evidence: verdict.evidence, rejection })
    }
}

fn setting(spec: &RunSpec) -> Setting<'_> {
    Setting {
        root: &spec.workspace.root,
        cwd: &spec.workspace.cwd,
        commands: spec.checks.with_relative_paths.iter().map(String::as_str).collect(),
        allowed: &spec.checks.changeable_tests,
    }
}
