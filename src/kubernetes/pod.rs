//! What a session's Pod does: it runs the job, and keeps its own session up to date.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::sync::watch;

use super::api::{self, ApiError, ask, connect, persist};
use super::diagnosis::{cancelled, timed_out};
use super::objects::{HIDDEN_VARIABLE, POD_VARIABLE, SECRET_PREFIX};
use super::resource::{AgenticSession, Mode};
use super::status::{KeptPatch, Phase, SessionStatus, Time, Work};
use crate::config::Settings;
use crate::event::{EventKind, Failure, FailureKind, Usage};
use crate::jobs::{Lease, Local, Order, Report};
use crate::run::{Canceller, StartError};
use crate::text;
use crate::workflow::{RunTemplate, TaskEvent, TaskEventKind, TaskOutcome};

pub(super) const PATCH_KEY: &str = "patch";
pub(super) const OUTCOME_KEY: &str = "outcome.json";
/// A ConfigMap holds 1 MiB, of which the config and the outcome take some.
const MAX_PATCH: usize = 900 * 1024;
/// In the outcome: the bytes of one text, and of all the changed files' paths.
const MAX_TEXT: usize = 16_000;
const MAX_PATHS: usize = 40_000;
const HEARTBEAT: Duration = Duration::from_secs(20);
/// How long the cluster may be away when the Pod cannot go on without it.
const PATIENCE: Duration = Duration::from_secs(120);

/// The session that this Pod has claimed.
struct Claim {
    client: Client,
    sessions: Api<AgenticSession>,
    session: AgenticSession,
    timeout: Duration,
}

