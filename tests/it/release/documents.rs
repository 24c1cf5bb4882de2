//! The commands that print one JSON document. Those that need a server are in `server.rs`.

use serde_json::json;

use super::facts::Facts;
use crate::support::forge::Forge;
use crate::support::model_server::{ModelServer, Wire};
use crate::support::{CommandExt, Project, bash, fixture};

/// Runs `reckon --json COMMAND`, checks its exit code, and adds what it prints.
#[track_caller]
fn add_document(facts: &mut Facts, project: &Project, command: &str, exit_code: i32) {
    let finished = project.reckon(&["--json"]).args(command.split(' ')).finish();
    facts.add_value(command, &finished.exits(exit_code).json());
}

#[test]
fn the_documents_about_runs_keep_their_fields() {
    let project = Project::git(&[]);
    project.calls(&[bash("echo 1 | tee a b")]).arg("--verify=true").finish().exits(0);
    // `undo` refuses a file that was changed after the run.
    project.write("b", "mine\n");

    let mut facts = Facts::default();
    add_document(&mut facts, &project, "runs list", 0);
    add_document(&mut facts, &project, "runs show --last", 0);
    add_document(&mut facts, &project, "runs diff --last", 0);
    add_document(&mut facts, &project, "runs export --last", 0);
    add_document(&mut facts, &project, "runs undo --last", 1);
    add_document(&mut facts, &project, "runs undo --last --force", 0);
    add_document(&mut facts, &project, "runs prune --all", 0);
    add_document(&mut facts, &project, "runs show unknown", 2);
    facts.assert_keeps("runs-documents.txt");
}

#[test]
fn the_documents_about_a_project_keep_their_fields() {
    let project = Project::cloned(&[]);
    let model = ModelServer::scripted(Wire::Messages, Vec::new());
    let forge = Forge::start(vec![]);
    project.user_config(json!({
        "agent": {
            "aiProvider": "openai-compatible",
            "model": "local",
            "baseUrl": model.base_url(),
            "prices": { "input": 1, "output": 2 },
        },
        "budget": { "tokens": 1000, "usd": 2.5 },
        "verify": { "checks": ["true"], "protect": ["tests/**"] },
        "forge": { "kind": "github", "url": forge.url() },
    }));

    let mut facts = Facts::default();
    add_document(&mut facts, &project, "run task --dry-run", 0);
    add_document(&mut facts, &project, "item add task", 0);
    add_document(&mut facts, &project, "item list", 0);
    add_document(&mut facts, &project, "item show 001", 0);
    add_document(&mut facts, &project, "item run 001 --dry-run", 0);
    add_document(&mut facts, &project, "job run task --dry-run --no-push", 0);
    add_document(&mut facts, &project, "tools", 0);
    add_document(&mut facts, &project, "config show", 0);
    add_document(&mut facts, &project, "doctor", 0);
    add_document(&mut facts, &project, "init", 0);
    project.write_json(".reckon/config.json", json!({ "sandbox": { "passEnv": ["NAME"] } }));
    add_document(&mut facts, &project, "trust", 0);
    facts.assert_keeps("project-documents.txt");
}

#[test]
fn the_documents_about_mcp_servers_keep_their_fields() {
    let project = Project::plain();
    // Any server will do that is not one of MCP.
    let stranger = ModelServer::scripted(Wire::Messages, Vec::new());
    project.user_config(json!({ "mcpServers": {
        "t": { "command": "bash", "args": [fixture("mcp_server.sh")] },
        "remote": { "url": stranger.base_url() },
    } }));

    let mut facts = Facts::default();
    add_document(&mut facts, &project, "mcp list", 1);
    add_document(&mut facts, &project, "mcp check", 1);
    add_document(&mut facts, &project, "mcp call mcp__t__echo --server t", 0);
    add_document(&mut facts, &project, "mcp login remote --no-browser --timeout 5", 1);
    add_document(&mut facts, &project, "mcp logout remote", 0);
    facts.assert_keeps("mcp-documents.txt");
}
