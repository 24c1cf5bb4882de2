//! What items and jobs share: several runs under one deadline and one budget, in a throwaway
//! checkout whose files become commits. Knows no phase and no forge.

mod checkout;
pub(crate) mod commit_text;
mod events;
mod template;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub(crate) use checkout::{Checkout, GeneratedFiles};
pub(crate) use events::{Reporter, Stage, TaskEvent, TaskEventKind, TaskOutcome};
pub(crate) use template::RunTemplate;

use crate::config::{Check, Kind, Settings};
use crate::detect::Detected;
use crate::event::{EventKind, Failure, FailureKind, Outcome, Status, Usage, millis};
use crate::journal::{RunFolder, Store};
use crate::run::{Canceller, Limits, Run, RunRequest, RunStart, StartError, StartErrorKind};
use crate::workspace::Changes;
use crate::{run, text};

pub(crate) struct RunGroup {
    pub(crate) template: RunTemplate,
    pub(crate) reporter: Reporter,
    /// Filled in as the work goes on.
    pub(crate) task_outcome: TaskOutcome,
    canceller: Canceller,
    began: Instant,
    timeout: Duration,
    warned: BTreeSet<String>,
}

/// A run of a group that has started.
pub(crate) struct StartedRun {
    run: Run,
    folder: RunFolder,
    request: RunRequest,
}

impl StartedRun {
    pub(crate) fn id(&self) -> &str {
        self.run.id()
    }
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        let kind = match error.kind {
            StartErrorKind::Journal => FailureKind::Io,
            _ => FailureKind::Config,
        };
        Self::new(kind, error.message)
    }
}

impl RunGroup {
    pub(crate) fn new(
        template: RunTemplate,
        settings: &Settings,
        reporter: Reporter,
        canceller: Canceller,
        branch: &str,
    ) -> Self {
        let (timeout, task_outcome) = (Limits::of(settings).timeout, TaskOutcome::on(branch));
        Self {
            template,
            reporter,
            task_outcome,
            canceller,
            began: Instant::now(),
            timeout,
            warned: BTreeSet::new(),
        }
    }

    /// For settings that could not be read at the start.
    pub(crate) fn limit_by(&mut self, settings: &Settings) {
        self.timeout = Limits::of(settings).timeout;
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.began + self.timeout
    }