/// Starts the job of the session `name`, and returns its events, numbered.
pub(crate) async fn work(
    name: &str,
    mut template: RunTemplate,
    canceller: Canceller,
) -> Result<Receiver<TaskEvent>, StartError> {
    let Some(pod) = template.input.env.get(POD_VARIABLE).map(str::to_owned) else {
        return Err(StartError::usage("--session is for the Pods that `reckon operator` makes"));
    };
    guard_secrets(&mut template);
    let config = template.config(None, None)?.settings;
    let client = connect().await.map_err(StartError::usage)?;
    let sessions = Api::default_namespaced(client.clone());
    // The rights of a new ServiceAccount take a moment to hold.
    let claimed = persist(PATIENCE, |_| true, || claim(&sessions, name, &pod)).await;
    let session = claimed
        .map_err(|error| StartError::usage(format!("cannot use the session {name}: {error}")))?
        .ok_or_else(|| {
            StartError::usage(format!("the session {name} has ended, or is another Pod's"))
        })?;

    let redis = template.input.env.get("RECKON_REDIS_URL").map(str::to_owned);
    let local = Local::new(template, redis)?;
    let timeout = session.spec.timeout_under(&config);
    let claim = Arc::new(Claim { client, sessions, session, timeout });
    let reports = local.run(claim.order(&config), claim.clone(), canceller.clone());
    let (listener, events) = mpsc::channel(16);
    tokio::spawn(async move { claim.attend(reports, &canceller, listener).await });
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

/// Kubernetes may start a Job's Pod twice. The first to write its name does the work.
async fn claim(
    sessions: &Api<AgenticSession>,
    name: &str,
    pod: &str,
) -> Result<Option<AgenticSession>, ApiError> {
    let Some(session) = ask(sessions.get_opt(name)).await? else { return Ok(None) };
    let mut status = session.standing();
    if status.phase.is_final()
        || session.spec.cancel
        || status.pod.get_or_insert(pod.to_owned()) != pod
    {
        return Ok(None);
    }
    status.last_heartbeat_time = Some(Time::now());
    status.enter(Phase::Running);
    status.save(sessions, &session).await?;
    Ok(Some(session))
}

impl Claim {
    fn order(&self, config: &Settings) -> Order {
        let (spec, task) = (self.session.spec.clone(), self.session.spec.task.clone());
        // At its deadline the Job deletes the Pod, so the job must end in time to save its outcome.
        let margin = (self.timeout / 10).clamp(Duration::from_secs(5), Duration::from_secs(60));
        let spent = self.session.standing().start_time.map(|time| time.age()).unwrap_or_default();
        let left = self.timeout.saturating_sub(spent + margin).as_secs().max(1);
        Order {
            id: task.as_ref().map_or_else(|| self.session.own_id(), |task| task.id.clone()),
            attempt: task.as_ref().map_or(1, |task| task.attempt),
            project: self.session.namespace().unwrap_or_default(),
            settings: Settings { timeout_seconds: Some(left), ..spec.settings_under(config) },
            prompt: spec.prompt,
            repo: spec.repo,
            name: spec.name,
            phased: spec.phased,
            draft: spec.draft,
            push: spec.mode == Mode::Background,
            environment: spec.environment,
            forge_is_named: false,
            creator: spec.creator,
            link: task.and_then(|task| task.link),
        }
    }

    /// Why `now`, the session as the cluster has it, wants no more work from this Pod.
    fn objection(&self, now: Option<&AgenticSession>) -> Option<&'static str> {
        match now.filter(|now| {
            now.uid() == self.session.uid() && now.metadata.deletion_timestamp.is_none()
        }) {
            None => Some("its session was deleted"),
            Some(now) if now.spec.cancel => Some("it was cancelled"),
            Some(now) => now.standing().phase.is_final().then_some("its session has ended"),
        }
    }

    async fn fetch(&self) -> Result<AgenticSession, ApiError> {
        ask(self.sessions.get(&self.session.name_any())).await
    }

    async fn update(&self, change: impl Fn(&mut SessionStatus)) -> Result<(), ApiError> {
        let session = self.fetch().await?;
        let mut status = session.standing();
        change(&mut status);
        status.last_heartbeat_time = Some(Time::now());
        status.save(&self.sessions, &session).await
    }

    /// Apart from the job, so that an outage of the cluster's API does not hold that up.
    async fn report_progress(&self, mut work: watch::Receiver<Work>) -> ! {
        loop {
            let _ = tokio::time::timeout(HEARTBEAT, work.changed()).await;
            let change = |status: &mut SessionStatus| {
                if !status.phase.is_final() {
                    status.work = work.borrow().clone();
                }
            };
            let _ = persist(HEARTBEAT, ApiError::may_pass, || self.update(change)).await;
        }
    }

    async fn obey(&self, canceller: &Canceller) -> ! {
        let mut changes = api::watch(&self.sessions, &self.session.name_any());
        while changes.next().await.is_some_and(|now| self.objection(now.as_ref()).is_none()) {}
        canceller.cancel();
        std::future::pending().await
    }

    async fn attend(
        &self,
        mut reports: Receiver<Report>,
        canceller: &Canceller,
        listener: Sender<TaskEvent>,
    ) {
        let (work, mut spent) = (watch::Sender::new(Work::default()), Usage::default());
        let (mut patch, mut patch_size, mut number) = (Vec::new(), 0, 0);
        let mut numbered = |event| {
            number += 1;
            TaskEvent { seq: Some(number), ..event }
        };
        let gather = async {
            while let Some(report) = reports.recv().await {
                match report {
                    Report::Patch { bytes, .. } => {
                        patch_size += bytes.len();
                        patch.extend(bytes.into_iter().filter(|_| patch_size <= MAX_PATCH));
                    }
                    Report::Event(event) => {
                        if let TaskEventKind::JobFinished(task_outcome) = event.kind {
                            return *task_outcome;
                        }
                        work.send_if_modified(|work| work.apply(&event.kind, &mut spent));
                        let _ = listener.send(numbered(*event)).await;
                    }
                }
            }
            TaskOutcome::failed(Failure::crashed())
        };
        let mut task_outcome = tokio::select! {
            task_outcome = gather => task_outcome,
            never = self.report_progress(work.subscribe()) => never,
            never = self.obey(canceller) => never,
        };
        let (id, work) = (self.order(&Settings::default()).id, work.borrow().clone());
        self.explain(&mut task_outcome).await;
        let notes = self.deliver(&mut task_outcome, work, patch, patch_size).await;
        let warnings =
            notes.into_iter().map(|message| TaskEventKind::OfRun(EventKind::Warning { message }));
        for kind in warnings.chain([TaskEventKind::JobFinished(Box::new(task_outcome))]) {
            let _ = listener.send(numbered(TaskEvent::of_job(&id, kind))).await;
        }
    }

    /// Puts the ending in the session's terms: a signal to a Pod is not a person's cancellation.
    async fn explain(&self, task_outcome: &mut TaskOutcome) {
        let failure = match task_outcome.outcome.error.as_ref().map(|failure| failure.kind) {
            Some(FailureKind::Timeout) => timed_out(self.timeout),
            Some(FailureKind::Cancelled | FailureKind::Fenced)
                if self.fetch().await.is_ok_and(|now| now.spec.cancel) =>
            {
                cancelled()
            }
            Some(FailureKind::Cancelled) => Failure::new(
                FailureKind::Interrupted,
                "the Pod was told to stop: it was evicted or deleted, or its node is shutting down",
            ),
            _ => return,
        };
        task_outcome.end(Err(failure));
    }

    /// Saves the patch and the outcome, and then ends the session. Returns what went wrong.
    async fn deliver(
        &self,
        task_outcome: &mut TaskOutcome,
        work: Work,
        patch: Vec<u8>,
        size: usize,
    ) -> Vec<String> {
        let has_patch = !task_outcome.outcome.files_changed.is_empty();
        let mut lost = (has_patch && (size == 0 || size > MAX_PATCH)).then(|| {
            format!(
                "the patch is too large for a ConfigMap, which takes {} KiB of it",
                MAX_PATCH / 1024
            )
        });
        self.note_loss(task_outcome, lost.as_deref());
        let content =
            Patch::Merge(result(task_outcome, Some(patch).filter(|_| has_patch && lost.is_none())));
        let (maps, name) =
            (Api::<ConfigMap>::default_namespaced(self.client.clone()), self.session.child_name());
        let options = PatchParams::default();
        if let Err(error) =
            persist(PATIENCE, ApiError::may_pass, || ask(maps.patch(&name, &options, &content)))
                .await
        {
            lost = has_patch.then(|| format!("the patch could not be stored: {error}"));
            self.note_loss(task_outcome, lost.as_deref());
        }
        let kept = has_patch.then(|| KeptPatch {
            bytes: size as u64,
            config_map: lost.is_none().then_some(name),
            lost: lost.clone(),
        });
        let end = |status: &mut SessionStatus| {
            if !status.phase.is_final() {
                status.work = work.clone();
            }
            status.patch.clone_from(&kept);
            status.conclude(task_outcome);
        };
        let unsaved = persist(PATIENCE, ApiError::may_pass, || self.update(end)).await.err();
        lost.into_iter()
            .chain(
                unsaved.map(|error| format!("the session could not be told the outcome: {error}")),
            )
            .collect()
    }

    /// Work that was not pushed and has no patch is gone, which is no success.
    fn note_loss(&self, task_outcome: &mut TaskOutcome, why: Option<&str>) {
        if let Some(why) =
            why.filter(|_| !task_outcome.pushed && task_outcome.outcome.error.is_none())
        {
            task_outcome.end(Err(Failure::new(
                FailureKind::Io,
                format!("{why}; use the mode `background`, which pushes"),
            )));
        }
    }
}

