//! What a script can expect and capture, and how a replay tells of it.

use serde_json::{Value, json};

use crate::support::file_tools::write;
use crate::support::mcp::{notes_server, project_with};
use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks, bash, call};

fn notes(first_id: u32) -> Project {
    project_with(json!({ "n": notes_server(json!({ "FIRST_ID": first_id.to_string() })) }))
}

/// A call of the notes server, with the script's further `fields`.
fn own(tool: &str, arguments: Value, mut fields: Value) -> Value {
    fields["tool"] = format!("mcp__n__{tool}").into();
    fields["arguments"] = arguments;
    fields
}

fn replay(project: &Project, calls: &[Value]) -> Finished {
    project.write_json("../replay.json", json!({ "steps": [{ "calls": calls }] }));
    project.reckon(&["replay", "../replay.json"]).finish()
}

#[test]
fn a_result_can_be_held_to_its_whole_text_or_to_fields_of_its_json() {
    let project = notes(7);
    let add = |a: u32, fields| own("add", json!({ "a": a, "b": 3 }), fields);
    let create = |expected| own("create", json!({}), json!({ "expectJson": expected }));
    let passing = [
        add(12, json!({ "expect": "5" })),
        add(2, json!({ "expectExact": "5", "expectJson": 5 })),
        create(json!({ "note": { "id": "{{*}}", "tags": ["new"] } })),
        // What reckon says of new tools is no part of the result.
        own("unlock", json!({}), json!({ "expectExact": "unlocked" })),
    ];
    replay(&project, &passing).exits(0);
    for (failing, expected) in [
        (add(12, json!({ "expectExact": "5" })), "-5\n+15"),
        (create(json!({ "note": { "id": 8 } })), "/note/id is 7, not 8"),
        (create(json!({ "title": "{{*}}" })), "/title is missing"),
        (own("start", json!({}), json!({ "expectJson": {} })), "was expected to give JSON"),
    ] {
        assert_has(&replay(&project, &[failing]).exits(4).stderr, expected);
    }
}

#[test]
fn a_captured_value_is_used_in_later_calls_and_expectations() {
    let project = notes(41);
    let create = |capture| own("create", json!({}), json!({ "capture": capture }));
    let get = own("get", json!({ "id": "{{note}}" }), json!({ "expectExact": "{{note}} is milk" }));
    let calls = [
        create(json!({ "note": "/note/id" })),
        own("start", json!({}), json!({ "capture": { "job": r"job (\w+)" } })),
        get.clone(),
        own("get", json!({ "uri": "job://{{job}}" }), json!({ "expect": "running" })),
        write("page", "{{note}} {{job}} {{title}}"),
    ];
    replay(&project, &calls).exits(0);
    assert_eq!(project.read("page"), "41 ab42c123de {{title}}");

    let missing = replay(&project, &[create(json!({ "note": "/id" }))]);
    assert_has(&missing.exits(4).stderr, "gave nothing to capture as `note` by `/id`");
    for (calls, expected) in [
        (
            vec![get, create(json!({ "note": "/note/id" }))],
            "uses {{note}} before a result has given it",
        ),
        (vec![create(json!({ "note": "(" }))], "nor a regular expression"),
        (vec![create(json!({ "workspace": "/id" }))], "needs a name"),
    ] {
        assert_has(replay(&project, &calls).refusal(), expected);
    }
}

#[test]
fn a_captured_value_outlasts_a_resume() {
    let project = Project::plain();
    let mut made = bash("echo made $$");
    made["capture"] = json!({ "pid": r"made (\d+)" });
    let steps = json!([{ "calls": [made] }, { "calls": [bash("true")] }, { "text": "Done." }, { "calls": [bash("echo made {{pid}}")] }, { "text": "Done." }]);
    let first = project.script(steps).finish();
    let resumed = project.reckon(&["resume", "--last", "go on", "--json"]).finish();
    assert_eq!(resumed.exits(0).outputs()[0], first.outputs()[0]);
}

#[test]
fn an_exported_create_then_get_replays_with_other_ids() {
    let recorded = notes(1);
    let calls = [
        write("template", "{{id}}"),
        call("mcp__n__create", json!({})),
        call("mcp__n__start", json!({})),
        call("mcp__n__get", json!({ "id": 1 })),
        call("mcp__n__get", json!({ "uri": "job://ab2c123de" })),
        call("mcp__n__add", json!({ "a": 1, "b": 3 })),
        call("mcp__n__unlock", json!({})),
        call("CallTool", json!({ "name": "mcp__n__export", "arguments": { "copies": 1 } })),
    ];
    recorded.calls(&calls).finish().exits(0);
    let script = recorded.reckon(&["runs", "export", "--last"]).finish().exits(0).json();
    let exported = |step: usize| &script["steps"][step]["calls"][0];
    assert_eq!(exported(1)["capture"], json!({ "id2": "/note/id" }));
    assert_eq!(exported(4)["expect"], "job://{{id3}} is running");
    assert_eq!(exported(5)["arguments"], json!({ "a": 1, "b": 3 }));
    assert_lacks(script.to_string(), "tools have changed");

    let project = notes(950);
    project.write_json("../exported.json", script);
    let outputs =
        project.reckon(&["replay", "../exported.json", "--json"]).finish().exits(0).outputs();
    assert_eq!(outputs[3..5], ["950 is milk", "job://ab951c123de is running"]);
    assert_eq!(project.read("template"), "{{id}}");
}

#[test]
fn a_passing_replay_says_that_it_passed_and_that_its_error_was_expected() {
    let project = notes(1);
    let get = |fields| own("get", json!({ "id": 9 }), fields);
    let live = replay(&project, &[get(json!({ "expectError": true }))]);
    let shown = project.reckon(&["runs", "show", "--last"]).finish();
    for said in [&live.exits(0).stderr, &shown.stdout] {
        assert_has(said, "✓ an error, as expected: there is no 9");
        assert_has(said, "✓ replay passed");
        ["not verified", "Error:"].iter().for_each(|part| assert_lacks(said, part));
    }
    let unexpected = replay(&project, &[get(json!({}))]);
    assert_has(
        &unexpected.exits(4).stderr,
        "was expected to succeed. It gave:\nError: there is no 9",
    );
    ["an error, as expected", "resume"]
        .iter()
        .for_each(|part| assert_lacks(&unexpected.stderr, part));
}

#[test]
fn several_scripts_each_get_fresh_servers_and_all_are_played() {
    let project = notes(1);
    let script = |name: &str, id: u32| {
        let create = own("create", json!({}), json!({ "expectJson": { "note": { "id": id } } }));
        project.write_json(
            name,
            json!({ "steps": [{ "calls": [bash(&format!("touch {name}.ran")), create] }] }),
        );
    };
    script("a", 1);
    script("b", 2);
    script("c", 1);
    assert_has(project.reckon(&["replay", "a", "missing"]).finish().refusal(), "missing");
    assert!(!project.has("a.ran"));
    let all = project.reckon(&["replay", "a", "b", "c"]).finish();
    assert_has(&all.exits(4).stdout, "2 of 3 scripts passed. Failed: b\n");
    assert!(project.has("c.ran"));
    let json = project.reckon(&["replay", "--json", "a", "c"]).finish();
    assert_eq!(json.exits(0).stdout.matches("\"run_finished\"").count(), 2);
}
