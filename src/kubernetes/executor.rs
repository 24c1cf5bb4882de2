//! A server's jobs as sessions, each in the namespace of its project.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::api::{self, ApiError, ask, check_access, connect, need_some_access, persist};
use super::diagnosis::{cancelled, timed_out};
use super::pod::{OUTCOME_KEY, PATCH_KEY};
use super::pod_log::{AFTER_THE_LOG, PodLog};
use super::resource::{AgenticSession, MAX_TIMEOUT_SECONDS, Mode, ServerTask, SessionSpec};
use crate::config::{Settings, at, leaves};
use crate::event::{Failure, FailureKind, Status};
use crate::jobs::{Attempt, Executor, Lost, Order, Report};
use crate::workflow::TaskOutcome;

/// How long the cluster may be away when a task cannot go on without it.
const PATIENCE: Duration = Duration::from_mins(5);
/// How long a session may stay open past its deadline, or after it was cancelled.
const OVERDUE: Duration = Duration::from_mins(3);
const LAST_OF_THE_LOG: Duration = Duration::from_secs(20);

pub(crate) struct Cluster {
    client: Client,
    /// Of the projects whose namespace has another name.
    namespaces: BTreeMap<String, String>,
}

/// The keys of `settings` that no session can carry to its Pod.
pub(crate) fn keys_that_stay_behind(settings: &Settings) -> Vec<String> {
    let carried = SessionSpec::carrying(settings).settings_under(&Settings::default()).to_tree();
    let tree = settings.to_tree();
    let stays = |path: &Vec<&str>| {
        !matches!(path[..], [] | ["server" | "kubernetes" | "schemaVersion" | "maxIterations", ..])
            && at(&carried, path).is_null()
    };
    let paths = leaves(&tree).into_iter().map(|(path, _)| path).filter(stays);
    let mut keys: Vec<_> = paths.map(|path| path[..path.len().min(2)].join(".")).collect();
    keys.dedup();
    keys
}

impl Cluster {
    pub(crate) async fn connect(settings: &Settings, tell: fn(&str)) -> Result<Self, String> {
        let projects = &settings.server.projects;
        let named = projects
            .iter()
            .filter_map(|(name, project)| Some((name.clone(), project.namespace.clone()?)));
        let cluster = Self { client: connect().await?, namespaces: named.collect() };
        let mut checked = Vec::new();
        for name in projects.keys() {
            let key = format!("server.projects.{name}");
            let namespace = cluster.namespace_of(name).map_err(|why| format!("{key}: {why}"))?;
            checked.push((
                key,
                check_access(&Api::namespaced(cluster.client.clone(), &namespace)).await,
            ));
        }
        need_some_access(checked, tell)?;
        Ok(cluster)
    }

    fn namespace_of(&self, project: &str) -> Result<String, String> {
        let name = self.namespaces.get(project).map_or(project, String::as_str);
        let is_legal = (1..=63).contains(&name.len())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        is_legal.then(|| name.to_owned()).ok_or_else(|| {
            format!("`{name}` cannot be a namespace; set server.projects.{project}.namespace")
        })
    }
}

impl Executor for Cluster {
    fn execute(
        &self,
        order: Order,
        attempt: Arc<dyn Attempt>,
    ) -> BoxFuture<'static, Result<(), Lost>> {
        let (client, namespace) = (self.client.clone(), self.namespace_of(&order.project));
        async move {
            let namespace = match namespace {
                Ok(namespace) => namespace,
                Err(why) => {
                    return finish(
                        &*attempt,
                        &order,
                        TaskOutcome::failed(Failure::new(FailureKind::Config, why)),
                    )
                    .await;
                }
            };
            let name = format!("task-{}-{}", order.id, order.attempt);
            let sessions = Api::namespaced(client.clone(), &namespace);
            Delegate { client, namespace, sessions, name, order, attempt }.run().await
        }
        .boxed()
    }

    fn outlives_server(&self) -> bool {
        true
    }
}

async fn finish(
    attempt: &dyn Attempt,
    order: &Order,
    task_outcome: TaskOutcome,
) -> Result<(), Lost> {
    attempt.take(AFTER_THE_LOG + 2, Report::ending(&order.id, task_outcome)).await.map_err(Lost)
}

/// One attempt, and the session that stands for it.
struct Delegate {
    client: Client,
    namespace: String,
    sessions: Api<AgenticSession>,
    name: String,
    order: Order,
    attempt: Arc<dyn Attempt>,
}

impl Delegate {
    async fn run(&self) -> Result<(), Lost> {
        let mut task_outcome = match self.see_through().await {
            Ok(session) => self.collect(&session).await?,
            Err(failure) => TaskOutcome::failed(failure),
        };
        // The server would take this for its own shutdown, and start the task again.
        if task_outcome.outcome.status == Status::Cancelled
            && !self.attempt.canceller().is_cancelled()
        {
            task_outcome.end(Err(Failure::new(
                FailureKind::Interrupted,
                "its session was cancelled on the cluster",
            )));
        }
        finish(&*self.attempt, &self.order, task_outcome).await?;
        // The server has all of it now. If this fails, the session expires.
        let _ = ask(self.sessions.delete(&self.name, &DeleteParams::background())).await;
        Ok(())
    }

