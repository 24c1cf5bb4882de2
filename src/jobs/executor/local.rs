//! Runs orders in this process: for a server by default, for a worker, and for a Pod.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::usage_batch::UsageBatch;
use super::{Attempt, Executor, Lost, Order, Report};
use crate::advice::Front;
use crate::config::{ConfigError, DEFAULT_MAX_LOG_LINES, Settings, flags_tree, overlay};
use crate::event::{EventKind, Failure, FailureKind};
use crate::files::MIB;
use crate::jobs::log::{Admission, Cap};
use crate::jobs::store::{JobFolder, folder_name};
use crate::jobs::{JobSpec, Lease, Provenance, Remote};
use crate::journal::Store;
use crate::run::{Canceller, StartError};
use crate::text;
use crate::workflow::{RunTemplate, TaskEvent, TaskEventKind, TaskOutcome};

pub(crate) const MAX_PATCH: u64 = 64 * MIB;
const PATCH_PIECE: u64 = 256 * 1024;
/// Of one string in an event, such as a file that the agent writes.
const MAX_STRING: usize = 64 * 1024;
const MAX_FILES_NAMED: usize = 1000;

#[derive(Clone)]
pub(crate) struct Local {
    /// Its flags are this machine's own.
    template: RunTemplate,
    redis: Option<String>,
    /// Apart from the one that answers the network, which a busy job must not hold up.
    runtime: Handle,
}

impl Local {
    pub(crate) fn new(template: RunTemplate, redis: Option<String>) -> Result<Self, StartError> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("jobs")
            .enable_all()
            .build()
            .map_err(|error| StartError::usage(format!("cannot start a thread: {error}")))?;
        // It lasts as long as the process.
        Ok(Self { template, redis, runtime: Box::leak(Box::new(runtime)).handle().clone() })
    }

    pub(crate) fn with_flags(mut self, flags: Settings) -> Self {
        self.template.input.flags = flags;
        self
    }

    /// Starts the job. Its reports end with its outcome.
    pub(crate) fn run(
        &self,
        order: Order,
        lease: Arc<dyn Lease>,
        canceller: Canceller,
    ) -> Receiver<Report> {
        let (reports, received) = mpsc::channel(16);
        let local = self.clone();
        self.runtime.spawn(async move {
            let task_outcome = match local.start(&order, lease, canceller).await {
                Ok((events, limit)) => local.pass_on(events, limit, &reports).await,
                Err(error) => Some(TaskOutcome::failed(error.worded(Front::Service).into())),
            };
            conclude(
                &order.id,
                task_outcome.unwrap_or_else(|| TaskOutcome::failed(Failure::crashed())),
                &reports,
            )
            .await;
        });
        received
    }

    async fn start(
        &self,
        order: &Order,
        lease: Arc<dyn Lease>,
        canceller: Canceller,
    ) -> Result<(Receiver<TaskEvent>, usize), StartError> {
        let mut template = self.template.clone();
        template.input.front = Front::Service;
        template.input.flags = with_own(&order.settings, template.input.flags)?;
        template.environment = order.environment.clone().or(template.environment);
        template.forge_is_named |= order.forge_is_named;
        let limit = template.input.flags.max_log_lines.unwrap_or(DEFAULT_MAX_LOG_LINES);
        let spec = JobSpec {
            id: order.id.clone(),
            attempt: order.attempt,
            prompt: order.prompt.clone(),
            remote: Remote::parse(&order.repo, Path::new("/"), template.env())
                .map_err(StartError::usage)?,
            name: order.name.clone(),
            phased: order.phased,
            draft: order.draft,
            push: order.push,
            private_caches: true,
            redis: self.redis.clone(),
            provenance: Provenance {
                creator: order.creator.clone(),
                link: order.link.as_ref().and_then(|link| link.parse().ok()),
            },
        };
        Ok((crate::jobs::start(spec, template, lease, canceller).await?, limit))
    }

    /// Reports the job's events, up to `limit` of them, and returns its outcome.
    async fn pass_on(
        &self,
        mut events: Receiver<TaskEvent>,
        limit: usize,
        reports: &Sender<Report>,
    ) -> Option<TaskOutcome> {
        let mut cap = Cap::of(limit);
        let mut usage_batch = UsageBatch::default();
        let mut runs: Vec<String> = Vec::new();
        while let Some(mut event) = events.recv().await {
            match event.kind {
                TaskEventKind::JobFinished(task_outcome) => {
                    let store = Store::of(self.template.env()).ok()?;
                    // The server keeps the log, so the runs' journals can go.
                    for id in &runs {
                        let _ = store.at(id).remove();
                    }
                    return Some(*task_outcome);
                }
                TaskEventKind::OfRun(EventKind::TextDelta { .. }) => continue,
                TaskEventKind::OfRun(EventKind::RunStarted(_)) => runs.extend(event.run_id.clone()),
                TaskEventKind::OfRun(EventKind::RunFinished(ref mut outcome)) => {
                    outcome.files_changed.truncate(MAX_FILES_NAMED)
                }
                _ => {}
            }
            match cap.admit(matches!(event.kind, TaskEventKind::JobProgress { .. })) {
                Admission::Keep => {
                    let _ = reports.send(abridged(event)).await;
                    continue;
                }
                Admission::Notice(message) => {
                    let kind = TaskEventKind::OfRun(EventKind::Warning { message });
                    let _ = reports.send(abridged(TaskEvent { kind, ..event.clone() })).await;
                }
                Admission::Drop => {}
            }
            if let TaskEventKind::OfRun(EventKind::Usage { usage, .. }) = &mut event.kind
                && let Some(batch) = usage_batch.add(*usage)
            {
                *usage = batch;
                let _ = reports.send(abridged(event)).await;
            }
        }
        None
    }

    /// Removes what is kept of an attempt whose reports have all arrived.
    pub(crate) fn discard(&self, order: &Order) {
        if let Some(folder) = self.folder_of(order) {
            folder.discard();
        }
    }

    fn folder_of(&self, order: &Order) -> Option<JobFolder> {
        JobFolder::hold(
            &self.template.input.env.reckon_home().ok()?,
            &folder_name(&order.id, order.attempt),
        )
        .ok()
    }

    /// The end of an attempt that this machine had when it was killed, once that has been swept.
    fn recall(&self, order: &Order) -> Receiver<Report> {
        let stored = self.folder_of(order).and_then(|folder| folder.load_record()?.outcome);
        let mut task_outcome = stored
            .unwrap_or_else(|| TaskOutcome::failed(Failure::new(FailureKind::Interrupted, "")));
        if let Some(failure) = task_outcome
            .outcome
            .error
            .as_mut()
            .filter(|failure| failure.kind == FailureKind::Interrupted)
        {
            "the server was killed while the task ran; retry the task"
                .clone_into(&mut failure.message);
        }
        let (reports, received) = mpsc::channel(16);
        let id = order.id.clone();
        self.runtime.spawn(async move { conclude(&id, task_outcome, &reports).await });
        received
    }
}

