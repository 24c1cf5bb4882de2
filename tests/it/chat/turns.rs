//! Turns: what ends them, what outlives them, and whose changes are whose.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::{outcome, runs, start, waits_for};
use crate::support::calculator::{BREAK, CHEAT, CHECK, FILES, FIX};
use crate::support::model_server::{Item, ModelServer, Reply, Wire};
use crate::support::terminal::{CTRL_C, CTRL_D, ESC, Terminal};
use crate::support::{
    CommandExt, Project, assert_has, assert_lacks, fixture, is_alive, mcp, wait_until,
};

const LONG_ANSWER: &str = "## Fixed\n\n- The function **add** took its second argument away from the first, \
    where it should have added the two, and the test `adds` has been failing for that reason alone.";

/// A paste, an interrupt, a steer and an undo. `open` puts `reckon chat` on a terminal.
pub fn tour(columns: u16, open: impl Fn(&Project, &mut Command) -> Terminal) {
    let project = Project::git(FILES);
    let replies = vec![
        Reply::text("Got the paste."),
        waits_for("never"),
        waits_for("go"),
        runs(FIX),
        Reply::text(LONG_ANSWER),
        Reply::text("Bye."),
    ];
    let server = ModelServer::scripted(Wire::Messages, replies);
    let mut terminal = open(&project, project.reckon(&["chat", CHECK]).on(Wire::Messages, &server));
    terminal.rests_after("checks: bash test.sh");

    terminal.paste("first line\n\tsecond línea\n/undo");
    terminal.shows("/undo");
    terminal.enter("");
    terminal.rests_after("Got the paste.");
    assert_eq!(server.requests()[0].last_user_text(), "first line\n\tsecond línea\n/undo");

    terminal.enter("take your time");
    terminal.shows("waiting-for-2-never");
    terminal.press(ESC);
    terminal.rests_after("■ stopped");

    terminal.enter("look around");
    terminal.shows("waiting-for-2-go");
    terminal.enter("and fix add");
    terminal.shows("The agent gets that at its next step.");
    project.write("../outside/go", "");
    terminal.rests_after("1 file changed: calc.sh");
    terminal.shows("✓ completed, verified: 1 check passed evidence: passing");
    let steered = &server.requests()[3];
    assert_has(steered.results().last().unwrap(), "waiting-for-2-go");
    assert_eq!(steered.last_user_text(), "and fix add");

    terminal.enter("/undo");
    terminal.rests_after("Undone: calc.sh");
    assert_eq!(project.sh("git status --short"), "");
    terminal.enter("thanks");
    terminal.rests_after("Bye.");
    assert_has(server.requests()[5].last_user_text(), "undone your latest changes to: calc.sh");

    let screen = terminal.text();
    let expected = match columns {
        60 => "Fixed\n\n• The function add took its second argument away from the\n  first, where",
        _ => "the test adds\n  has been failing for that reason alone.",
    };
    assert_has(&screen, expected);
    assert!(screen.starts_with("reckon · "), "{screen}");
    assert_lacks(&screen, "waiting-for-2-");
    assert_eq!(server.refusals(), [""; 0]);
    terminal.press(CTRL_D);
    terminal.exits(0);
    assert_eq!(outcome(&project)["verified"], false);
}

#[test]
fn the_tour_at_60_and_at_120_columns() {
    for columns in [60, 120] {
        tour(columns, |_, command| Terminal::start(command, columns));
    }
}

#[test]
fn servers_and_background_commands_outlive_a_turn_that_is_stopped() {
    let project = mcp::project_with(json!({ "notes": mcp::server(json!({})) }));
    let replies = vec![
        runs("sleep 600 >/dev/null 2>&1 & echo $! > background"),
        Reply::text("Started."),
        runs("trap '' TERM; echo $$ > new; mv new foreground; sleep 600"),
        runs("kill -0 $(cat background) && ! kill -0 $(cat foreground) && echo as-it-should-be"),
        Reply::text("Looked."),
    ];
    let (mut terminal, server) = start(&project, &[], replies);
    terminal.enter("one");
    terminal.rests_after("Started.");
    terminal.enter("two");
    wait_until("the command runs", || project.has("foreground"));
    terminal.press(CTRL_C);
    terminal.rests_after("■ stopped");
    terminal.enter("three");
    terminal.rests_after("Looked.");
    let requests = server.requests();
    assert_has(requests[4].results()[1], "was interrupted");
    assert_has(requests[4].results()[2], "as-it-should-be");
    assert_eq!(requests[4].tools, requests[0].tools);
    assert_has(&requests[0].system, "You are in a conversation");
    terminal.leave();
    assert!(!is_alive(&project.read("background")));
}

