//! Several tries at one task. Each is a run of its own in a copy of the workspace, under one budget.
//! The run around them shows their events as its own, and applies the work of the first that wins.

mod folders;
mod handover;
mod placement;
mod plan;
mod redirect;
mod stop;
mod winner;

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::FutureExt;

pub(crate) use self::folders::{clear_away_copies, remove_run, runs_of_tries};
pub(crate) use self::plan::Plan;

use self::folders::{Folders, Kept};
use self::placement::Placement;
use self::plan::PlannedTry;
use self::stop::Stop;
use self::winner::Winner;
use super::limits::{Limits, Used};
use super::recorder::Recorder;
use super::session::Session;
use super::start::{OpenedSession, RunStart, open, start_one};
use super::{Budget, Canceller, Owner, Parent, Run, RunRequest, StartError};
use crate::environment::Environment;
use crate::event::{EventKind, Failure, FailureKind, Outcome, Status, Try, TryOutcome};
use crate::evidence::Evidence;
use crate::git::Git;
use crate::journal::{Inbox, Record, Store};
use crate::sandbox::StandIn;

/// Warnings past so many are shown without a look at whether they were before.
const MAX_REMEMBERED_WARNINGS: usize = 1000;

pub(super) async fn start(
    request: RunRequest,
    prompt: String,
    canceller: Canceller,
) -> Result<Run, StartError> {
    let plan = Plan::of(&request)?;
    plan.check_a_try_can_start()?;
    let store = Store::of(&request.env)?;
    let how = RunStart::New { prompt: prompt.clone() };
    let OpenedSession { mut session, run, .. } = open(plan.own_request(), how, &canceller).await?;

    let spec = session.spec();
    let workspace = &spec.workspace;
    let timeout = spec.limits.timeout;
    let mut tries = Tries {
        run_id: workspace.run_folder.id.clone(),
        prompt,
        store,
        env: request.env,
        recorder: session.recorder(),
        stop: Stop { canceller: canceller.clone(), deadline: session.deadline(), timeout },
        placement: Placement::new(Folders::of(&workspace.run_folder, &workspace.root)),
        budget: Budget::default(),
        limits: Limits { iterations: plan.shared_iterations.unwrap_or(u64::MAX), ..spec.limits },
        is_confined: spec.tools.sandbox.is_enforced(),
        warned: spec.warnings.iter().cloned().collect(),
        finished: Vec::new(),
    };
    tries.inbox().open();
    tokio::spawn(async move {
        let outcome = tries.run(&plan, &mut session).await;
        tries.stop_listening();
        session.close(outcome, &canceller).await;
    });
    Ok(run)
}

struct Tries {
    run_id: String,
    prompt: String,
    store: Store,
    env: Environment,
    recorder: Arc<Recorder>,
    stop: Stop,
    placement: Placement,
    budget: Budget,
    /// Those of all tries together.
    limits: Limits,
    /// Whether each try so far had an enforced sandbox.
    is_confined: bool,
    /// Each try would repeat the warnings about the run's settings.
    warned: HashSet<String>,
    finished: Vec<TryOutcome>,
}

/// One try that has ended.
struct Ended {
    which: Try,
    outcome: Outcome,
    kept: Kept,
    has_committed: bool,
}

impl Tries {
    /// The outcome has no totals yet. Those are the session's.
    async fn run(&mut self, plan: &Plan, session: &mut Session) -> Outcome {
        let ending = AssertUnwindSafe(self.win_and_apply(plan, session)).catch_unwind().await;
        let mut outcome = match ending.unwrap_or_else(|_| Err(Failure::crashed())) {
            Ok(outcome) => outcome,
            Err(failure) => self.without_a_winner(failure.worded(plan.first.spec.front)),
        };
        let evidence = outcome.evidence.get_or_insert_default();
        evidence.reasons.extend(self.placement.reason(self.is_confined));
        outcome.tries = std::mem::take(&mut self.finished);
        self.stop.tidy(self.placement.folders.remove_copies()).await;
        outcome
    }

    fn without_a_winner(&self, failure: Failure) -> Outcome {
        let mut outcome = Outcome::of(Err(failure));
        if outcome.status == Status::Cancelled
            && let Some(exit_code) = self.stop.canceller.exit_code()
        {
            outcome.exit_code = exit_code;
        }
        let reasons = vec![Evidence::NOTHING_CHANGED.to_owned()];
        outcome.evidence = Some(Evidence { reasons, ..Evidence::default() });
        outcome
    }

