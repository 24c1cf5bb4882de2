//! `init`: writes a project's first config.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::trust;
use crate::cli::Ended;
use crate::cli::dry_run::with_source;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output::{self, Report};
use crate::config::{PROJECT_FILES, PROJECT_FOLDER};
use crate::detect::{Detected, LOOKED_FOR, Use, detect};
use crate::run::StartError;

pub(crate) fn run(invocation: &Invocation, flags: &RunFlags) -> Ended {
    let folder = invocation.workspace().join(PROJECT_FOLDER);
    let [shared, local] = PROJECT_FILES;
    let file = folder.join(shared);
    let mut settings = flags.settings(&invocation.global);
    settings.schema_version = Some(1);
    // An empty list would take away the checks of the user's own config.
    let detected = match settings.verify.checks.take() {
        Some(checks) => Detected { checks, ..Detected::default() },
        None => detect(invocation.workspace(), Use::Anywhere, &invocation.env),
    };
    let checks = detected.checks.clone();
    settings.verify.checks = (!checks.is_empty()).then_some(checks);
    let content = format!("{:#}\n", settings.to_tree());
    if flags.dry_run {
        output::raw(content.as_bytes());
        return Ok(0);
    }
    let written = std::fs::create_dir_all(&folder).and_then(|()| create(&file, &content));
    written.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => StartError::usage(format!(
            "{} exists already; edit it, or remove it first",
            file.display()
        )),
        _ => StartError::usage(format!("cannot write {}: {error}", file.display())),
    })?;
    let _ = create(&folder.join(".gitignore"), &format!("{local}\n"));
    // Only what was written here: another file may have come with a clone.
    for needs in trust::needs(invocation)? {
        if needs.file == file {
            needs.grant(invocation)?;
        }
    }
    Written { file, detected }.print(invocation.global.json);
    Ok(0)
}

#[derive(Serialize)]
struct Written {
    file: PathBuf,
    #[serde(skip)]
    detected: Detected,
}

impl Report for Written {
    fn print_text(&self) {
        output::line(&format!("Wrote {}.", self.file.display()));
        for check in &self.detected.checks {
            let source = self.detected.sources.get(check.name());
            output::line(&format!("  check: {}", with_source(check.command(), source)));
        }
        if self.detected.checks.is_empty() {
            output::line(&format!("No check was found. reckon looked for {LOOKED_FOR}."));
            output::line(
                "Put your test command into verify.checks, so that every run is verified.",
            );
        } else {
            for check in &self.detected.skipped {
                output::line(&format!("  skipped: {}", check.reason));
            }
        }
    }
}

fn create(path: &Path, content: &str) -> io::Result<()> {
    std::fs::File::create_new(path)?.write_all(content.as_bytes())
}
