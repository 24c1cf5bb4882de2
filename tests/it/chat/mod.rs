//! Conversations at a terminal, and editors.

mod acp;
mod commands;
mod consent;
mod editing;
mod messages;
pub mod turns;
mod verdicts;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::terminal::Terminal;
use crate::support::{CommandExt, Project};

pub fn runs(command: &str) -> Reply {
    Reply::call("Bash", json!({ "command": command }))
}

/// Prints, and then waits for the file `../outside/NAME`.
pub fn waits_for(name: &str) -> Reply {
    runs(&format!(
        "echo waiting-for-$((1+1))-{name}; until test -e ../outside/{name}; do sleep 0.05; done"
    ))
}

fn chat_command(project: &Project, server: &ModelServer, flags: &[&str]) -> Command {
    let mut command = project.reckon(&["chat"]);
    command.args(flags).on(Wire::Messages, server);
    command
}

fn start(project: &Project, flags: &[&str], replies: Vec<Reply>) -> (Terminal, ModelServer) {
    let server = ModelServer::scripted(Wire::Messages, replies);
    (Terminal::start(&mut chat_command(project, &server, flags), 100), server)
}

/// The outcome of the workspace's last run.
fn outcome(project: &Project) -> Value {
    project.reckon(&["runs", "show", "--last", "--json"]).finish().exits(0).json()["outcome"].take()
}
