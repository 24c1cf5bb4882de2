//! Work that an agent leaves in its `.git`, and not in its files, is kept as patches.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{BROKEN, FIX};
use crate::support::tasks::{file_at, text};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, wait_until};

const WORK: &str = "echo precious | tee -a sum > new";
const COMMIT: &str = "git add -A; git commit -qm own";

/// What the only side patch changes, once it is applied to the project's checkout.
#[track_caller]
fn applied(project: &Project, outcome: &Value) -> String {
    assert_eq!(outcome["side_patches"].as_array().unwrap().len(), 1, "{outcome}");
    project.sh(&format!("git apply {}; cat sum new", outcome["side_patches"][0]["patch"]))
}

#[test]
fn work_beside_the_files_is_kept_and_reported() {
    let loose = "a commit on no branch";
    for (command, source) in [
        (format!("git switch -qc side; {WORK}; {COMMIT}; git switch -q -"), "the branch side"),
        (
            format!("git switch -qc side; {WORK}; {COMMIT}; git switch -q -; git gc -q"),
            "the branch side",
        ),
        (format!("{WORK}; git stash -qu"), "a stash"),
        (format!("git switch -q --detach; {WORK}; {COMMIT}; git switch -q -"), loose),
        (format!("touch new; {COMMIT}; {WORK}; {COMMIT}; git reset -q --hard HEAD~2"), loose),
        (
            format!("git switch -qc side; {WORK}; {COMMIT}; git switch -q -; git branch -D side"),
            loose,
        ),
    ] {
        let project = Project::cloned(BROKEN);
        let run = project.job(&[&command]).arg("--verify=true").finish();
        let job = run.delivers(0, "no_changes");
        assert_eq!(applied(&project, &job), "wrong\nprecious\nprecious\n", "{command}");
        assert_eq!(job["side_patches"][0]["source"], source, "{command}");
        let warnings = run.told_of("warning", "message").to_string();
        assert_has(warnings, text(&job["side_patches"][0]["patch"]));
        assert!(project.workspaces().is_empty());
    }
}

#[test]
fn a_linked_worktree_is_side_work_and_never_part_of_the_commit() {
    let add = "git worktree add -q";
    for (command, source) in [
        (format!("{add} wt -b w; cd wt; {WORK}"), "wt"),
        (format!("{add} wt -b w; (cd wt; {WORK}; git add new); git add -A"), "wt"),
        (format!("{add} --detach ignored/wt; cd ignored/wt; {WORK}"), "ignored/wt"),
        (format!("{add} wt -b w; mv wt moved; cd moved; {WORK}"), "moved"),
        (format!("{add} wt -b w; cd wt; {add} inner; cd inner; {WORK}"), "wt/inner"),
        (format!("{add} wt -b w; echo bad > .git/worktrees/wt/index; cd wt; {WORK}"), "wt"),
    ] {
        let project = Project::cloned(&[("sum", "wrong\n"), (".gitignore", "ignored\n")]);
        let run = project.job(&[&format!("touch own; {command}")]).arg("--verify=true").finish();
        let job = run.delivers(0, "completed");
        let pushed = project.origin(&format!("ls-tree --name-only {}", text(&job["commit"])));
        assert_eq!(pushed, ".gitignore\nown\nsum", "{command}");
        assert_eq!(applied(&project, &job), "wrong\nprecious\nprecious\n", "{command}");
        assert_eq!(job["side_patches"][0]["source"], format!("the worktree {source}"));
        assert_lacks(run.told_of("warning", "message").to_string(), "is gone");
    }
}

/// A job whose agent does `WORK` in a worktree in its `$TMPDIR`, and then runs `then`.
fn job_with_a_temp_worktree(project: &Project, then: &str) -> Command {
    let command = format!(
        "touch $TMPDIR/junk; git worktree add -q $TMPDIR/in/w
         (cd $TMPDIR/in/w; {WORK}); {then}"
    );
    project.sh("mkdir -p ../outside/temp");
    let mut job = project.job(&[&command]);
    job.arg("--verify=true").env("TMPDIR", project.path("../outside/temp"));
    job
}

fn temp_files(project: &Project) -> String {
    project.sh("cd ../outside/temp; find . -mindepth 1")
}

fn wait_until_ready(project: &Project) {
    wait_until("the agent has worked", || {
        project.workspaces().iter().any(|folder| folder.join("site/.git/ready").exists())
    });
}

#[test]
fn a_worktree_in_the_temp_folder_is_kept_and_then_removed() {
    for (then, status) in [
        ("true", "no_changes"),
        ("touch own", "completed"),
        ("mv $TMPDIR/in $TMPDIR/to", "no_changes"),
    ] {
        let project = Project::cloned(BROKEN);
        let run = job_with_a_temp_worktree(&project, then).finish();
        let job = run.delivers(0, status);
        assert_eq!(applied(&project, &job), "wrong\nprecious\nprecious\n", "{then}");
        assert_lacks(run.told_of("warning", "message").to_string(), "is gone");
        assert_eq!(temp_files(&project), "", "{then}");
    }
}

#[test]
fn a_worktree_in_the_temp_folder_outlasts_a_cancel_a_timeout_and_a_kill() {
    for signal in [Some(Signal::INT), None, Some(Signal::KILL)] {
        let project = Project::cloned(BROKEN);
        let mut job = job_with_a_temp_worktree(&project, "touch .git/ready; sleep 600");
        if signal.is_none() {
            job.arg("--timeout=15s");
        }
        let running = job.start();
        if let Some(signal) = signal {
            wait_until_ready(&project);
            running.signal(signal);
        }
        running.finish();
        if signal == Some(Signal::KILL) {
            let is_tidy = || project.sh("ls ../outside/temp/*") == "in\n";
            wait_until("only the worktree is left", is_tidy);
            project.job(&[FIX]).finish().exits(0);
        }
        assert_has(project.sh("cat ~/.local/state/reckon/jobs/*/side-*.patch"), "+precious");
        assert_eq!(temp_files(&project), "", "{signal:?}");
    }
}

