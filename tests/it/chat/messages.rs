//! What the user types reaches the agent whole and in its order, or they are told.

use super::{runs, start, waits_for};
use crate::support::calculator::FILES;
use crate::support::model_server::{Fault, Reply};
use crate::support::terminal::ESC;
use crate::support::{Project, assert_has};

#[test]
fn a_paste_keeps_its_backslashes_and_its_indent() {
    let project = Project::plain();
    let (terminal, server) = start(&project, &[], vec![Reply::text("One.")]);
    let pasted = "    gcc -o a \\\n      a.c";
    terminal.paste(pasted);
    terminal.shows("a.c");
    terminal.enter("");
    terminal.rests_after("One.");
    assert_eq!(server.requests()[0].last_user_text(), pasted);
}

#[test]
fn after_a_stop_an_unheard_message_comes_before_the_newer_one() {
    let project = Project::git(FILES);
    let (terminal, server) =
        start(&project, &["go"], vec![waits_for("never"), Reply::text("Kept.")]);
    terminal.shows("waiting-for-2-never");
    terminal.enter("delete it");
    terminal.shows("at its next step");
    terminal.enter("/status");
    terminal.shows("there is no command /status");
    terminal.enter("/cost");
    terminal.shows("That waits until");
    terminal.press(ESC);
    terminal.rests_after("What was waiting is not sent.");
    terminal.enter("no, keep it");
    terminal.rests_after("Kept.");
    assert_eq!(server.requests()[1].last_user_text(), "delete it\n\nno, keep it");
    assert_eq!(server.request_count(), 2);
}

#[test]
fn a_message_during_checks_that_fail_is_answered() {
    let project = Project::git(FILES);
    let check = "--verify=echo checking-$((1+1)); until test -e ../outside/go; do sleep 0.05; done; test -e b";
    let replies = vec![runs("touch a"), Reply::text("One."), runs("touch b"), Reply::text("Two.")];
    let (terminal, server) = start(&project, &["go", check, "--max-repairs=0"], replies);
    terminal.shows("checking-2");
    terminal.enter("it needs b");
    terminal.shows("at its next step");
    project.write("../outside/go", "");
    terminal.rests_after("✓ completed, verified");
    assert!(server.requests()[2].last_user_text().starts_with("it needs b\n\n<note>"));
}

#[test]
fn the_model_is_told_what_the_user_saw_of_a_reply_that_was_stopped() {
    let project = Project::plain();
    let options =
        Reply::text("Option 1 is red. Option 2 is blue. And there is a good deal more to say");
    let replies = vec![Reply::fault(Fault::Stalled(Box::new(options))), Reply::text("Blue.")];
    let (terminal, server) = start(&project, &["options?"], replies);
    terminal.shows("Option 2 is blue.");
    terminal.press(ESC);
    terminal.rests_after("■ stopped");
    terminal.enter("take option 2");
    terminal.rests_after("Blue.");
    assert_has(server.requests()[1].last_user_text(), "Option 2 is blue.");
}
