//! What a session's Pod does: it runs the job, and keeps its own session up to date.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::sync::watch;

use super::access;
use super::claim::{Claim, PATIENCE};
use super::objects::{HIDDEN_VARIABLE, POD_VARIABLE, SECRET_PREFIX};
use super::result_map::{self, MAX_PATCH};
use super::status::{KeptPatch, SessionStatus, Work};
use crate::event::{EventKind, Failure, FailureKind, Usage};
use crate::jobs::{Local, Report};
use crate::run::{Canceller, StartError};
use crate::workflow::{RunTemplate, TaskEvent, TaskEventKind, TaskOutcome};

const HEARTBEAT: Duration = Duration::from_secs(20);

/// Starts the job of the session `name`, and returns its events, numbered.
pub(crate) async fn work(
    name: &str,
    mut template: RunTemplate,
    canceller: Canceller,
) -> Result<Receiver<TaskEvent>, StartError> {
    let Some(pod) = template.input.env.get(POD_VARIABLE).map(str::to_owned) else {
        return Err(StartError::usage(
            "a session runs only in the Pod that `reckon operator` makes",
        ));
    };
    guard_secrets(&mut template);
    let config = template.config(None, None)?.settings;
    let client = access::connect().await?;
    let claim = Arc::new(Claim::take(client, name, &pod, &config).await?);

    let redis = template.input.env.get("RECKON_REDIS_URL").map(str::to_owned);
    let local = Local::new(template, redis)?;
    let order = claim.order(&config);
    let (sender, events) = mpsc::channel(16);
    let log = NumberedLog { job_id: order.id.clone(), last: 0, sender };
    let reports = local.run(order, claim.clone(), canceller.clone());
    tokio::spawn(async move { follow_job(&claim, reports, &canceller, log).await });
    Ok(events)
}

/// Gives the Secrets' variables their own names, and keeps all of the Secrets from commands.
fn guard_secrets(template: &mut RunTemplate) {
    let given = template.input.env.texts().filter_map(|(name, value)| {
        Some((
            name.strip_prefix(SECRET_PREFIX)?.to_owned(),
            value.trim_end_matches(['\r', '\n']).to_owned(),
        ))
    });
    let given: Vec<_> = given.collect();
    template.input.env = template.input.env.filtered(|name| !name.starts_with(SECRET_PREFIX));
    template.isolation.secret_variables.extend(given.iter().map(|(name, _)| name.clone()));
    template.input.env.extend(given);
    let mounts =
        template.input.env.get(HIDDEN_VARIABLE).into_iter().flat_map(|list| list.split(':'));
    template.isolation.hidden.extend(mounts.map(PathBuf::from));
}

/// Numbers the job's events, so that a server can read the Pod's log twice and store it once.
struct NumberedLog {
    job_id: String,
    last: u64,
    sender: Sender<TaskEvent>,
}

impl NumberedLog {
    async fn pass_on(&mut self, event: TaskEvent) {
        self.last += 1;
        let _ = self.sender.send(TaskEvent { seq: Some(self.last), ..event }).await;
    }

    async fn add(&mut self, kind: TaskEventKind) {
        let event = TaskEvent::of_job(&self.job_id, kind);
        self.pass_on(event).await;
    }
}

/// The job's patch, as its pieces come.
#[derive(Default)]
struct GatheredPatch {
    /// Incomplete if `size` has passed `MAX_PATCH`.
    bytes: Vec<u8>,
    size: usize,
}

impl GatheredPatch {
    fn add(&mut self, piece: &[u8]) {
        self.size += piece.len();
        if self.size <= MAX_PATCH {
            self.bytes.extend_from_slice(piece);
        }
    }

    /// A job sends no piece at all of a patch that passes its own limit.
    fn is_whole(&self) -> bool {
        (1..=MAX_PATCH).contains(&self.size)
    }
}

/// Follows the job to its end, and then ends the session.
async fn follow_job(
    claim: &Claim,
    reports: Receiver<Report>,
    canceller: &Canceller,
    mut log: NumberedLog,
) {
    let work = watch::Sender::new(Work::default());
    let mut patch = GatheredPatch::default();
    let mut task_outcome = tokio::select! {
        task_outcome = read_reports(reports, &work, &mut patch, &mut log) => task_outcome,
        never = report_progress(claim, work.subscribe()) => never,
        never = cancel_when_lost(claim, canceller) => never,
    };
    let work = work.borrow().clone();
    claim.explain(&mut task_outcome).await;
    for message in deliver(claim, &mut task_outcome, work, patch).await {
        log.add(TaskEventKind::OfRun(EventKind::Warning { message })).await;
    }
    log.add(TaskEventKind::JobFinished(Box::new(task_outcome))).await;
}