#[test]
fn a_worktree_in_the_temp_folder_is_rescued_if_no_patch_can_be_made() {
    let project = Project::cloned(BROKEN);
    let too_many = "for n in $(seq 50); do git worktree add -q --detach $TMPDIR/$n; done";
    job_with_a_temp_worktree(&project, too_many).finish();
    let rescued = project.sh("cat ~/.local/state/reckon/jobs/*/files.worktrees/*/in/w/new");
    assert_eq!(rescued, "precious\n");
}

#[test]
fn a_worktree_that_is_gone_is_named_and_what_it_had_staged_is_kept() {
    for stage in ["true", "git add -A"] {
        let project = Project::cloned(BROKEN);
        let command = format!("git worktree add -q w; (cd w; {WORK}; {stage}); rm -r w");
        let run = project.job(&[&command]).arg("--verify=true").finish();
        let job = run.delivers(0, "no_changes");
        assert_has(run.told_of("warning", "message").to_string(), "worktree w is gone");
        if stage == "true" {
            assert_eq!(job["side_patches"], json!([]));
        } else {
            assert_eq!(applied(&project, &job), "wrong\nprecious\nprecious\n");
        }
    }
}

#[test]
fn a_folder_that_is_only_said_to_be_a_worktree_is_not_read() {
    let project = Project::cloned(BROKEN);
    project.write("../outside/other/file", "foreign");
    let link = project.path("../outside/other/.git");
    let command =
        format!("git worktree add -q wt; rm -r wt; echo {link:?} > .git/worktrees/wt/gitdir");
    let job = project.job(&[&command]).arg("--verify=true").finish().delivers(0, "no_changes");
    assert_eq!(job["side_patches"], json!([]));
}

#[test]
fn what_the_result_has_is_no_side_work() {
    for command in [
        format!("echo almost > sum; {COMMIT}; {FIX}"),
        format!("{FIX}; {COMMIT}; git commit -q --amend -m better"),
        format!("{FIX}; {COMMIT}; git reset -q --soft HEAD~"),
        format!("echo almost > sum; git stash -q; git stash pop; {FIX}"),
        format!("git switch -qc side; {FIX}; {COMMIT}; git switch -q -; git merge --squash side"),
        format!("{FIX}; {COMMIT}; rm -rf .git"),
        format!("git worktree add -q wt; {FIX}"),
        format!("git worktree add -q wt; {FIX}; cp sum wt"),
    ] {
        let job = Project::cloned(BROKEN).job(&[&command]).finish().delivers(0, "completed");
        assert_eq!(
            json!([job["side_patches"], job["rescued_files"]]),
            json!([[], null]),
            "{command}"
        );
    }
}

#[test]
fn each_stash_is_kept_through_a_failed_check_and_has_no_secret() {
    const SECRET: &str = "deploy-secret-0123456789";
    let project = Project::cloned(&[("sum", "wrong\n"), ("old", SECRET)]);
    let job = project
        .job(&["cp old first; git stash -qu; touch second; git stash -qu; echo worse > sum"])
        .args(["--verify=false", "--max-repairs=0"])
        .env("DEPLOY_TOKEN", SECRET)
        .finish()
        .delivers(4, "verification_failed");
    let patches = job["side_patches"].as_array().unwrap();
    let all: String = patches.iter().map(|side| file_at(&side["patch"])).collect();
    assert_eq!(patches.len(), 2);
    assert_has(&all, "+[masked:DEPLOY_TOKEN]");
    assert_has(&all, "b/second");
    assert_lacks(&all, SECRET);
}

#[test]
fn the_agents_repository_starts_no_program_and_leads_to_no_other() {
    let project = Project::cloned(BROKEN);
    let other = project.path("../outside/other");
    let foreign = project.sh(&format!(
        "git init -q {other:?}; cd {other:?}; echo foreign > f; {COMMIT}; git rev-parse HEAD"
    ));
    let program = format!("touch {}", project.path("../outside/ran").display());
    let command = format!(
        "git switch -qc side; {WORK}; echo '* diff=x' > .gitattributes; {COMMIT}; git switch -q -
        for key in diff.x.textconv diff.external core.fsmonitor; do git config $key '{program}'; done
        echo {foreign} > .git/refs/heads/foreign
        printf '\\n%s\\n' {other:?}/.git/objects >> .git/objects/info/alternates
        ln -s {other:?}/.git/objects/* .git/objects/; mkfifo .git/refs/heads/pipe; true",
        foreign = foreign.trim()
    );
    let job = project.job(&[&command]).arg("--verify=true").finish().delivers(0, "no_changes");
    assert_eq!(applied(&project, &job), "wrong\nprecious\nprecious\n");
    assert!(!project.has("../outside/ran"));
}

#[test]
fn side_work_outlasts_a_kill() {
    let project = Project::cloned(BROKEN);
    let running =
        project.job(&[&format!("{WORK}; git stash -qu; touch .git/ready; sleep 600")]).start();
    wait_until_ready(&project);
    running.signal(Signal::KILL);
    running.finish();
    assert_has(&project.job(&[FIX]).finish().exits(0).stderr, "lacks the work in a stash");
    assert_has(project.sh("cat ~/.local/state/reckon/jobs/*/side-*.patch"), "+precious");
}
