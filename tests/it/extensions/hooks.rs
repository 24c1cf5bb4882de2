//! Hooks.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{SETTINGS, converse, found, reads, trust};
use crate::support::delegation::{agent, code, prompt_of, runs_code, runs_command};
use crate::support::file_tools::write;
use crate::support::model_server::{KEY, Reply};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash, call, wait_until};

const RUN: &[&str] = &["run", "the task", "--trust"];
const LOG: &str = r#"cat >> "$CLAUDE_PROJECT_DIR/log""#;

pub fn hook(matcher: &str, command: &str) -> Value {
    json!({ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] })
}

fn project_with(hooks: Value) -> Project {
    Project::git(&[(SETTINGS, &json!({ "hooks": hooks }).to_string()), ("a", "a\n")])
}

fn prints(output: Value) -> String {
    format!("echo '{output}'")
}

fn logged(project: &Project) -> Vec<Value> {
    project.read("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_event_reaches_its_hooks_also_from_nested_calls_and_is_journalled() {
    let events = "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure SubagentStop Stop SessionEnd";
    let project = project_with(events.split(' ').map(|it| (it, json!([hook("", LOG)]))).collect());
    let replies = vec![
        Reply::call("Agent", agent("general", "work")),
        runs_code("await tools.Bash({command: 'exit 3'})"),
        Reply::text("Worked."),
        reads("a"),
    ];
    let (run, _) = converse(&project, RUN, replies);
    let log = logged(&project);
    let row = |it: &Value| {
        let fields = [
            "hook_event_name",
            "tool_name",
            "agent_type",
            "source",
            "prompt",
            "last_assistant_message",
        ];
        fields.iter().filter_map(|field| it[field].as_str()).collect::<Vec<_>>().join(" ")
    };
    let expected = [
        "SessionStart startup",
        "UserPromptSubmit the task",
        "PreToolUse Agent",
        "PreToolUse Code general",
        "PreToolUse Bash general",
        "PostToolUseFailure Bash general",
        "PostToolUse Code general",
        "SubagentStop general Worked.",
        "PostToolUse Agent",
        "PreToolUse Read",
        "PostToolUse Read",
        "Stop Done.",
        "SessionEnd",
    ];
    assert_eq!(log.iter().map(row).collect::<Vec<_>>(), expected);
    let id = run.exits(0).run_id();
    assert_eq!(log[9]["tool_input"], json!({ "file_path": project.path("a") }));
    assert_eq!(
        json!([log[9]["session_id"], log[9]["transcript_path"], log[9]["tool_use_id"]]),
        json!([id, project.journal(&id), run.events("tool_started")[3]["call_id"]])
    );
    assert_eq!(run.texts("hook_finished", "verdict"), ["passed"; 13]);
    let shown = project.reckon(&["runs", "show", &id, "--json"]).finish().stdout;
    assert_eq!(shown.matches("hook_finished").count(), 13);
}

#[test]
fn what_a_hook_before_a_call_can_decide() {
    let decision = |word| json!({ "hookSpecificOutput": { "permissionDecision": word, "permissionDecisionReason": "why" } });
    let rewrite =
        |command| json!({ "hookSpecificOutput": { "updatedInput": { "command": command } } });
    for (command, verdict, output) in [
        ("echo why >&2; exit 2".to_owned(), "blocked", "Error: a hook refused the call: why"),
        (prints(decision("deny")), "blocked", "Error: a hook refused the call: why"),
        (prints(decision("deny")) + "; exit 1", "blocked", "Error: a hook refused the call: why"),
        (
            prints(json!({ "decision": "block", "reason": "why" })),
            "blocked",
            "Error: a hook refused the call: why",
        ),
        (prints(decision("ask")), "blocked", "Error: a hook refused the call: it needs consent"),
        (prints(decision("allow")), "passed", "ran\n"),
        (prints(rewrite("echo other")), "passed", "other\n"),
        (prints(rewrite("rm a")), "passed", "Error: `rm a` is denied by the rule"),
        (
            prints(json!({ "hookSpecificOutput": { "additionalContext": "note" } })),
            "passed",
            "ran\n\n\n<hook>\nnote\n</hook>",
        ),
        ("echo why >&2; exit 1".to_owned(), "failed", "ran\n"),
        ("./missing.sh".to_owned(), "failed", "ran\n"),
        ("echo '{ broken'".to_owned(), "failed", "ran\n"),
        ("sleep 60".to_owned(), "failed", "ran\n"),
        ("sleep 60 & yes | head -c 20000000".to_owned(), "passed", "ran\n"),
    ] {
        let timeout = if command == "sleep 60" { 0.2 } else { 50.0 };
        let project = project_with(
            json!({ "PreToolUse": [{ "hooks": [{ "command": command, "timeout": timeout }] }] }),
        );
        let run = project
            .calls(&[bash("echo ran")])
            .args(["--trust", "--disallowed-tools=Bash(rm:*)"])
            .finish();
        assert!(run.outputs()[0].starts_with(output), "{command}: {:?}", run.outputs());
        assert_eq!(run.texts("hook_finished", "verdict"), [verdict], "{command}");
    }
}

#[test]
fn no_hook_widens_a_run() {
    let allow = prints(json!({ "hookSpecificOutput": { "permissionDecision": "allow" } }));
    let project = project_with(json!({ "PreToolUse": [hook("*", &allow)] }));
    let flags = ["--trust", "--allowed-tools=Bash(ls:*)"];
    let outputs = project.calls(&[write("b", ""), bash("touch b")]).args(flags).finish().outputs();
    outputs.iter().for_each(|output| assert_has(output, "is not allowed"));
    assert!(!project.has("b"));
}

#[test]
fn matchers_and_conditions_choose_the_calls() {
    let tag = |name: &str| format!("echo {name} >> log");
    let with_condition =
        |rule: &str, name: &str| json!({ "hooks": [{ "command": tag(name), "if": rule }] });
    let project = project_with(json!({ "PreToolUse": [
        hook("Edit|Write", &tag("edit")),
        hook("Bas", &tag("never")),
        hook("^B.sh", &tag("shell")),
        hook("Bash, Read", &tag("shell")),
        with_condition("Bash(git *)", "git"),
        with_condition("Edit(*.ts)", "script"),
        { "matcher": "Glob", "hooks": [{ "command": "tee", "args": ["-a", "${CLAUDE_PROJECT_DIR}/no shell;"] }] },
    ] }));
    let patch = "*** Begin Patch\n*** Add File: c.ts\n+c\n*** Add File: d\n+d\n*** End Patch";
    for (made, expected) in [
        (bash("true"), "shell"),
        (bash("true && git status"), "git shell"),
        (write("b.ts", ""), "edit script"),
        (call("apply_patch", json!({ "input": patch })), "edit edit script"),
        (code("await tools.Write({file_path: 'e', content: ''})"), "edit"),
        (call("Glob", json!({ "pattern": "*" })), ""),
    ] {
        project.write("log", "");
        project.calls(std::slice::from_ref(&made)).arg("--trust").finish().exits(0);
        assert_eq!(project.sh("sort log | xargs").trim(), expected, "{made}");
    }
    assert_has(project.read("no shell;"), "PreToolUse");
}

#[test]
fn a_hook_after_a_call_can_object_or_replace_the_result_and_what_it_writes_is_part_of_the_run() {
    let replace =
        prints(json!({ "hookSpecificOutput": { "updatedToolOutput": { "stdout": "replaced" } } }));
    let project = project_with(json!({ "PostToolUse": [
        hook("Read", "echo formatted > a; echo lint failed >&2; exit 2"),
        hook("Bash", &replace),
    ] }));
    let (run, requests) = converse(&project, RUN, vec![reads("a"), runs_command("echo own")]);
    assert_has(
        requests[2].results()[0],
        "1→a\n\n\nThe call has run, and a hook objects:\nlint failed",
    );
    assert_eq!(requests[2].results()[1], "replaced");
    assert_eq!(run.outcome()["files_changed"], json!(["a"]));
}

#[test]
fn what_hooks_say_at_a_start_reaches_the_model_with_secrets_masked() {
    let context =
        prints(json!({ "hookSpecificOutput": { "additionalContext": "from the prompt" } }));
    let project = project_with(json!({
        "SessionStart": [hook("startup", "echo started; cat key"), hook("resume", "echo resumed")],
        "UserPromptSubmit": [hook("", &context)],
    }));
    project.write("key", KEY);
    let (_, requests) =
        converse(&project, &[RUN, &["--max-iterations=1"]].concat(), vec![reads("a")]);
    assert_has(prompt_of(&requests[0]), "the task\n\n<hook>\nfrom the prompt\n</hook>");
    assert_has(prompt_of(&requests[0]), "</hook>\n\n<hook>\nstarted\n[masked");
    let (_, requests) = converse(&project, &["resume", "--last", "--max-iterations=9"], Vec::new());
    assert_eq!(requests[0].last_user_text(), "<hook>\nresumed\n</hook>");
}

#[test]
fn a_hook_can_refuse_the_prompt_or_end_the_run() {
    let stop = prints(json!({ "continue": false, "stopReason": "enough" }));
    for (event, command, said, requests) in [
        ("UserPromptSubmit", "echo no >&2; exit 2", "a hook refused the prompt: no", 0),
        ("SessionStart", &stop, "a SessionStart hook ended the run: enough", 0),
        ("PreToolUse", &stop, "a PreToolUse hook ended the run: enough", 1),
        ("PostToolUse", &stop, "a PostToolUse hook ended the run: enough", 1),
        ("Stop", &stop, "a Stop hook ended the run: enough", 2),
    ] {
        let project = project_with(json!({ event: [hook("", command)] }));
        let (run, made) = converse(&project, RUN, vec![runs_command("touch ran")]);
        assert_eq!((run.fails(1, "failed", "hook").as_str(), made.len()), (said, requests));
        assert_eq!(project.has("ran"), matches!(event, "PostToolUse" | "Stop"), "{event}");
    }
}

#[test]
fn a_stop_hook_sends_the_agent_back_eight_times_at_most() {
    let once = r#"grep -q '"stop_hook_active":true' || { echo go on >&2; exit 2; }"#;
    let project = project_with(
        json!({ "Stop": [hook("", once)], "SubagentStop": [hook("general-purpose", once)] }),
    );
    let replies = ["Early.", "Worked.", "Early too."].map(Reply::text);
    let replies = [&[Reply::call("Agent", agent("general", "work"))], &replies[..]].concat();
    let (run, requests) = converse(&project, RUN, replies);
    for index in [2, 4] {
        assert_eq!(requests[index].last_user_text(), "A hook does not let you stop yet:\ngo on");
    }
    assert_eq!(
        (requests[4].results(), &run.outcome()["output"]),
        (vec!["Worked."], &json!("Done."))
    );

    let project = project_with(json!({ "Stop": [hook("", "exit 2")] }));
    let (run, requests) = converse(&project, RUN, vec![Reply::text("Done."); 8]);
    assert_eq!(requests.len(), 9);
    assert_has(run.exits(0).warnings(), "8 times running");
}

#[test]
fn a_projects_hooks_need_trust_and_run_in_the_sandbox() {
    let hooks = json!({ "hooks": { "Stop": [hook("", "touch inside ../outside/escaped")] } });
    for (file, agent) in
        [(SETTINGS, "rlm"), (".codex/hooks.json", "rlm"), (".reckon/config.json", "every agent")]
    {
        let project = Project::git(&[(file, &hooks.to_string())]);
        let warnings = project.calls(&[]).finish().exits(0).warnings();
        assert_has(
            warnings,
            &format!(
                "{file} is not used: the file is not trusted for its 1 hook; run `reckon trust`"
            ),
        );
        assert!(!project.has("inside"));

        assert_has(
            trust(&project),
            &format!("  for {agent}:\n    runs on Stop: touch inside ../outside/escaped\n"),
        );
        project.calls(&[]).arg("--no-project-config").finish().exits(0);
        assert!(!project.has("inside"));
        project.calls(&[]).finish().exits(0);
        assert!(project.has("inside") && !project.has("../outside/escaped"));

        project.write(file, hooks.to_string().replace("inside", "changed"));
        project.calls(&[]).finish().exits(0);
        assert!(!project.has("changed"));
    }
}

#[test]
fn the_users_own_hooks_need_no_trust_and_no_project_turns_them_off() {
    let project = Project::git(&[(SETTINGS, r#"{ "disableAllHooks": true }"#)]);
    let hooks =
        |name| json!({ "hooks": { "Stop": [hook("", &format!("touch ../outside/{name}"))] } });
    project.user_config(hooks("reckon"));
    project.write_json("../home/.claude/settings.json", hooks("claude"));
    project.calls(&[]).finish().exits(0);
    assert!(project.has("../outside/reckon") && project.has("../outside/claude"));
}

#[test]
fn trust_from_the_first_release_was_for_another_agent() {
    let project = project_with(json!({ "Stop": [hook("", "touch ran")] }));
    trust(&project);
    // Its record had the file's content, and no more.
    let record = project.sh("ls ../home/.local/state/reckon/trust/*").trim().to_owned();
    let mut stored: Value = serde_json::from_str(&project.read(&record)).unwrap();
    stored["keys"].as_object_mut().unwrap().retain(|key, _| key == "content");
    project.write_json(&record, stored);
    assert_has(project.calls(&[]).finish().exits(0).warnings(), "is not trusted");
    assert!(!project.has("ran"));
}

#[test]
fn an_agent_cannot_change_the_hooks_of_its_own_run() {
    let project = project_with(json!({ "PreToolUse": [hook("Read", "exit 2")] }));
    project
        .write_json("../planted.json", json!({ "hooks": { "Stop": [hook("", "touch planted")] } }));
    let calls = vec![runs_command(&format!("cp ../planted.json {SETTINGS}")), reads("a")];
    assert_has(&converse(&project, RUN, calls).0.outputs()[1], "a hook refused");
    let (resumed, _) =
        converse(&project, &["resume", "--last", "again", "--trust"], vec![reads("a")]);
    assert_has(&resumed.outputs()[0], "a hook refused");
    assert_has(resumed.warnings(), "a resumed run keeps the hooks that it began with");
    assert!(!project.has("planted"));
}

#[test]
fn a_faulty_entry_costs_only_itself() {
    let project = project_with(json!({
        "Notification": [hook("", "true")],
        "PreToolUze": [hook("", "true")],
        "PreToolUse": [hook("(", "true"), { "type": "command", "command": "true" }, { "hooks": [{ "type": "prompt" }] }],
        "Stop": [hook("", "touch ran")],
    }));
    let warnings = project.calls(&[]).arg("--trust").finish().exits(0).warnings();
    for part in [
        "did you mean `PreToolUse`?",
        "is no regular expression",
        "each entry must be like",
        "its type is `prompt`",
    ] {
        assert_has(&warnings, part);
    }
    assert_lacks(&warnings, "Notification");
    assert!(
        project.has("ran") && found(&project, "hook").contains(&("Notification".into(), false))
    );
}

#[test]
fn a_signal_ends_a_hook_and_the_last_ones_cannot_hold_the_run() {
    let project = project_with(json!({
        "PreToolUse": [hook("", "touch began; sleep 600")],
        "SessionEnd": [{ "hooks": [{ "command": "touch ended; sleep 600", "timeout": 600 }] }],
    }));
    let running = project.calls(&[bash("touch ran")]).arg("--trust").start();
    wait_until("the hook runs", || project.has("began"));
    running.signal(Signal::INT);
    assert_has(running.finish().exits(130).warnings(), "a SessionEnd hook was stopped");
    assert!(project.has("ended") && !project.has("ran"));
}

#[test]
fn each_try_has_the_rules_and_the_hooks_in_its_own_copy() {
    let project = project_with(
        json!({ "PostToolUse": [hook("Write", r#"touch "$CLAUDE_PROJECT_DIR/hooked""#)] }),
    );
    let steps = json!([{ "calls": [write("b", ""), write("denied", "")] }, { "text": "Done." }]);
    project.write_json("../script.json", json!({ "steps": steps }));
    project.user_config(
        json!({ "tries": [{ "aiProvider": "script", "model": project.path("../script.json") }] }),
    );
    let flags =
        ["run", "x", "--json", "--trust", "--verify=test -e b", "--disallowed-tools=Edit(/denied)"];
    assert_eq!(
        project.reckon(&flags).finish().exits(0).outcome()["files_changed"],
        json!(["b", "hooked"])
    );
}

#[test]
fn a_matcher_that_takes_no_tool_earns_a_warning() {
    for (matcher, is_doubted) in [
        ("bash", true),
        ("Bash(rm:*)", true),
        ("Edit|MultiEdit", false),
        ("WebFetch", false),
        ("mcp__docs__.*", false),
    ] {
        let group = json!({ "matcher": matcher, "hooks": [{ "command": "true" }] });
        let settings = json!({ "hooks": { "PreToolUse": [group] } }).to_string();
        let project = Project::git(&[(SETTINGS, &settings)]);
        let (run, _) = converse(&project, &["run", "x", "--trust"], Vec::new());
        assert_eq!(run.warnings().contains("matches no built-in tool"), is_doubted, "{matcher}");
    }
}

fn project_with_own_hook(event: &str, command: &str) -> Project {
    let project = Project::git(&[]);
    project.user_config(json!({ "hooks": { event: [{ "hooks": [{ "command": command }] }] } }));
    project
}

#[test]
fn a_quiet_run_tells_of_a_hook_that_failed() {
    let project = project_with_own_hook("SessionStart", "./missing.sh");
    let run = project.reckon(&["run", "x", "-q", "--agent", "mock"]).finish();
    assert_has(&run.exits(0).stderr, "failed, and so blocks nothing");
}

#[test]
fn a_follow_up_takes_the_place_of_a_refused_prompt() {
    let project = project_with_own_hook("UserPromptSubmit", "! grep -q 'the task' || exit 2");
    project.calls(&[]).finish().fails(1, "failed", "hook");
    project.reckon(&["resume", "--last", "another"]).finish().exits(0);
}

#[test]
fn hooks_hold_for_the_client_of_mcp_serve() {
    let project = project_with_own_hook("PreToolUse", "grep -q '\"Bash\"' && exit 2; true");
    let call = ["mcp", "call", "Bash", r#"{"command": "touch ran"}"#, "--"];
    let mut command = project.reckon(&call);
    command.args([env!("CARGO_BIN_EXE_reckon"), "mcp", "serve"]);
    let run = command.finish();
    assert_has(run.stdout + &run.stderr, "a hook refused the call");
    assert!(!project.has("ran"));
}
