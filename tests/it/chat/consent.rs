//! What a run would refuse, a conversation asks about.

use serde_json::json;

use super::{runs, start};
use crate::hosts::Echo;
use crate::support::model_server::Reply;
use crate::support::terminal::ESC;
use crate::support::{Project, assert_has, assert_lacks};

#[test]
fn an_ask_rule_asks_and_a_deny_rule_does_not() {
    let project = Project::git(&[]);
    project.user_config(
        json!({ "permissions": { "ask": ["Bash(touch:*)"], "deny": ["Bash(touch denied)"] } }),
    );
    let names = ["denied", "once", "refused", "instead", "stopped", "always", "again"];
    let mut replies = Vec::from(names.map(|name| runs(&format!("touch {name}"))));
    replies.push(Reply::text("Done."));
    let (mut terminal, server) = start(&project, &[], replies);
    terminal.enter("go");
    for (name, answer) in [
        ("once", "y"),
        ("refused", "n"),
        ("instead", "use another name"),
        ("stopped", ESC),
        ("always", "a"),
    ] {
        terminal.shows(&format!(
            "? Bash touch {name} needs your consent, by the rule Bash(touch:*). Allow it?"
        ));
        if answer == ESC {
            terminal.press(ESC);
            terminal.rests_after("■ stopped");
            terminal.enter("go on");
        } else {
            terminal.enter(answer);
        }
    }
    terminal.rests_after("Done.");
    terminal.leave();
    assert_eq!(project.sh("ls"), "again\nalways\nonce\n");
    let requests = server.requests();
    assert_has(requests[3].results()[2], "the user did not allow this call");
    assert_eq!(requests[4].last_user_text(), "use another name");
}

#[test]
fn a_bare_name_and_a_hook_ask_too_and_a_search_leaves_out_what_needs_consent() {
    let project = Project::git(&[("secret.txt", "the word")]);
    let asks = r#"echo '{"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "is it safe"}}'"#;
    project.user_config(json!({
        "permissions": { "ask": ["Write", "Read(secret.txt)"] },
        "hooks": { "PreToolUse": [{ "matcher": "Bash", "hooks": [{ "command": asks }] }] },
    }));
    let replies = vec![
        Reply::call("Grep", json!({ "pattern": "word" })),
        Reply::call("Read", json!({ "file_path": "secret.txt" })),
        Reply::call("Write", json!({ "file_path": "a", "content": "" })),
        runs("touch b"),
        Reply::text("Done."),
    ];
    let (mut terminal, server) = start(&project, &["go"], replies);
    for asker in ["the rule Read(secret.txt)", "the rule Write", "a hook (is it safe)"] {
        terminal.shows(&format!("by {asker}. Allow it?"));
        terminal.enter("y");
    }
    terminal.rests_after("2 files changed: a, b");
    terminal.leave();
    let requests = server.requests();
    assert_lacks(requests[2].results()[0], "the word");
    assert_has(requests[2].results()[1], "the word");
}

#[test]
fn a_host_that_is_not_allowed_is_asked_about_once_in_a_turn() {
    let project = Project::plain();
    let [wanted, unwanted] = [(); 2].map(|()| Echo::at("127.0.0.1:0"));
    let call = |echo: &Echo| runs(&format!("echo hi > /dev/tcp/127.0.0.1/{}", echo.address.port()));
    let replies = vec![call(&wanted), call(&wanted), call(&unwanted), Reply::text("Done.")];
    let (mut terminal, server) = start(&project, &["go", "--allow-host=example.test"], replies);
    for (echo, answer) in [(&wanted, "y"), (&unwanted, "n")] {
        terminal.shows(&format!("reach {}, which is not an allowed host. Allow it?", echo.address));
        terminal.enter(answer);
    }
    terminal.rests_after("Done.");
    terminal.leave();
    assert_eq!([wanted.connections(), unwanted.connections()], [2, 0]);
    assert_has(server.requests()[3].results()[2], "is not an allowed host");
}
