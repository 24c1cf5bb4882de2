//! Gives each session one Job, ends those whose Pod cannot, and removes old ones. It keeps no
//! state of its own, so it can be restarted at any moment, and two can run at once.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::api::{ApiError, ask, check_access, connect, need_some_access};
use super::diagnosis::{Diagnosis, age, cancelled, diagnose, has_ended, phase_of, timed_out};
use super::objects::{Blueprint, OURS, Objects, SESSION_ANNOTATION};
use super::resource::AgenticSession;
use super::status::{Phase, SessionStatus, Time};
use crate::event::{Failure, FailureKind};

const AT_ONCE: u16 = 16;
/// For what only time can change.
const LOOK_AGAIN: Duration = Duration::from_secs(30);
const TRY_AGAIN: Duration = Duration::from_secs(5);
/// How long a Pod may run on after its session has ended.
const WIND_DOWN: Duration = Duration::from_secs(25);
/// After this a Job is left to its own deadline, so that a restart need not ask about every old one.
const WATCH_OVER: Duration = Duration::from_mins(10);
/// A server removes its own sessions, and must find them after an outage.
const KEEP_FOR_A_SERVER: Duration = Duration::from_hours(30 * 24);

/// One session that cannot be read, such as a later version's, must not break the watch on all.
type Watched = DeserializeGuard<AgenticSession>;

pub(crate) enum Scope {
    /// The kubeconfig's namespace, or the Pod's.
    Own,
    Named(Vec<String>),
    All,
}

struct Operator {
    client: Client,
    blueprint: Blueprint,
    tell: fn(&str),
}

/// Until `stop`. An error means that it could not begin.
pub(crate) async fn operate(
    blueprint: Blueprint,
    scope: Scope,
    stop: &CancellationToken,
    tell: fn(&str),
) -> Result<(), String> {
    let client = connect().await?;
    let namespaces = match scope {
        Scope::Own => vec![Some(client.default_namespace().to_owned())],
        Scope::Named(names) => names.into_iter().map(Some).collect(),
        Scope::All => vec![None],
    };
    let operator = Arc::new(Operator { client, blueprint, tell });
    let mut checked = Vec::new();
    for namespace in namespaces.iter().map(Option::as_deref) {
        let name = namespace.unwrap_or("every namespace").to_owned();
        checked.push((name, check_access(&operator.api(namespace)).await));
    }
    let names = Vec::from_iter(checked.iter().map(|(name, _)| name.as_str())).join(", ");
    need_some_access(checked, tell)?;
    tell(&format!("watching {names}"));
    let loops = namespaces.iter().map(|namespace| operator.control(namespace.as_deref()));
    stop.run_until_cancelled(futures::future::join_all(loops)).await;
    Ok(())
}

impl Operator {
    fn api<K>(&self, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        let client = self.client.clone();
        match namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }

