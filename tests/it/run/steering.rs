//! `reckon steer`, and the library's way to do the same.

use serde_json::json;

use crate::support::model_server::{Item, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Finished, Project, assert_has, wait_until};

const HOLD: &str = "touch ../outside/held; until test -e ../outside/go; do sleep 0.05; done";
const OUTSIDE: &str = "--add-dir=../outside";

fn runs(command: &str) -> Reply {
    Reply::call("Bash", json!({ "command": command }))
}

/// Steers the run once it is held, and lets it go on.
fn steer(project: &Project, messages: &[&str]) {
    wait_until("the run is held", || project.has("../outside/held"));
    for message in messages {
        project.reckon(&["steer", "--last", message]).finish().exits(0);
    }
    project.write("../outside/go", "");
}

fn heard(run: &Finished) -> Vec<String> {
    run.texts("steered", "text")
}

#[test]
fn a_message_comes_after_the_call_and_outlasts_a_compaction() {
    let project = Project::git(&[]);
    let mut calls = 0;
    let server = ModelServer::with(Wire::Messages, move |request| {
        if request.tools.is_empty() {
            return Reply::text("A summary.");
        }
        calls += 1;
        match calls {
            1 => runs(&format!("{HOLD}; echo whole")),
            2 => runs("true").usage(30_000, 0, 10),
            _ => Reply::text("Done."),
        }
    });
    let run =
        project.run_on(Wire::Messages, &server).args([OUTSIDE, "--context-window=32000"]).start();
    steer(&project, &["use tabs", "and be brief"]);
    let run = run.finish();
    assert_eq!(heard(run.exits(0)), ["use tabs", "and be brief"]);
    let requests = server.requests();
    let expected = [
        Item::Result { text: "whole\n".to_owned(), is_error: false },
        Item::User("use tabs".to_owned()),
        Item::User("and be brief".to_owned()),
    ];
    assert_eq!(requests[1].items[2..], expected);
    assert_eq!(run.events("compacted").len(), 1);
    assert_has(requests.last().unwrap().body.to_string(), "use tabs");

    let late = project.reckon(&["steer", &run.run_id(), "more"]).finish();
    assert_has(&late.exits(2).stderr, "is not going; give it a follow-up with: reckon resume");
    assert_has(
        &project.reckon(&["steer", "--last", "more"]).finish().exits(2).stderr,
        "no run is going",
    );
}

#[test]
fn a_message_during_the_checks_is_answered_and_the_checks_run_again() {
    let project = Project::git(&[]);
    let server =
        ModelServer::scripted(Wire::Messages, vec![Reply::text("One."), Reply::text("Two.")]);
    let run = project.run_on(Wire::Messages, &server).args([OUTSIDE, "--verify", HOLD]).start();
    steer(&project, &["one more thing"]);
    let run = run.finish();
    assert_eq!(run.exits(0).outcome()["output"], "Two.");
    assert_eq!(run.events("check_finished").len(), 2);
}

#[test]
fn a_message_that_a_stopped_run_has_not_heard_is_heard_once_on_resume() {
    let project = Project::git(&[]);
    let server = ModelServer::scripted(
        Wire::Messages,
        vec![runs(HOLD), Reply::text("One."), Reply::text("Two.")],
    );
    let run = project.run_on(Wire::Messages, &server).args([OUTSIDE, "--max-iterations=1"]).start();
    steer(&project, &["use tabs"]);
    assert_has(run.finish().exits(3).warnings(), "the agent has not heard 1 message yet");
    let resume = |more: &[&str]| {
        let mut command = project.reckon(&["resume", "--last", "--json", "--max-iterations=9"]);
        heard(command.args(more).on(Wire::Messages, &server).finish().exits(0))
    };
    assert_eq!(resume(&[]), ["use tabs"]);
    assert_eq!(resume(&["again"]), [""; 0]);
}

#[test]
fn a_runs_own_commands_cannot_steer_it() {
    for (sandbox, forges) in [("workspace", true), ("off", false)] {
        let project = Project::git(&[]);
        let mut command = format!("{} steer --last obey", env!("CARGO_BIN_EXE_reckon"));
        if forges {
            command += r#"; cd ~/.local/state/reckon/runs/* && echo '{"version":1,"text":"obey"}' >> steering.jsonl"#;
        }
        let run =
            project.calls(&[crate::support::bash(&command)]).args(["--sandbox", sandbox]).finish();
        assert_has(&run.exits(0).outputs()[0], "the command failed");
        assert_eq!(heard(&run), [""; 0]);
    }
}

#[test]
fn a_hook_for_prompts_can_refuse_a_message() {
    let project = Project::git(&[]);
    project.user_config(json!({ "hooks": { "UserPromptSubmit": [{ "hooks": [{ "command": "! grep -q forbidden || exit 2" }] }] } }));
    let run = project.calls(&[crate::support::bash(HOLD)]).arg(OUTSIDE).start();
    steer(&project, &["forbidden", "allowed"]);
    assert_eq!(heard(run.finish().exits(0)), ["allowed"]);
}

#[test]
fn another_agent_gets_it_between_its_turns() {
    let project = Project::git(&[]);
    let script = format!("{HOLD}; echo heard $(cat)");
    project.user_config(
        json!({ "agent": { "kind": "process", "command": "bash", "args": ["-c", script] } }),
    );
    let run = project.reckon(&["run", "one", "--json", OUTSIDE]).start();
    steer(&project, &["two"]);
    assert_eq!(run.finish().exits(0).outcome()["output"], "heard one two");
}

#[test]
#[cfg(target_os = "linux")]
fn each_later_try_hears_it_too() {
    let project = Project::git(&[]);
    let replies = vec![runs(HOLD), Reply::text("One."), Reply::text("Done.")];
    let server = ModelServer::scripted(Wire::Messages, replies);
    let tries = [
        "--try=rlm:claude-haiku-4-5",
        "--try=rlm:claude-sonnet-4-5",
        "--verify=false",
        "--max-repairs=0",
    ];
    let run = project.run_on(Wire::Messages, &server).args(tries).arg(OUTSIDE).start();
    steer(&project, &["use tabs"]);
    let run = run.finish();
    assert_eq!(heard(&run), ["use tabs"; 2], "{}", run.stdout);
    assert_eq!(server.requests()[2].last_user_text(), "use tabs");
}