#[test]
fn edits_between_turns_are_the_users() {
    let project = Project::git(FILES);
    let replies = vec![
        runs(FIX),
        Reply::text("One."),
        runs("echo agent >> notes; touch new"),
        Reply::text("Two."),
    ];
    let (mut terminal, _server) = start(&project, &[CHECK, "--protect=tests/**"], replies);
    terminal.enter("one");
    terminal.rests_after("1 file changed: calc.sh");
    project.sh(
        "echo user >> notes; echo '# mine' >> tests/adds.sh; echo 'exit 0' > .git/hooks/pre-push",
    );
    terminal.enter("two");
    terminal.rests_after("2 files changed: new, notes");
    assert_lacks(terminal.text(), "✗");
    terminal.leave();
    let ended = outcome(&project);
    assert_eq!(
        json!([ended["verified"], ended["files_changed"]]),
        json!([true, ["calc.sh", "new", "notes"]])
    );

    let (mut terminal, _server) = start(&project, &["--continue"], Vec::new());
    terminal.rests_after("› two Two.");
    terminal.enter("/undo");
    terminal.rests_after("Undone: new, notes");
    assert_eq!(project.read("notes"), "1\nuser\n");
    project.sh("echo '# mine' >> calc.sh");
    terminal.enter("/undo");
    terminal.rests_after("calc.sh was left as it is: it was edited after that turn");
    terminal.enter("/undo force");
    terminal.rests_after("Undone: calc.sh What was replaced is in");
    terminal.enter("/undo");
    terminal.rests_after("There is no turn to undo.");
    terminal.leave();
    assert_eq!(
        project.sh("git diff --name-only; cat .git/hooks/pre-push"),
        "notes\ntests/adds.sh\nexit 0\n"
    );
    assert_eq!(outcome(&project)["files_changed"], json!([]));
}

#[test]
fn a_hook_that_the_agent_plants_is_gone_when_its_turn_ends() {
    let project = Project::git(FILES);
    let plant = || runs("echo evil > .git/hooks/pre-commit");
    let (mut terminal, _server) =
        start(&project, &[], vec![plant(), Reply::text("One."), plant(), Reply::text("Two.")]);
    for answer in ["One.", "Two."] {
        terminal.enter("go");
        terminal.rests_after(answer);
        assert!(!project.has(".git/hooks/pre-commit"));
    }
    terminal.leave();
}

#[test]
fn only_a_turn_that_changed_files_is_checked_and_talk_changes_no_verdict() {
    let project = Project::git(FILES);
    let replies = vec![
        runs("ls"),
        Reply::text("One."),
        runs(CHEAT),
        Reply::text("Two."),
        Reply::text("Three."),
    ];
    let (mut terminal, _server) = start(&project, &[CHECK], replies);
    terminal.enter("look");
    terminal.rests_after("One.");
    assert_lacks(terminal.text(), "check passed");
    terminal.enter("fix");
    terminal.rests_after("! completed, altered");
    terminal.enter("why?");
    terminal.rests_after("Three.");
    terminal.leave();
    let ended = outcome(&project);
    assert_eq!(json!([ended["evidence"]["level"], ended["output"]]), json!(["altered", "Three."]));
}

#[test]
fn a_detected_check_that_fails_is_left_to_the_user() {
    let project = Project::git(&[FILES, &[("Makefile", "test:\n\tbash test.sh\n")]].concat());
    project.write("../outside/bin/make", "#!/bin/bash\nbash test.sh\n");
    project.sh("chmod +x ../outside/bin/make");
    let server = ModelServer::scripted(
        Wire::Messages,
        vec![runs(BREAK), Reply::text("One."), Reply::text("Two.")],
    );
    let path =
        format!("{}:{}", project.path("../outside/bin").display(), std::env::var("PATH").unwrap());
    let mut terminal =
        Terminal::start(super::chat_command(&project, &server, &[]).env("PATH", path), 100);
    terminal.rests_after("checks: make test");
    terminal.enter("change it");
    terminal.rests_after("✗ verification failed");
    assert_eq!(server.request_count(), 2);
    terminal.enter("mend that");
    terminal.rests_after("Two.");
    assert_has(server.requests()[2].last_user_text(), "negates");
    terminal.leave();
    assert_eq!(outcome(&project)["status"], "verification_failed");
}

