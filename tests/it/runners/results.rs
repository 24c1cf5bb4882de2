//! What the model is sent of a result, beside what events and scripts see.

use serde_json::json;

use crate::support::model_server::{Item, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn the_model_is_spared_what_it_knows_also_after_a_resume() {
    let edit = |old, new, all| json!({ "file_path": "a.txt", "old_string": old, "new_string": new, "replace_all": all });
    let cases = [
        (
            "Grep",
            json!({ "pattern": "one", "path": "a.txt", "-A": 1 }),
            "1:one\n2-two\n",
            "a.txt-2-two\n",
        ),
        ("Grep", json!({ "pattern": "one" }), "a.txt:1:one\n", "a.txt:1:one\n"),
        (
            "Bash",
            json!({ "command": "grep -c six a.txt" }),
            "0\n[exit code 1]",
            "Error: the command failed.\n0\n",
        ),
        ("Edit", edit("one", "1", false), "Edited a.txt (1 replacement).", "\n-one\n+1\n"),
        (
            "Edit",
            edit("two", "2", true),
            "Edited a.txt (2 replacements).\n@@ -1,3 +1,3 @@\n 1\n-two\n-two2\n+2\n+22\n",
            "\n+22\n",
        ),
    ];
    for wire in Wire::ALL {
        let project = Project::plain();
        project.write("a.txt", "one\ntwo\ntwo2\n");
        let mut replies: Vec<_> = cases
            .iter()
            .map(|(tool, arguments, ..)| Reply::call(*tool, arguments.clone()))
            .collect();
        replies.extend([Reply::text("Done."), Reply::text("Still done.")]);
        let server = ModelServer::scripted(wire, replies);
        let run = project.run_on(wire, &server).finish();
        for (output, (.., part)) in run.exits(0).outputs().iter().zip(&cases) {
            assert_has(output, part);
        }
        project.reckon(&["resume", "--last", "again"]).on(wire, &server).finish().exits(0);

        let expected: Vec<_> = cases.iter().map(|(_, _, sent, _)| *sent).collect();
        for request in &server.requests()[cases.len()..] {
            assert_eq!(request.results(), expected, "{wire:?}");
            assert!(
                !request.items.iter().any(|it| matches!(it, Item::Result { is_error: true, .. }))
            );
        }
    }
}

#[test]
fn a_result_takes_at_most_an_eighth_of_the_window() {
    for (window, config, most) in [
        ("16000", json!({}), 8000),
        ("200000", json!({}), 30_000),
        ("16000", json!({ "toolResultBytes": 12_000 }), 12_000),
    ] {
        let project = Project::plain();
        project.user_config(config);
        let replies =
            vec![Reply::call("Bash", json!({ "command": "seq 99999" })), Reply::text("Done.")];
        let server = ModelServer::scripted(Wire::Messages, replies);
        project
            .run_on(Wire::Messages, &server)
            .args(["--context-window", window])
            .finish()
            .exits(0);
        let size = server.requests()[1].results()[0].len();
        assert!((most - 100..=most).contains(&size), "{size} in a window of {window}");
    }
}

#[test]
fn the_first_search_of_everything_tells_the_model_what_it_leaves_out() {
    let project = Project::git(&[(".gitignore", "dist/\n"), ("a", "word\n")]);
    project.write("dist/b", "word\n");
    let search = || Reply::call("Grep", json!({ "pattern": "word" }));
    let server =
        ModelServer::scripted(Wire::Messages, vec![search(), search(), Reply::text("Done.")]);
    let run = project.run_on(Wire::Messages, &server).finish();
    assert_eq!(run.outputs(), ["a:1:word\n"; 2]);
    let requests = server.requests();
    assert_eq!(
        requests[1].results(),
        ["a:1:word\n[Ignored, so not searched: dist/. Name one as path to search it.]\n"]
    );
    assert_eq!(requests[2].results().last(), Some(&"a:1:word\n"));
}
