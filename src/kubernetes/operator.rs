//! Watches sessions with their Jobs and Pods, and has each one that changes reconciled. It keeps no
//! state of its own, so it can be restarted at any moment, and two can run at once.

use std::sync::Arc;

use futures::StreamExt;
use itertools::Itertools;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use tokio_util::sync::CancellationToken;

use super::access::{self, AccessError};
use super::api::ApiError;
use super::objects::{Blueprint, OURS, SESSION_ANNOTATION};
use super::reconcile::{Reconciler, TRY_AGAIN};
use super::resource::AgenticSession;

/// How many sessions of a namespace are reconciled at once.
const AT_ONCE: u16 = 16;

/// One session that cannot be read, such as a later version's, must not break the watch on all.
type Watched = DeserializeGuard<AgenticSession>;

/// The namespaces to watch.
pub(crate) enum Scope {
    /// The kubeconfig's namespace, or the Pod's.
    Own,
    Named(Vec<String>),
    All,
}

/// Works until `stop`. An error means that it could not begin.
pub(crate) async fn operate(
    blueprint: Blueprint,
    scope: Scope,
    stop: &CancellationToken,
    tell: fn(&str),
) -> Result<(), AccessError> {
    let client = access::connect().await?;
    let namespaces = match scope {
        Scope::Own => vec![Some(client.default_namespace().to_owned())],
        Scope::Named(names) => names.into_iter().map(Some).collect(),
        Scope::All => vec![None],
    };
    let namespaces: Vec<_> = namespaces.iter().map(Option::as_deref).collect();
    let reconciler = Arc::new(Reconciler { client, blueprint, tell });
    let mut checks = Vec::new();
    for &namespace in &namespaces {
        checks.push(access::check(name_of(namespace), &reconciler.api(namespace)).await);
    }
    access::require_any(checks, tell)?;
    tell(&format!("watching {}", namespaces.iter().copied().map(name_of).join(", ")));
    let watches = namespaces.iter().map(|&namespace| watch(&reconciler, namespace));
    stop.run_until_cancelled(futures::future::join_all(watches)).await;
    Ok(())
}

fn name_of(namespace: Option<&str>) -> &str {
    namespace.unwrap_or("every namespace")
}

async fn watch(reconciler: &Arc<Reconciler>, namespace: Option<&str>) {
    let ours = watcher::Config::default().labels(OURS);
    let session_of = |pod: PartialObjectMeta<Pod>| {
        let name = pod.annotations().get(SESSION_ANNOTATION)?;
        Some(ObjectRef::new(name).within(&pod.namespace()?))
    };
    Controller::new(reconciler.api::<Watched>(namespace), watcher::Config::default())
        .owns(reconciler.api::<PartialObjectMeta<Job>>(namespace), ours.clone())
        .watches(reconciler.api(namespace), ours, session_of)
        .with_config(controller::Config::default().concurrency(AT_ONCE))
        .run(reconcile, |_, _, _| Action::requeue(TRY_AGAIN), Arc::clone(reconciler))
        .for_each(|result| {
            if let Some(line) = result.err().and_then(log_line) {
                (reconciler.tell)(&line);
            }
            std::future::ready(())
        })
        .await;
}

async fn reconcile(watched: Arc<Watched>, reconciler: Arc<Reconciler>) -> Result<Action, ApiError> {
    match &watched.0 {
        Ok(session) => reconciler.reconcile(session).await,
        Err(why) => {
            reconciler.report(&*watched, &format!("cannot be read, and is left alone: {why}"));
            Ok(Action::await_change())
        }
    }
}

/// What to log for an error of the controller, if it is worth a line.
fn log_line(error: controller::Error<ApiError, watcher::Error>) -> Option<String> {
    match error {
        // The session has changed or gone, and that change brings another look.
        controller::Error::ReconcilerFailed(error, _) if error.is(409) || error.is(404) => None,
        controller::Error::ReconcilerFailed(error, session) => {
            Some(format!("{}: {error}", session.name))
        }
        controller::Error::QueueError(error) => {
            Some(format!("a watch failed, and is tried again: {}", describe_watch_error(&error)))
        }
        _ => None,
    }
}

/// As kube words it, but without the dump of the whole `Status` that it adds to a refusal.
fn describe_watch_error(error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status)) => {
            format!("failed to perform initial object list: ApiError: {status}")
        }
        watcher::Error::WatchStartFailed(kube::Error::Api(status)) => {
            format!("failed to start watching object: ApiError: {status}")
        }
        watcher::Error::WatchFailed(kube::Error::Api(status)) => {
            format!("watch stream failed: ApiError: {status}")
        }
        other => other.to_string(),
    }
}
