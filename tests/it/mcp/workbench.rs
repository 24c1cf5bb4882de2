//! `mcp list`, `call`, `check` and `serve`, `runs export` and `replay`.

use serde_json::{Value, json};

use crate::support::file_tools::{PNG, read, write};
use crate::support::mcp::{project_with, server};
use crate::support::mcp_remote::{Remote, State};
use crate::support::{
    CommandExt, Finished, Project, assert_has, assert_lacks, bash, call, fixture,
};

/// With the test server after `--`.
fn direct(project: &Project, args: &[&str]) -> Finished {
    project.reckon(args).args(["--", "bash"]).arg(fixture("mcp_server.sh")).finish()
}

#[test]
fn list_and_call_need_no_config() {
    let project = Project::plain();
    project.write(".mcp.json", "not even JSON");
    let listed = direct(&project, &["mcp", "list", "-v"]);
    ["server: ready in", "protocol 2024-11-05", "mcp__server__echo"]
        .iter()
        .for_each(|part| assert_has(&listed.exits(0).stdout, part));
    assert_has(&listed.stderr, "[server] starting up");
    assert_lacks(direct(&project, &["mcp", "list"]).stderr, "starting up");

    for name in ["echo", "mcp__mine__echo"] {
        assert_has(
            &direct(&project, &["mcp", "call", name, "{count: '3'}"]).exits(0).stdout,
            r#""count":3"#,
        );
    }
    assert_has(
        &direct(&project, &["mcp", "call", "env", "--env", "A=b=c"]).exits(0).stdout,
        "A=b=c",
    );
    assert_has(&direct(&project, &["mcp", "call", "fail"]).exits(1).stderr, "it went wrong");
    assert_eq!(
        direct(&project, &["mcp", "call", "fail", "--json"]).exits(1).json()["is_error"],
        true
    );
    assert_has(
        &direct(&project, &["mcp", "call", "mcp__server__ecko"]).exits(1).stderr,
        "did you mean `mcp__server__echo`?",
    );
    assert_has(&direct(&project, &["mcp", "call", "unusable"]).exits(1).stderr, "left out");
    assert_has(direct(&project, &["mcp", "call", "echo", "[1]"]).refusal(), "JSON object");
}

#[test]
fn no_server_a_skipped_one_or_a_failed_one_is_never_green() {
    let project = Project::plain();
    project.write_json("script.json", json!({ "steps": [{ "calls": [bash("true")] }] }));
    let commands = [
        &["mcp", "list"][..],
        &["mcp", "check"],
        &["mcp", "call", "echo"],
        &["replay", "script.json"],
    ];
    let codes =
        |args: &[&str]| commands.map(|command| project.reckon(command).args(args).finish().code);
    assert_eq!(codes(&[])[..3], [2, 2, 2]);
    project.write_json(
        ".mcp.json",
        json!({ "mcpServers": { "good": server(json!({})), "bad": { "command": "false" } } }),
    );
    assert_eq!(codes(&[]), [2, 2, 2, 2]);
    assert_eq!(codes(&["--trust"]), [1, 1, 1, 2]);
    project.reckon(&["mcp", "call", "mcp__good__echo", "--trust"]).finish().exits(0);
    project.reckon(&["mcp", "list", "--server", "good", "--trust"]).finish().exits(0);
}

#[test]
fn check_names_each_fault_and_each_tools_size() {
    let project = Project::plain();
    let report = direct(&project, &["mcp", "check"]);
    for part in [
        "error: stdout is for valid messages only",
        "such as \"ready\"",
        "error: `unusable`: it is left out",
        "error: `union`: Anthropic and OpenAI refuse a union",
        "warning: `echo`: OpenAI and Gemini refuse an array with no `items`",
        "warning: `bare`: it has no description",
        "at most 64 characters",
        " bytes\n",
    ] {
        assert_has(&report.exits(1).stdout, part);
    }
    let remote = Remote::start(State::default());
    let check = |flag| project.reckon(&["mcp", "check", flag, "--", &remote.url()]).finish();
    let clean = check("--json").exits(0).json();
    assert_eq!(json!([clean["errors"], clean["warnings"]]), json!([0, 1]));
    assert!(clean["servers"][0]["tools"][0]["prompt_bytes"].as_u64().unwrap() > 100);
    check("--strict").exits(1);
}

