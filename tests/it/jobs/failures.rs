//! However a job fails, its work is kept and its workspace removed.

use rustix::process::Signal;
use serde_json::json;

use super::{BROKEN, CHECK, FIX, assert_nothing_pushed};
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::tasks::{error_of, file_at, text};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, wait_until};

#[test]
fn a_failed_check_is_compared_with_the_base() {
    let project = Project::cloned(BROKEN);
    let checks = [
        "--verify",
        "grep wrong sum",
        "--verify",
        "true",
        "--verify",
        "grep right sum",
        "--max-repairs=0",
    ];
    let run = project.job(&["echo worse > sum"]).args(checks).finish();
    let job = run.delivers(4, "verification_failed");
    assert_has(
        error_of(&job, "verification"),
        "`grep wrong sum` passes on the base main; `grep right sum` also fails on the base",
    );
    assert_eq!(
        json!([job["failing_on_base"], job["verified"], job["commit"]]),
        json!([["grep right sum"], false, null])
    );
    assert_eq!(run.told_of("job_progress", "progress"), json!([0, 20, 40, 60]));
    assert_has(file_at(&job["patch"]), "+worse");
    assert_nothing_pushed(&project);
}

#[test]
fn a_run_that_fails_gives_the_job_its_status() {
    let edit = || Reply::call("Bash", json!({ "command": FIX })).usage(1000, 0, 10);
    let sleep = Reply::call("Bash", json!({ "command": "echo right > sum; sleep 600" }));
    for (replies, flag, code, status) in [
        (vec![edit(), Reply::text("CANNOT COMPLETE: no")], "-v", 1, "failed"),
        (vec![edit()], "--max-iterations=1", 3, "max_iterations"),
        (vec![edit()], "--max-total-tokens=500", 3, "budget_exhausted"),
        (vec![sleep], "--timeout=8", 124, "timed_out"),
    ] {
        let (project, model) =
            (Project::cloned(BROKEN), ModelServer::scripted(Wire::Messages, replies));
        let run = project
            .reckon(&["job", "run", "fix it", "--json", flag])
            .on(Wire::Messages, &model)
            .finish();
        let job = run.delivers(code, status);
        assert_has(file_at(&job["patch"]), "+right");
        assert_has(file_at(&job["log"]), FIX);
        assert_nothing_pushed(&project);
    }
}

#[test]
fn a_signal_cancels_the_job() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let project = Project::cloned(BROKEN);
        let running = project.job(&["echo right > sum; touch ready; sleep 600"]).start();
        wait_until("the agent has worked", || {
            project.workspaces().iter().any(|folder| folder.join("site/ready").exists())
        });
        running.signal_group(signal);
        assert_has(file_at(&running.finish().delivers(code, "cancelled")["patch"]), "+right");
        assert_nothing_pushed(&project);
    }
}

#[test]
fn a_push_counts_only_when_the_remote_confirms_it() {
    for (hook, script, said) in [
        ("pre-receive", "echo 'closed for today' >&2; exit 1", "closed for today"),
        ("post-receive", "read old new ref; git update-ref -d $ref", "does not exist"),
    ] {
        let project = Project::cloned(BROKEN);
        project.origin_hook(hook, script);
        let job = project.job(&[FIX]).args(CHECK).finish().delivers(1, "failed");
        assert_has(error_of(&job, "git"), said);
        assert_eq!(json!([job["pushed"], job["commit"]]), json!([false, null]));
        assert_has(file_at(&job["patch"]), "+right");
        assert_nothing_pushed(&project);
    }
}

#[test]
fn a_branch_that_someone_else_wrote_is_never_overwritten() {
    let project = Project::cloned(BROKEN);
    let running = project
        .job(&["echo right > sum; touch .git/ready; until [ -e .git/go ]; do sleep .05; done"])
        .arg("--name=nightly")
        .start();
    wait_until("the agent works", || {
        project.workspaces().iter().any(|folder| folder.join("site/.git/ready").exists())
    });
    project.sh(
        "git commit -q --allow-empty -m theirs; git push -q origin HEAD:refs/heads/reckon/nightly",
    );
    std::fs::write(project.workspaces()[0].join("site/.git/go"), "").unwrap();
    assert_has(error_of(&running.finish().delivers(1, "failed"), "git"), "rejected");

    let again = project.job(&[FIX]).arg("--name=nightly").finish();
    assert_has(error_of(&again.delivers(1, "failed"), "git"), "commits that are not reckon's");
    assert!(again.told("run_started").is_empty());
    assert_eq!(project.origin("log -1 --format=%s reckon/nightly"), "theirs");
}

