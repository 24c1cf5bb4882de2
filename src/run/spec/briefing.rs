//! What the agent is told of the project and of the run's conditions.

use std::sync::Arc;

use itertools::Itertools;

use super::WorkspaceSpec;
use super::checks::ChecksSpec;
use super::extensions::ExtensionsSpec;
use crate::config::{Check, Requirement, SandboxMode};
use crate::model::OutputSchema;
use crate::run::RunRequest;
use crate::runners::Briefing;
use crate::sandbox::Sandbox;

pub(super) fn of(
    request: &RunRequest,
    workspace: &WorkspaceSpec,
    checks: &ChecksSpec,
    sandbox: &Sandbox,
    extensions: &ExtensionsSpec,
) -> Briefing {
    Briefing {
        cwd: sandbox.as_seen(&workspace.cwd),
        guidance: Arc::clone(&extensions.guidance),
        is_attended: request.attendant.is_some(),
        conditions: conditions(checks, sandbox),
        appended: request.choices.append_system_prompt.clone(),
        answer_format: checks.output_schema.as_ref().map(OutputSchema::instruction),
    }
}

fn conditions(checks: &ChecksSpec, sandbox: &Sandbox) -> Vec<String> {
    let mut conditions = Vec::new();
    if sandbox.mode == SandboxMode::ReadOnly {
        conditions.push("The workspace is read-only.".to_owned());
    }
    if !sandbox.network {
        conditions.push("Commands have no network.".to_owned());
    }
    if let Some(hosts) = &sandbox.hosts {
        let hosts = [&hosts.entries[..], &["servers that they start".to_owned()]].concat();
        conditions.push(format!("Commands can reach only: {}.", hosts.join(", ")));
    }
    if !checks.commands.is_empty() {
        let commands = checks.commands.iter().map(Check::command).join("`, `");
        conditions.push(format!(
            "After your final answer these checks are run, and must pass: `{commands}`"
        ));
    }
    if checks.allows_known_failures && !checks.commands.is_empty() {
        conditions.push(
            "What already failed at the start may go on failing, unless the task is to fix it."
                .to_owned(),
        );
    }
    if let Some(requirement) = checks.requirement {
        let mut condition = "The checks must also pass with the existing tests and test configuration as they were at the start, and every existing test must still run.".to_owned();
        if requirement == Requirement::Proven {
            condition +=
                " A test, old or new, must fail without your change to the code and pass with it.";
        }
        conditions.push(condition);
    }
    if !checks.changeable_globs.is_empty() {
        let globs = checks.changeable_globs.join("`, `");
        conditions.push(format!("You may change these tests if the task needs it: `{globs}`"));
    }
    if !checks.protected_globs.is_empty() {
        let globs = checks.protected_globs.join("`, `");
        conditions.push(format!("Any change to these files fails the run: `{globs}`"));
    }
    conditions
}
