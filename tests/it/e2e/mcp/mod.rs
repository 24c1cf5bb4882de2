//! reckon with the MCP project's own servers, SDKs and client.

mod everything;
mod filesystem;
mod python_sdk;
mod typescript_client;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Running, wait_until};

#[derive(Clone, Copy)]
enum Transport {
    Stdio,
    Http,
}

/// A project with one MCP server in its user's config.
struct Connected {
    /// An HTTP server, which runs until this is dropped.
    _process: Option<Running>,
    project: Project,
}

impl Connected {
    fn new(project: Project, name: &str, entry: Value, process: Option<Running>) -> Self {
        project.user_config(json!({ "mcpServers": { name: entry } }));
        Self { _process: process, project }
    }

    /// What `mcp check` says of the server, in which it must find nothing wrong.
    #[track_caller]
    fn passes_check(&self) -> Value {
        let check = self.project.reckon(&["mcp", "check", "--json"]).finish();
        let server = check.exits(0).json()["servers"][0].take();
        assert_eq!((&server["state"], &server["findings"]), (&json!("ready"), &json!([])));
        server
    }
}

/// Starts a server that takes a free port and writes it to `$PORT_FILE`, and gives its config entry.
fn listening(project: &Project, command: &mut Command) -> (Value, Option<Running>) {
    let mut process = command.env("PORT_FILE", project.path("../port")).start();
    let has_port = || project.has("../port") && project.read("../port").ends_with('\n');
    wait_until("the server listens", || has_port() || process.child.try_wait().unwrap().is_some());
    if !has_port() {
        panic!("the server ended:\n{}", process.finish().stderr);
    }
    let url = format!("http://127.0.0.1:{}/mcp", project.read("../port").trim());
    (json!({ "type": "http", "url": url }), Some(process))
}