    async fn win_and_apply(
        &mut self,
        plan: &Plan,
        session: &mut Session,
    ) -> Result<Outcome, Failure> {
        self.stop.race(session.restore_after_crash()).await??;
        for message in self.stop.race(clear_away_copies(&self.store, &self.env)).await? {
            self.recorder.warn(message);
        }
        if let Some(warning) = self.stop.race(self.placement.begin()).await?? {
            self.recorder.warn(warning);
        }
        let winner = self.find_winner(plan).await?;
        self.stop.race(session.before_write()).await?;
        Ok(winner.apply(session, &self.placement.folders, &self.stop.canceller).await)
    }

    async fn find_winner(&mut self, plan: &Plan) -> Result<Winner, Failure> {
        for planned in plan.tries() {
            if let Some(failure) = self.spent_budget() {
                return Err(failure);
            }
            let is_last = planned.which.number > plan.later.len();
            let Ended { which, outcome, kept, has_committed } =
                self.try_once(planned, is_last, plan.shared_iterations).await?;
            self.record(&which, &outcome, &kept)?;
            let Some(failure) = outcome.error.clone() else {
                return Ok(Winner { number: which.number, outcome, kept, has_committed });
            };
            self.check_another_may_follow(failure, &outcome)?;
        }
        Err(handover::failure_of_all(&self.finished))
    }

    fn spent_budget(&self) -> Option<Failure> {
        let iterations = self.budget.total().iterations;
        let used = Used { iterations, tokens: self.budget.tokens(), usd: self.budget.usd() };
        // Its hint would be to resume.
        self.limits.exhausted(used).map(|failure| Failure::new(failure.kind, failure.message))
    }

    /// Fails with the run's ending, if the try failed for a cause that all tries share.
    fn check_another_may_follow(&self, failure: Failure, outcome: &Outcome) -> Result<(), Failure> {
        let original = &self.placement.folders.original;
        match failure.kind {
            FailureKind::Cancelled | FailureKind::Timeout | FailureKind::Budget => Err(failure),
            FailureKind::MaxIterations => self.spent_budget().map_or(Ok(()), Err),
            _ if !self.placement.is_mounted()
                && handover::was_shut_out(&outcome.checks, original) =>
            {
                let why = format!(
                    "a check reads the files of {} by that path, where no try's are, so no try can \
                     win. Have it use relative paths, as with PYTHONPATH=src, or use one agent",
                    original.display()
                );
                Err(Failure::new(FailureKind::Verification, why))
            }
            _ => Ok(()),
        }
    }

    /// Fails only if the run cannot go on.
    async fn try_once(
        &mut self,
        planned: &PlannedTry,
        is_last: bool,
        shared_iterations: Option<u64>,
    ) -> Result<Ended, Failure> {
        let mut which = planned.which.clone();
        let number = which.number;
        if let Err(error) = planned.spec.check_agent_can_start() {
            return self.never_started(planned, error);
        }
        let stand_in = match self.stop.race(self.make_copy(number, is_last)).await.flatten() {
            Ok(stand_in) => stand_in,
            Err(failure) => {
                self.placement.folders.discard(number);
                return Err(failure);
            }
        };
        let copy = stand_in.copy.clone();
        let head = self.head_of(&copy).await;
        let request = self.request_for(planned, stand_in, shared_iterations);
        let how = RunStart::New { prompt: self.next_prompt() };
        let run = match start_one(request, how, self.stop.canceller.child()).await {
            Ok(run) => run,
            Err(error) => {
                self.placement.folders.discard(number);
                return self.never_started(planned, error);
            }
        };
        let run_folder = self.store.at(run.id());
        which.try_run_id = Some(run_folder.id.clone());
        self.recorder.record(Record::TryStarted(which.clone()))?;
        let mut outcome = self.relay(run).await;
        winner::hold_to(planned.spec.checks.requirement, &mut outcome);

        let has_committed = outcome.error.is_none() && self.head_of(&copy).await != head;
        let folders = &self.placement.folders;
        let kept = self.stop.tidy(folders.keep_work(number, &run_folder, &self.env)).await;
        let kept = kept.unwrap_or_else(|| folders.keep_whole_copy(number));
        if kept.other_files != Some(copy) {
            folders.discard(number);
        }
        Ok(Ended { which, outcome, kept, has_committed })
    }

