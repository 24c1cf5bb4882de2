//! Snapshots, `runs diff` and `runs undo`.

mod authorship;
mod endings;
mod git;
mod ignored;
mod random;
mod space;
mod stored;
mod undo;

use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{CommandExt, Finished, Project, bash, wait_until};

const STATE: &str = "../home/.local/state/reckon";

fn runs(project: &Project, args: &[&str]) -> Finished {
    project.reckon(&["runs"]).args(args).finish()
}

/// A run that completes, in which the agent runs one command.
#[track_caller]
fn agent(project: &Project, command: &str) -> Finished {
    let run = project.calls(&[bash(command)]).finish();
    run.exits(0);
    run
}

/// `runs undo --last --json`.
#[track_caller]
fn undo(project: &Project, exit_code: i32) -> Value {
    runs(project, &["undo", "--last", "--json"]).exits(exit_code).json()
}

fn refused(undone: &Value) -> Vec<&str> {
    let files = undone["refused"].as_array().unwrap();
    files.iter().map(|file| file["path"].as_str().unwrap()).collect()
}

/// A run that gets `signal` once the agent's command has ended.
fn stopped(project: &Project, command: &str, signal: Signal) -> Finished {
    let ready = project.path("../outside/ready");
    let command = format!("{command}\ntouch {}; sleep 600", ready.display());
    let running = project.calls(&[bash(&command)]).args(["--add-dir", "../outside"]).start();
    wait_until("the command has written", || ready.exists());
    running.signal(signal);
    let finished = running.finish();
    wait_until("the supervisor has tidied up", || project.sh("ls ../tmp").is_empty());
    // File times move in steps of some milliseconds.
    project.sh("rm ../outside/ready; sleep 0.05");
    finished
}

/// Every path outside `.git`, with its type, mode and content.
fn tree(project: &Project) -> String {
    project.sh("export LC_ALL=C; find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort
         find . -name .git -prune -o -type f -exec cksum {} + | sort -k3")
}

/// `command`, where no file can grow past `kib`. A write then fails as on a full disk.
fn with_little_room(project: &Project, command: &Command, kib: u32) -> Command {
    let mut limited = project.command("bash");
    limited.args(["-c", &format!("trap '' XFSZ; ulimit -f {kib}; exec \"$@\""), "bash"]);
    limited.arg(command.get_program()).args(command.get_args());
    limited
}
