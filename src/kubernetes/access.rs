//! Connects to the cluster, and checks at the start that its sessions can be used. A watch would
//! only retry for ever.

use kube::api::ListParams;
use kube::{Api, Client};

use super::api::{ApiError, ask};
use super::resource::AgenticSession;
use crate::run::StartError;

/// In each variant, `scope` names a namespace as the user knows it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AccessError {
    #[error("there is no cluster to use; set KUBECONFIG ({0})")]
    NoCluster(Box<kube::Error>),
    #[error(
        "{scope}: the cluster has no AgenticSession; \
         run `reckon operator crd | kubectl apply -f -`"
    )]
    NoDefinition { scope: String },
    #[error("{scope}: {source}")]
    CannotList { scope: String, source: ApiError },
}

impl From<AccessError> for StartError {
    fn from(error: AccessError) -> Self {
        Self::usage(error.to_string())
    }
}

/// Connects by KUBECONFIG or ~/.kube/config, or else as the Pod's ServiceAccount.
pub(super) async fn connect() -> Result<Client, AccessError> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Client::try_default().await.map_err(|error| AccessError::NoCluster(Box::new(error)))
}

pub(super) async fn check(scope: &str, sessions: &Api<AgenticSession>) -> Result<(), AccessError> {
    let scope = scope.to_owned();
    match ask(sessions.list_metadata(&ListParams::default().limit(1))).await {
        Ok(_) => Ok(()),
        Err(error) if error.is(404) => Err(AccessError::NoDefinition { scope }),
        Err(source) => Err(AccessError::CannotList { scope, source }),
    }
}

/// Fails only if every check did, as one closed namespace must not stop the work of the others.
/// Otherwise it tells of those that failed.
pub(super) fn require_any(
    checks: Vec<Result<(), AccessError>>,
    tell: fn(&str),
) -> Result<(), AccessError> {
    let any_passed = checks.iter().any(Result::is_ok);
    for error in checks.into_iter().filter_map(Result::err) {
        if !any_passed {
            return Err(error);
        }
        tell(&error.to_string());
    }
    Ok(())
}
