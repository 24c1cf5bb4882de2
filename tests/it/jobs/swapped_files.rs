//! With no namespaces, an extra run swaps files in the checkout. No stop may lose the real ones.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::items::{BRANCH, model, plan, research, review, run, shell};
use crate::support::calculator::*;
use crate::support::tasks::text;
use crate::support::{CommandExt, Project, assert_has, wait_until};

/// One change of each kind.
fn work() -> String {
    format!(
        "{FIX}; chmod +x calc.sh; rm notes; mkdir lib; echo 1 > lib/new; ln -s new lib/link; \
         echo '[ $(add 2 2) = 4 ]' > tests/doubles.sh"
    )
}

/// Has the check wait for `../outside/go` when it finds the starting code with the new test.
fn hold_on_the_starting_code<'a>(project: &Project, command: &'a mut Command) -> &'a mut Command {
    let outside = project.path("../outside");
    let check = format!(
        "if [ -e notes -a -e tests/doubles.sh ]; then touch {0}/here; until [ -e {0}/go ]; do sleep .05; done; fi; bash test.sh",
        outside.display()
    );
    command.args(["--verify", &check, "--add-dir"]).arg(outside).without_namespaces()
}

/// `apply` must give the files that the agent left.
#[track_caller]
fn assert_is_all_the_work(project: &Project, apply: &str) {
    let tree = |change: &str| {
        project.sh(&format!(
            "rm -rf ../tmp/copy; git clone -q . ../tmp/copy; cd ../tmp/copy; {change}; git add -A; git write-tree"
        ))
    };
    assert_eq!(tree(apply), tree(&work()));
}

#[test]
fn a_job_that_is_stopped_in_an_extra_run_keeps_all_its_work() {
    for (signal, flag, code, status) in
        [(Some(Signal::INT), "-v", 130, "cancelled"), (None, "--timeout=20", 124, "timed_out")]
    {
        let project = Project::cloned(FILES);
        let mut job = project.job(&[&work()]);
        let running =
            hold_on_the_starting_code(&project, &mut job).args([flag, "--require=proven"]).start();
        wait_until("the files are swapped", || project.has("../outside/here"));
        if let Some(signal) = signal {
            running.signal(signal);
        }
        let job = running.finish().delivers(code, status);
        assert_has(reasons(&job), "stopped before more could be found out");
        assert_is_all_the_work(&project, &format!("git apply {}", text(&job["patch"])));
        assert!(project.workspaces().is_empty());
    }
}

#[test]
fn a_job_that_is_killed_in_an_extra_run_keeps_all_its_work() {
    let project = Project::cloned(FILES);
    let running = hold_on_the_starting_code(&project, &mut project.job(&[&work()])).start();
    wait_until("the files are swapped", || project.has("../outside/here"));
    running.signal(Signal::KILL);
    let id = text(&running.finish().told("job_progress")[0]["job_id"]).to_owned();
    assert_has(&project.job(&["true"]).finish().exits(0).stderr, "was killed; its work is in");
    let patch = format!("~/.local/state/reckon/jobs/{id}/changes.patch");
    assert_is_all_the_work(&project, &format!("git apply {patch}"));
}

#[test]
fn an_item_goes_on_after_a_stop_in_an_extra_run() {
    for signal in [Signal::INT, Signal::KILL] {
        let project = Project::cloned(FILES);
        project.reckon(&["item", "add", "add two files"]).finish().exits(0);
        // The second story's extra runs also swap what the first one committed.
        let (first, second) = (format!("{FIX}; chmod +x calc.sh"), work());
        let model = model(vec![research(), plan(), shell(&first), shell(&second), review(&[])]);
        let start = || hold_on_the_starting_code(&project, &mut run(&project, &model)).start();
        let running = start();
        wait_until("the files are swapped", || project.has("../outside/here"));
        running.signal(signal);
        running.finish();
        project.write("../outside/go", "");

        let resumed = start().finish();
        let item = resumed.delivers(0, "completed");
        assert_eq!(resumed.told("run_started")[0]["resumed"], true);
        assert_eq!(evidence(&item), json!(["proven", ["adds", "doubles"], [], []]));
        assert_is_all_the_work(&project, &format!("git checkout -q origin/{BRANCH}"));
        assert_eq!(project.sh("ls ../home/.local/state/reckon/items/*"), "checkpoint.json\n");
    }
}
