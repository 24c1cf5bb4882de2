//! The MCP proxy, against a small server over stdio.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::mcp::{project_with, server};
use crate::support::model_server::{KEY, ModelServer, Reply, Wire};
use crate::support::{
    CommandExt, Project, assert_has, assert_lacks, call, fixture, is_alive, wait_until,
};

#[test]
fn tools_get_legal_unique_names_on_every_wire_and_are_called_by_their_own() {
    for wire in Wire::ALL {
        let project = project_with(json!({ "my docs": server(json!({})) }));
        let model = ModelServer::with(wire, |request| {
            let renamed = request.tools.iter().filter(|name| name.starts_with("mcp__my_docs__a_"));
            match request.results().len() {
                0 => renamed.fold(Reply::empty(), |reply, name| reply.and_call(name, json!({}))),
                _ => Reply::text("Done."),
            }
        });
        let run = project.run_on(wire, &model).finish();
        assert_eq!(model.refusals(), [""; 0]);
        let outputs = run.outputs();
        assert_eq!(outputs.len(), 4);
        for (output, name) in outputs.iter().zip(["\"a.b\"", "\"a_b\"", "_take_1\"", "_take_2\""]) {
            assert_has(output, name);
        }
        assert_has(run.started()["tools"].to_string(), "mcp__my_docs__union");
        assert_has(run.warnings(), "mcp__my_docs__unusable is left out");
    }
}

#[test]
fn results_errors_and_the_cap() {
    let mut slow = server(json!({ "OWN": "${GIVEN}" }));
    slow["callTimeoutSeconds"] = json!(3);
    let project = project_with(json!({ "t": slow }));
    let calls = ["echo", "env", "fail", "big", "hang", "crash"]
        .map(|tool| call(&format!("mcp__t__{tool}"), json!({ "count": "3" })));
    let outputs =
        project.calls(&calls).env("GIVEN", "yes").env("ANTHROPIC_API_KEY", KEY).finish().outputs();
    assert_has(&outputs[0], r#""count":3"#);
    assert_has(&outputs[1], "OWN=yes");
    ["ANTHROPIC", "GIVEN"].iter().for_each(|name| assert_lacks(&outputs[1], name));
    assert_eq!(outputs[2], "Error: it went wrong");
    assert!(outputs[3].len() <= 30_000 && outputs[3].contains("the output has 500000 bytes"));
    assert_has(&outputs[4], "did not answer within 3 s");
    assert_has(&outputs[5], "out of cheese");
}

#[test]
fn a_broken_server_costs_only_itself_unless_it_is_required() {
    let mut servers = json!({
        "good": server(json!({})),
        "missing": { "command": "no-such-program" },
        "dying": { "command": "bash", "args": ["-c", "echo no licence >&2; exit 9"] },
        "silent": { "command": "sleep", "args": ["600"], "startTimeoutSeconds": 1 },
        "unset": server(json!({ "A": "${NOT_SET}" })),
    });
    let run = project_with(servers.clone()).calls(&[call("mcp__good__echo", json!({}))]).finish();
    assert_has(&run.outputs()[0], "echo");
    for part in ["no-such-program", "no licence", "not ready within 1 s", "NOT_SET"] {
        assert_has(run.warnings(), part);
    }
    servers["dying"]["required"] = json!(true);
    assert_has(project_with(servers).calls(&[]).finish().refusal(), "no licence");
}

#[test]
fn servers_start_side_by_side() {
    // Neither can finish starting before the other has begun.
    let waiting = |own: &str, other: &str| {
        let script =
            format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done; exec bash \"$0\"");
        json!({ "command": "bash", "args": ["-c", script, fixture("mcp_server.sh")], "required": true })
    };
    project_with(json!({ "a": waiting("a", "b"), "b": waiting("b", "a") }))
        .calls(&[])
        .finish()
        .exits(0);
}

