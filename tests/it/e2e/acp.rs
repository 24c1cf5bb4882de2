//! `reckon acp` with acpx and with the official Python SDK. Every line is held to the official schema.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::provided;
use crate::chat::{runs, waits_for};
use crate::support::calculator::{FILES, FIX};
use crate::support::file_tools::PNG;
use crate::support::model_server::{Item, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, fixture};

/// Its `../outside/agent` is `reckon acp`, and keeps the lines of both directions.
fn project() -> Project {
    let project = Project::git(FILES);
    project.user_config(json!({ "permissions": { "ask": ["Bash(touch:*)"] }, "verify": { "checks": ["bash test.sh"] } }));
    let reckon = env!("CARGO_BIN_EXE_reckon");
    let script =
        format!("#!/bin/bash\nlog=${{0%/*}}/lines-$$\ntee $log.in | {reckon} acp | tee $log.out\n");
    project.write("../outside/agent", script);
    project.sh("chmod +x ../outside/agent");
    project
}

/// Returns how many of reckon's lines there were of each method, and of each kind of update.
fn validate(project: &Project) -> BTreeMap<String, usize> {
    let schema: Value =
        serde_json::from_slice(&std::fs::read(provided("E2E_ACP_SCHEMA")).unwrap()).unwrap();
    let whole = jsonschema::validator_for(&schema).unwrap();
    let mut validators = BTreeMap::new();
    let mut check = |name: String, value: &Value| {
        let part = json!({ "$ref": format!("#/$defs/{name}"), "$defs": schema["$defs"] });
        let validator =
            validators.entry(name).or_insert_with(|| jsonschema::validator_for(&part).unwrap());
        validator.validate(value).unwrap_or_else(|error| panic!("{error} in {value}"));
    };
    let type_of = |method: &str, is_response: bool| {
        let mut types = schema["$defs"].as_object().unwrap().iter();
        let fits = |(name, it): &(&String, &Value)| {
            it["x-method"] == method && name.ends_with("Response") == is_response
        };
        types.find(fits).unwrap_or_else(|| panic!("the schema has no {method}")).0.clone()
    };
    let lines = |name: &str| -> Vec<Value> {
        project.read(name).lines().map(|it| serde_json::from_str(it).unwrap()).collect()
    };

    let mut counts = BTreeMap::new();
    for log in project.sh("ls ../outside/lines-*.out").lines() {
        let requests = lines(&log.replace(".out", ".in"));
        for line in lines(log) {
            whole.validate(&line).unwrap_or_else(|error| panic!("{error} in {line}"));
            let request =
                requests.iter().find(|it| it["id"] == line["id"] && it["method"].is_string());
            let method = line["method"].as_str().or_else(|| request?["method"].as_str()).unwrap();
            match (line.get("params"), line.get("result")) {
                (Some(params), _) => check(type_of(method, false), params),
                (_, Some(result)) => check(type_of(method, true), result),
                _ => check("Error".to_owned(), &line["error"]),
            }
            let kind = line["params"]["update"]["sessionUpdate"].as_str().unwrap_or(method);
            *counts.entry(kind.to_owned()).or_default() += 1;
        }
    }
    counts
}

#[test]
#[ignore = "needs acpx: scripts/e2e acp"]
fn acpx_has_a_task_done_and_its_answers_to_questions_count() {
    for (answers, is_allowed) in [("--approve-all", true), ("--deny-all", false)] {
        let project = project();
        let server = ModelServer::scripted(
            Wire::Messages,
            vec![runs("touch asked"), runs(FIX), Reply::text("It adds now.")],
        );
        let mut acpx = project.command(provided("E2E_RECENT_NODE"));
        acpx.arg(provided("E2E_ACPX")).arg("--agent").arg(project.path("../outside/agent"));
        let done = acpx.args([answers, "exec", "fix add"]).on(Wire::Messages, &server).finish();
        for part in
            ["It adds now.", "Check: bash test.sh", "**Verified:** 1 check passed.", "end_turn"]
        {
            assert_has(format!("{}{}", done.stdout, done.stderr), part);
        }
        assert_eq!(project.has("asked"), is_allowed);
        assert_eq!(validate(&project)["session/request_permission"], 1);
    }
}

#[test]
#[ignore = "needs the Python SDK: scripts/e2e acp"]
fn the_python_sdk_goes_through_a_whole_session() {
    let project = project();
    project.write("../outside/shot.png", PNG);
    let edit = json!({ "file_path": "calc.sh", "old_string": "$1 - $2", "new_string": "$1 + $2" });
    let replies = vec![
        Reply::call("mcp__editor__echo", json!({ "text": "hi" })).thinking("Let me see."),
        Reply::call("Read", json!({ "file_path": "calc.sh" })),
        Reply::call("Edit", edit),
        runs("touch asked"),
        Reply::text("It adds now."),
        waits_for("never"),
        Reply::text("Still here."),
    ];
    let server = ModelServer::scripted(Wire::Messages, replies);
    let mut client = project.command(provided("E2E_ACP_PYTHON"));
    client.args([
        fixture("acp_client.py"),
        project.path("../outside/agent"),
        fixture("mcp_server.sh"),
    ]);
    let seen = client.on(Wire::Messages, &server).finish().exits(0).json();

    assert_eq!(seen["stops"], json!(["end_turn", "cancelled", "end_turn", "end_turn"]));
    let diff = &seen["diffs"][0];
    assert_eq!(diff["path"], json!(project.path("calc.sh")));
    assert_has(diff["oldText"].as_str().unwrap(), "$1 - $2");
    assert_has(diff["newText"].as_str().unwrap(), "$1 + $2");
    assert_eq!(seen["asked"], json!(["Bash touch asked"]));
    assert_eq!(seen["replayed"][1], "wait");
    assert_has(seen["commands"].to_string(), "undo");
    assert_has(seen["said"].as_str().unwrap(), "Undone: `asked`, `calc.sh`");
    assert_eq!(project.sh("git status --short"), "");

    let requests = server.requests();
    assert!(requests[0].items.contains(&Item::Image));
    assert_has(requests[0].body.to_string(), "an unsaved edit");
    assert_has(requests[1].results()[0], "hi");
    assert_eq!(requests[6].tools, requests[0].tools);
    assert_eq!(server.refusals(), [""; 0]);
    let kinds: Vec<_> = validate(&project).into_keys().collect();
    let expected = "agent_message_chunk agent_thought_chunk available_commands_update initialize session/close \
        session/load session/new session/prompt session/request_permission tool_call tool_call_update \
        usage_update user_message_chunk";
    assert_eq!(kinds.join(" "), expected);
}