/// A machine's `own` flags beat what is `ordered`, but raise no limit and drop no check.
fn with_own(ordered: &Settings, mut own: Settings) -> Result<Settings, ConfigError> {
    own.budget = own.budget.within(&ordered.budget);
    own.timeout_seconds = own.timeout_seconds.into_iter().chain(ordered.timeout_seconds).min();
    if let Some(checks) = &mut own.verify.checks {
        checks.splice(..0, ordered.checks().iter().cloned());
    }
    overlay(ordered, &flags_tree(&own, ordered))
}

fn abridged(event: TaskEvent) -> Report {
    let cut = |text: &str| {
        (text.len() > MAX_STRING).then(|| text::abridge(text, MAX_STRING).into_owned())
    };
    Report::Event(Box::new(text::rewrite_strings(event, &cut)))
}

/// Sends the patch, and then the outcome without the paths of this machine.
async fn conclude(id: &str, mut task_outcome: TaskOutcome, reports: &Sender<Report>) {
    let mut patch = task_outcome.patch.take().and_then(|path| std::fs::File::open(path).ok());
    if patch.take_if(|patch| patch.metadata().is_ok_and(|about| about.len() > MAX_PATCH)).is_some()
    {
        let message = format!(
            "the patch is larger than the limit of {} MiB, and is not kept",
            MAX_PATCH / MIB
        );
        let _ = reports.send(Report::warning(id, message)).await;
    }
    for offset in (0..MAX_PATCH).step_by(PATCH_PIECE as usize) {
        let mut bytes = Vec::new();
        let Some(Ok(1..)) =
            patch.as_ref().map(|patch| patch.take(PATCH_PIECE).read_to_end(&mut bytes))
        else {
            break;
        };
        let _ = reports.send(Report::Patch { offset, bytes }).await;
    }
    task_outcome.log = None;
    task_outcome.outcome.files_changed.truncate(MAX_FILES_NAMED);
    let _ = reports
        .send(abridged(TaskEvent::of_job(id, TaskEventKind::JobFinished(Box::new(task_outcome)))))
        .await;
}

#[async_trait]
impl Executor for Local {
    fn execute(
        &self,
        order: Order,
        attempt: Arc<dyn Attempt>,
    ) -> BoxFuture<'static, Result<(), Lost>> {
        let local = self.clone();
        let canceller = attempt.canceller().child();
        let mut reports = match attempt.reported_before() {
            Some(_) => self.recall(&order),
            None => self.run(order.clone(), attempt.clone(), canceller.clone()),
        };
        async move {
            let mut number = attempt.reported_before().unwrap_or(0);
            while let Some(report) = reports.recv().await {
                number += 1;
                let is_last = report.is_last();
                attempt
                    .take(number, report)
                    .await
                    .inspect_err(|_| canceller.cancel())
                    .map_err(Lost)?;
                if is_last {
                    local.discard(&order);
                    return Ok(());
                }
            }
            Err(Lost(Failure::crashed().message))
        }
        .boxed()
    }

    fn outlives_server(&self) -> bool {
        false
    }
}