    fn spec(&self) -> SessionSpec {
        let order = self.order.clone();
        let carried = SessionSpec::carrying(&order.settings);
        SessionSpec {
            prompt: order.prompt,
            repo: order.repo,
            name: order.name,
            mode: if order.push { Mode::Background } else { Mode::Batch },
            environment: order.environment,
            phased: order.phased,
            draft: order.draft,
            creator: order.creator,
            task: Some(ServerTask { id: order.id, attempt: order.attempt, link: order.link }),
            timeout_seconds: carried.timeout_seconds.min(MAX_TIMEOUT_SECONDS),
            ..carried
        }
    }

    /// The name is the attempt's own, so that making it again after a restart makes no second.
    async fn create(&self) -> Result<(), ApiError> {
        match ask(self
            .sessions
            .create(&PostParams::default(), &AgenticSession::new(&self.name, self.spec())))
        .await
        {
            Err(ApiError::Refused(status)) if status.is_already_exists() => Ok(()),
            created => created.map(drop),
        }
    }

    /// Returns the session when it has ended and its log is stored.
    async fn see_through(&self) -> Result<AgenticSession, Failure> {
        let reported = self.attempt.reported_before().unwrap_or(0);
        if reported == 0 {
            let create = persist(PATIENCE, ApiError::may_pass, || self.create());
            let created = tokio::select! {
                created = create => created,
                () = self.attempt.canceller().cancelled() => return Err(cancelled()),
            };
            created.map_err(|error| {
                Failure::new(
                    FailureKind::Config,
                    format!("no session can be made in the namespace {}: {error}", self.namespace),
                )
            })?;
        }
        let ((claimed, pod), ended) = (oneshot::channel(), CancellationToken::new());
        let log = PodLog {
            pods: Api::namespaced(self.client.clone(), &self.namespace),
            attempt: &*self.attempt,
            job_id: &self.order.id,
            last: reported,
        };
        let follow = async {
            let Ok(pod) = pod.await else { return Ok(()) };
            let pod: String = pod;
            tokio::select! {
                read = log.follow(&pod, &ended) => read,
                () = ended.cancelled().then(|()| sleep(LAST_OF_THE_LOG)) => Err("its node does not answer".to_owned()),
            }
        };
        let ending = async {
            let _ended = ended.drop_guard_ref();
            tokio::select! {
                ending = self.watch(claimed) => ending,
                failure = self.pass_on_cancellation() => Err(failure),
            }
        };
        let (ending, read) = tokio::join!(ending, follow);
        if let Err(why) = read {
            let message = format!("the Pod's log could not be read to its end: {why}");
            let _ =
                self.attempt.take(AFTER_THE_LOG, Report::warning(&self.order.id, message)).await;
        }
        ending
    }

    /// Until the session ends. `claimed` gets the name of its Pod.
    async fn watch(&self, claimed: oneshot::Sender<String>) -> Result<AgenticSession, Failure> {
        let (mut changes, mut claimed) = (api::watch(&self.sessions, &self.name), Some(claimed));
        let place = format!("{}/{}", self.namespace, self.name);
        let follow = async {
            while let Some(Some(session)) = changes.next().await {
                let status = session.standing();
                if claimed.is_some() {
                    self.attempt
                        .place(
                            &place,
                            status.work.message.as_deref().unwrap_or("waiting for the operator"),
                        )
                        .await;
                }
                if let Some(pod) = status.pod {
                    let _ = claimed.take().map(|claimed| claimed.send(pod));
                }
                if status.phase.is_final() {
                    return Ok(session);
                }
            }
            Err(Failure::new(FailureKind::Interrupted, format!("its session {place} was deleted")))
        };
        let limit = Duration::from_secs(self.spec().timeout_seconds);
        tokio::time::timeout(limit + OVERDUE, follow).await.unwrap_or_else(|_| {
            let mut failure = timed_out(limit);
            failure.message += &format!(", and nothing has ended the session {place}; does the operator watch that namespace?");
            Err(failure)
        })
    }

    /// Returns only if nobody is there to end the cancelled session, which is then deleted.
    async fn pass_on_cancellation(&self) -> Failure {
        self.attempt.canceller().cancelled().await;
        let (cancel, options) =
            (Patch::Merge(json!({ "spec": { "cancel": true } })), PatchParams::default());
        let told = persist(PATIENCE, ApiError::may_pass, || {
            ask(self.sessions.patch(&self.name, &options, &cancel))
        })
        .await;
        if told.is_ok_and(|session| session.standing().pod.is_some()) {
            sleep(OVERDUE).await;
        }
        cancelled()
    }

    /// Stores the patch, and returns the outcome.
    async fn collect(&self, session: &AgenticSession) -> Result<TaskOutcome, Lost> {
        let (maps, name) = (
            Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace),
            session.child_name(),
        );
        let fetched = persist(PATIENCE, ApiError::may_pass, || ask(maps.get_opt(&name))).await;
        let unread =
            fetched.as_ref().err().map_or("its ConfigMap lacks it".to_owned(), ApiError::to_string);
        let ConfigMap { data, binary_data, .. } = fetched.ok().flatten().unwrap_or_default();
        let mut data = data.unwrap_or_default();
        let binary = binary_data.and_then(|mut binary| Some(binary.remove(PATCH_KEY)?.0));
        if let Some(bytes) = data.remove(PATCH_KEY).map(String::into_bytes).or(binary) {
            self.attempt
                .take(AFTER_THE_LOG + 1, Report::Patch { offset: 0, bytes })
                .await
                .map_err(Lost)?;
        }
        let outcome = data.get(OUTCOME_KEY).and_then(|json| serde_json::from_str(json).ok());
        Ok(outcome.unwrap_or_else(|| session.standing().as_delivery(&unread)))
    }
}
