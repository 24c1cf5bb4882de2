//! A conversation's `/commands`.

use serde_json::json;

use super::{runs, start};
use crate::support::calculator::{FILES, FIX};
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

#[test]
fn each_command_answers() {
    let project =
        Project::git(&[FILES, &[(".claude/commands/greet.md", "Greet $ARGUMENTS.")]].concat());
    let replies = vec![
        runs(FIX).usage(1000, 0, 10),
        Reply::text("Fixed.").usage(1100, 900, 5),
        Reply::text("The summary."),
        Reply::text("Hello."),
    ];
    let (mut terminal, server) = start(&project, &[], replies);
    for (line, answer) in [
        ("/help", "Your own commands and skills: /greet"),
        ("/diff", "error: nothing has been said in this conversation yet"),
        ("/gret", "error: there is no command /gret; did you mean /greet?"),
        ("/verify", "error: no check is configured, and none was detected"),
        ("fix it", "1 file changed: calc.sh"),
        ("/diff", "-add() { echo $(($1 - $2)); } +add() { echo $(($1 + $2)); }"),
        ("/cost", "Tokens: 2100 in, of which 900 cached, and 15 out, in 2 iterations"),
        ("/compact", "compacted the conversation"),
        ("/model gpt-5", "error: "),
        ("/model claude-haiku-4-5", "The model is now claude-haiku-4-5 (anthropic)."),
        ("/greet Ann", "Hello."),
    ] {
        terminal.enter(line);
        terminal.shows(&format!("› {line}"));
        terminal.rests_after(answer);
    }
    terminal.leave();
    let last = server.requests().pop().unwrap();
    assert_eq!(
        json!([last.model, last.last_user_text()]),
        json!(["claude-haiku-4-5", "Greet Ann."])
    );
    assert_has(last.body.to_string(), "The summary.");
    assert_lacks(terminal.text(), "warning");
}

#[test]
fn an_error_of_the_provider_ends_only_the_turn() {
    let replies = vec![Reply::error(401, "authentication_error", "bad key"), Reply::text("Back.")];
    let project = Project::plain();
    let (mut terminal, server) = start(&project, &[], replies);
    terminal.enter("one");
    terminal.rests_after("bad key");
    terminal.enter("two");
    terminal.rests_after("Back.");
    terminal.leave();
    assert_eq!(server.refusals(), [""; 0]);
}

#[test]
fn clear_starts_a_new_conversation_and_keeps_the_old_one() {
    let project = Project::git(FILES);
    let replies = vec![Reply::text("One."), super::waits_for("never"), Reply::text("Three.")];
    let (mut terminal, server) = start(&project, &["first"], replies);
    terminal.rests_after("One.");
    terminal.enter("second");
    terminal.shows("waiting-for-2-never");
    terminal.enter("/clear");
    terminal.rests_after("That conversation has ended. To go on: reckon chat --resume");
    terminal.enter("third");
    terminal.rests_after("Three.");
    terminal.leave();
    assert_eq!(server.requests()[2].items.len(), 1);
    assert_eq!(server.requests()[2].last_user_text(), "third");
    let runs = project.reckon(&["runs", "list", "--json"]).finish().exits(0).json();
    assert_eq!(json!([runs[0]["prompt"], runs[1]["prompt"]]), json!(["third", "first"]));
}

#[test]
fn clear_keeps_a_resumed_runs_sandbox_and_loses_nothing_if_it_fails() {
    let project = Project::git(FILES);
    let server = ModelServer::with(Wire::Messages, |_| Reply::text("Seen."));
    project.run_on(Wire::Messages, &server).arg("--sandbox=read-only").finish().exits(0);
    let (mut terminal, _server) = start(&project, &["--continue"], vec![Reply::text("Hello.")]);
    terminal.rests_after("Seen.");
    project.write(".reckon/config.json", "{ bad");
    terminal.enter("/clear");
    terminal.rests_after("this is not JSON");
    project.sh("rm -r .reckon");
    terminal.enter("/clear");
    terminal.rests_after("That conversation has ended.");
    terminal.enter("hello");
    terminal.rests_after("Hello.");
    assert_eq!(terminal.text().matches("sandbox read-only").count(), 2);
    terminal.leave();
}
