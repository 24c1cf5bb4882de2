//! The loop uses the MCP project's file server.

use serde_json::{Value, json};

use super::Connected;
use crate::e2e::provided;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, call};

fn filesystem(folders: &[&str], notes: &str) -> Connected {
    let project = Project::plain();
    project.write("notes.txt", notes);
    let entry = json!({ "command": provided("E2E_MCP_FILESYSTEM"), "args": folders });
    Connected::new(project, "files", entry, None)
}

#[test]
#[ignore = "needs server-filesystem: scripts/e2e mcp"]
fn learns_the_workspace_from_roots() {
    let files = filesystem(&[], "buy milk\n");
    assert_eq!(files.passes_check()["tools"].as_array().unwrap().len(), 14);
    let project = &files.project;
    project.write("../outside/diary.txt", "dear diary");
    let call = |tool: &str, arguments| Reply::call(format!("mcp__files__{tool}"), arguments);
    let edits = json!([{ "oldText": "milk", "newText": "bread" }]);
    let mut replies = vec![
        call("edit_file", json!({ "path": project.path("notes.txt"), "edits": edits })),
        call("read_text_file", json!({ "path": project.path("notes.txt") })),
        call("read_text_file", json!({ "path": project.path("../outside/diary.txt") })),
        Reply::text("Done."),
    ]
    .into_iter();
    let workspace = format!("Allowed directories:\n{}/work", project.root.display());
    // The server takes calls while it is still asking for the roots, so the model waits for those.
    let server = ModelServer::with(Wire::Responses, move |request| {
        let results = request.results();
        if results.iter().any(|result| result.starts_with(&workspace)) {
            replies.next().unwrap()
        } else {
            call("list_allowed_directories", json!({}))
        }
    });

    let run = project.run_on(Wire::Responses, &server).finish();

    assert_eq!(server.refusals(), [""; 0]);
    let [.., edited, read, outside] = &run.outputs()[..] else {
        panic!("expected three results in {}", run.stdout);
    };
    assert_has(edited, "+buy bread");
    assert_eq!(read, "buy bread\n");
    assert_eq!(project.read("notes.txt"), "buy bread\n");
    assert_has(outside, "Access denied");
    assert_lacks(outside, "dear diary");
}

#[test]
#[ignore = "needs server-filesystem: scripts/e2e mcp"]
fn an_exported_run_replays_in_another_folder() {
    let recorded = filesystem(&["."], "buy milk\n").project;
    let call = |tool: &str, arguments: Value| call(&format!("mcp__files__{tool}"), arguments);
    let calls = [
        call("write_file", json!({ "path": recorded.path("new.txt"), "content": "hello" })),
        call("read_text_file", json!({ "path": recorded.path("notes.txt") })),
        call("read_text_file", json!({ "path": recorded.path("missing.txt") })),
    ];
    let run_id = recorded.calls(&calls).finish().exits(0).run_id();

    let script = recorded.reckon(&["runs", "export", &run_id]).finish().exits(0).stdout.clone();

    assert_lacks(&script, recorded.root.to_str().unwrap());
    let replay_with = |notes| {
        let project = filesystem(&["."], notes).project;
        project.write("../exported.json", &script);
        let replay = project.reckon(&["replay", "../exported.json", "--json"]).finish();
        assert_eq!(project.read("new.txt"), "hello");
        replay
    };
    assert_eq!(replay_with("buy milk\n").outputs().len(), calls.len());
    let difference = replay_with("buy bread\n").exits(4).outcome()["error"]["message"].to_string();
    assert_has(&difference, "-buy milk");
    assert_has(&difference, "+buy bread");
}
