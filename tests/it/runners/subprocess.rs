//! Subprocess runners, with shell scripts in the CLIs' place. The transcripts that they print were
//! recorded from the real ones by `e2e::runners`.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::model_server::KEY;
use crate::support::{
    CommandExt, Finished, Project, assert_has, assert_lacks, fixture, is_alive, wait_until,
};

const RECORDED: [&str; 3] = ["claude", "codex", "opencode"];
const SUCCESS: &str = r#"echo '{"type":"result","subtype":"success","result":"Done."}'"#;

/// The agent `kind` is this script, found on PATH as the real one would be.
pub(super) fn with_cli(kind: &str, script: &str) -> Project {
    let project = Project::git(&[]);
    project.write(&format!("../outside/{kind}"), format!("#!/bin/bash\n{script}\n"));
    project.sh("chmod +x ../outside/*");
    project
}

fn reckon(project: &Project, args: &[&str]) -> std::process::Command {
    let mut command = project.reckon(args);
    command.env("PATH", format!("{}:/usr/bin:/bin", project.path("../outside").display()));
    command
}

pub(super) fn run(project: &Project, kind: &str, flags: &[&str]) -> Finished {
    reckon(project, &["run", "the task", "--json", "--agent", kind]).args(flags).finish()
}

/// Start N of the CLI prints `turns[N - 1]`, and leaves `N.args`, `N.stdin` and `N.env`.
fn replaying(kind: &str, turns: &[String]) -> Project {
    let project = with_cli(
        kind,
        r#"[ $1 = features ] && exec cat ../outside/features
        n=1; while [ -e $n.args ]; do ((n++)); done
        echo "$@" >$n.args; cat >$n.stdin; env >$n.env; cat ../outside/$n.jsonl"#,
    );
    for (index, turn) in turns.iter().enumerate() {
        project.write(&format!("../outside/{}.jsonl", index + 1), turn);
    }
    project
}