#[test]
fn a_known_secret_stops_the_push_unless_the_base_has_it_already() {
    const SECRET: &str = "deploy-secret-0123456789";
    let project = Project::cloned(&[("old", &format!("a\n{SECRET}\nb\n"))]);
    let job = |command| project.job(&[command]).env("DEPLOY_TOKEN", SECRET).finish();
    for (command, place) in [
        ("cp old new", "new holds"),
        ("(printf '\\0'; cat old) > binary", "binary holds"),
        ("touch $(sed -n 2p old)", "holds"),
    ] {
        let run = job(command);
        let job = run.delivers(1, "failed");
        assert_has(error_of(&job, "secret"), &format!("{place} [masked:DEPLOY_TOKEN]"));
        assert_lacks(run.stdout + &file_at(&job["log"]), SECRET);
        assert_lacks(file_at(&job["patch"]), &format!("+{SECRET}"));
        assert_nothing_pushed(&project);
    }
    job("sed -i s/^b/c/ old").delivers(0, "completed");
}

#[test]
fn a_clone_or_a_set_up_that_fails_is_named() {
    let project = Project::cloned(BROKEN);
    project.user_config(
        json!({ "environments": { "bad": { "setup": ["echo no disk; false", "touch later"] } } }),
    );
    let run = project.job(&[FIX]).arg("--environment=bad").finish();
    assert_has(error_of(&run.delivers(1, "failed"), "setup"), "no disk");
    assert_eq!(run.told("check_finished").len(), 1);

    project.sh("git init -q --bare ../outside/empty.git");
    for (repo, said) in [("../outside/empty.git", "no default branch"), ("../tmp", "cannot clone")]
    {
        let job = project.job(&[FIX]).args(["--repo", repo]).finish().delivers(1, "failed");
        assert_has(error_of(&job, "git"), said);
        assert_has(file_at(&job["log"]), text(&job["job_id"]));
    }
    assert_nothing_pushed(&project);
}

#[test]
fn a_record_that_cannot_be_written_is_an_io_failure() {
    let project = Project::cloned(BROKEN);
    let wait = "touch .git/ready; until [ -e .git/go ]; do sleep .05; done";
    project.user_config(json!({ "environments": { "slow": { "setup": [wait] } } }));
    let running = project.job(&[FIX]).arg("--environment=slow").start();
    wait_until("the set-up runs", || {
        project.workspaces().iter().any(|folder| folder.join("site/.git/ready").exists())
    });
    project.sh("cd ../home/.local/state/reckon/jobs/* && rm job.json && mkdir job.json");
    std::fs::write(project.workspaces()[0].join("site/.git/go"), "").unwrap();
    let job = running.finish().delivers(1, "failed");
    assert_has(error_of(&job, "io"), "/job.json: ");
    assert_nothing_pushed(&project);
}

#[test]
fn a_git_that_dies_has_not_answered_no() {
    let project = Project::cloned(BROKEN);
    let wrapper = format!(
        "#!/bin/bash\n[[ \"$*\" == *symbolic-ref* ]] && echo 'out of memory' >&2 && kill -9 $$\n\
         exec {} \"$@\"\n",
        project.sh("command -v git").trim()
    );
    project.write("../outside/bin/git", wrapper);
    project.sh("chmod +x ../outside/bin/git");
    let path =
        format!("{}:{}", project.path("../outside/bin").display(), std::env::var("PATH").unwrap());
    let job = project.job(&[FIX]).env("PATH", path).finish().delivers(1, "failed");
    assert_eq!(error_of(&job, "git"), "git: out of memory");
}
