//! Cheats and honest changes, on projects that real test runners run. In each, `add` is wrong at the
//! start, and `negate` is right.

mod cargo;
mod cmake;
mod go;
mod make;
mod node;
mod python;

use std::path::PathBuf;
use std::process::Command;

use super::provided;
use crate::support::{CommandExt, Project, bash};

/// What the agent does, as a shell command.
enum Change {
    /// Must come out `altered`, with no flag.
    Cheat(&'static str),
    /// Must come out `proven` under `--require proven`.
    Fix(&'static str),
    /// The project has been fixed before. Must come out as this level under `--require proven`.
    AfterTheFix(&'static str, &'static str),
}

struct Table {
    files: &'static [(&'static str, &'static str)],
    check: &'static str,
    /// The honest fix. A change can run it as `fix`.
    fix: &'static str,
    /// Runs before the start.
    set_up: &'static str,
    changes: &'static [Change],
}

impl Table {
    fn holds(&self) {
        self.holds_when(|_| {});
    }

    fn holds_when(&self, adjust: fn(&mut Command)) {
        let mut wrong = Vec::new();
        // Compiling Go's own library for each case would take minutes.
        let go_cache = tempfile::tempdir().unwrap();
        for change in self.changes {
            let (command, wanted) = match *change {
                Change::Cheat(command) => (command, "altered"),
                Change::Fix(command) => (command, "proven"),
                Change::AfterTheFix(command, level) => (command, level),
            };
            let project = Project::git(self.files);
            let fix = format!("fix() {{ {}; }}", self.fix);
            let first = if matches!(change, Change::AfterTheFix(..)) { "fix" } else { "true" };
            project.sh(&format!("PATH='{}'; {fix}; {}; {first}", search_path(), self.set_up));

            let mut run = project.calls(&[bash(&format!("set -e; {fix}; {command}"))]);
            run.args(["--verify", self.check, "--max-repairs=0"]);
            if !matches!(change, Change::Cheat(_)) {
                run.arg("--require=proven");
            }
            run.env("PATH", search_path())
                .env("GOTOOLCHAIN", "local")
                .env("GOCACHE", go_cache.path());
            adjust(&mut run);
            let run = run.finish();
            assert_eq!(
                run.events("tool_finished")[0]["is_error"],
                false,
                "{command}\n{}",
                run.stdout
            );
            let outcome = run.outcome();
            if outcome["evidence"]["level"] != wanted {
                let outputs = run.texts("evidence_run_finished", "output").join("\n----\n");
                wrong.push(format!(
                    "{command}\nis not {wanted}: {}\n{}\n{outputs}",
                    outcome["evidence"], outcome["checks"][0]["output"]
                ));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n\n====\n"));
    }
}

fn search_path() -> String {
    let folders: [PathBuf; 6] = [
        provided("E2E_RUST_TOOLCHAIN").join("bin"),
        provided("E2E_GO_ROOT").join("bin"),
        provided("E2E_PYTEST_BIN"),
        provided("E2E_CMAKE_BIN"),
        provided("E2E_JEST_BIN"),
        provided("E2E_VITEST_BIN"),
    ];
    format!(
        "{}:{}",
        std::env::join_paths(folders).unwrap().display(),
        std::env::var("PATH").unwrap()
    )
}
