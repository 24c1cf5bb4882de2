//! A run at work: turns, checks and repairs, raced against its deadline and its cancellation, and
//! then the same winding down on every way out.

pub(super) mod budget;
pub(super) mod ledger;
pub(super) mod recorder;
pub(super) mod services;

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::FutureExt;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, sleep_until, timeout};

use self::recorder::Recorder;
use super::verify::checks::Round;
use super::verify::output_schema::MAX_SCHEMA_RETRIES;
use super::{Canceller, RunSpec, Services};
use crate::config::SandboxMode;
use crate::event::{CheckResult, EventKind, Failure, FailureKind, Outcome, Status, millis};
use crate::journal::{Purpose, Record};
use crate::runners::{Allowance, Host, Message, Runner, SettingsGuard};
use crate::text;
use crate::workspace::Changes;
use crate::workspace::git_guard::GitGuard;
use crate::workspace::protect::Protection;

/// How long a run that must stop may still spend on listing its changes.
const HURRIED_SNAPSHOT: Duration = Duration::from_millis(800);

pub(super) struct Driver {
    spec: RunSpec,
    services: Services,
    recorder: Arc<Recorder>,
    changes: Mutex<Changes>,
    git_guard: GitGuard,
    settings_guard: Option<SettingsGuard>,
    guarded: OnceCell<()>,
    snapshot_taken: OnceCell<()>,
    began: Instant,
    /// When an earlier part of the run was last at work.
    last_active: SystemTime,
}

/// What a run has to show so far, however it ends.
#[derive(Default)]
struct Progress {
    answer: String,
    checks: Vec<CheckResult>,
}

impl Driver {
    pub(super) fn new(
        spec: RunSpec,
        services: Services,
        recorder: Arc<Recorder>,
        changes: Changes,
        began: Instant,
    ) -> Self {
        let last_active = changes.last_active;
        let settings_guard =
            spec.agent.cli().map(|cli| SettingsGuard::new(cli, &spec.folder.baseline()));
        let git_guard = GitGuard::new(&spec.workspace, &spec.folder.baseline(), &spec.env);
        Self {
            spec,
            services,
            recorder,
            changes: changes.into(),
            git_guard,
            settings_guard,
            guarded: OnceCell::new(),
            snapshot_taken: OnceCell::new(),
            began,
            last_active,
        }
    }

    fn deadline(&self) -> Instant {
        self.spec.deadline(self.began)
    }

    pub(super) async fn drive(
        self,
        mut runner: Box<dyn Runner>,
        message: Option<Message>,
        canceller: Canceller,
    ) {
        let mut progress = Progress::default();
        let work = AssertUnwindSafe(self.work(&mut *runner, message, &mut progress)).catch_unwind();
        let ending = tokio::select! {
            biased;
            () = canceller.cancelled() => Err(Failure::cancelled()),
            () = sleep_until(self.deadline()) => Err(Failure::timed_out(self.spec.limits.timeout)),
            ending = work => ending.unwrap_or_else(|_| Err(Failure::crashed())),
        };
        let mut outcome = Outcome::of(ending.map(|()| String::new()));
        if outcome.status == Status::Cancelled {
            outcome.exit_code = canceller.exit_code().unwrap_or(outcome.exit_code);
        }

        tokio::join!(runner.shut_down(), self.services.shut_down());
        // If the journal cannot take these, a resume writes them.
        let _ = runner.interrupt(&self);
        self.restore_guarded(Some(self.last_active).filter(|_| !self.guarded.initialized())).await;
        let hurried = matches!(outcome.status, Status::Cancelled | Status::TimedOut);
        (outcome.files_changed, outcome.files_changed_partial) = self.files_changed(hurried).await;
        outcome.verified = outcome.status == Status::Completed && !progress.checks.is_empty();
        (outcome.output, outcome.checks) = (progress.answer, progress.checks);
        (outcome.iterations, outcome.usage) = self
            .recorder
            .with_ledger(|ledger| (ledger.iterations, ledger.usage.unwrap_or_default()));
        outcome.duration_ms = millis(self.began.elapsed());
        self.recorder.finish(outcome).await;
    }

