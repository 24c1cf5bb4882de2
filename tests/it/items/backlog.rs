//! `item add`, `list` and `show`, and the files behind them.

use serde_json::{Value, json};

use super::{FOLDER, model, project, review, run, shell, shown};
use crate::support::model_server::{Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, fixture};

fn listed(project: &Project, field: &str) -> Value {
    let items = project.reckon(&["item", "list", "--json"]).finish().json();
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn items_that_are_added_at_once_get_ids_of_their_own() {
    let project = Project::git(&[]);
    let adding = ["one", "../../two", "三", "four\n\nwith details"]
        .map(|text| project.reckon(&["item", "add", text]).start());
    for running in adding {
        running.finish().exits(0);
    }
    assert_eq!(listed(&project, "id"), json!(["001", "002", "003", "004"]));
    assert_eq!(
        project.sh("ls -A .reckon/items | cut -c5- | sort | paste -sd,"),
        "four,one,task,two\n"
    );
    assert_has(project.reckon(&["item", "add", " "]).finish().refusal(), "empty");
    assert_has(project.reckon(&["item", "show", "9"]).finish().refusal(), "no item `9`");
    // Only the exact id is taken for an item.
    assert_eq!(
        project.reckon(&["run", "1", "--agent=mock", "--json"]).finish().exits(0).outcome()["status"],
        "completed"
    );
}

#[test]
fn notes_are_split_into_items_only_if_the_phase_ends_well() {
    let project = Project::git(&[]);
    project.write("notes.md", "\u{feff}- dark mode\r\n- fix login\r\n");
    let save = |ideas| Reply::call("mcp__reckon__save_ideas", json!({ "ideas": ideas }));
    let ideas = || {
        save(
            json!([{ "title": "Add dark mode", "description": "As the system has it." }, { "title": "Fix login" }]),
        )
    };
    let model = model(vec![
        vec![ideas().and_call("Read", json!({})), Reply::text("CANNOT COMPLETE: unclear")],
        vec![save(json!([{ "title": " " }])), ideas()],
    ]);
    let add = || {
        project.reckon(&["item", "add", "--from", "notes.md"]).on(Wire::Messages, &model).finish()
    };
    add().exits(1);
    assert_eq!(add().exits(0).stdout, "001  Add dark mode\n002  Fix login\n");
    assert_eq!(listed(&project, "task"), json!(["As the system has it.", "Fix login"]));
    let requests = model.requests();
    assert_eq!(requests[0].tools, ["Read", "Glob", "Grep", "mcp__reckon__save_ideas"]);
    assert_has(requests[0].last_user_text(), "<notes>\n- dark mode\n- fix login\n</notes>");
    assert_has(requests[3].results()[0], "title` is empty");
}

#[test]
fn a_broken_or_hostile_item_is_named_and_hides_no_other() {
    let project = project();
    project.write(".reckon/items/002-later/item.json", r#"{ "version": 2, "name": "x" }"#);
    project.write("../outside/item.json", r#"{ "title": "x" }"#);
    project.sh("ln -s ../../../outside .reckon/items/003-link; cp -r .reckon/items/001-* .reckon/items/001-twin");
    let list = project.reckon(&["item", "list"]).finish();
    assert_has(&list.exits(1).stdout, "001  research  -  Add two files");
    for (id, said) in
        [("002", "upgrade reckon"), ("003", "behind a link"), ("001", "several items")]
    {
        assert_has(project.reckon(&["item", "run", id, "--agent=mock"]).finish().refusal(), said);
    }

    project.write("../outside/private", "private words");
    project.sh("rm -r .reckon/items/001-twin; mkdir .reckon/prompts; ln -s ../../../outside/private .reckon/prompts/plan.md");
    project.sh(&format!("ln -s ../../../../outside/private {FOLDER}/research.md; sed -i s/research/plan/ {FOLDER}/item.json"));
    let model = model(vec![super::plan()]);
    assert_has(
        &run(&project, &model).args(["--until", "plan"]).finish().exits(0).stdout,
        "is not followed",
    );
    assert!(!model.requests()[0].body.to_string().contains("private words"));
}

#[test]
fn what_keeps_an_item_from_starting_is_exit_2() {
    let project = project();
    for (flags, said) in [
        (&[][..], "no API key"),
        (&["--draft"], "--pr"),
        (&["--until=later"], "research, plan"),
        (&["--pr", "--forge=github", "--forge-url=http://127.0.0.1:1"], "GITHUB_TOKEN"),
    ] {
        assert_has(
            project.reckon(&["item", "run", "1", "--json"]).args(flags).finish().refusal(),
            said,
        );
    }
    assert_eq!(
        project.reckon(&["item", "run", "--json", "--dry-run"]).finish().exits(0).json()["phases"]
            [3]["phase"],
        "review"
    );
    project.sh("rm -rf .git");
    assert_has(
        project.reckon(&["item", "run", "1", "--agent=mock"]).finish().refusal(),
        "no git repository",
    );
}

#[test]
fn an_item_of_format_1_is_read_whole_and_goes_on() {
    let project = project();
    project.reckon(&["item", "run", "--agent=mock", "--until=research"]).finish().exits(0);
    let base = project.sh("git rev-parse HEAD");
    for name in ["item.json", "prd.json"] {
        let stored = std::fs::read_to_string(fixture("v1/item").join(name)).unwrap();
        project.write(&format!("{FOLDER}/{name}"), stored.replace(&"0".repeat(40), base.trim()));
    }
    let item = shown(&project);
    assert_eq!(
        json!([
            item["phase"],
            item["stories"][0]["notes"],
            item["reviews"][0]["reasons"],
            item["usage"]["cost_usd"],
            item["base"]["branch"]
        ]),
        json!(["implement", "a has one line", ["b must say two"], 0.25, "main"])
    );
    // The first start shows where this item's checkpoint belongs.
    project.sh("rm -r ../home/.local/state/reckon/items");
    project.reckon(&["item", "run", "1", "--agent=mock", "--until=research"]).finish().exits(0);
    project.sh(&format!(
        "cp {:?} ../home/.local/state/reckon/items/*/",
        fixture("v1/item/checkpoint.json")
    ));
    let ended = run(&project, &model(vec![shell("echo two > b"), review(&[])]))
        .finish()
        .delivers(0, "completed");
    assert_eq!(
        json!([ended["iterations"], ended["checks"][0]["name"], ended["agents"][0]]),
        json!([13, "lint", "claude"])
    );
}