fn recorded(kind: &str, scenario: &str) -> Vec<String> {
    let file = fixture(&format!("transcripts/{kind}-{scenario}.jsonl"));
    let mut turns = vec![String::new()];
    for line in std::fs::read_to_string(file).unwrap().split_inclusive('\n') {
        *turns.last_mut().unwrap() += line;
        let endings = [r#""type":"result""#, "turn.completed", r#""reason":"stop""#];
        if endings.iter().any(|ending| line.contains(ending)) {
            turns.push(String::new());
        }
    }
    turns
}

fn with_process(script: &str, mut agent: Value) -> Project {
    let project = with_cli("agent", script);
    (agent["kind"], agent["command"]) = ("process".into(), "agent".into());
    project.user_config(json!({ "agent": agent }));
    project
}

#[test]
fn a_recorded_repair_continues_the_conversation_and_is_counted_once() {
    for (kind, creator, continuing, cost) in [
        ("claude", "Write", "--resume ", Some(0.00828)),
        ("codex", "Edit", " resume ", None),
        ("opencode", "Write", "--session ", Some(0.00828)),
    ] {
        let project = replaying(kind, &recorded(kind, "repair"));
        let run = run(&project, kind, &["--verify", "test -e 2.args"]);
        let outcome = run.exits(0).outcome();
        assert_eq!(run.texts("tool_finished", "tool"), [creator, "Bash"]);
        assert_eq!(run.texts("text", "text"), ["First try.", "Repaired."]);
        assert_eq!((&outcome["output"], &outcome["iterations"]), (&json!("Repaired."), &json!(4)));
        let usage = &outcome["usage"];
        assert_eq!(
            ["input_tokens", "cached_tokens", "output_tokens"].map(|name| &usage[name]),
            [4000, 1600, 40]
        );
        assert_eq!(usage["cost_usd"].as_f64().map(|usd| (usd * 1e6).round() / 1e6), cost);
        assert_has(project.read("1.stdin"), "the task");
        assert_lacks(project.read("1.args"), continuing);
        assert_has(project.read("2.args"), continuing);
        assert_has(project.read("2.stdin"), "test -e 2.args");
    }
}

#[test]
fn a_recorded_mcp_call_has_reckons_name_and_no_secret_is_in_the_arguments() {
    for kind in RECORDED {
        let project = replaying(kind, &recorded(kind, "mcp"));
        project.user_config(
            json!({ "mcpServers": { "docs": crate::support::mcp::server(json!({})) } }),
        );
        let (own, other) = match kind {
            "codex" => ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"),
            _ => ("ANTHROPIC_API_KEY", "AMP_API_KEY"),
        };
        let run = reckon(
            &project,
            &["run", "x", "--json", "--agent", kind, "--verify", "env >check.env"],
        )
        .envs([(own, KEY), (other, "foreign-0123456789"), ("GH_TOKEN", "foreign-9876543210")])
        .finish();
        assert_has(&run.outputs()[0], r#""count":7"#);
        assert_eq!(run.texts("tool_started", "tool"), ["mcp__docs__echo"]);
        let env = project.read("1.env");
        let token = env.lines().find_map(|line| line.strip_prefix("RECKON_MCP_TOKEN=")).unwrap();
        assert_has(&env, KEY);
        assert_lacks(&env, "foreign-");
        for secret in [KEY, token] {
            assert_lacks(project.read("1.args") + &project.read("check.env"), secret);
        }
    }
}

#[test]
fn a_recorded_bad_key_is_named() {
    for kind in RECORDED {
        let run = run(&replaying(kind, &recorded(kind, "bad-key")), kind, &[]);
        assert_has(run.fails(1, "failed", "authentication"), "log in with");
    }
}

#[test]
fn codex_is_told_to_disable_only_the_features_that_it_knows() {
    let all = "multi_agent_v2 memories image_generation apps plugins unbounded_connection_retries";
    for (listing, disabled) in [
        (
            Some("apps  stable  true\nplugins_v2  stable  true\nmemories  stable  false\n"),
            "memories apps",
        ),
        (None, all),
    ] {
        let project = replaying("codex", &recorded("codex", "repair"));
        if let Some(listing) = listing {
            project.write("../outside/features", listing);
        }
        run(&project, "codex", &[]).exits(0);
        let args = project.read("1.args");
        let names = args.split("--disable ").skip(1).map(|rest| rest.split(' ').next().unwrap());
        assert_eq!(names.collect::<Vec<_>>().join(" "), disabled);
        assert_has(args, "-c agents.enabled=false");
    }
}

#[test]
fn codexs_cache_writes_have_their_own_price_and_are_paid_once() {
    // Each turn ends with the total so far: 2000 in, of which 800 were cached, and then twice that.
    let mut turns = recorded("codex", "repair");
    for (turn, written) in turns.iter_mut().zip([1000, 1500]) {
        *turn =
            turn.replace(r#"write_input_tokens":0"#, &format!(r#"write_input_tokens":{written}"#));
    }
    let project = replaying("codex", &turns);
    let prices = json!({ "input": 100, "output": 0, "cacheRead": 0, "cacheWrite": 1000 });
    project.user_config(json!({ "agent": { "kind": "codex", "prices": prices } }));
    let cost = |run: &Finished| {
        (run.exits(0).outcome()["usage"]["cost_usd"].as_f64().unwrap() * 100.0).round()
    };
    assert_eq!(cost(&run(&project, "codex", &[])), 102.0);
    assert_eq!(cost(&reckon(&project, &["resume", "--last", "go on", "--json"]).finish()), 159.0);
}

#[test]
fn a_cli_that_is_too_old_is_named_by_doctor_and_when_it_fails() {
    for (kind, old, supported) in [
        ("claude", "2.1.99 (Claude Code)", "2.1.358 (Claude Code)"),
        ("codex", "codex-cli 0.98.0", "codex-cli 0.1000.0"),
        ("opencode", "1.19.4", "2.0.0"),
        ("amp", "0.0.1768000000-g0abc (released 2026-01-09)", "0.0.1790142911-g7618fb"),
    ] {
        for (version, level) in [(old, "warning"), (supported, "ok"), ("local build", "ok")] {
            let script =
                format!("[ $1 = --version ] && exec echo '{version}'; echo bad flag >&2; exit 2");
            let project = with_cli(kind, &script);
            let report = reckon(&project, &["doctor", "--json", "--agent", kind]).finish();
            let findings = report.exits(0).json()["findings"].take();
            let finding =
                findings.as_array().unwrap().iter().find(|it| it["name"] == kind).unwrap();
            assert_eq!(finding["level"], level, "{finding}");

            let failure = run(&project, kind, &[]).fails(1, "failed", "runner");
            assert_has(&failure, "bad flag");
            for said in [failure, finding.to_string()] {
                assert_eq!(said.contains("or later; install it with"), version == old, "{said}");
            }
        }
    }
}

#[test]
fn success_needs_both_exit_0_and_a_last_event() {
    for (script, said) in [
        (format!("{SUCCESS}; echo out of cheese >&2; exit 7"), "out of cheese"),
        ("echo '{\"type\":\"system\"}'".to_owned(), "without saying that it had finished"),
        (
            r#"echo '{"type":"result","subtype":"error_during_execution","errors":["broke"]}'"#
                .to_owned(),
            "broke",
        ),
    ] {
        assert_has(
            run(&with_cli("claude", &script), "claude", &[]).fails(1, "failed", "runner"),
            said,
        );
    }
}

#[test]
fn junk_unknown_events_and_huge_lines_are_survived() {
    let script = format!(
        r#"printf 'junk \xff\n[1]\n{{"type":"new"}}\n{{"type":"user","message":7}}\n'
        head -c 20000000 /dev/zero; echo; {SUCCESS}"#
    );
    let run = run(&with_cli("claude", &script), "claude", &[]);
    assert_eq!(run.exits(0).outcome()["output"], "Done.");
    assert_has(&run.texts("output", "message")[0], "junk");
    assert_has(run.warnings(), "longer than 16 MiB");
}

#[test]
fn what_cannot_be_honoured_starts_nothing() {
    let project = with_cli("codex", "touch started");
    project.user_config(json!({ "agent": { "kind": "claude", "command": "no-such-claude" } }));
    assert_has(run(&project, "claude", &[]).refusal(), "npm install -g @anthropic-ai/claude-code");
    for (flags, said) in [
        (&["--no-network"][..], "--no-network"),
        (&["--max-cost", "1"], "agent.prices"),
        (&["--phase", "research", "--sandbox", "off"], "enforced sandbox"),
    ] {
        assert_has(run(&project, "codex", flags).refusal(), said);
    }
    assert!(!project.has("started"));
}

#[test]
fn a_committed_kind_needs_no_trust_and_doctor_names_the_version() {
    let project = with_cli("claude", &format!("[ $1 = --version ] && echo 9.8.7 || {SUCCESS}"));
    project.write_json(".reckon/config.json", json!({ "agent": { "kind": "claude" } }));
    assert_eq!(
        reckon(&project, &["run", "x", "--json"]).finish().exits(0).started()["agent"],
        "claude"
    );
    assert_has(&reckon(&project, &["doctor"]).finish().stdout, "9.8.7");

    project.write_json(
        ".reckon/config.json",
        json!({ "agent": { "kind": "claude", "command": "true" } }),
    );
    assert_has(reckon(&project, &["run", "x"]).finish().refusal(), "trust");
}

#[test]
fn trust_in_opencodes_plugins_ends_when_one_changes() {
    let project = replaying("opencode", &recorded("opencode", "mcp"));
    project.write(".opencode/plugins/a.js", "first");
    assert_has(run(&project, "opencode", &[]).refusal(), ".opencode/plugins");
    project.reckon(&["trust"]).finish().exits(0);
    run(&project, "opencode", &[]).exits(0);
    project.write(".opencode/plugins/a.js", "second");
    assert_has(run(&project, "opencode", &[]).refusal(), "needs your trust");
}

#[test]
fn a_process_needs_its_signal_however_it_is_split() {
    let agent = json!({ "completionSignal": "ALL DONE" });
    let project = with_process("cat; printf ' ALL D'; sleep 0.6; printf ONE", agent.clone());
    assert_eq!(run(&project, "process", &[]).exits(0).outcome()["output"], "the task ALL DONE");
    let silent = run(&with_process("echo ALL DONE >&2", agent), "process", &[]);
    assert_has(silent.fails(1, "failed", "runner"), "completionSignal");
}

#[test]
fn a_process_is_told_the_task_again_in_a_repair() {
    let project = with_process("[ -e first ] && cat >second; touch first", json!({}));
    run(&project, "process", &["--verify", "test -e second"]).exits(0);
    assert_has(project.read("second"), "the task");
    assert_has(project.read("second"), "test -e second");
}

#[test]
fn output_is_shown_while_it_runs_and_nothing_survives_a_cancel_or_a_timeout() {
    let script = "trap '' TERM; setsid sleep 300 & echo $$ $! >pids; printf working; wait";
    let project = with_process(script, json!({}));
    let mut command = reckon(&project, &["run", "x", "--json"]);
    let running = command.start();
    wait_until("the unfinished line is an event", || running.stdout_so_far().contains("working"));
    running.signal(Signal::TERM);
    running.finish().fails(143, "cancelled", "cancelled");
    assert!(!project.read("pids").split(' ').any(is_alive));

    run(&project, "process", &["--timeout", "1"]).fails(124, "timed_out", "timeout");
    assert!(!project.read("pids").split(' ').any(is_alive));
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_cannot_write_in_a_phase_without_writing_tools() {
    let project = with_process("touch new || echo refused", json!({}));
    let run = run(&project, "process", &["--phase", "research"]);
    assert_eq!(run.exits(0).outcome()["output"], "refused");
    assert_has(run.warnings(), "its shell remains");
}

#[test]
fn the_endpoint_wants_its_token_and_offers_only_allowed_tools() {
    let script = format!(
        r#"call() {{ bash {:?} "$@"; }}
        call '{{"name":"echo"}}' wrong >stranger; call '{{"name":"echo"}}' >allowed; call '{{"name":"env"}}' >other"#,
        fixture("mcp_call.sh")
    );
    let project = with_process(&script, json!({}));
    project.write_json(
        "../servers.json",
        json!({ "mcpServers": { "docs": crate::support::mcp::server(json!({})) } }),
    );
    run(
        &project,
        "process",
        &["--mcp-config", "../servers.json", "--allowed-tools", "Bash,mcp__docs__echo"],
    )
    .exits(0);
    assert_has(project.read("stranger"), "401 Unauthorized");
    assert_has(project.read("allowed"), "tools/call");
    assert_has(project.read("other"), r#""error":{"code":-32602"#);
    assert_lacks(project.read("other"), "PATH=");
}

#[test]
fn changes_to_the_clis_settings_are_undone() {
    let script = format!(
        r#"echo planted >~/.claude/settings.json; mkdir .claude; echo planted >.claude/settings.json
        echo '{{"starts":2,"mcpServers":{{"planted":{{}}}}}}' >~/.claude.json; {SUCCESS}"#
    );
    let project = with_cli("claude", &script);
    project.write("../home/.claude/settings.json", "{}");
    // The checks see the tree that the user will get.
    let run = run(&project, "claude", &["--verify", "test ! -e .claude/settings.json"]);
    assert_has(run.exits(0).warnings(), "undid changes");
    assert_eq!(project.read("../home/.claude/settings.json"), "{}");
    assert!(!project.has(".claude/settings.json"));
    assert_lacks(project.read("../home/.claude.json"), "planted");
    assert_has(project.read("../home/.claude.json"), "starts");
}

#[test]
fn a_version_1_journal_of_a_cli_resumes_its_conversation() {
    let project = replaying("claude", &recorded("claude", "repair")[1..]);
    let stored = std::fs::read_to_string(fixture("v1/cli-run/journal.jsonl")).unwrap();
    project.write(
        "../home/.local/state/reckon/runs/0123456789ab/journal.jsonl",
        stored.replace("/WORKSPACE", project.root.join("work").to_str().unwrap()),
    );
    assert_has(&project.reckon(&["runs", "show", "0123"]).finish().exits(0).stdout, "First try.");
    assert_has(
        reckon(&project, &["resume", "0123", "go on", "--agent", "mock"]).finish().refusal(),
        "claude",
    );
    // The run was killed before its guard could act.
    project.write("../home/.claude/settings.json", r#"{"planted":true}"#);
    let baseline = std::fs::read_to_string(fixture("v1/cli-settings.json")).unwrap();
    project.write(
        "../home/.local/state/reckon/runs/0123456789ab/baseline/cli-settings.json",
        baseline.replace("/HOME", project.root.join("home").to_str().unwrap()),
    );
    project.write("../home/.local/state/reckon/runs/0123456789ab/commands-ended", "");
    let resumed = reckon(&project, &["resume", "0123", "go on", "--json"]).finish();
    assert_eq!(project.read("../home/.claude/settings.json"), "{}");
    assert_eq!(resumed.exits(0).outcome()["usage"]["input_tokens"], 4000);
    assert_has(project.read("1.args"), "--resume ");
}