#[test]
fn an_exported_run_replays_elsewhere_and_stops_at_the_first_difference() {
    let servers = json!({ "t": server(json!({})) });
    let recorded = project_with(servers.clone());
    recorded.write("a", "hello\n");
    let absolute = recorded.path("a").display().to_string();
    let steps = json!([
        { "text": "Looking.", "calls": [read(&absolute), bash("touch second; pwd; date; echo took 0.$RANDOM s; echo $TMPDIR; echo end")] },
        { "text": "Too early." },
        { "calls": [call("mcp__t__fail", json!({})), write("refused", "x"), bash("touch done; seq 100000")] },
        { "text": "Done." },
    ]);
    recorded
        .script(steps)
        .args(["--verify", "test -e done", "--allowed-tools", "Read,Bash,mcp__t"])
        .finish()
        .exits(0);
    let script = recorded.reckon(&["runs", "export", "--last"]).finish().exits(0).stdout.clone();
    assert_lacks(&script, recorded.root.to_str().unwrap());
    let exported: Value = serde_json::from_str(&script).unwrap();
    assert_eq!(
        exported["steps"][0]["calls"][1]["expect"],
        "{{workspace}}\n{{*}}\ntook {{*}}\n{{*}}\nend"
    );

    let replay = |content: &str| {
        let project = project_with(servers.clone());
        project.write("a", content);
        project.write("../script.json", &script);
        (project.reckon(&["replay", "../script.json"]).finish(), project)
    };
    let (same, project) = replay("hello\n");
    assert_has(&same.exits(0).stdout, "Replayed 5 calls");
    assert!(project.has("done") && !project.has("refused"));
    let (different, project) = replay("goodbye\n");
    assert_has(
        &different.exits(4).stderr,
        "step 1 of the script, Read did not give the expected text:\n--- expected\n+++ result\n@@ -1 +1 @@\n-1→hello\n+1→goodbye",
    );
    assert!(!project.has("second"));
}

#[test]
fn a_replay_holds_every_call_to_account() {
    let project = Project::plain();
    let replay = |steps: Value| {
        project.write_json("script.json", json!({ "steps": steps }));
        direct(&project, &["replay", "script.json"])
    };
    replay(vec![json!({ "calls": [call("mcp__mine__env", json!({}))] }); 12].into()).exits(0);
    assert_has(
        &replay(
            json!([{ "text": "An answer." }, { "calls": [call("mcp__mine__fail", json!({}))] }]),
        )
        .exits(4)
        .stderr,
        "step 2",
    );
    for (tool, code) in [("fail", 0), ("misspelt", 4), ("crash", 4)] {
        replay(
            json!([{ "calls": [{ "tool": format!("mcp__mine__{tool}"), "expectError": true }] }]),
        )
        .exits(code);
    }
    for (command, code) in [("echo 5", 0), ("echo -157", 4)] {
        replay(json!([{ "calls": [{ "tool": "Bash", "arguments": { "command": command }, "expect": "{{start}}5{{end}}" }] }])).exits(code);
    }
    assert_has(replay(json!([{ "text": "Only talk." }])).refusal(), "test nothing");
}

#[test]
fn serve_offers_the_tools_under_the_same_rules_on_both_kinds_of_protocol() {
    for revision in ["2025-11-25", "2026-07-28"] {
        let project = Project::git(&[]);
        project.write("dot.png", PNG);
        let ours = |flags: &[&str]| json!({ "command": env!("CARGO_BIN_EXE_reckon"), "args": ([&["mcp", "serve"], flags].concat()), "protocolVersion": revision });
        project.user_config(
            json!({ "mcpServers": { "all": ours(&[]), "few": ours(&["--phase", "research"]) } }),
        );
        let tools = project
            .reckon(&["tools", "--json", "--allowed-tools", "mcp__few,mcp__all__Bash"])
            .finish()
            .json();
        let hints: Vec<_> = tools
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| format!("{} {}", tool["name"].as_str().unwrap(), tool["read_only"]))
            .collect();
        assert_eq!(
            hints,
            [
                "mcp__all__Bash false",
                "mcp__few__Glob true",
                "mcp__few__Grep true",
                "mcp__few__Read true"
            ]
        );

        let run = |command: &str| call("mcp__all__Bash", json!({ "command": command }));
        let calls = [
            call("mcp__all__Write", json!({ "file_path": "a", "content": "hi" })),
            call("mcp__few__Read", json!({ "file_path": "dot.png" })),
            run("touch ../outside/a"),
            run("git config core.fsmonitor x"),
        ];
        let outputs = project.calls(&calls).finish().outputs();
        assert_eq!(project.read("a"), "hi");
        assert_has(&outputs[1], "[an image, 1×1 pixels]");
        assert_has(&outputs[2], "--add-dir");
        assert_has(&outputs[3], "undid changes");
        assert_eq!(project.sh("ls ../home/.local/state/reckon/runs | wc -l").trim(), "1");
    }
}
