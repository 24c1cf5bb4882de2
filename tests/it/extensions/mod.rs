//! What a team has set up for Claude Code or Codex.

mod agent_types;
mod commands;
mod hooks;
mod instructions;
mod other_agents;
mod rules;
mod skills;

use serde_json::{Value, json};

use crate::support::model_server::{ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, Finished, Project};

const SETTINGS: &str = ".claude/settings.json";

/// Each request of a run whose model gives `replies`, and then says that it is done.
fn converse(project: &Project, args: &[&str], mut replies: Vec<Reply>) -> (Finished, Vec<Request>) {
    replies.push(Reply::text("Done."));
    let server = ModelServer::scripted(Wire::Messages, replies);
    let run = project.reckon(args).arg("--json").on(Wire::Messages, &server).finish();
    assert_eq!(server.refusals(), [""; 0]);
    (run, server.requests())
}

/// The one request of a run that makes no call.
fn first_request(project: &Project, args: &[&str]) -> Request {
    let (run, mut requests) = converse(project, args, Vec::new());
    run.exits(0);
    requests.remove(0)
}

fn reads(path: &str) -> Reply {
    Reply::call("Read", json!({ "file_path": path }))
}

/// What a dry run has found of one kind: the name or the file, and whether it is used.
fn found(project: &Project, kind: &str) -> Vec<(String, bool)> {
    let dry_run = project.reckon(&["run", "x", "--dry-run", "--json"]).finish().exits(0).json();
    let of_kind = dry_run["found"].as_array().unwrap().iter().filter(|it| it["kind"] == kind);
    let root = format!("{}/", project.root.display());
    let row = |it: &Value| {
        let name = Some(&it["name"]).filter(|name| *name != "").unwrap_or(&it["file"]);
        (name.as_str().unwrap().replace(&root, ""), it["used"] == true)
    };
    of_kind.map(row).collect()
}

fn trust(project: &Project) -> String {
    project.reckon(&["trust"]).finish().exits(0).stdout.clone()
}