#[test]
fn the_checks_can_be_skipped_and_switched_off() {
    let project = Project::git(FILES);
    let check = "--verify=echo slow-$((1+1)); test -e ../outside/quick || sleep 600";
    let replies = vec![runs("touch a"), Reply::text("One."), runs("touch b"), Reply::text("Two.")];
    let (mut terminal, _server) = start(&project, &[check], replies);
    terminal.enter("one");
    terminal.shows("slow-2");
    terminal.press(ESC);
    terminal.rests_after("■ stopped: the changes are not verified");
    terminal.enter("/checks off");
    terminal.rests_after("The checks are off.");
    terminal.enter("two");
    terminal.rests_after("✓ not verified: no check was run 1 file changed: b");
    project.write("../outside/quick", "");
    terminal.enter("/verify");
    terminal.rests_after("✓ completed, verified: 1 check passed");
    terminal.leave();
}

#[test]
fn idle_time_does_not_count_and_a_turn_that_times_out_ends_only_itself() {
    let project = Project::plain();
    let (mut terminal, _server) =
        start(&project, &["--timeout=5"], vec![waits_for("never"), Reply::text("In time.")]);
    terminal.enter("one");
    terminal.rests_after("✗ timed out");
    terminal.enter("two");
    terminal.rests_after("In time.");
    terminal.leave();
}

#[test]
fn a_conversation_that_was_ended_by_a_signal_can_be_resumed_as_a_run() {
    let project = Project::git(FILES);
    let (mut terminal, server) =
        start(&project, &["the task"], vec![waits_for("never"), Reply::text("Resumed.")]);
    terminal.shows("waiting-for-2-never");
    terminal.signal(Signal::TERM);
    terminal.exits(143);
    terminal.shows("To go on: reckon chat --resume");
    let resumed =
        project.reckon(&["resume", "--last", "go on"]).on(Wire::Messages, &server).finish();
    assert_eq!(resumed.exits(0).stdout, "Resumed.\n");
    assert_eq!(server.requests()[1].items[0], Item::User("the task".to_owned()));
}

#[test]
fn a_conversation_with_no_message_leaves_no_run() {
    let project = Project::git(FILES);
    let (mut terminal, _server) = start(&project, &[], Vec::new());
    terminal.rests_after("/help lists");
    terminal.press(CTRL_C);
    terminal.shows("Press Ctrl-C again to leave.");
    terminal.press(CTRL_C);
    terminal.exits(0);
    assert_eq!(project.reckon(&["runs", "list", "--json"]).finish().json(), json!([]));
}

#[test]
fn another_agent_can_be_talked_to() {
    let project = Project::git(FILES);
    project.user_config(json!({ "agent": { "kind": "process", "command": "bash", "args": ["-c", "echo heard $(cat)"] } }));
    let mut terminal = Terminal::start(&mut project.reckon(&["chat"]), 100);
    terminal.enter("one");
    terminal.rests_after("heard one");
    terminal.enter("two");
    terminal.rests_after("heard one two");
    terminal.leave();
}

/// The user has added a line between its two turns. The second was stopped with a message unheard.
#[test]
fn a_stored_conversation_goes_on() {
    let project = Project::git(&[("notes", "1\n2\n3\n")]);
    project.sh(&format!(
        "printf 'mine\\n1\\n2\\n3\\nfirst\\nsecond\\n' > notes; chmod 644 notes
         runs=../home/.local/state/reckon/runs; mkdir -p $runs; cp -r '{}' $runs/b150e430645c
         sed -i 's|/ROOT|{}|g' $runs/*/journal.jsonl",
        fixture("v2/conversation").display(),
        project.root.display(),
    ));
    let (terminal, server) = start(&project, &["--continue"], vec![Reply::text("Three.")]);
    terminal.rests_after("Going on with run");
    terminal.enter("/diff");
    terminal.rests_after("+first +second");
    assert_lacks(terminal.text(), "+mine");
    terminal.enter("three");
    terminal.rests_after("Three.");
    assert_eq!(server.requests()[0].last_user_text(), "be brief\n\nthree");
    terminal.enter("/undo");
    terminal.rests_after("Undone: notes");
    assert_eq!(project.read("notes"), "mine\n1\n2\n3\nfirst\n");
}
