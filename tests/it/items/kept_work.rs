//! An item keeps the work that its commits lack.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    BRANCH, FOLDER, done, model, plan, project, research, review, run, shell, shown, whole,
};
use crate::support::forge::{Forge, Mishap, TOKEN};
use crate::support::model_server::{ModelServer, Reply};
use crate::support::tasks::{error_of, file_at, text};
use crate::support::{CommandExt, Project, assert_has, wait_until};

const PRIVATE: &str = "~/.local/state/reckon/items/*";

/// The one reply of a story that does `command`, and is then stopped by `stop_story`.
fn until_stopped(command: &str) -> Vec<Reply> {
    shell(&format!("{command}; touch .git/ready; sleep 600"))[..1].to_vec()
}

fn stop_story(project: &Project, model: &ModelServer) {
    let running = run(project, model).start();
    let ready = format!("{PRIVATE}/site/.git/ready");
    wait_until("the story has begun", || !project.sh(&format!("ls {ready} || true")).is_empty());
    running.signal(Signal::INT);
    running.finish().delivers(130, "cancelled");
    project.sh(&format!("rm {ready}"));
}

fn side_patches(item: &Value) -> Vec<String> {
    item["side_patches"].as_array().unwrap().iter().map(|side| file_at(&side["patch"])).collect()
}

#[test]
fn the_side_work_of_each_story_is_kept() {
    let project = project();
    let mut runs = whole();
    runs[2] = shell("echo stashed > c; git stash -qu; echo 1 > a");
    runs[3] = shell(
        "git switch -qc side; echo aside > d; git add d; git commit -qm d; git switch -q -; touch b",
    );
    let item = run(&project, &model(runs)).finish().delivers(0, "completed");
    let patches = side_patches(&item);
    assert_eq!(json!([item["files_changed"], patches.len()]), json!([["a", "b"], 2]));
    assert_has(&patches[0], "+stashed");
    assert_has(&patches[1], "+aside");
}

#[test]
fn the_worktree_of_a_story_is_kept_and_is_in_no_later_commit() {
    let project = project();
    let mut runs = whole();
    runs[2] = shell("git worktree add -q wt; echo aside > wt/c; echo 1 > a");
    runs[3] = shell("git worktree add -q $TMPDIR/w; echo in-temp > $TMPDIR/w/d; touch b");
    project.sh("mkdir -p ../outside/temp");
    let finished =
        run(&project, &model(runs)).env("TMPDIR", project.path("../outside/temp")).finish();
    let item = finished.delivers(0, "completed");
    let patches = side_patches(&item);
    assert_eq!(json!([item["files_changed"], patches.len()]), json!([["a", "b"], 2]));
    assert_has(&patches[0], "+aside");
    assert_has(&patches[1], "+in-temp");
    assert_eq!(project.sh("ls ../outside/temp"), "");
}

#[test]
fn no_dropped_patch_replaces_another() {
    let project = project();
    let mut runs = whole();
    runs.splice(2..2, ["echo first > c", "echo second > c"].map(until_stopped));
    let model = model(runs);
    for _ in 0..2 {
        stop_story(&project, &model);
        project.sh(&format!("echo more >> {FOLDER}/plan.md"));
    }
    let item = run(&project, &model).finish().delivers(0, "completed");
    assert_has(&side_patches(&item)[0], "+second");
    assert_has(project.sh(&format!("cat {PRIVATE}/dropped.patch")), "+first");
    assert_has(project.sh(&format!("cat {PRIVATE}/dropped-2.patch")), "+second");
}

#[test]
fn a_stopped_story_that_a_person_marks_as_done_keeps_its_work() {
    let project = project();
    let model = model(vec![research(), plan(), until_stopped("echo half > c"), review(&[])]);
    stop_story(&project, &model);
    project.sh(&format!("sed -Ei 's/in_progress|pending/done/' {FOLDER}/prd.json"));
    let item = run(&project, &model).finish().delivers(0, "no_changes");
    assert_has(&side_patches(&item)[0], "+half");
}

#[test]
fn a_dropped_story_that_no_patch_can_hold_keeps_its_files() {
    let project = project();
    project.sh(
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib",
    );
    let mut runs = whole();
    runs.insert(2, until_stopped("echo filled > lib/c"));
    let model = model(runs);
    stop_story(&project, &model);
    project.sh(&format!("echo more >> {FOLDER}/plan.md"));
    let item = run(&project, &model).finish().delivers(0, "completed");
    assert_eq!(project.sh(&format!("cat {}/lib/c", item["rescued_files"])), "filled\n");
}

#[test]
fn a_damaged_checkpoint_is_named_and_its_fix_loses_nothing() {
    for damage in ["", r#"{"version":1,"content":{"leftovers":7}}"#] {
        let project = project();
        let mut runs = whole();
        runs.insert(3, until_stopped("echo half > b"));
        let model = model(runs);
        stop_story(&project, &model);
        let path = project.sh(&format!("ls {PRIVATE}/checkpoint.json"));
        std::fs::write(path.trim(), damage).unwrap();
        let refused = run(&project, &model).finish().delivers(1, "failed");
        assert_has(error_of(&refused, "io"), &format!("{} is damaged; delete", path.trim()));

        std::fs::remove_file(path.trim()).unwrap();
        let item = run(&project, &model).finish().delivers(0, "completed");
        assert_eq!(item["files_changed"], json!(["a", "b"]));
        assert_has(&side_patches(&item)[0], "+half");
    }
}

#[test]
fn an_item_that_is_stopped_as_its_pull_request_opens_has_the_link() {
    let project = project();
    let (release, held) = std::sync::mpsc::channel();
    let forge = Forge::start(vec![Mishap::Held(held)]);
    let model = model([whole(), vec![vec![done()], vec![done()]]].concat());
    let start =
        || run(&project, &model).arg("--pr").args(forge.flags()).env("GITHUB_TOKEN", TOKEN).start();
    let running = start();
    wait_until("the pull request is open", || !forge.pulls().is_empty());
    running.signal(Signal::TERM);
    let item = running.finish().delivers(143, "cancelled");
    drop(release);
    let link = "https://forge.test/team/app/pull/1";
    assert_eq!(
        json!([item["pushed"], item["pr_url"], shown(&project)["pr_url"]]),
        json!([true, link, link])
    );
    assert_eq!(project.origin(&format!("rev-parse {BRANCH}")), text(&item["commit"]));
    let again = start().finish().delivers(0, "completed");
    assert_eq!(json!([again["verified"], again["pr_url"]]), json!([true, link]));
}