    fn never_started(&self, planned: &PlannedTry, error: StartError) -> Result<Ended, Failure> {
        let which = planned.which.clone();
        self.recorder.record(Record::TryStarted(which.clone()))?;
        let failure = Failure::new(FailureKind::Config, error.worded(planned.spec.front).message);
        let outcome = Outcome::of(Err(failure));
        Ok(Ended { which, outcome, kept: Kept::default(), has_committed: false })
    }

    async fn make_copy(&self, number: usize, is_last: bool) -> Result<StandIn, Failure> {
        self.placement.folders.empty_trash().await;
        let changed = self.finished.iter().flat_map(|earlier| &earlier.files_changed);
        let changed = changed.map(PathBuf::from).collect();
        self.placement.copy_for(number, is_last, changed).await
    }

    async fn head_of(&self, copy: &Path) -> Option<String> {
        let git = Git::at(copy, &self.env);
        self.stop.race(git.line(&["rev-parse", "--verify", "HEAD"])).await.ok()?.ok()
    }

    fn request_for(
        &self,
        planned: &PlannedTry,
        stand_in: StandIn,
        shared_iterations: Option<u64>,
    ) -> RunRequest {
        let mut request = planned.request.clone();
        let caches = self.placement.folders.caches_of(planned.which.number);
        redirect::redirect(&mut request, stand_in, &caches);
        let left = shared_iterations.map(|all| all.saturating_sub(self.budget.total().iterations));
        let limit = &mut request.settings.agent.rlm.max_iterations;
        *limit = left.into_iter().chain(*limit).min();
        let inbox = self.inbox();
        request.set_parent(Parent {
            owner: Some(Owner::Run(self.run_id.clone())),
            budget: self.budget.clone(),
            deadline: self.stop.deadline,
            timeout: self.stop.timeout,
            base_results: Arc::default(),
            steering: Arc::new(move || inbox.messages()),
        });
        request
    }

    /// Each try hears all of its messages.
    fn inbox(&self) -> Inbox {
        Inbox::of(&self.store.at(&self.run_id))
    }

    fn stop_listening(&self) {
        let inbox = self.inbox();
        inbox.close();
        let last = self.finished.iter().rev().find_map(|it| it.which.try_run_id.as_deref());
        let passed_on = last.map_or(0, |id| Inbox::of(&self.store.at(id)).messages().len());
        if inbox.messages().len() > passed_on {
            self.recorder.warn("a message came too late for any try to hear it".to_owned());
        }
    }

    fn next_prompt(&self) -> String {
        match self.finished.iter().rfind(|earlier| earlier.which.try_run_id.is_some()) {
            Some(last) => handover::prompt_after(&self.prompt, last),
            None => self.prompt.clone(),
        }
    }

    /// Shows the events of a try until it ends. Its own journal keeps them.
    async fn relay(&mut self, mut run: Run) -> Outcome {
        let earlier: u64 = self.finished.iter().map(|earlier| earlier.iterations).sum();
        while let Some(event) = run.next_event().await {
            let place = event.place();
            match event.kind {
                EventKind::RunStarted(started) => self.is_confined &= started.sandbox_enforced,
                EventKind::RunFinished(_) => {}
                EventKind::Warning { message } if self.warned.contains(&message) => {}
                EventKind::Warning { message } => {
                    if self.warned.len() < MAX_REMEMBERED_WARNINGS {
                        self.warned.insert(message.clone());
                    }
                    self.recorder.show_at(&place, EventKind::Warning { message });
                }
                EventKind::Usage { iteration, usage } => {
                    let iteration = earlier + iteration;
                    self.recorder.show_at(&place, EventKind::Usage { iteration, usage });
                }
                kind => self.recorder.show_at(&place, kind),
            }
            let _ = self.stop.race(self.recorder.wait_for_reader()).await;
        }
        run.wait().await
    }

    fn record(&mut self, which: &Try, outcome: &Outcome, kept: &Kept) -> Result<(), Failure> {
        let finished = TryOutcome {
            which: which.clone(),
            status: outcome.status,
            error: outcome.error.clone(),
            evidence: outcome.evidence.clone().unwrap_or_default(),
            iterations: outcome.iterations,
            usage: outcome.usage,
            files_changed: outcome.files_changed.clone(),
            patch: kept.patch.clone(),
            other_files: kept.other_files.clone(),
            duration_ms: outcome.duration_ms,
        };
        self.finished.push(finished.clone());
        self.recorder.record(Record::TryFinished(Box::new(finished))).map(drop)
    }
}
