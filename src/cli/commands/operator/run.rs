//! Starts the operator, or the job of a session's Pod.

use super::args::{OperatorArgs, OperatorCommand};
use crate::advice::Front;
use crate::cli::commands::service::tell;
use crate::cli::flags::{DeliveryFlags, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, signals};
use crate::config::RunContext;
use crate::kubernetes::{self, Blueprint, Scope};
use crate::workflow::RunTemplate;

pub(crate) async fn run(invocation: &Invocation, args: OperatorArgs) -> Ended {
    if let Some(OperatorCommand::Crd) = args.command {
        output::raw(kubernetes::definition().as_bytes());
        return Ok(0);
    }
    let template =
        invocation.template(&RunFlags::default(), &DeliveryFlags::default(), RunContext::Job)?;
    let blueprint = Blueprint::new(template.config(None, None)?.settings)?;
    let scope = if args.all_namespaces {
        Scope::All
    } else if args.namespace.is_empty() {
        Scope::Own
    } else {
        Scope::Named(args.namespace)
    };
    // The operator has no work of its own to finish, so the first signal ends it.
    let drain = signals::drain_then_stop().drain;
    kubernetes::operate(blueprint, scope, &drain, tell).await?;
    Ok(0)
}

pub(crate) async fn run_session(
    invocation: &Invocation,
    name: &str,
    template: RunTemplate,
) -> Ended {
    let canceller = signals::cancel_on_signals(signals::TO_CLEAN_UP);
    let events = kubernetes::work(name, template, canceller).await?;
    let task_outcome = task_progress::follow(&invocation.global, Front::Service, events).await;
    Ok(task_outcome.map_or(FAILED, |task_outcome| task_outcome.outcome.exit_code))
}