/// Takes in every report up to the last, and returns the outcome from that.
async fn read_reports(
    mut reports: Receiver<Report>,
    work: &watch::Sender<Work>,
    patch: &mut GatheredPatch,
    log: &mut NumberedLog,
) -> TaskOutcome {
    let mut spent = Usage::default();
    while let Some(report) = reports.recv().await {
        match report {
            Report::Patch(piece) if piece.side.is_none() => patch.add(&piece.bytes),
            Report::Patch(_) => {}
            Report::Event(event) => {
                if let TaskEventKind::JobFinished(task_outcome) = event.kind {
                    return *task_outcome;
                }
                work.send_if_modified(|work| work.apply(&event.kind, &mut spent));
                log.pass_on(*event).await;
            }
        }
    }
    TaskOutcome::failed(Failure::crashed())
}

/// Writes the status at each milestone and heartbeat. It runs beside the job, so that an outage of
/// the cluster's API does not hold the job up.
async fn report_progress(claim: &Claim, mut work: watch::Receiver<Work>) -> ! {
    loop {
        let _ = tokio::time::timeout(HEARTBEAT, work.changed()).await;
        let change = |status: &mut SessionStatus| {
            if !status.phase.is_final() {
                status.work = work.borrow().clone();
            }
        };
        let _ = claim.update(HEARTBEAT, change).await;
    }
}

async fn cancel_when_lost(claim: &Claim, canceller: &Canceller) -> ! {
    claim.lost().await;
    canceller.cancel();
    std::future::pending().await
}

/// Saves the patch and the outcome, and then ends the session. Returns a warning for each thing
/// that went wrong.
async fn deliver(
    claim: &Claim,
    task_outcome: &mut TaskOutcome,
    work: Work,
    patch: GatheredPatch,
) -> Vec<String> {
    let mut warnings = lose_other_work(task_outcome);
    let kept = store_result(claim, task_outcome, patch).await;
    let end = |status: &mut SessionStatus| {
        if !status.phase.is_final() {
            status.work = work.clone();
        }
        status.patch.clone_from(&kept);
        status.conclude(task_outcome);
    };
    let ended = claim.update(PATIENCE, end).await;
    warnings.extend(kept.and_then(|kept| kept.lost));
    if let Err(error) = ended {
        warnings.push(format!("the session could not be told the outcome: {error}"));
    }
    warnings
}

/// Takes out of the outcome what ends with the Pod, and returns a warning for each such thing.
fn lose_other_work(task_outcome: &mut TaskOutcome) -> Vec<String> {
    let mut lost = Vec::new();
    for side in std::mem::take(&mut task_outcome.side_patches) {
        lost.push(format!("the work in {} ({})", side.source, side.name));
    }
    if let Some(folder) = task_outcome.rescued_files.take() {
        lost.push(format!("the work in {}", folder.display()));
    }
    let warning = |what| format!("{what} is lost with the Pod, of which only the patch is kept");
    lost.into_iter().map(warning).collect()
}

/// Fills the session's ConfigMap. Returns what became of the patch, if the job changed anything.
async fn store_result(
    claim: &Claim,
    task_outcome: &mut TaskOutcome,
    patch: GatheredPatch,
) -> Option<KeptPatch> {
    if task_outcome.outcome.files_changed.is_empty() {
        let _ = claim.store_result(result_map::write(task_outcome, None)).await;
        return None;
    }
    let mut kept = KeptPatch { bytes: patch.size as u64, config_map: None, lost: None };
    let bytes = if patch.is_whole() {
        Some(patch.bytes)
    } else {
        let limit = MAX_PATCH / 1024;
        let why = format!("the patch is too large for a ConfigMap, which takes {limit} KiB of it");
        lose_patch(&mut kept, task_outcome, why);
        None
    };
    match claim.store_result(result_map::write(task_outcome, bytes)).await {
        Ok(name) if kept.lost.is_none() => kept.config_map = Some(name),
        Ok(_) => {}
        Err(error) => {
            lose_patch(&mut kept, task_outcome, format!("the patch could not be stored: {error}"));
        }
    }
    Some(kept)
}

/// Work that was not pushed is gone with its patch, so the job is then no success.
fn lose_patch(kept: &mut KeptPatch, task_outcome: &mut TaskOutcome, why: String) {
    if !task_outcome.pushed && task_outcome.outcome.error.is_none() {
        let message = format!("{why}; use the mode `background`, which pushes");
        task_outcome.end(Err(Failure::new(FailureKind::Io, message)));
    }
    kept.lost = Some(why);
}
