//! Items with agents other than reckon's own, and with one for each phase.

use serde_json::json;

use super::{BRANCH, model, project, review, run, shown, subjects, whole};
use crate::support::{CommandExt, assert_has};

const AGENT: &str = r#"prompt=$(cat)
case $RECKON_PHASE in
research) echo found > "$RECKON_ITEM_DIR/research.md"; touch escaped ;;
plan) echo planned > "$RECKON_ITEM_DIR/plan.md"; echo '{"stories": [{"id": "S1", "title": "add a", "acceptanceCriteria": ["a"]}]}' ;;
implement) echo 1 > a ;;
review) touch escaped; echo 'Looks {fine}.'; echo '{"approved": true}' ;;
esac
true"#;

#[test]
fn a_plain_command_hands_in_files_and_json() {
    let project = project();
    project.user_config(
        json!({ "agent": { "kind": "process", "command": "bash", "args": ["-c", AGENT] } }),
    );
    let item = project.reckon(&["item", "run", "--json"]).finish().delivers(0, "completed");
    assert_eq!(item["files_changed"], json!(["a"]));
    assert!(!cfg!(target_os = "linux") || !project.has("escaped"));
}

#[test]
fn a_phases_own_agent_beats_the_flags() {
    let project = project();
    project.user_config(json!({ "phases": { "review": { "agent": { "kind": "process", "command": "bash", "args": ["-c", AGENT] } } } }));
    let model = model(whole());
    let run = run(&project, &model)
        .args(["--agent=rlm", "--model=claude-sonnet-5-6", "--effort=low"])
        .finish();
    assert_eq!(
        run.delivers(0, "completed")["agents"],
        json!(["rlm (claude-sonnet-5-6)", "process"])
    );
    assert_eq!(model.request_count(), whole().concat().len() - review(&[]).len());
}

#[test]
fn the_mock_goes_through_every_item_and_is_labelled() {
    let project = project();
    project.reckon(&["item", "add", "another"]).finish().exits(0);
    project.user_config(json!({ "phases": { "review": { "agent": { "kind": "rlm" } } } }));
    let run = project.reckon(&["item", "run", "--agent=mock", "--json"]).finish();
    assert_eq!(run.exits(0).told_of("item_finished", "mock"), json!([true, true]));
    assert_eq!(subjects(&project), "[mock] Add two files");
    assert_eq!(
        project.sh(&format!("git diff --name-only main {BRANCH}; ls -A | paste -sd,")),
        ".reckon-mock.md\n.git,.reckon,Makefile,notes\n"
    );
    assert_eq!(shown(&project)["mock"], true);
    assert_has(&project.reckon(&["item", "list"]).finish().stdout, "002  done (mock)");
    assert_has(&project.reckon(&["item", "run"]).finish().exits(0).stderr, "No item has work left");
}
