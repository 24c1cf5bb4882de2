//! What the command does, in a build with the feature `kubernetes`.

use std::sync::Arc;

use super::{OperatorArgs, OperatorCommand};
use crate::cli::commands::service::tell;
use crate::cli::flags::{DeliveryFlags, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, signals};
use crate::config::{RunContext, Settings};
use crate::jobs::Executor;
use crate::kubernetes;
use crate::kubernetes::{Blueprint, Cluster, Scope, keys_that_stay_behind};
use crate::run::{StartError, StartErrorKind};
use crate::workflow::RunTemplate;

fn invalid(why: String) -> StartError {
    StartError::new(StartErrorKind::Config, why)
}

pub(crate) async fn run(invocation: &Invocation, args: OperatorArgs) -> Ended {
    if let Some(OperatorCommand::Crd) = args.command {
        output::raw(kubernetes::definition().as_bytes());
        return Ok(0);
    }
    let template =
        invocation.template(&RunFlags::default(), &DeliveryFlags::default(), RunContext::Job)?;
    let blueprint = Blueprint::new(template.config(None, None)?.settings).map_err(invalid)?;
    let scope = match args.namespace {
        _ if args.all_namespaces => Scope::All,
        names if names.is_empty() => Scope::Own,
        names => Scope::Named(names),
    };
    let [stop, _] = signals::drain_then_stop();
    kubernetes::operate(blueprint, scope, &stop, tell).await.map_err(StartError::usage)?;
    Ok(0)
}

pub(crate) async fn run_session(
    invocation: &Invocation,
    name: &str,
    template: RunTemplate,
) -> Ended {
    let canceller = signals::cancel_on_signals(signals::TO_CLEAN_UP);
    let events = kubernetes::work(name, template, canceller).await?;
    let task_outcome = task_progress::follow(&invocation.global, events).await;
    Ok(task_outcome.map_or(FAILED, |task_outcome| task_outcome.outcome.exit_code))
}

/// What is meant for this server alone, or for one project, must not be dropped in silence.
pub(crate) async fn executor(
    flags: &Settings,
    settings: &Settings,
) -> Result<Arc<dyn Executor>, StartError> {
    let mut particular = vec![("a flag".to_owned(), flags.clone())];
    for (name, project) in &settings.server.projects {
        let agents = project
            .agents
            .values()
            .map(|agent| Settings { agent: agent.clone(), ..Settings::default() });
        particular.extend(
            agents
                .chain([project.as_settings()])
                .map(|one| (format!("server.projects.{name}"), one)),
        );
    }
    for (source, one) in particular {
        if let keys @ [_, ..] = &keys_that_stay_behind(&one)[..] {
            return Err(invalid(format!(
                "{source} sets {}, which a session cannot carry; set that in the operator's config",
                keys.join(", ")
            )));
        }
    }
    if let keys @ [_, ..] = &keys_that_stay_behind(settings)[..] {
        tell(&format!(
            "Pods take {} from the operator's config, and not from this server's",
            keys.join(", ")
        ));
    }
    Ok(Arc::new(Cluster::connect(settings, tell).await.map_err(StartError::usage)?))
}
