//! What the agent is told of the project and of the run's conditions.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::WorkspaceSpec;
use super::checks::ChecksSpec;
use crate::advice::Hint;
use crate::config::{self, Check, Requirement, SandboxMode};
use crate::model::OutputSchema;
use crate::run::RunRequest;
use crate::runners::Briefing;
use crate::sandbox::Sandbox;
use crate::{files, text};

const MAX_INSTRUCTIONS: usize = 64 * 1024;

pub(super) fn of(
    request: &RunRequest,
    workspace: &WorkspaceSpec,
    checks: &ChecksSpec,
    sandbox: &Sandbox,
    warnings: &mut Vec<String>,
) -> Briefing {
    Briefing {
        cwd: sandbox.as_seen(&workspace.cwd),
        instructions: instructions(request, &workspace.cwd, warnings),
        conditions: conditions(checks, sandbox),
        appended: request.choices.append_system_prompt.clone(),
        answer_format: checks.output_schema.as_ref().map(OutputSchema::instruction),
    }
}

fn instructions(
    request: &RunRequest,
    cwd: &Path,
    warnings: &mut Vec<String>,
) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for file in config::instruction_files(cwd) {
        let name = file.path.display();
        if !request.trusts_project
            && file.needs_trust.is_some_and(|link| !link.untrusted_keys(&request.env).is_empty())
        {
            let why = format!("{name} is a link that leaves the repository, and is not followed");
            warnings.push(Hint::TRUST.after(&why, request.front));
            continue;
        }
        let mut text = match read_text(&file.path) {
            Ok(text) => text,
            Err(error) => {
                warnings.push(format!("cannot read {name}: {error}"));
                continue;
            }
        };
        if text.len() > MAX_INSTRUCTIONS {
            let kib = MAX_INSTRUCTIONS / 1024;
            warnings.push(format!("only the first {kib} KiB of {name} are in the prompt"));
            let head = text::head(&text, MAX_INSTRUCTIONS);
            text = format!("{head}\n[cut: Read the file for the rest]");
        }
        found.push((file.path, text));
    }
    found
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    files::open_regular(path)?.take(files::MIB).read_to_end(&mut bytes)?;
    Ok(text::decode(&bytes).replace("\r\n", "\n"))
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