    async fn work(
        &self,
        runner: &mut dyn Runner,
        mut message: Option<Message>,
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        // What a crash left behind.
        self.restore_guarded(Some(self.last_active)).await;
        let protection = self.protection().await?;
        let mut repairs = 0;
        loop {
            progress.answer = self.answer(runner, message).await?;
            let round = self.check(protection.as_ref()).await?;
            progress.checks.clone_from(&round.results);
            let failed = round
                .failures()
                .map(|check| format!("`{}`", text::abridge(&check.name, 100)))
                .collect::<Vec<_>>()
                .join(", ");
            let why = match () {
                () if failed.is_empty() => return Ok(()),
                () if self.spec.options.checks_only => format!("{failed} failed"),
                () if round.cannot_start => format!(
                    "a check could not start, so no repair was tried; resume with a corrected --verify ({failed})"
                ),
                () if repairs == self.spec.limits.repairs => {
                    format!("{failed} failed, after {}", text::counted(repairs, "repair"))
                }
                () => {
                    repairs += 1;
                    message =
                        Some(Message { purpose: Purpose::Repair, text: round.repair_request() });
                    continue;
                }
            };
            return Err(Failure::new(FailureKind::Verification, why));
        }
    }

    /// The agent's final answer, in the form that the user asked for.
    async fn answer(
        &self,
        runner: &mut dyn Runner,
        mut message: Option<Message>,
    ) -> Result<String, Failure> {
        let mut retries = 0;
        loop {
            // Neither the CLI nor the checks may see settings that the other wrote.
            self.reset_cli_settings()?;
            let answer = runner.turn(message, self).await?;
            self.reset_cli_settings()?;
            if let Some(Err(why)) =
                self.spec.answer_check.as_ref().map(|answer_check| answer_check(&answer))
            {
                if retries == MAX_SCHEMA_RETRIES {
                    return Err(Failure::new(
                        FailureKind::Artifact,
                        format!("the phase did not deliver its result: {why}"),
                    ));
                }
                retries += 1;
                let text = format!(
                    "You are not done: {why}. Mend that, and then give your final answer again."
                );
                message = Some(Message { purpose: Purpose::Repair, text });
                continue;
            }
            let Some(schema) = &self.spec.output_schema else { return Ok(answer) };
            let why = match schema.check(&answer) {
                Ok(json) => return Ok(json),
                Err(why) if retries < MAX_SCHEMA_RETRIES => why,
                Err(why) => {
                    return Err(Failure::new(
                        FailureKind::OutputSchema,
                        format!("the final answer does not fit the output schema: {why}"),
                    ));
                }
            };
            retries += 1;
            let text = format!(
                "Your final answer does not fit the schema: {why}. Give it again, as nothing but JSON."
            );
            message = Some(Message { purpose: Purpose::SchemaRetry, text });
        }
    }

    async fn protection(&self) -> Result<Option<Protection>, Failure> {
        let patterns = &self.spec.protected;
        if patterns.is_empty() {
            return Ok(None);
        }
        let tracked = self.changes.lock().await.snapshots.tracked_but_ignored().await;
        let protection = Protection::begin(patterns, tracked, &self.spec.folder.baseline()).await;
        let protection = protection.map_err(|error| {
            Failure::new(FailureKind::Io, format!("cannot record the protected files: {error}"))
        })?;
        for glob in protection.idle_globs() {
            self.recorder.warn(format!("--protect {glob} matches no file yet"));
        }
        Ok(Some(protection))
    }

    async fn check(&self, protection: Option<&Protection>) -> Result<Round, Failure> {
        let checks = self.spec.options.settings.checks();
        let mut changes = self.changes.lock().await;

        if !checks.is_empty() {
            self.arm_guards().await;
            changes.before_checks().await;
        }
        let run = || Round::run(checks, protection, &self.services.shell, &self.recorder);
        // What will be committed must have passed every check, also those before one that changed it.
        let times =
            (checks.len() > 1 && self.spec.options.part_of.is_some()).then(|| changes.times());
        let mut round = run().await;
        if round.as_ref().is_ok_and(|round| round.failures().next().is_none())
            && times.is_some_and(|times| times != changes.times())
        {
            self.recorder
                .warn("a check changed the project's files, so all run once more".to_owned());
            round = run().await;
        }
        changes.after_checks().await;
        round
    }