    fn beside<K>(&self, session: &AgenticSession) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        self.api(session.metadata.namespace.as_deref())
    }

    async fn control(self: &Arc<Self>, namespace: Option<&str>) {
        let ours = watcher::Config::default().labels(OURS);
        let session_of = |pod: PartialObjectMeta<Pod>| {
            Some(
                ObjectRef::new(pod.annotations().get(SESSION_ANNOTATION)?)
                    .within(&pod.namespace()?),
            )
        };
        Controller::new(self.api::<Watched>(namespace), watcher::Config::default())
            .owns(self.api::<PartialObjectMeta<Job>>(namespace), ours.clone())
            .watches(self.api(namespace), ours, session_of)
            .with_config(controller::Config::default().concurrency(AT_ONCE))
            .run(
                |session, operator| async move {
                    match &session.0 {
                        Ok(session) => operator.reconcile(session).await,
                        Err(why) => {
                            operator.report(
                                &*session,
                                &format!("cannot be read, and is left alone: {why}"),
                            );
                            Ok(Action::await_change())
                        }
                    }
                },
                |_, _, _| Action::requeue(TRY_AGAIN),
                Arc::clone(self),
            )
            .for_each(|result| {
                match result {
                    // The session has changed or gone, and that brings its own look.
                    Err(controller::Error::ReconcilerFailed(error, _))
                        if error.is(409) || error.is(404) => {}
                    Err(controller::Error::ReconcilerFailed(error, session)) => {
                        (self.tell)(&format!("{}: {error}", session.name))
                    }
                    Err(controller::Error::QueueError(error)) => {
                        let why = error.to_string();
                        // The rest says the same again, as a struct.
                        let why = why.split(" (Status {").next().unwrap_or_default();
                        (self.tell)(&format!("a watch failed, and is tried again: {why}"))
                    }
                    _ => {}
                }
                std::future::ready(())
            })
            .await;
    }

    async fn reconcile(&self, session: &AgenticSession) -> Result<Action, ApiError> {
        let mut status = session.standing();
        if session.metadata.deletion_timestamp.is_some() {
            return Ok(Action::await_change());
        }
        if status.phase.is_final() {
            return self.retire(session, status.completion_time.as_ref().map(Time::age)).await;
        }
        let finding = match self.job_of(session).await? {
            Some(job) => {
                note_job(&mut status, &job);
                let pod = self.pod_of(session).await?;
                match diagnose(session, &job, pod.as_ref()) {
                    Diagnosis::Waiting(why) if pod.is_none() => {
                        Diagnosis::Waiting(self.refusal_of_pod(&job).await.unwrap_or(why))
                    }
                    finding => finding,
                }
            }
            None if status.job.is_some() => Diagnosis::Ended(Failure::new(
                FailureKind::Interrupted,
                "the session's Job was deleted",
            )),
            None if session.spec.cancel => Diagnosis::Ended(cancelled()),
            None => self.launch(session, &mut status).await,
        };
        match finding {
            Diagnosis::Working => {}
            Diagnosis::Ended(failure) => status.fail(failure),
            Diagnosis::Waiting(why) => {
                status.work.say(&why);
                status.enter(status.phase);
            }
        }
        if session.status.as_ref() != Some(&status) {
            status.save(&self.beside(session), session).await?;
            if status.phase != session.standing().phase || status.phase == Phase::Pending {
                self.report(
                    session,
                    &format!("{}: {}", status.phase, status.work.message.unwrap_or_default()),
                );
            }
        }
        Ok(Action::requeue(if status.phase == Phase::Pending { TRY_AGAIN } else { LOOK_AGAIN }))
    }

    /// Only an Event says why a quota or a policy keeps a Job from having a Pod.
    async fn refusal_of_pod(&self, job: &Job) -> Option<String> {
        let about = format!("involvedObject.uid={},reason=FailedCreate", job.uid()?);
        let events = self.api::<Event>(job.namespace().as_deref());
        let found = ask(events.list(&ListParams::default().fields(&about))).await.ok()?;
        let why = found.into_iter().max_by_key(|event| event.last_timestamp.clone())?.message?;
        // Without the name of the Pod, which is new at each try.
        Some(format!(
            "the cluster refuses the Pod: {}",
            why.split_once("is forbidden: ").map_or(&*why, |(_, cause)| cause)
        ))
    }

    fn report(&self, session: &impl Resource, what: &str) {
        (self.tell)(&format!(
            "{}/{} {what}",
            session.namespace().unwrap_or_default(),
            session.name_any()
        ));
    }

    /// From the cluster and no cache: a Job that is only not seen yet must not count as deleted.
    async fn job_of(&self, session: &AgenticSession) -> Result<Option<Job>, ApiError> {
        ask(self.beside(session).get_opt(&session.child_name())).await
    }

    async fn pod_of(&self, session: &AgenticSession) -> Result<Option<Pod>, ApiError> {
        let pods = self.beside::<Pod>(session);
        if let Some(name) = session.standing().pod {
            return ask(pods.get_opt(&name)).await;
        }
        let of_job = format!("batch.kubernetes.io/job-name={}", session.child_name());
        Ok(ask(pods.list(&ListParams::default().labels(&of_job))).await?.items.pop())
    }

    async fn launch(&self, session: &AgenticSession, status: &mut SessionStatus) -> Diagnosis {
        let refused = |why: String| Diagnosis::Ended(Failure::new(FailureKind::Config, why));
        let objects = match self.blueprint.objects(session) {
            Ok(objects) => objects,
            Err(why) => return refused(why),
        };
        let limit = session.spec.timeout_under(&self.blueprint.config);
        match self.create_all(session, &objects).await {
            Ok(()) => {
                note_job(status, &objects.job);
                Diagnosis::Waiting("starting the Pod".to_owned())
            }
            Err(error) if error.is(400) || error.is(422) => {
                refused(format!("the cluster refuses the Job: {error}"))
            }
            Err(error)
                if !error.may_pass()
                    && session.creation_timestamp().is_some_and(|time| age(&time) > limit) =>
            {
                let mut failure = timed_out(limit);
                failure.message += &format!(" before the work began: {error}");
                Diagnosis::Ended(failure)
            }
            Err(error) => Diagnosis::Waiting(format!("the Job cannot be made yet: {error}")),
        }
    }

    /// The Job comes last, so that one which exists has all that it needs.
    async fn create_all(
        &self,
        session: &AgenticSession,
        objects: &Objects,
    ) -> Result<(), ApiError> {
        self.create(session, &objects.config).await?;
        self.create(session, &objects.account).await?;
        self.create(session, &objects.role).await?;
        self.create(session, &objects.binding).await?;
        self.create(session, &objects.job).await
    }

    async fn create<K>(&self, session: &AgenticSession, object: &K) -> Result<(), ApiError>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
        K: Clone + Debug + Serialize + DeserializeOwned,
    {
        match ask(self.beside(session).create(&PostParams::default(), object)).await {
            Err(ApiError::Refused(status)) if status.is_already_exists() => Ok(()),
            created => created.map(drop),
        }
    }

    /// Stops the Job of a session that has ended, and in time removes the session with all it owns.
    async fn retire(
        &self,
        session: &AgenticSession,
        ended: Option<Duration>,
    ) -> Result<Action, ApiError> {
        let ended = ended.unwrap_or_default();
        let least = if session.spec.task.is_some() { KEEP_FOR_A_SERVER } else { Duration::ZERO };
        let left = self.blueprint.keep.max(least).saturating_sub(ended);
        if left.is_zero() {
            let preconditions = Preconditions { uid: session.uid(), resource_version: None };
            let options = DeleteParams::background().preconditions(preconditions);
            ask(self.beside::<AgenticSession>(session).delete(&session.name_any(), &options))
                .await?;
            self.report(session, "has expired");
            return Ok(Action::await_change());
        }
        let is_active = |job: &Job| {
            !has_ended(job) && job.spec.as_ref().is_some_and(|spec| spec.suspend != Some(true))
        };
        if ended < WATCH_OVER && self.job_of(session).await?.is_some_and(|job| is_active(&job)) {
            let has_begun =
                self.pod_of(session).await?.is_some_and(|pod| phase_of(&pod) != "Pending");
            if (has_begun || session.standing().pod.is_some()) && ended < WIND_DOWN {
                return Ok(Action::requeue(left.min(WIND_DOWN)));
            }
            let suspend = Patch::Merge(json!({ "spec": { "suspend": true } }));
            ask(self.beside::<Job>(session).patch(
                &session.child_name(),
                &PatchParams::default(),
                &suspend,
            ))
            .await?;
        }
        Ok(Action::requeue(left.min(Duration::from_hours(24))))
    }
}

fn note_job(status: &mut SessionStatus, job: &Job) {
    status.job = Some(job.name_any());
    status.start_time.get_or_insert_with(Time::now);
    status.enter(status.phase.max(Phase::Creating));
}
