//! What items and jobs share: several runs under one deadline and one budget, in a throwaway
//! checkout whose files become commits. Knows no phase and no forge.

mod checkout;
pub(crate) mod commit_text;
mod events;
mod template;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub(crate) use checkout::{Leftovers, Site};
pub(crate) use events::{Delivery, Reporter, Stage, TaskEvent, TaskEventKind};
pub(crate) use template::Recipe;

use crate::config::{Check, Kind, Settings};
use crate::detect::Detected;
use crate::event::{EventKind, Failure, FailureKind, Outcome, Status, Usage, millis};
use crate::journal::{RunFolder, Store};
use crate::run::{Canceller, Limits, Origin, Request, Run, StartError, StartErrorKind};
use crate::workspace::Changes;
use crate::{run, text};

pub(crate) struct Series {
    pub(crate) recipe: Recipe,
    pub(crate) reporter: Reporter,
    /// Filled in as the work goes on.
    pub(crate) delivery: Delivery,
    canceller: Canceller,
    began: Instant,
    timeout: Duration,
    warned: BTreeSet<String>,
}

/// A run of a series that has started.
pub(crate) struct Step {
    run: Run,
    folder: RunFolder,
    request: Request,
}

impl Step {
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

impl Series {
    pub(crate) fn new(
        recipe: Recipe,
        settings: &Settings,
        reporter: Reporter,
        canceller: Canceller,
        branch: &str,
    ) -> Self {
        let (timeout, delivery) = (Limits::of(settings).timeout, Delivery::on(branch));
        Self {
            recipe,
            reporter,
            delivery,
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

    /// What the series has spent counts against the run's budget.
    pub(crate) async fn start(
        &mut self,
        mut request: Request,
        origin: Origin,
    ) -> Result<Step, Failure> {
        self.bounded(std::future::ready(Ok::<_, Failure>(()))).await?;
        request.deadline = Some((self.deadline(), self.timeout));
        request.spent_before = self.delivery.outcome.usage;
        request.options.part_of = match (&self.reporter.job_id, &self.reporter.item_id) {
            (Some(job), _) => Some(format!("job {job}")),
            (None, item) => item.as_ref().map(|item| format!("item {item}")),
        };
        let run = run::start(request.clone(), origin, self.canceller.child()).await?;
        self.reporter.secrets = self.reporter.secrets.and(&run.secrets);
        let folder = Store::of(&request.env).map_err(StartError::from)?.at(run.id());
        Ok(Step { run, folder, request })
    }

    /// Passes on the run's next event, and returns it.
    pub(crate) async fn follow(&mut self, step: &mut Step) -> Option<EventKind> {
        let event = step.run.next_event().await?;
        let is_news = match &event.kind {
            EventKind::Warning { message } => self.warned.insert(text::digest(message)),
            EventKind::RunStarted(started) if !step.request.options.checks_only => {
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
        self.delivery.mock |= agent == Kind::Mock.as_str();
        if !self.delivery.agents.contains(&agent) {
            self.delivery.agents.push(agent);
        }
    }

    /// Follows the run to its end, and adds what it spent. `leftovers` gains what its checks made.
    pub(crate) async fn finish(&mut self, mut step: Step, leftovers: &mut Leftovers) -> Outcome {
        while self.follow(&mut step).await.is_some() {}
        let outcome = step.run.wait().await;
        self.spend(outcome.usage, outcome.iterations);
        if let Ok(changes) = Changes::load(&step.folder, &step.request.cwd, &step.request.env) {
            leftovers.retain(|path| !changes.includes(path));
            leftovers.extend(changes.left_by_checks().iter().cloned());
        }
        outcome
    }

    pub(crate) fn spend(&mut self, usage: Usage, iterations: u64) {
        let total = &mut self.delivery.outcome;
        total.iterations = total.iterations.saturating_add(iterations);
        total.usage = total.usage.plus(usage);
    }

    /// Runs commands as `like` would run its checks, with no agent. Only if they are `shown` do
    /// they become events.
    pub(crate) async fn check(
        &mut self,
        like: &Request,
        checks: Vec<Check>,
        shown: bool,
    ) -> Result<Outcome, Failure> {
        let mut request = like.clone().without_agent();
        request.options.settings.verify.checks = Some(checks);
        request.options.settings.verify.protect = None;
        let mut step = self.start(request, Origin::New("run the checks".to_owned())).await?;
        while let Some(event) = step.run.next_event().await {
            if shown
                && matches!(
                    event.kind,
                    EventKind::CheckStarted { .. } | EventKind::CheckFinished(_)
                )
            {
                self.reporter.send(TaskEventKind::OfRun(event.kind), None, event.ts).await;
            }
        }
        let outcome = step.run.wait().await;
        let _ = step.folder.remove();
        match outcome.error {
            Some(failure) if failure.kind != FailureKind::Verification => Err(failure),
            _ => Ok(outcome),
        }
    }

    /// Runs the set-up commands of the chosen environment in `site`, and returns what they left.
    pub(crate) async fn set_up(
        &mut self,
        like: &Request,
        site: &Site<'_>,
        shown: bool,
    ) -> Result<Leftovers, Failure> {
        let named = self
            .recipe
            .environment
            .as_ref()
            .and_then(|name| like.options.settings.environments.get(name));
        let Some(commands) =
            named.map(|named| &named.setup).filter(|commands| !commands.is_empty())
        else {
            return Ok(Leftovers::new());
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
        self.bounded(site.untracked()).await
    }

    /// The checks for work in `site`: the configured or detected ones, and the pre-commit hook.
    pub(crate) async fn checks_for(&mut self, like: &Request, site: &Site<'_>) -> Vec<Check> {
        let configured = like.options.settings.checks();
        let auto = [Check::Command(run::AUTO.to_owned())];
        let Detected { mut checks, skipped } =
            run::expand_auto(if configured.is_empty() { &auto } else { configured }, site.path());
        self.delivery.skipped_checks = skipped;
        checks.extend(site.repository.pre_commit_check(site.path()).await);
        checks
    }

    /// The last word, once the ending is known.
    pub(crate) fn conclude(&mut self, ending: Result<Status, Failure>) -> Delivery {
        self.delivery.end(ending);
        let outcome = &mut self.delivery.outcome;
        outcome.duration_ms = millis(self.began.elapsed());
        if outcome.status == Status::Cancelled {
            outcome.exit_code = self.canceller.exit_code().unwrap_or(outcome.exit_code);
        }
        self.reporter.secrets.mask_all(self.delivery.clone())
    }
}
