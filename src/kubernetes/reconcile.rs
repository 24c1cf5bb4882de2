//! One look at one session: gives it its Job, ends it if its Pod cannot, and removes it when old.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::controller::Action;
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::api::{ApiError, ask, created_or_exists, save_status};
use super::diagnosis::{
    Diagnosis, diagnose, diagnose_failed_launch, diagnose_missing_job, diagnose_missing_pod,
    has_ended, phase_of,
};
use super::objects::{Blueprint, Objects};
use super::resource::AgenticSession;
use super::status::{Phase, SessionStatus, Time};
use crate::event::{Failure, FailureKind};

/// The wait before the next look, for what only time can change.
const LOOK_AGAIN: Duration = Duration::from_secs(30);
/// The same, after a look that could not do its work.
pub(super) const TRY_AGAIN: Duration = Duration::from_secs(5);
/// How long a Pod may run on after its session has ended.
const WIND_DOWN: Duration = Duration::from_secs(25);
/// This long after its session's end, a Job is left to its own deadline. So a restart of the
/// operator need not ask about every old one.
const WATCH_OVER: Duration = Duration::from_mins(10);
/// A server removes its own sessions, and must find them after an outage.
const KEEP_FOR_A_SERVER: Duration = Duration::from_hours(30 * 24);

pub(super) struct Reconciler {
    pub(super) client: Client,
    pub(super) blueprint: Blueprint,
    pub(super) tell: fn(&str),
}

impl Reconciler {
    /// The objects of one namespace, or of all.
    pub(super) fn api<K>(&self, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        let client = self.client.clone();
        match namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }

    /// The objects in the session's namespace.
    fn beside<K>(&self, session: &AgenticSession) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        self.api(session.metadata.namespace.as_deref())
    }

    pub(super) async fn reconcile(&self, session: &AgenticSession) -> Result<Action, ApiError> {
        let mut status = session.current_status();
        if session.metadata.deletion_timestamp.is_some() {
            return Ok(Action::await_change());
        }
        if status.phase.is_final() {
            return self.retire(session, status.completion_time.as_ref().map(Time::age)).await;
        }
        let diagnosis = match self.job_of(session).await? {
            Some(job) => {
                note_job(&mut status, &job);
                let pod = self.pod_of(session).await?;
                match diagnose(session, &job, pod.as_ref()) {
                    Some(diagnosis) => diagnosis,
                    None => diagnose_missing_pod(&job, self.refusals_of_pods(&job).await),
                }
            }
            None => match diagnose_missing_job(session) {
                Some(diagnosis) => diagnosis,
                None => self.launch(session, &mut status).await,
            },
        };
        match diagnosis {
            Diagnosis::Working => {}
            Diagnosis::Ended(failure) => status.fail(failure),
            Diagnosis::Waiting(why) => {
                status.work.say(&why);
                status.enter(status.phase);
            }
        }
        if session.status.as_ref() != Some(&status) {
            save_status(&self.beside(session), session, &status).await?;
            if status.phase != session.current_status().phase || status.phase == Phase::Pending {
                self.report(
                    session,
                    &format!("{}: {}", status.phase, status.work.message.unwrap_or_default()),
                );
            }
        }
        Ok(Action::requeue(if status.phase == Phase::Pending { TRY_AGAIN } else { LOOK_AGAIN }))
    }

    /// The events in which the cluster refused to make the Job's Pod, if they can be listed.
    async fn refusals_of_pods(&self, job: &Job) -> Vec<Event> {
        let Some(uid) = job.uid() else { return Vec::new() };
        let about = format!("involvedObject.uid={uid},reason=FailedCreate");
        let events = self.api::<Event>(job.namespace().as_deref());
        let found = ask(events.list(&ListParams::default().fields(&about))).await;
        found.map(|list| list.items).unwrap_or_default()
    }

    pub(super) fn report(&self, session: &impl Resource, what: &str) {
        (self.tell)(&format!(
            "{}/{} {what}",
            session.namespace().unwrap_or_default(),
            session.name_any()
        ));
    }

    /// Asks the cluster itself. A cache may not have a new Job yet, which would count as deleted.
    async fn job_of(&self, session: &AgenticSession) -> Result<Option<Job>, ApiError> {
        ask(self.beside(session).get_opt(&session.child_name())).await
    }

    async fn pod_of(&self, session: &AgenticSession) -> Result<Option<Pod>, ApiError> {
        let pods = self.beside::<Pod>(session);
        if let Some(name) = session.current_status().pod {
            return ask(pods.get_opt(&name)).await;
        }
        let of_job = format!("batch.kubernetes.io/job-name={}", session.child_name());
        Ok(ask(pods.list(&ListParams::default().labels(&of_job))).await?.items.pop())
    }

    async fn launch(&self, session: &AgenticSession, status: &mut SessionStatus) -> Diagnosis {
        let objects = match self.blueprint.objects(session) {
            Ok(objects) => objects,
            Err(error) => {
                return Diagnosis::Ended(Failure::new(FailureKind::Config, error.to_string()));
            }
        };
        if let Err(error) = self.create_all(session, &objects).await {
            let limit = session.spec.timeout_under(&self.blueprint.config);
            return diagnose_failed_launch(session, &error, limit);
        }
        note_job(status, &objects.job);
        Diagnosis::Waiting("starting the Pod".to_owned())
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
        created_or_exists(ask(self.beside(session).create(&PostParams::default(), object)).await)
    }

    /// Stops the Job of a session that has ended, and in time removes the session with all it owns.
    async fn retire(
        &self,
        session: &AgenticSession,
        since_end: Option<Duration>,
    ) -> Result<Action, ApiError> {
        let since_end = since_end.unwrap_or_default();
        let least = if session.spec.task.is_some() { KEEP_FOR_A_SERVER } else { Duration::ZERO };
        let left = self.blueprint.keep.max(least).saturating_sub(since_end);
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
        if since_end < WATCH_OVER && self.job_of(session).await?.is_some_and(|job| is_active(&job))
        {
            let has_begun =
                self.pod_of(session).await?.is_some_and(|pod| phase_of(&pod) != "Pending");
            if (has_begun || session.current_status().pod.is_some()) && since_end < WIND_DOWN {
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
