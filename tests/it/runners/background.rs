//! Commands that outlast the default timeout, from the model's side.

use serde_json::json;

use crate::support::model_server::{ModelServer, Reply, Request, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash, call};

/// Runs until the file `go` exists.
const BUILD: &str =
    "echo $$ > pid; echo begun; until test -e go; do sleep 0.05; done; echo built; exit 3";

fn project() -> Project {
    let project = Project::plain();
    project.user_config(json!({ "commandTimeoutSeconds": 1 }));
    project
}

fn run(command: &str) -> Reply {
    Reply::call("Bash", json!({ "command": command }))
}

/// Starts `BUILD`, and then asks `next` for each later reply, with its number and the command's id.
fn builder(wire: Wire, next: fn(usize, &str) -> Reply) -> ModelServer {
    let mut step = 0;
    ModelServer::with(wire, move |request: &Request| {
        let Some(moved) = request.results().first().copied() else { return run(BUILD) };
        step += 1;
        next(step, moved.split("`wait ").nth(1).unwrap().split('`').next().unwrap())
    })
}

#[test]
fn a_slow_command_goes_on_and_can_be_waited_for() {
    let server = builder(Wire::Messages, |step, id| match step {
        1 => run("wait && touch wrong"),
        2 => run("touch go").and_call(
            "Bash",
            json!({ "command": format!("wait {id}; echo status $?"), "timeout": 60_000 }),
        ),
        _ => Reply::text("The build fails."),
    });
    let project = project();
    let finished = project.run_on(Wire::Messages, &server).finish();
    assert_eq!(finished.exits(0).outcome()["iterations"], 4);
    let last = server.requests().pop().unwrap();
    let [moved, too_early, _, waited] = last.results()[..] else { panic!("{:?}", last.items) };
    assert!(moved.starts_with("begun\n[timed out after 1s, and goes on in the background"));
    assert_has(too_early, "is still running.");
    assert_has(too_early, "The rest of the line was not run.");
    assert_has(waited, "has ended with exit code 3.");
    assert!(waited.ends_with("ends:\nbuilt\nstatus 3\n"), "{waited}");
    assert!(!project.has("wrong"));
    assert_eq!(last.last_user_text(), "the task");
}

#[test]
fn the_exit_code_is_told_unasked() {
    for wire in Wire::ALL {
        let mut has_begun = false;
        let server = ModelServer::with(wire, move |request| {
            if !std::mem::replace(&mut has_begun, true) {
                return run(BUILD);
            }
            match request.last_user_text() {
                "the task" => run("touch go; sleep 0.2; date +%N"),
                _ => Reply::text("The build fails."),
            }
        });
        project().run_on(wire, &server).finish().exits(0);
        let last = server.requests().pop().unwrap();
        assert_has(last.last_user_text(), "has ended with exit code 3.");
        assert!(last.last_user_text().ends_with("built"));
    }
}

#[test]
fn an_answer_counts_only_once_the_model_knows_what_is_running() {
    for (limit, iterations) in [("9", 3), ("3", 2)] {
        let server = builder(Wire::Messages, |_, _| Reply::text("Waiting for the build."));
        let project = project();
        let mut reckon = project.run_on(Wire::Messages, &server);
        let check = "! kill -0 $(cat pid)";
        let finished = reckon.args(["--max-iterations", limit, "--verify", check]).finish();
        assert_eq!(finished.exits(0).outcome()["iterations"], iterations);
        assert_has(finished.warnings(), "answered without waiting for `echo $$ > pid;");
        let last = server.requests().pop().unwrap();
        assert_eq!(last.last_user_text().contains("is still running"), iterations == 3);
    }
}

#[test]
fn a_script_needs_no_further_step_and_bash_keeps_its_own_wait() {
    let server = call("Bash", json!({ "command": "sleep 600", "run_in_background": true }));
    let calls = [server, bash("wait"), bash("wait 99999999"), bash("sleep 600")];
    let outputs = project().calls(&calls).finish().exits(0).outputs();
    assert_eq!(outputs[1], "(no output)");
    assert_has(&outputs[2], "not a child of this shell");
    assert!(outputs[3].starts_with("Error: the command has not finished.\n[timed out after 1s"));
}

#[test]
fn a_secret_that_is_printed_across_the_move_stays_masked() {
    let print = "printf ${MY_TOKEN:0:14}; sleep 3; echo ${MY_TOKEN:14}";
    let wait = call("Bash", json!({ "command": "wait", "timeout": 60_000 }));
    let project = project();
    let mut reckon = project.calls(&[bash(print), wait]);
    reckon.env("MY_TOKEN", "dummy-first-half-second-half").args(["--pass-env", "MY_TOKEN"]);
    let outputs = reckon.finish().exits(0).outputs().concat();
    assert_has(&outputs, "exit code 0. Its log");
    assert_lacks(&outputs, "dummy-first");
    assert_lacks(&outputs, "second-half");
}

#[test]
fn a_resume_says_once_that_background_commands_were_stopped() {
    let server = builder(Wire::Messages, |_, _| Reply::text("Done."));
    let project = project();
    project.run_on(Wire::Messages, &server).arg("--max-iterations=1").finish().exits(3);
    let resume = |args: &[&str]| {
        let mut command = project.reckon(&["resume", "--last", "--max-iterations=9"]);
        command.args(args).on(Wire::Messages, &server).finish().exits(0);
        server.requests().pop().unwrap().last_user_text().to_owned()
    };
    assert_has(resume(&[]), "in the background has been stopped");
    assert_eq!(resume(&["once more"]), "once more");
}
