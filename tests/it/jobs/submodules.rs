//! Submodules in jobs and items, and work that is too bulky to be a person's.

use serde_json::json;

use crate::items::{self, model, plan, research, review, shell};
use crate::support::tasks::error_of;
use crate::support::{CommandExt, Project, assert_has};

const CHECK: &str = "--verify=grep -q one lib/version && test -e lib/inner/file";

/// `lib` is at the first of its two commits, and has a submodule of its own.
fn project() -> Project {
    let project = Project::cloned(&[("notes", "1\n")]);
    project.sh(
        "git config --global protocol.file.allow always
        beside=$(dirname $(git remote get-url origin)); beside=$(cd $beside; pwd)
        git init -q $beside/inner; git init -q $beside/lib
        (cd $beside/inner; touch file; git add -A; git commit -qm one)
        (cd $beside/lib; echo one > version; git submodule -q add ../inner; git add -A; git commit -qm one)
        git submodule -q add $beside/lib; git config -f .gitmodules submodule.lib.url ../lib
        git submodule -q update --init --recursive
        sed -i '1s/^/\\xef\\xbb\\xbf/' .gitmodules
        git commit -qam lib; git push -q origin main
        (cd $beside/lib; echo one and a half > version; git commit -qam two; git tag two)",
    );
    project
}

#[test]
fn a_job_has_them_and_may_move_or_remove_one() {
    let project = project();
    let job = |command: &str| project.job(&[command]).arg(CHECK).finish();
    let plain = job("git status --short > status; git -C lib log --format=%s >> status")
        .delivers(0, "completed");
    assert_eq!(json!([plain["verified"], plain["files_changed"]]), json!([true, ["status"]]));
    assert_eq!(
        project.origin(&format!("show {}:status", plain["commit"].as_str().unwrap())),
        "?? status\none"
    );
    assert_eq!(
        job("git -C lib checkout -q two").delivers(0, "completed")["files_changed"],
        json!(["lib"])
    );

    let removed = project.job(&["rm -rf lib .gitmodules"]).finish().delivers(0, "completed");
    assert_eq!(removed["files_changed"], json!([".gitmodules", "lib"]));
}

#[test]
fn a_change_inside_one_is_never_dropped_in_silence() {
    for change in [
        "echo one more > lib/version",
        "touch lib/inner/new",
        "cd lib; touch new; git add new; git commit -qm new",
    ] {
        let project = project();
        let job = project.job(&[change]).arg(CHECK).finish().delivers(1, "failed");
        assert_has(error_of(&job, "git"), "into the submodule");
        assert!(job["rescued_files"].is_string());
    }
}

#[test]
fn a_new_one_is_committed_as_its_commit_if_its_remote_has_that() {
    let project = project();
    let url = format!("file://{}", project.sh("cd lib; git remote get-url origin").trim());
    let tip = |name: &str| project.sh(&format!("git ls-remote {url} {name}"))[..40].to_owned();
    let first = project.sh("git -C lib rev-parse HEAD").trim().to_owned();
    for (command, commit) in [
        (format!("git submodule add {url} deps/second"), tip("two")),
        (format!("git submodule add --depth 1 {url} deps/second"), tip("two")),
        (format!("git submodule add {url} deps/second; git -C deps/second checkout HEAD~"), first),
    ] {
        let job = project.job(&[&command]).arg("--verify=grep one deps/second/version").finish();
        let job = job.delivers(0, "completed");
        assert_eq!(job["files_changed"], json!([".gitmodules", "deps/second"]));
        let listing = project.origin(&format!("ls-tree -r {}", job["commit"].as_str().unwrap()));
        assert_has(listing, &format!("160000 commit {commit}\tdeps/second"));
    }
    for change in ["echo more > version", "git commit --allow-empty -m unpublished"] {
        let command = format!("git submodule add {url} second; cd second; {change}");
        let job = project.job(&[&command]).finish().delivers(1, "failed");
        assert_has(error_of(&job, "git"), "into the submodule second");
    }
}

#[test]
fn an_item_keeps_a_new_one_from_story_to_story() {
    let project = project();
    project.reckon(&["item", "add", "add two files"]).finish().exits(0);
    let add = format!("git submodule add {} second", project.path("lib/inner").display());
    let steps = vec![research(), plan(), shell(&add), shell("git -C second log > b"), review(&[])];
    items::run(&project, &model(steps)).arg(CHECK).finish().delivers(0, "completed");
    assert_has(project.sh(&format!("git show {}:b", items::BRANCH)), "one");
    assert_has(project.sh(&format!("git ls-tree {} second", items::BRANCH)), "160000");
}

#[test]
fn one_that_cannot_be_fetched_stays_empty_with_a_warning() {
    let project = project();
    project.sh("git config -f .gitmodules submodule.lib.url ../gone; git commit -qam gone; git push -q origin main");
    let job = project.job(&["touch new"]).finish();
    job.delivers(0, "completed");
    assert_has(job.told_of("warning", "message").to_string(), "the submodule lib stays empty");
}

#[test]
fn an_item_has_those_that_the_user_has() {
    let project = project();
    project.reckon(&["item", "add", "add two files"]).finish().exits(0);
    let model = model(vec![
        research(),
        plan(),
        shell("echo 1 > a"),
        shell("git -C lib log > b"),
        review(&[]),
    ]);
    let item = items::run(&project, &model).arg(CHECK).finish().delivers(0, "completed");
    assert_eq!(item["verified"], true);
    assert_has(project.sh(&format!("git show {}:b", items::BRANCH)), "one");
}

#[test]
fn a_job_warns_before_it_pushes_bulk() {
    let project = Project::cloned(&[("notes", "1\n")]);
    let job =
        project.job(&["mkdir .store; touch .store/{1..300}; head -c 6M /dev/zero > big"]).finish();
    let warnings = job.exits(0).told_of("warning", "message").to_string();
    assert_has(warnings, "301 new files, 300 of them in .store/, and more than 5 MiB in `big`");
}
