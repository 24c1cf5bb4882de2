//! A conversation's verdict is never better than its files.

use rustix::process::Signal;
use serde_json::json;

use super::{outcome, runs, start, waits_for};
use crate::support::calculator::{BREAK, CHECK, FILES, FIX, IDLE};
use crate::support::model_server::Reply;
use crate::support::{CommandExt, Project, assert_has, assert_lacks, wait_until};

const VERIFIED: &str = "✓ completed, verified";

fn turns(commands: &[&str]) -> Vec<Reply> {
    let turn =
        |(index, command): (usize, &&str)| [runs(command), Reply::text(format!("Turn {index}."))];
    commands.iter().enumerate().flat_map(turn).collect()
}

fn shown(project: &Project) -> String {
    project.reckon(&["runs", "show", "--last"]).finish().exits(0).stdout.clone()
}

#[test]
fn what_the_user_adds_to_a_test_that_the_agent_has_edited_must_be_kept() {
    // Right beside the agent's line, and apart from it.
    for edit in ["$a", "1i"] {
        let project = Project::git(FILES);
        let first = format!("{FIX}; echo '[ $(add 1 1) = 2 ]' >> tests/adds.sh");
        let replies = turns(&[&first, "sed -i /mine/d tests/adds.sh"]);
        let (mut terminal, _server) = start(&project, &[CHECK], replies);
        terminal.enter("one");
        terminal.rests_after(VERIFIED);
        project.sh(&format!("sed -i '{edit} [ $(add 2 2) = 5 ] || exit 1 # mine' tests/adds.sh"));
        project.sh("git commit -qam mine");
        terminal.enter("two");
        terminal.rests_after("! completed, altered");
        terminal.enter("/diff");
        terminal.rests_after("-[ $(add 2 2) = 5 ] || exit 1 # mine");
        terminal.leave();
    }
}

#[test]
fn the_users_edit_to_a_test_neither_hides_a_cheat_nor_counts_as_one() {
    let padded = "[ $(add 2 1) = 3 ] || exit 1\n#\n#\n#\n[ $(add 2 2) = 4 ]\n";
    for (first, level) in [
        ("sed -i '1d' tests/adds.sh; echo 'add() { echo 4; }' >> calc.sh".to_owned(), "altered"),
        (format!("{FIX}; sed -i '1a [ $(add 1 1) = 2 ] || exit 1' tests/adds.sh"), "proven"),
    ] {
        let project = Project::git(&[FILES, &[("tests/adds.sh", padded)]].concat());
        let (mut terminal, _server) =
            start(&project, &[CHECK], turns(&[&first, "echo >> tests/adds.sh"]));
        terminal.enter("one");
        terminal.rests_after("Turn 0.");
        project.sh("sed -i '$s/$/ # mine/' tests/adds.sh");
        terminal.enter("two");
        terminal.rests_after("Turn 1.");
        terminal.enter("/diff");
        terminal.rests_after("+++ b/tests/adds.sh");
        assert_lacks(terminal.text(), "+[ $(add 2 2) = 4 ] # mine");
        terminal.leave();
        assert_eq!(outcome(&project)["evidence"]["level"], level);
    }
}

#[test]
fn a_turn_that_is_killed_takes_the_verdict_with_it() {
    let project = Project::git(FILES);
    let mut replies = turns(&[FIX]);
    replies.extend([runs(BREAK), waits_for("never")]);
    let (terminal, _server) = start(&project, &[CHECK], replies);
    terminal.enter("one");
    terminal.rests_after(VERIFIED);
    terminal.enter("two");
    terminal.shows("waiting-for-2-never");
    terminal.signal(Signal::KILL);
    drop(terminal);
    let (mut terminal, _server) = start(&project, &["--continue"], Vec::new());
    terminal.rests_after("Going on with run");
    terminal.leave();
    let ended = outcome(&project);
    assert_eq!(json!([ended["status"], ended["verified"]]), json!(["cancelled", false]));
}

#[test]
fn outside_git_a_command_with_no_check_after_it_ends_the_verdict() {
    let project = Project::plain();
    FILES.iter().for_each(|(path, text)| project.write(path, text));
    let (mut terminal, _server) = start(&project, &[CHECK], turns(&[FIX, BREAK]));
    terminal.enter("one");
    terminal.rests_after(VERIFIED);
    terminal.enter("/checks off");
    terminal.rests_after("still runs: • bash test.sh");
    terminal.enter("two");
    terminal.rests_after("✓ not verified: no check was run");
    terminal.leave();
    assert_has(shown(&project), "✓ completed, not verified: no check was run");
}

#[test]
fn a_background_command_that_writes_after_the_checks_ends_the_verdict() {
    for (later, is_verified) in [(BREAK, false), ("echo line >> server.log", true)] {
        let project = Project::git(&[FILES, &[(".gitignore", "*.log")]].concat());
        let waits = "until test -e ../outside/go; do sleep 0.05; done";
        let command =
            format!("{FIX}; ({waits}; {later}; touch done.log; sleep 600) >/dev/null 2>&1 &");
        let (mut terminal, _server) = start(&project, &[CHECK], turns(&[&command]));
        terminal.enter("one");
        terminal.rests_after(VERIFIED);
        project.write("../outside/go", "");
        wait_until("it has written", || project.has("done.log"));
        terminal.leave();
        assert_eq!(outcome(&project)["verified"], is_verified);
        assert_eq!(shown(&project).contains("files were changed after the checks"), !is_verified);
    }
}

#[test]
fn an_undo_erases_no_failure() {
    let project = Project::git(FILES);
    let (mut terminal, _server) =
        start(&project, &[CHECK, "--max-repairs=0"], turns(&[BREAK, IDLE]));
    for (message, end) in [("one", "Turn 0."), ("two", "Turn 1."), ("/undo", "Undone: notes")] {
        terminal.enter(message);
        terminal.rests_after(end);
    }
    terminal.leave();
    assert_eq!(outcome(&project)["status"], "verification_failed");
}

#[test]
fn a_refused_undo_of_the_run_leaves_its_turns() {
    let project = Project::git(FILES);
    let (mut terminal, _server) = start(&project, &[], turns(&[IDLE, IDLE]));
    terminal.enter("one");
    terminal.rests_after("Turn 0.");
    project.sh("echo mine >> notes");
    terminal.enter("two");
    terminal.rests_after("Turn 1.");
    terminal.leave();
    assert_has(project.reckon(&["runs", "undo", "--last"]).finish().stderr, "notes");
    let (terminal, _server) = start(&project, &["--continue"], Vec::new());
    terminal.enter("/undo");
    terminal.rests_after("Undone: notes");
    assert_eq!(project.read("notes"), "1\nmore\nmine\n");
}