    /// `work`, unless the deadline or a cancellation comes first.
    pub(crate) async fn bounded<T, E: Into<Failure>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = self.canceller.cancelled() => Err(Failure::cancelled()),
            () = sleep_until(self.deadline()) => Err(Failure::timed_out(self.timeout)),
            done = work => done.map_err(Into::into),
        }
    }

    /// What the group has spent counts against the run's budget.
    pub(crate) async fn start(
        &mut self,
        mut request: RunRequest,
        origin: RunStart,
    ) -> Result<StartedRun, Failure> {
        self.bounded(std::future::ready(Ok::<_, Failure>(()))).await?;
        request.deadline = Some((self.deadline(), self.timeout));
        request.spent_before = self.task_outcome.outcome.usage;
        request.options.part_of = match (&self.reporter.job_id, &self.reporter.item_id) {
            (Some(job), _) => Some(format!("job {job}")),
            (None, item) => item.as_ref().map(|item| format!("item {item}")),
        };
        let run = run::start(request.clone(), origin, self.canceller.child()).await?;
        self.reporter.secrets = self.reporter.secrets.and(&run.secrets);
        let folder = Store::of(&request.env).map_err(StartError::from)?.at(run.id());
        Ok(StartedRun { run, folder, request })
    }

    /// Passes on the run's next event, and returns it.
    pub(crate) async fn follow(&mut self, started_run: &mut StartedRun) -> Option<EventKind> {
        let event = started_run.run.next_event().await?;
        let is_news = match &event.kind {
            EventKind::Warning { message } => self.warned.insert(text::digest(message)),
            EventKind::RunStarted(started) if !started_run.request.options.checks_only => {
                let model = started
                    .model
                    .as_ref()
                    .filter(|_| started.provider.as_deref() != Some("script"));
                self.note_agent(match (model, &started.provider) {
                    (Some(model), _) => format!("{} ({model})", started.agent),
                    (None, Some(_)) => format!("{} (scripted replies)", started.agent),
                    (None, None) => started.agent.clone(),
                });
                true
            }
            _ => true,
        };
        if is_news {
            self.reporter
                .send(TaskEventKind::OfRun(event.kind.clone()), Some(event.run_id), event.ts)
                .await;
        }
        Some(event.kind)
    }

    pub(crate) fn note_agent(&mut self, agent: String) {
        self.task_outcome.mock |= agent == Kind::Mock.as_str();
        if !self.task_outcome.agents.contains(&agent) {
            self.task_outcome.agents.push(agent);
        }
    }

    /// Follows the run to its end, and adds what it spent. `generated_files` gains what its checks made.
    pub(crate) async fn finish(
        &mut self,
        mut started_run: StartedRun,
        generated_files: &mut GeneratedFiles,
    ) -> Outcome {
        while self.follow(&mut started_run).await.is_some() {}
        let outcome = started_run.run.wait().await;
        self.spend(outcome.usage, outcome.iterations);
        if let Ok(changes) =
            Changes::load(&started_run.folder, &started_run.request.cwd, &started_run.request.env)
        {
            generated_files.retain(|path| !changes.includes(path));
            generated_files.extend(changes.left_by_checks().iter().cloned());
        }
        outcome
    }

    pub(crate) fn spend(&mut self, usage: Usage, iterations: u64) {
        let total = &mut self.task_outcome.outcome;
        total.iterations = total.iterations.saturating_add(iterations);
        total.usage = total.usage.plus(usage);
    }

    /// Runs commands as `like` would run its checks, with no agent. Only if they are `shown` do
    /// they become events.
    pub(crate) async fn check(
        &mut self,
        like: &RunRequest,
        checks: Vec<Check>,
        shown: bool,
    ) -> Result<Outcome, Failure> {
        let mut request = like.clone().without_agent();
        request.options.settings.verify.checks = Some(checks);
        request.options.settings.verify.protect = None;
        let mut started_run =
            self.start(request, RunStart::New("run the checks".to_owned())).await?;
        while let Some(event) = started_run.run.next_event().await {
            if shown
                && matches!(
                    event.kind,
                    EventKind::CheckStarted { .. } | EventKind::CheckFinished(_)
                )
            {
                self.reporter.send(TaskEventKind::OfRun(event.kind), None, event.ts).await;
            }
        }
        let outcome = started_run.run.wait().await;
        let _ = started_run.folder.remove();
        match outcome.error {
            Some(failure) if failure.kind != FailureKind::Verification => Err(failure),
            _ => Ok(outcome),
        }
    }

    /// Runs the set-up commands of the chosen environment in `checkout`, and returns what they left.
    pub(crate) async fn set_up(
        &mut self,
        like: &RunRequest,
        checkout: &Checkout<'_>,
        shown: bool,
    ) -> Result<GeneratedFiles, Failure> {
        let named = self
            .template
            .environment
            .as_ref()
            .and_then(|name| like.options.settings.environments.get(name));
        let Some(commands) =
            named.map(|named| &named.setup).filter(|commands| !commands.is_empty())
        else {
            return Ok(GeneratedFiles::new());
        };
        for command in commands {
            let name = Some(format!("setup: {command}"));
            let check = Check::Named { name, command: command.clone(), timeout_seconds: None };
            if let Some(failed) = self
                .check(like, vec![check], shown)
                .await?
                .checks
                .iter()
                .find(|check| !check.passed)
            {
                let said = text::tail(failed.output.trim(), 1000);
                return Err(Failure::new(
                    FailureKind::Setup,
                    format!("the set-up command `{command}` failed: {said}"),
                ));
            }
        }
        self.bounded(checkout.untracked()).await
    }

    /// The checks for work in `checkout`: the configured or detected ones, and the pre-commit hook.
    pub(crate) async fn checks_for(
        &mut self,
        like: &RunRequest,
        checkout: &Checkout<'_>,
    ) -> Vec<Check> {
        let configured = like.options.settings.checks();
        let auto = [Check::Command(run::AUTO.to_owned())];
        let Detected { mut checks, skipped } = run::expand_auto(
            if configured.is_empty() { &auto } else { configured },
            checkout.path(),
        );
        self.task_outcome.skipped_checks = skipped;
        checks.extend(checkout.repository.pre_commit_check(checkout.path()).await);
        checks
    }

    /// The last word, once the ending is known.
    pub(crate) fn conclude(&mut self, ending: Result<Status, Failure>) -> TaskOutcome {
        self.task_outcome.end(ending);
        let outcome = &mut self.task_outcome.outcome;
        outcome.duration_ms = millis(self.began.elapsed());
        if outcome.status == Status::Cancelled {
            outcome.exit_code = self.canceller.exit_code().unwrap_or(outcome.exit_code);
        }
        self.reporter.secrets.mask_all(self.task_outcome.clone())
    }
}
