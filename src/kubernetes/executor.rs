//! The server's executor: it runs jobs as sessions, each in the namespace of its project.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Api, Client};

use super::session_attempt::{SessionAttempt, report_end};
use super::{access, carried_settings};
use crate::config::Settings;
use crate::event::{Failure, FailureKind};
use crate::jobs::{Attempt, Executor, Lost, Order};
use crate::run::StartError;
use crate::workflow::TaskOutcome;

pub(crate) struct Cluster {
    client: Client,
    /// By project, for those whose namespace has another name than theirs.
    namespaces: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{name}` cannot be a namespace; set server.projects.{project}.namespace")]
struct IllegalNamespace {
    name: String,
    project: String,
}

impl Cluster {
    /// `settings` are the server's, with its `flags` merged in. It refuses those that could not
    /// reach a Pod, and a cluster on which no project's namespace can be used.
    pub(crate) async fn connect(
        flags: &Settings,
        settings: &Settings,
        tell: fn(&str),
    ) -> Result<Self, StartError> {
        carried_settings::check(flags, settings, tell)?;
        let projects = &settings.server.projects;
        let named = projects
            .iter()
            .filter_map(|(name, project)| Some((name.clone(), project.namespace.clone()?)));
        let cluster = Self { client: access::connect().await?, namespaces: named.collect() };
        let mut checks = Vec::new();
        for name in projects.keys() {
            let key = format!("server.projects.{name}");
            let namespace = cluster
                .namespace_of(name)
                .map_err(|error| StartError::usage(format!("{key}: {error}")))?;
            let sessions = Api::namespaced(cluster.client.clone(), &namespace);
            checks.push(access::check(&key, &sessions).await);
        }
        access::require_any(checks, tell)?;
        Ok(cluster)
    }

    fn namespace_of(&self, project: &str) -> Result<String, IllegalNamespace> {
        let name = self.namespaces.get(project).map_or(project, String::as_str).to_owned();
        let is_legal = (1..=63).contains(&name.len())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if is_legal {
            Ok(name)
        } else {
            Err(IllegalNamespace { name, project: project.to_owned() })
        }
    }
}

impl Executor for Cluster {
    fn execute(
        &self,
        order: Order,
        attempt: Arc<dyn Attempt>,
    ) -> BoxFuture<'static, Result<(), Lost>> {
        let client = self.client.clone();
        let namespace = self.namespace_of(&order.project);
        async move {
            match namespace {
                Ok(namespace) => SessionAttempt::new(client, namespace, order, attempt).run().await,
                Err(error) => {
                    let failure = Failure::new(FailureKind::Config, error.to_string());
                    report_end(&*attempt, &order, TaskOutcome::failed(failure)).await
                }
            }
        }
        .boxed()
    }

    fn can_steer(&self) -> bool {
        false
    }

    fn outlives_server(&self) -> bool {
        true
    }
}
