//! What the agent is told of the project and of the run's conditions.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::config::{SandboxMode, Settings};
use crate::environment::Environment;
use crate::sandbox::Sandbox;
use crate::{config, files, text};

const MAX_INSTRUCTIONS: usize = 64 * 1024;

pub(crate) fn instructions(
    cwd: &Path,
    trusted: bool,
    env: &Environment,
    warnings: &mut Vec<String>,
) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for file in config::instruction_files(cwd) {
        let name = file.path.display();
        if !trusted
            && file.needs_trust.is_some_and(|request| !request.untrusted_keys(env).is_empty())
        {
            warnings.push(format!("{name} is a link that leaves the repository, and is not followed; run `reckon trust` or pass --trust"));
            continue;
        }
        let mut bytes = Vec::new();
        match files::open_regular(&file.path)
            .and_then(|file| file.take(files::MIB).read_to_end(&mut bytes))
        {
            Ok(_) => {
                let mut text = text::decode(&bytes).replace("\r\n", "\n");
                if text.len() > MAX_INSTRUCTIONS {
                    warnings.push(format!(
                        "only the first {} KiB of {name} are in the prompt",
                        MAX_INSTRUCTIONS / 1024
                    ));
                    text = format!(
                        "{}\n[cut: Read the file for the rest]",
                        text::head(&text, MAX_INSTRUCTIONS)
                    );
                }
                found.push((file.path, text));
            }
            Err(error) => warnings.push(format!("cannot read {name}: {error}")),
        }
    }
    found
}

pub(crate) fn conditions(settings: &Settings, sandbox: &Sandbox) -> Vec<String> {
    let quoted = |items: Vec<&str>| {
        items.iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
    };
    let checks = quoted(settings.checks().iter().map(config::Check::command).collect());
    let protected = quoted(settings.protected().iter().map(String::as_str).collect());
    let conditions = [
        (sandbox.mode == SandboxMode::ReadOnly).then(|| "The workspace is read-only.".to_owned()),
        (!sandbox.network).then(|| "Commands have no network.".to_owned()),
        (!checks.is_empty()).then(|| {
            format!("After your final answer these checks are run, and must pass: {checks}")
        }),
        (!protected.is_empty())
            .then(|| format!("Any change to these files fails the run: {protected}")),
    ];
    conditions.into_iter().flatten().collect()
}