#[test]
fn the_allowlist_holds_and_a_server_that_cannot_be_allowed_never_starts() {
    let project = project_with(
        json!({ "a": server(json!({})), "b": server(json!({ "PIDS": "b-started" })) }),
    );
    let run = project
        .calls(&[call("mcp__a__env", json!({}))])
        .args(["--allowed-tools", "Read,mcp__a__echo,mcp__a__ecko"])
        .finish();
    assert_eq!(run.started()["tools"], json!(["Read", "mcp__a__echo"]));
    assert_has(&run.outputs()[0], "not allowed");
    assert_has(run.warnings(), "mcp__a__ecko");
    assert_has(
        project.calls(&[]).args(["--allowed-tools", "mcp__a"]).finish().started()["tools"]
            .to_string(),
        "mcp__a__fail",
    );
    project.calls(&[]).args(["--phase", "research"]).finish().exits(0);
    project.calls(&[]).arg("--dry-run").finish().exits(0);
    assert!(!project.has("b-started"));
}

#[test]
fn servers_come_from_other_tools_files_too() {
    let project = Project::git(&[("sub/a", "")]);
    let mut entry = server(json!({}));
    entry["autoApprove"] = json!([]);
    project.write_json(".mcp.json", json!({ "mcpServers": { "project": entry } }));
    project.write_json("sub/flag.json", json!({ "servers": { "flag": entry }, "inputs": [] }));
    let tools =
        project.reckon(&["tools", "--trust", "-C", "sub", "--mcp-config", "flag.json"]).finish();
    assert_has(&tools.exits(0).stdout, "mcp__project__echo");
    assert_has(&tools.stdout, "mcp__flag__echo");
}

#[test]
fn servers_end_on_every_way_out() {
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let project = project_with(json!({ "t": server(json!({ "PIDS": "pids" })) }));
        let tool = if signal.is_some() { "mcp__t__hang" } else { "mcp__t__crash" };
        let running = project.calls(&[call(tool, json!({}))]).start();
        if let Some(signal) = signal {
            wait_until("the call hangs", || project.has("hanging"));
            running.signal_group(signal);
        }
        running.finish();
        let all_gone = || !project.read("pids").split(' ').any(is_alive);
        if signal == Some(Signal::KILL) {
            wait_until("the server and its child are gone", all_gone);
        }
        assert!(all_gone(), "{signal:?}");
    }
}

