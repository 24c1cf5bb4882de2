//! A server whose tools change while a run goes.

use serde_json::{Value, json};

use crate::support::mcp::{notes_server, project_with};
use crate::support::model_server::{ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, call, fixture};

const NEW_TOOL: &str = "mcp__n__export\nThe tool export.\nParameters: {";

fn project(env: Value) -> Project {
    project_with(json!({ "n": notes_server(env) }))
}

fn through(tool: &str) -> Value {
    json!({ "name": format!("mcp__n__{tool}"), "arguments": { "copies": "2" } })
}

fn own(tool: &str) -> Value {
    call(&format!("mcp__n__{tool}"), json!({}))
}

/// Whether a provider could serve each request's start from its cache of the one before.
#[track_caller]
fn assert_only_grows(requests: &[Request]) {
    for pair in requests.windows(2) {
        assert_eq!(pair[0].body["tools"], pair[1].body["tools"]);
        assert_eq!(pair[0].system, pair[1].system);
        assert!(pair[1].items.starts_with(&pair[0].items), "{:?}", pair[1].items);
    }
}

#[test]
fn a_new_tool_is_told_of_and_called_while_the_start_of_the_request_stays_the_same() {
    for wire in Wire::ALL {
        let replies = vec![
            Reply::call("mcp__n__unlock", json!({})),
            Reply::call("CallTool", through("export")),
            Reply::call("SearchTools", json!({ "query": "export" })),
            Reply::call("mcp__n__unlock", json!({})),
            Reply::text("Done."),
        ];
        let model = ModelServer::scripted(wire, replies);
        let run = project(json!({})).run_on(wire, &model).finish();
        assert_eq!(model.refusals(), [""; 0]);
        assert_eq!(run.exits(0).warnings(), "");
        let requests = model.requests();
        assert_only_grows(&requests);
        assert!(requests[0].tools.iter().any(|tool| tool == "CallTool"));
        let [unlocked, exported, found, withdrawn] = requests[4].results()[..] else {
            panic!("expected four results in {:?}", requests[4].items);
        };
        assert_has(
            unlocked,
            "unlocked\n\n[The MCP tools have changed.]\nNo longer offered: mcp__n__unlock\n",
        );
        assert_has(unlocked, "Call each through CallTool");
        assert_has(unlocked, NEW_TOOL);
        assert_eq!(exported, "exported 2");
        assert_has(found, NEW_TOOL);
        assert_has(withdrawn, "it has withdrawn it");
    }
}

#[test]
fn the_allowlist_holds_for_new_tools() {
    let project = project(json!({}));
    let search = call("SearchTools", json!({ "query": "wipe" }));
    let calls =
        [own("unlock"), search, call("CallTool", through("wipe")), own("wipe"), own("export")];
    let run =
        project.calls(&calls).args(["--allowed-tools", "mcp__n__unlock,mcp__n__ex*"]).finish();
    let outputs = run.outputs();
    assert_has(&outputs[0], NEW_TOOL);
    outputs[..2].iter().for_each(|output| assert_lacks(output, "wipe"));
    outputs[2..4].iter().for_each(|output| assert_has(output, "not allowed"));
    assert_has(&outputs[4], "exported");
    assert!(!project.has("wiped"));

    // No tool that may yet come could be allowed, so the prompt does without the pair.
    let run = project.calls(&[]).args(["--allowed-tools", "mcp__n__unlock"]).finish();
    assert_eq!(run.started()["tools"], json!(["mcp__n__unlock"]));
}

#[test]
fn a_resume_keeps_its_requests_whether_or_not_the_server_has_kept_the_tool() {
    for (env, expected) in
        [(json!({ "KEPT": "../kept" }), "exported 2"), (json!({}), "lost it in a restart")]
    {
        let project = project(env);
        let replies = vec![
            Reply::call("mcp__n__unlock", json!({})),
            Reply::text("Done."),
            Reply::call("CallTool", through("export")),
            Reply::text("Done again."),
        ];
        let model = ModelServer::scripted(Wire::Messages, replies);
        let allowed = "--allowed-tools=mcp__n__unlock,mcp__n__export";
        project.run_on(Wire::Messages, &model).arg(allowed).finish().exits(0);
        let resumed = project
            .reckon(&["resume", "--last", "export it", "--json"])
            .on(Wire::Messages, &model)
            .finish();
        assert_eq!(resumed.exits(0).events("compacted"), [""; 0]);
        assert_has(&resumed.outputs()[0], expected);
        assert_only_grows(&model.requests());
    }
}

#[test]
fn a_restart_takes_a_new_tool_away_and_the_model_is_told() {
    let outputs =
        project(json!({})).calls(&["unlock", "crash", "create"].map(own)).finish().outputs();
    assert_has(&outputs[2], "No longer offered: mcp__n__export, mcp__n__wipe");
}

#[test]
fn a_tool_is_found_even_if_its_server_says_nothing_or_had_not_promised_to() {
    let calls = [own("unlock"), own("export")];
    let quiet = project(json!({ "QUIET": "yes" })).calls(&calls).finish().outputs();
    assert_eq!(quiet[0], "unlocked");
    assert!(quiet[1].starts_with("exported"), "{}", quiet[1]);

    let run = project(json!({ "DECLARES": "false" })).calls(&calls).finish();
    assert_lacks(run.started()["tools"].to_string(), "CallTool");
    assert_has(&run.outputs()[0], "Call each by name");
    assert_has(&run.outputs()[1], "exported");
    assert_has(run.warnings(), "does not declare tools.listChanged");
}

#[test]
fn another_agent_gets_the_same_through_the_endpoint() {
    let project = Project::plain();
    // The helper calls the first server in the variable.
    let script = format!(
        r#"call() {{ bash {:?} "$@"; }}
        call '{{"name":"unlock"}}' >unlocked
        RECKON_MCP_CONFIG=${{RECKON_MCP_CONFIG#*\"reckon\"}} call '{}' >exported"#,
        fixture("mcp_call.sh"),
        json!({ "name": "CallTool", "arguments": through("export") })
    );
    project.user_config(json!({
        "agent": { "kind": "process", "command": "bash", "args": ["-c", script] },
        "mcpServers": { "n": notes_server(json!({})) },
    }));
    project.reckon(&["run", "the task", "--json"]).finish().exits(0);
    assert_has(project.read("unlocked"), "mcp__n__export");
    assert_has(project.read("exported"), "exported 2");
}
