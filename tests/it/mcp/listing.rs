//! What a server lists: its pages, its schemas and its prompts.

use serde_json::{Value, json};

use crate::support::mcp::{notes_server, project_with};
use crate::support::mcp_remote::{Pager, Remote, State};
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, assert_has, assert_lacks, call};

/// A page with one item, which serves in a list of any kind.
fn page(name: &str, next: Option<&str>) -> Option<(Value, Option<String>)> {
    let item = json!({ "name": name, "description": "It.", "inputSchema": { "type": "object" }, "uri": name, "uriTemplate": format!("{name}/{{id}}") });
    Some((item, next.map(str::to_owned)))
}

const EMPTY_CURSOR: Pager =
    |cursor| if cursor.is_none() { page("a", Some("")) } else { page("b", None) };
const ONE_CURSOR: Pager = |cursor| page(if cursor.is_none() { "a" } else { "b" }, Some("more"));

#[test]
fn a_list_keeps_its_tools_however_it_ends() {
    let cases: [(Pager, &str, i32); 7] = [
        (EMPTY_CURSOR, "0 errors, 0 warnings", 0),
        // The server means the end by it, and starts over or refuses.
        (
            |cursor| if cursor == Some("2") { page("b", Some("")) } else { page("a", Some("2")) },
            "warning: the list of tools ends with an empty nextCursor",
            0,
        ),
        (
            |cursor| match cursor {
                None => page("a", Some("2")),
                Some("2") => page("b", Some("")),
                _ => None,
            },
            "ends with an empty nextCursor",
            0,
        ),
        (
            ONE_CURSOR,
            "error: the list of tools is cut after 2, as the server repeats the cursor \"more\"",
            1,
        ),
        (
            |cursor| if cursor == Some("x") { page("b", Some("y")) } else { page("a", Some("x")) },
            "repeats the cursor \"x\"",
            1,
        ),
        (
            |cursor| {
                page(
                    if cursor.is_none() { "a" } else { "b" },
                    Some(&format!("{}+", cursor.unwrap_or_default())),
                )
            },
            "one cursor after another without end",
            1,
        ),
        (
            |cursor| match cursor {
                None => page("a", Some("2")),
                Some("2") => page("b", Some("3")),
                _ => None,
            },
            "was asked for the next page, and refused",
            1,
        ),
    ];
    for (pager, finding, code) in cases {
        let remote = Remote::start(State { pager: Some(pager), ..State::default() });
        let project = project_with(json!({ "r": { "url": remote.url() } }));
        let run = project
            .calls(&["a", "b"].map(|tool| call(&format!("mcp__r__{tool}"), json!({}))))
            .finish();
        assert_eq!(run.outputs(), ["\"a\" {}", "\"b\" {}"], "{finding}");
        assert_eq!(run.warnings().contains("may have more tools"), code == 1, "{finding}");
        assert_lacks(run.warnings(), "left out");
        assert_has(&project.reckon(&["mcp", "check"]).finish().exits(code).stdout, finding);
    }
}

#[test]
fn resources_and_templates_are_paged_by_the_same_rules() {
    for (pager, cursor) in [(EMPTY_CURSOR, "(empty)"), (ONE_CURSOR, "more")] {
        let remote = Remote::start(State { pager: Some(pager), ..State::default() });
        let calls = [json!({ "cursor": "" }), json!({ "cursor": cursor })]
            .map(|it| call("mcp__r__list_resources", it));
        let outputs =
            project_with(json!({ "r": { "url": remote.url() } })).calls(&calls).finish().outputs();
        let first = format!(
            "a (a) It.\na/{{id}} (a) It.\nb/{{id}} (b) It.\n[There are more: continue with cursor={cursor}]\n"
        );
        assert_eq!(outputs, [&first, "b (b) It.\n"]);
    }
}

#[test]
fn every_ref_still_leads_to_its_target_after_a_rewrite() {
    let number = json!({ "type": "integer", "minimum": 3 });
    let to = |pointer: &str| json!({ "$ref": pointer });
    let schemas = [
        json!({ "properties": { "$top": number, "it": to("#/properties/$top") } }),
        json!({ "properties": { "a b": { "items": number }, "it": to("#/properties/a%20b/items") } }),
        json!({ "anyOf": [{ "properties": { "a": number } }, { "properties": { "it": to("#/anyOf/0/properties/a") } }] }),
        json!({ "properties": { "pair": { "items": [number] }, "it": to("#/properties/pair/items/0") } }),
        json!({ "x-types": { "n": number }, "properties": { "it": to("#/x-types/n") } }),
    ];
    let tree = json!({ "properties": { "$top": number, "child": to("#"), "skip": {} }, "dependentRequired": { "skip": ["$top"] } });
    let tools = schemas
        .iter()
        .chain([&tree])
        .enumerate()
        .map(|(index, schema)| json!({ "name": format!("a{index}"), "inputSchema": schema }));
    let remote = Remote::start(State { tools: tools.collect(), ..State::default() });
    let project = project_with(json!({ "r": { "url": remote.url() } }));

    let listed = project.reckon(&["mcp", "list", "--json"]).finish().exits(0).json();
    let offered = |index: usize| &listed["servers"][0]["tools"][index]["parameters"];
    let target = |index: usize, name: &str| {
        let pointer = offered(index)["properties"][name]["$ref"].as_str().unwrap_or("#/none");
        offered(index).pointer(&pointer[1..])
    };
    for (index, schema) in schemas.iter().enumerate() {
        assert_eq!(target(index, "it"), Some(&number), "{schema} became {}", offered(index));
    }
    // Only the root's parameters get their own names back, so a child must be given by those.
    assert_eq!(target(5, "child").unwrap()["properties"]["$top"], number);
    assert_eq!(offered(5)["dependentRequired"], json!({ "skip": ["_top"] }));
    for wire in Wire::ALL {
        let model = ModelServer::scripted(wire, vec![Reply::text("Done.")]);
        project.run_on(wire, &model).finish().exits(0);
    }
}

#[test]
fn list_and_check_name_the_prompts() {
    let project = project_with(json!({ "n": notes_server(json!({})) }));
    for command in ["list", "check"] {
        let text = project.reckon(&["mcp", command]).finish();
        assert_has(
            &text.exits(0).stdout,
            "1 prompt, which a run does not use:\n    summarise(note, tone)  Sum up a note.",
        );
        let json = project.reckon(&["mcp", command, "--json"]).finish().json();
        let prompt = json!({ "name": "summarise", "description": "Sum up a note.", "arguments": ["note", "tone"] });
        assert_eq!(json["servers"][0]["prompts"], json!([prompt]));
    }
}