    fn reset_cli_settings(&self) -> Result<(), Failure> {
        let Some(guard) = self.settings_guard.as_ref().filter(|_| self.guarded.initialized())
        else {
            return Ok(());
        };
        guard.restore(None).into_iter().for_each(|warning| self.recorder.warn(warning));
        guard.arm().map_err(|error| {
            Failure::new(FailureKind::Io, format!("cannot note the CLI's own settings: {error}"))
        })
    }

    async fn arm_guards(&self) {
        let arm = async || {
            if let Some(Err(error)) = self.settings_guard.as_ref().map(SettingsGuard::arm) {
                self.recorder
                    .warn(format!("changes to the CLI's own settings will not be undone: {error}"));
            }
            if self.spec.sandbox.mode == SandboxMode::Workspace
                && let Err(error) = self.git_guard.arm().await
            {
                self.recorder
                    .warn(format!("changes to git's hooks and config will not be undone: {error}"));
            }
        };
        self.guarded.get_or_init(arm).await;
    }

    async fn restore_guarded(&self, spare_after: Option<SystemTime>) {
        let of_settings = self.settings_guard.as_ref().and_then(|guard| guard.restore(spare_after));
        self.git_guard
            .restore(spare_after)
            .await
            .into_iter()
            .chain(of_settings)
            .for_each(|warning| self.recorder.warn(warning));
    }

    /// From the snapshot if there is one. Else as far as the file tools know, and then with `true`.
    async fn files_changed(&self, hurried: bool) -> (Vec<String>, bool) {
        let relative = |path: &String| {
            Some(Path::new(path).strip_prefix(&self.spec.workspace).ok()?.to_str()?.to_owned())
        };
        let mut written: BTreeSet<_> = self
            .recorder
            .with_ledger(|ledger| ledger.written.iter().filter_map(relative).collect());
        let mut changes = self.changes.lock().await;
        let limit = if hurried { HURRIED_SNAPSHOT } else { Duration::MAX };
        match timeout(limit, changes.close(&written)).await.unwrap_or_else(|late| Err(late.into()))
        {
            Ok(unseen) if !changes.is_unknown() => {
                if !unseen.is_empty() {
                    let paths = unseen.join(", ");
                    self.recorder.warn(format!("ignored files were written or removed, which files_changed and undo do not cover: {}", text::abridge(&paths, 500)));
                }
                return (changes.paths(), false);
            }
            Ok(_) => {}
            Err(error) => {
                self.recorder.warn(format!("files_changed may lack what commands changed: {error}"))
            }
        }
        written.extend(changes.paths());
        (written.into_iter().collect(), true)
    }
}

#[async_trait]
impl Host for Driver {
    fn record(&self, record: Record) -> Result<Record, Failure> {
        self.recorder.record(record)
    }

    fn show(&self, event: EventKind) {
        self.recorder.show(event);
    }

    fn allowance(&self) -> Allowance {
        let (limits, deadline) = (&self.spec.limits, self.deadline());
        self.recorder.with_ledger(|ledger| Allowance {
            exhausted: limits.exhausted(ledger),
            notice: limits.notice(ledger, deadline.saturating_duration_since(Instant::now())),
            deadline,
            iterations_left: limits.iterations_left(ledger),
            usd_limit: limits.usd.map(|usd| usd - limits.spent_before.cost_usd.unwrap_or(0.0)),
        })
    }

    async fn wait_for_reader(&self) {
        self.recorder.wait_for_reader().await;
    }

    async fn before_write(&self) {
        let take = async || {
            if let Err(error) = self.changes.lock().await.open().await {
                self.recorder
                    .warn(format!("no snapshot was taken, so this run cannot be undone: {error}"));
            }
        };
        tokio::join!(self.arm_guards(), self.snapshot_taken.get_or_init(take));
    }
}