/// What the Pod adds to its ConfigMap.
fn result(task_outcome: &TaskOutcome, patch: Option<Vec<u8>>) -> ConfigMap {
    let mut brief = text::rewrite_strings(task_outcome.clone(), &|text| {
        (text.len() > MAX_TEXT).then(|| text::abridge(text, MAX_TEXT).into_owned())
    });
    let mut size = 0;
    brief.outcome.files_changed.retain(|path| {
        size += path.len();
        size <= MAX_PATHS
    });
    brief
        .outcome
        .checks
        .iter_mut()
        .for_each(|check| check.output = text::abridge(&check.output, 1000).into_owned());
    let mut map = ConfigMap::default();
    let data = map.data.insert(
        [(OUTCOME_KEY.to_owned(), serde_json::to_string(&brief).unwrap_or_default())].into(),
    );
    match patch.map(String::from_utf8) {
        Some(Ok(patch)) => drop(data.insert(PATCH_KEY.to_owned(), patch)),
        Some(Err(other)) => {
            map.binary_data = Some([(PATCH_KEY.to_owned(), ByteString(other.into_bytes()))].into())
        }
        None => {}
    }
    map
}

#[async_trait]
impl Lease for Claim {
    async fn may_publish(&self) -> Result<(), String> {
        let now = persist(PATIENCE, ApiError::may_pass, || self.fetch())
            .await
            .map_err(|error| error.to_string())?;
        self.objection(Some(&now)).map_or(Ok(()), |why| Err(why.to_owned()))
    }
}
