//! The journal, and going on from it.

use std::os::unix::process::CommandExt as _;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::file_tools::{read, write};
use crate::support::model_server::{Fault, Item, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, bash, fixture, wait_until};

fn append(word: &str) -> Value {
    json!({ "command": format!("echo {word} >> log") })
}

/// Decides from the conversation alone, and never makes a call a second time.
fn appender(wire: Wire) -> ModelServer {
    ModelServer::with(wire, |request| {
        let was_asked_to_repair = request
            .items
            .iter()
            .any(|item| matches!(item, Item::User(text) if text.contains("Verification failed")));
        match (request.results().len(), was_asked_to_repair) {
            (0, _) => Reply::text("Two.")
                .thinking("First.")
                .and_call("Bash", append("a"))
                .and_call("Bash", append("b")),
            (2, false) => Reply::text("Done.").thinking("Second."),
            (2, true) => Reply::call("Bash", append("c")).thinking("Third."),
            _ => Reply::text("Repaired."),
        }
    })
}

#[test]
fn a_journal_cut_after_any_record_resumes_with_no_side_effect_twice() {
    for wire in Wire::ALL {
        let project = Project::plain();
        let server = appender(wire);
        let id = project
            .run_on(wire, &server)
            .args(["--verify", "grep -q c log"])
            .finish()
            .exits(0)
            .run_id();
        let journal = std::fs::read_to_string(project.journal(&id)).unwrap();
        let lines: Vec<_> = journal.split_inclusive('\n').collect();
        for cut in 1..=lines.len() {
            let kept = lines[..cut].concat();
            let torn = lines.get(cut).map_or("", |next| &next[..next.len() / 2]);
            std::fs::write(project.journal(&id), kept.clone() + torn).unwrap();
            // A call whose start was recorded is taken to have had its effect.
            let starts = kept.matches(r#"{"type":"call_started""#).count();
            project.write("log", &"a\nb\nc\n"[..2 * starts]);

            let run = project.reckon(&["resume", &id[..6], "--json"]).on(wire, &server).finish();
            let was_running = lines[cut - 1].starts_with(r#"{"type":"call_started""#);
            // A call that follows an interrupted one is left for the model to make again.
            let expected = if was_running && starts == 1 { "a\nc\n" } else { "a\nb\nc\n" };
            assert_eq!(project.read("log"), expected, "{wire:?}, cut after line {cut}");
            assert_eq!(
                run.outputs().first().is_some_and(|output| output.contains("was interrupted")),
                was_running
            );
            assert_eq!(
                json!([run.run_id(), run.started()["resumed"], run.outcome()["iterations"]]),
                json!([id, true, 4])
            );
            project.reckon(&["runs", "show", &id]).finish().exits(0);
        }
        assert_eq!(server.refusals(), [""; 0]);
    }
}

#[test]
fn a_resume_sends_the_same_bytes_again() {
    for wire in Wire::ALL {
        let project = Project::plain();
        project.write("AGENTS.md", "old rule");
        let first = Reply::call("Bash", append("a")).thinking("Signed.").with_novelties();
        let server = ModelServer::scripted(
            wire,
            vec![first, Reply::fault(Fault::Quota), Reply::text("Done.")],
        );
        project.run_on(wire, &server).finish().exits(1);
        project.write("AGENTS.md", "new rule");
        project.reckon(&["resume", "--last"]).on(wire, &server).finish().exits(0);
        let requests = server.requests();
        assert_eq!(requests[1].body.to_string(), requests[2].body.to_string(), "{wire:?}");
    }
}

#[test]
fn other_tools_mean_compacting_first() {
    let project = Project::plain();
    let replies = vec![
        Reply::call("Bash", append("a")).thinking("Signed."),
        Reply::text("Done."),
        Reply::text("A summary."),
        Reply::text("Looked."),
    ];
    let server = ModelServer::scripted(Wire::Messages, replies);
    project.run_on(Wire::Messages, &server).finish().exits(0);
    let run = project
        .reckon(&["resume", "--last", "now look", "--phase", "review", "--json"])
        .on(Wire::Messages, &server)
        .finish();
    assert_eq!(run.exits(0).events("compacted").len(), 1);
    let last = server.requests().remove(3);
    assert_eq!((last.items.len(), last.tools.len()), (1, 3));
    ["the task", "now look", "A summary."]
        .iter()
        .for_each(|part| assert_has(last.last_user_text(), part));
}

#[test]
fn a_run_keeps_its_settings_and_spending_and_flags_raise_a_limit() {
    let project = Project::plain();
    project.write("a", "old");
    let steps = json!([{ "calls": [read("a")] }, { "calls": [write("a", "new")] }, { "text": "Done." }, { "calls": [read("a")] }, { "text": "Again." }]);
    project
        .script(steps)
        .args(["--max-iterations", "1", "--verify", "grep new a", "--allowed-tools", "Read,Write"])
        .finish()
        .exits(3);
    project.user_config(json!({ "maxIterations": 99, "verify": { "checks": ["false"] } }));
    let resume =
        |args: &[&str]| project.reckon(&["resume", "--last", "--json"]).args(args).finish();
    assert_eq!(resume(&[]).exits(3).outcome()["iterations"], 1);
    let run = resume(&["--max-iterations", "3"]);
    assert_eq!(
        json!([run.exits(0).outcome()["verified"], run.started()["tools"]]),
        json!([true, ["Read", "Write"]])
    );
    let outcome = resume(&["a follow-up brings new iterations"]).exits(0).outcome();
    assert_eq!(
        json!([outcome["iterations"], outcome["output"], outcome["files_changed"]]),
        json!([5, "Again.", ["a"]])
    );
}

#[test]
fn a_run_that_gave_up_or_was_stuck_gets_another_try() {
    for (ending, code) in
        [(vec![json!({ "text": "CANNOT COMPLETE: no." })], 1), (vec![json!({}); 3], 3)]
    {
        let project = Project::plain();
        project
            .script([ending, vec![json!({ "text": "Done." })]].concat().into())
            .finish()
            .exits(code);
        project.reckon(&["resume", "--last"]).finish().exits(0);
    }
}

#[test]
fn a_model_can_be_switched() {
    let project = Project::plain();
    let (first, second) = (appender(Wire::Messages), appender(Wire::Gemini));
    project.run_on(Wire::Messages, &first).args(["--max-iterations", "1"]).finish().exits(3);
    project
        .reckon(&["resume", "--last", "--provider", "google", "--max-iterations", "9"])
        .on(Wire::Gemini, &second)
        .finish()
        .exits(0);
    assert_eq!(second.requests()[0].results().len(), 2);
}

#[test]
fn two_processes_cannot_hold_one_run() {
    let project = Project::git(&[]);
    let running = project.calls(&[bash("touch started; sleep 600")]).start();
    wait_until("the command runs", || project.has("started"));
    assert_eq!(project.reckon(&["runs", "list", "--json"]).finish().json()[0]["status"], "running");
    for args in [&["resume", "--last"][..], &["runs", "undo", "--last"]] {
        assert_has(project.reckon(args).finish().refusal(), "in use by another");
    }
    assert_has(&project.reckon(&["runs", "prune", "--all"]).finish().stdout, "0 runs");
    running.signal(Signal::KILL);
    running.finish();
    assert_eq!(
        project.reckon(&["runs", "list", "--json"]).finish().json()[0]["status"],
        "interrupted"
    );
    project.reckon(&["resume", "--last"]).finish().exits(0);
}

#[test]
fn a_full_disk_ends_the_run_clearly_and_damages_nothing() {
    let project = Project::plain();
    project.write("big", "x\n".repeat(20_000));
    project.sh("ln big twin; cp big single");
    let grow = |path| {
        crate::support::call(
            "Edit",
            json!({ "file_path": path, "old_string": "x", "new_string": "yyyy", "replace_all": true }),
        )
    };
    let mut command = project.calls(&[
        grow("big"),
        grow("single"),
        bash("seq 5000"),
        bash("seq 5001"),
        bash("touch later"),
    ]);
    let limit = rustix::process::Rlimit { current: Some(60_000), maximum: Some(60_000) };
    // SAFETY: one system call, with no allocation.
    unsafe {
        command.pre_exec(move || {
            Ok(rustix::process::setrlimit(rustix::process::Resource::Fsize, limit)?)
        })
    };
    let output = command.output().unwrap();
    let run = crate::support::Finished {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::new(),
    };
    assert_has(run.fails(1, "failed", "io"), "Free some space");
    assert_eq!(
        project.sh("wc -c < big; wc -c < single; ls -A"),
        "40000\n40000\nbig\nsingle\ntwin\n"
    );
    let journal = std::fs::read_to_string(project.journal(&run.run_id())).unwrap();
    assert!(
        journal.ends_with('\n')
            && journal.lines().all(|line| serde_json::from_str::<Value>(line).is_ok())
    );
    project.reckon(&["resume", "--last"]).finish().exits(0);
    assert!(project.has("later"));
}

#[test]
fn a_journal_that_cannot_be_used_is_named_and_left_alone() {
    let project = Project::plain();
    assert_has(project.reckon(&["resume", "--last"]).finish().refusal(), "there is no run");
    let id = project.calls(&[]).finish().run_id();
    assert_has(project.reckon(&["resume", "zzz"]).finish().refusal(), "no run's id starts");
    let journal = std::fs::read_to_string(project.journal(&id)).unwrap();
    for (content, message) in [
        (journal.replacen("\"version\":1", "\"version\":2", 1), "upgrade reckon"),
        (journal.replacen("\n{", "\n?", 1), "journal.jsonl:2:"),
    ] {
        std::fs::write(project.journal(&id), &content).unwrap();
        assert_has(project.reckon(&["resume", &id]).finish().refusal(), message);
        assert_eq!(std::fs::read_to_string(project.journal(&id)).unwrap(), content);
    }
}

#[test]
fn a_run_of_the_first_format_opens_whole() {
    let project = Project::git(&[("notes.txt", "new\n"), ("kept.txt", "kept\n")]);
    let run = "../home/.local/state/reckon/runs/0123456789ab";
    for name in ["journal.jsonl", "baseline/changes.json", "baseline/protected.json"] {
        let stored = std::fs::read_to_string(fixture(&format!("v1/run/{name}"))).unwrap();
        project.write(
            &format!("{run}/{name}"),
            stored.replace("/WORKSPACE", project.root.join("work").to_str().unwrap()),
        );
    }
    // The old content, which the run's snapshot borrows from the repository.
    project.sh("echo old | git hash-object -w --stdin; chmod 644 notes.txt");

    let transcript = project.reckon(&["runs", "show", "0123"]).finish();
    for part in [
        "change the notes",
        "Signed thinking.",
        "● Edit notes.txt",
        "check failed",
        "compacted",
        "(resumed)",
        "Second answer.",
    ] {
        assert_has(&transcript.exits(0).stdout, part);
    }
    let server = ModelServer::scripted(Wire::Messages, vec![Reply::text("Third answer.")]);
    let resumed = project
        .reckon(&["resume", "0123", "once more", "--json", "--verify", "true"])
        .on(Wire::Messages, &server)
        .finish();
    assert_eq!(
        json!([resumed.exits(0).outcome()["iterations"], resumed.outcome()["files_changed"]]),
        json!([5, ["notes.txt"]])
    );
    let sent = server.requests().remove(0);
    assert!(
        sent.items.contains(&Item::Assistant("Second answer.".into()))
            && sent.items.contains(&Item::Image)
    );
    project.reckon(&["runs", "undo", "0123"]).finish().exits(0);
    assert_eq!(project.read("notes.txt"), "old\n");
}