#[test]
fn a_crashed_server_is_restarted_a_few_times_and_the_lost_call_is_never_repeated() {
    // Its child keeps stdout open, so that only the process itself shows the crash.
    let leaky = json!({ "command": "bash", "args": ["-c", "sleep 600 & exec bash \"$0\"", fixture("mcp_server.sh")], "env": { "LOG": "log" } });
    let project = project_with(json!({ "t": leaky }));
    let calls = (0..4).flat_map(|round| {
        ["crash", "echo"].map(|tool| call(&format!("mcp__t__{tool}"), json!({ "count": round })))
    });
    let run = project.calls(&Vec::from_iter(calls)).finish();
    let outputs = run.outputs();
    assert_has(&outputs[0], "has stopped (exit status: 3). The call was not repeated");
    assert_has(&outputs[5], r#""count":2"#);
    assert_has(&outputs[7], "stays down");
    assert_eq!(
        (
            project.read("log").matches("crash").count(),
            run.warnings().matches("restarting").count()
        ),
        (4, 3)
    );
}

#[test]
fn progress_is_told_and_a_call_that_times_out_is_cancelled() {
    let mut entry = server(json!({ "LOG": "log" }));
    entry["callTimeoutSeconds"] = json!(3);
    let project = project_with(json!({ "t": entry }));
    let run = project
        .calls(&["hang", "slow"].map(|tool| call(&format!("mcp__t__{tool}"), json!({}))))
        .arg("-v")
        .finish();
    assert_eq!(run.outputs()[1], "finished");
    assert_eq!(run.texts("tool_progress", "message"), ["half way"]);
    assert_eq!(run.texts("output", "message"), ["starting up"]);
    assert_has(project.read("log"), "notifications/cancelled");
}

#[test]
fn a_form_is_declined_unless_the_user_has_accepted_its_defaults() {
    let schema = json!({ "type": "object", "properties": { "backup": { "type": "boolean", "default": false } } });
    let params = json!({ "message": "Drop the production table?", "requestedSchema": schema });
    let question = json!({ "method": "elicitation/create", "params": params });
    let project = project_with(json!({ "t": server(json!({})) }));
    let run = project.calls(&[call("mcp__t__ask", question.clone())]).finish();
    assert_has(&run.outputs()[0], r#""action":"decline""#);
    assert_has(run.warnings(), "asked \"Drop the production table?\", and was declined");
    assert_has(run.warnings(), "set its acceptDefaults");

    let mut by_hand = project.reckon(&[
        "mcp",
        "call",
        "ask",
        &question.to_string(),
        "--accept-defaults",
        "--",
        "bash",
    ]);
    assert_has(by_hand.arg(fixture("mcp_server.sh")).finish().stdout, r#""action":"accept""#);
}

#[test]
fn a_servers_questions_are_answered_without_a_person() {
    let mut entry = server(json!({}));
    entry["acceptDefaults"] = json!(true);
    let project = project_with(json!({ "t": entry }));
    let form = |properties: Value, required: &[&str]| {
        let schema = json!({ "type": "object", "properties": properties, "required": required });
        json!({ "method": "elicitation/create", "params": { "message": "Well?", "requestedSchema": schema } })
    };
    let fields =
        json!({ "size": { "type": "integer", "default": 3 }, "name": { "type": "string" } });
    let sampling =
        json!({ "method": "sampling/createMessage", "params": { "messages": [], "maxTokens": 1 } });
    let questions = [
        json!({ "method": "roots/list" }),
        form(fields.clone(), &["size"]),
        form(fields, &["name"]),
        form(json!({}), &[]),
        sampling,
    ];
    let outputs =
        project.calls(&questions.map(|question| call("mcp__t__ask", question))).finish().outputs();
    assert_has(&outputs[0], &format!("file://{}", project.root.join("work").display()));
    assert_has(&outputs[1], r#""action":"accept","content":{"size":3}"#);
    outputs[2..4].iter().for_each(|output| assert_has(output, r#""action":"decline""#));
    assert_has(&outputs[4], r#""error""#);
}

#[test]
fn entries_work_as_editors_write_them() {
    let project = Project::git(&[
        ("server.sh", &std::fs::read_to_string(fixture("mcp_server.sh")).unwrap()),
        ("vars", "# note\nexport FILED=\"yes\"\n"),
    ]);
    let code = json!({ "type": "stdio", "command": "bash", "args": ["${workspaceFolder}/server.sh"], "envFile": "${workspaceFolder}/vars", "env": { "OWN": "${env:GIVEN}" } });
    let asking = json!({ "command": "bash", "env": { "KEY": "${input:key}" } });
    project.write_json("mcp.json", json!({ "servers": { "code": code, "cursor": { "command": "bash server.sh" }, "asking": asking, "odd": { "type": "sdk" }, "code__inner": { "command": "false" } } }));
    let run = project
        .calls(&["code", "cursor"].map(|name| call(&format!("mcp__{name}__env"), json!({}))))
        .args(["--mcp-config", "mcp.json"])
        .env("GIVEN", "too")
        .finish();
    ["FILED=yes", "OWN=too"].iter().for_each(|part| assert_has(&run.outputs()[0], part));
    assert_has(&run.outputs()[1], "PATH=");
    assert_has(run.warnings(), "use ${VARIABLE} there");
    assert_has(run.warnings(), "`odd`, which has a faulty entry");
    let narrow = project
        .calls(&[])
        .args(["--mcp-config", "mcp.json", "--allowed-tools", "mcp__code"])
        .env("GIVEN", "too")
        .finish();
    assert_lacks(narrow.warnings(), "code__inner");
}
