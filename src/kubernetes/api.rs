//! Requests to the cluster, each with a deadline.

use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::ListParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use super::resource::AgenticSession;
use crate::net::root_cause;

const REQUEST_DEADLINE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("the cluster cannot be reached: {0}")]
    Unreachable(String),
}

impl ApiError {
    pub(super) fn is(&self, code: u16) -> bool {
        matches!(self, Self::Refused(status) if status.code == code)
    }

    pub(super) fn may_pass(&self) -> bool {
        !matches!(self, Self::Refused(status) if status.code < 500) || self.is(409) || self.is(429)
    }
}

/// From KUBECONFIG or ~/.kube/config, else as the Pod's ServiceAccount.
pub(super) async fn connect() -> Result<Client, String> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Client::try_default()
        .await
        .map_err(|error| format!("there is no cluster to use; set KUBECONFIG ({error})"))
}

pub(super) async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match timeout(REQUEST_DEADLINE, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(ApiError::Refused(status)),
        Ok(Err(error)) => Err(ApiError::Unreachable(root_cause(&error))),
        Err(late) => Err(ApiError::Unreachable(late.to_string())),
    }
}

/// Tries again for `patience`, after each error that `may_pass`.
pub(super) async fn persist<T, Try: Future<Output = Result<T, ApiError>>>(
    patience: Duration,
    may_pass: fn(&ApiError) -> bool,
    attempt: impl Fn() -> Try,
) -> Result<T, ApiError> {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(100));
    loop {
        match attempt().await {
            Err(error) if may_pass(&error) && began.elapsed() < patience => sleep(pause).await,
            ended => return ended,
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// One namespace that is closed must not stop the work of the others, so this fails only if all are.
pub(super) fn need_some_access(
    checked: Vec<(String, Result<(), String>)>,
    tell: fn(&str),
) -> Result<(), String> {
    let faults = checked
        .iter()
        .filter_map(|(name, access)| Some(format!("{name}: {}", access.as_ref().err()?)));
    let faults: Vec<_> = faults.collect();
    match faults.first() {
        Some(first) if faults.len() == checked.len() => return Err(first.clone()),
        _ => faults.iter().for_each(|fault| tell(fault)),
    }
    Ok(())
}

/// Says at the start what a watch would only retry for ever.
pub(super) async fn check_access(sessions: &Api<AgenticSession>) -> Result<(), String> {
    ask(sessions.list_metadata(&ListParams::default().limit(1))).await.map(drop).map_err(|error| {
        if error.is(404) {
            "the cluster has no AgenticSession; run `reckon operator crd | kubectl apply -f -`"
                .to_owned()
        } else {
            error.to_string()
        }
    })
}

/// The session as it is, and after each change. `None` is for one that is gone. It outlasts outages.
pub(super) fn watch(
    sessions: &Api<AgenticSession>,
    name: &str,
) -> impl Stream<Item = Option<AgenticSession>> + Send + Unpin + use<> {
    let changes = watcher::watch_object(sessions.clone(), name).default_backoff();
    changes.filter_map(|change| std::future::ready(change.ok())).boxed()
}
