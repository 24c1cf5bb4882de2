//! Which failures hand over, which end all tries, and that no work is lost either way.

use rustix::process::Signal;

use super::*;
use crate::support::model_server::{ModelServer, Reply, Wire};

#[test]
fn a_try_that_fails_for_its_own_cause_hands_over() {
    let project = project();
    let script = |name: &str, steps: Value| {
        project.write_json(name, json!({ "steps": steps }));
        json!({ "aiProvider": "script", "model": name })
    };
    let mut capped = script("../slow.json", calling(&[bash(FIX)]));
    capped["maxIterations"] = 1.into();
    project.user_config(json!({ "tries": [
        { "kind": "codex", "command": "no-such-program" },
        "rlm:claude-haiku-5-5",
        { "kind": "process", "command": "false" },
        capped,
        script("../quits.json", json!([{ "text": "CANNOT COMPLETE: it is too hard" }])),
        { "kind": "process", "command": "bash", "args": ["-c", format!("cat; {FIX}")] },
    ]}));
    let run = project.reckon(&["run", "the task", "--json", "--verify=bash test.sh"]).finish();

    let errors = of_tries(run.exits(0), "error");
    let kinds: Value = errors.as_array().unwrap().iter().map(|it| it["kind"].clone()).collect();
    assert_eq!(kinds, json!(["config", "config", "runner", "max_iterations", "gave_up", null]));
    let (before_any_try, _) = run.stdout.split_once("try_started").unwrap();
    assert_has(before_any_try, "try 1 (codex) cannot start");
    assert_has(before_any_try, "try 2 (rlm:claude-haiku-5-5) cannot start: no API key");
    let told = run.outcome()["output"].as_str().unwrap().to_owned();
    assert!(told.starts_with("the task\n") && told.contains("it is too hard"), "{told}");
}

#[test]
fn all_tries_share_one_budget() {
    // Each reply costs 1,100 tokens and $0.003, and each try takes two.
    for (flag, limit, status) in [
        ("--max-iterations", "3", "max_iterations"),
        ("--max-total-tokens", "3000", "budget_exhausted"),
        ("--max-cost", "0.008", "budget_exhausted"),
    ] {
        let server = ModelServer::with(Wire::Messages, |request| {
            let is_first = request.items.len() == 1;
            let work = Reply::call("Bash", json!({ "command": MISS }));
            if is_first { work } else { Reply::text("Done.") }.usage(1000, 0, 100)
        });
        let project = project();
        let mut run = project.run_on(Wire::Messages, &server);
        run.args(["--try=rlm"; 3]).args(["--verify=false", "--max-repairs=0", flag, limit]);
        let run = run.finish();

        let outcome = run.exits(3).outcome();
        assert_eq!(of_tries(&run, "status"), json!(["verification_failed", status]));
        assert_eq!(
            json!([outcome["status"], outcome["iterations"], outcome["usage"]["input_tokens"]]),
            json!([status, 3, 3000])
        );
        assert_eq!(server.request_count(), 3);
        assert_has(server.requests()[2].last_user_text(), "`false` failed");
        assert_lacks(outcome["error"].to_string(), "resume");
        assert_has(text_at(&outcome["tries"][1]["patch"]), "+stray");
    }
}

#[test]
fn a_signal_ends_all_tries_and_keeps_their_work() {
    let project = project();
    let running = tries(&project, &[&format!("{FIX}; {}", pause(&project)), FIX]).start();
    wait_for_pause(&project);
    running.signal(Signal::INT);
    let run = running.finish();
    run.fails(130, "cancelled", "cancelled");
    assert_eq!(of_tries(&run, "status"), json!(["cancelled"]));
    // On a busy machine there is no time for a patch, and the whole copy is kept.
    assert_ne!(project.sh("grep -rlx '+\\?good' ../home/.local/state/reckon/runs/*/tries"), "");
    assert_eq!(project.read("code"), "bad\n");
}

#[test]
fn the_deadline_ends_all_tries() {
    let project = project();
    let run = tries(&project, &["sleep 600", FIX]).arg("--timeout=2").finish();
    run.fails(124, "timed_out", "timeout");
    assert_lacks(&run.stdout, "\"number\":2");
    assert_eq!(project.read("code"), "bad\n");
}

#[test]
fn after_a_kill_the_work_is_saved_and_the_copies_are_removed() {
    for by_prune in [true, false] {
        let project = project();
        let running = tries(&project, &[&format!("{MISS}; {}", pause(&project)), FIX]).start();
        wait_for_pause(&project);
        running.signal(Signal::KILL);
        running.finish();
        assert_ne!(copies(&project), "");
        assert_eq!(project.sh("git status -s"), "");

        let said = if by_prune {
            project.reckon(&["runs", "prune"]).finish().stderr
        } else {
            tries(&project, &[FIX]).finish().warnings()
        };
        let (_, patch) = said.split_once("is kept in ").unwrap();
        assert_has(text_at(&json!(patch.trim())), "+stray");
        assert_eq!(copies(&project), "");
    }
}

#[test]
fn a_try_whose_files_change_after_its_checks_has_no_proof() {
    let project = project();
    let lingering = "(trap 'echo late > other; exit' TERM; sleep 600 & wait) >/dev/null 2>&1 &";
    let run =
        tries(&project, &[&format!("{FIX}; {lingering}"), FIX]).arg("--require=proven").finish();
    assert_eq!(of_tries(run.exits(0), "status"), json!(["verification_failed", "completed"]));
    assert_eq!(project.read("other"), "1\n");
}
