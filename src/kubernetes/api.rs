//! Requests to the cluster, each with a deadline.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::{Stream, StreamExt};
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::resource::AgenticSession;
use super::status::SessionStatus;
use crate::net::root_cause;

const REQUEST_DEADLINE: Duration = Duration::from_secs(20);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("the cluster cannot be reached: {0}")]
    Unreachable(String),
}

impl ApiError {
    /// Whether the cluster answered with this HTTP status.
    pub(super) fn is(&self, code: u16) -> bool {
        matches!(self, Self::Refused(status) if status.code == code)
    }

    /// Whether the same request may succeed later.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Refused(status) => matches!(status.code, 409 | 429 | 500..),
            Self::Unreachable(_) => true,
        }
    }
}

pub(super) async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match timeout(REQUEST_DEADLINE, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(ApiError::Refused(status)),
        Ok(Err(error)) => Err(ApiError::Unreachable(root_cause(&error))),
        Err(late) => Err(ApiError::Unreachable(late.to_string())),
    }
}

/// Tries again after each error that `should_retry` accepts, until `patience` has passed.
pub(super) async fn persist<T, Try: Future<Output = Result<T, ApiError>>>(
    patience: Duration,
    should_retry: fn(&ApiError) -> bool,
    attempt: impl Fn() -> Try,
) -> Result<T, ApiError> {
    let began = Instant::now();
    attempt.retry(BACKOFF).when(|error| should_retry(error) && began.elapsed() < patience).await
}

/// The result of a request to create an object, for which one that exists is as good.
pub(super) fn created_or_exists<T>(created: Result<T, ApiError>) -> Result<(), ApiError> {
    match created {
        Ok(_) => Ok(()),
        Err(ApiError::Refused(status)) if status.is_already_exists() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Gives `session` a new status. It fails with a conflict if the session has changed meanwhile.
pub(super) async fn save_status(
    sessions: &Api<AgenticSession>,
    session: &AgenticSession,
    status: &SessionStatus,
) -> Result<(), ApiError> {
    let patch = Patch::Merge(json!({
        "metadata": { "resourceVersion": session.resource_version() },
        "status": status,
    }));
    ask(sessions.patch_status(&session.name_any(), &PatchParams::default(), &patch)).await?;
    Ok(())
}

/// The session as it is, and after each change. `None` means that it is gone. The stream
/// outlasts an outage of the cluster.
pub(super) fn watch(
    sessions: &Api<AgenticSession>,
    name: &str,
) -> impl Stream<Item = Option<AgenticSession>> + Send + Unpin + use<> {
    let changes = watcher::watch_object(sessions.clone(), name).default_backoff();
    changes.filter_map(|change| std::future::ready(change.ok())).boxed()
}
