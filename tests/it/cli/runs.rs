//! `runs list`, `show`, `diff`, `undo` and `prune`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::file_tools::edit;
use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks, bash, wait_until};

fn runs(project: &Project, args: &[&str]) -> Finished {
    project.reckon(&["runs"]).args(args).finish()
}

#[test]
fn list_show_and_prune() {
    let project = Project::plain();
    let old = project.calls(&[bash("echo from the tool")]).finish().run_id();
    project.sh(&format!("touch -d '40 days ago' {}", project.journal(&old).display()));
    let new = project.calls(&[bash("true")]).args(["--max-iterations", "1"]).finish().run_id();
    project.calls(&[]).args(["-C", "../outside"]).finish().exits(0);

    let listed = runs(&project, &["list", "--json"]).json();
    let rows: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|run| json!([run["run_id"], run["status"]]))
        .collect();
    assert_eq!(rows, [json!([new, "max_iterations"]), json!([old, "completed"])]);
    assert_eq!(runs(&project, &["list", "--all"]).stdout.lines().count(), 3);
    ["the task", "● Bash echo from", "  from the tool", "Done."]
        .iter()
        .for_each(|part| assert_has(runs(&project, &["show", &old[..6]]).stdout, part));
    assert_eq!(runs(&project, &["show", "--last", "--json"]).json()["run_id"], new);
    assert_eq!(
        project.sh(&format!(
            "ls -ld {0} $(dirname {0}) | cut -c1-10",
            project.journal(&old).display()
        )),
        "drwx------\n-rw-------\n"
    );

    assert_has(runs(&project, &["diff", &old]).refusal(), "no snapshot");
    runs(&project, &["prune", "--all", "--dry-run"]).exits(0);
    assert_eq!(runs(&project, &["prune", "--json"]).json()["removed"], json!([old]));
    assert!(!project.journal(&old).exists() && project.journal(&new).exists());
}

#[test]
fn diff_and_undo_cover_the_runs_work_and_none_of_the_users() {
    let project = Project::git(&[
        ("dirty", "1\n"),
        ("gone", "1\n"),
        ("crlf.txt", "a\r\n"),
        ("swap", "1\n"),
        (".gitattributes", "*.txt text\n"),
        (".gitignore", ".env\n"),
    ]);
    project.sh("echo user >> dirty; echo mine > private; chmod 600 private; echo secret > .env; git add dirty; cp -a . ../outside/before");
    let mess = "rm gone swap .gitignore; mkdir -p swap new/deep; echo 1 | tee swap/inner new/deep/file; printf '\\0\\1' > binary; ln -s dirty link; echo b >> crlf.txt; echo x > private";
    project.calls(&[edit("dirty", "1", "agent"), bash(mess)]).finish().exits(0);

    let diff = runs(&project, &["diff", "--last"]);
    assert_has(&diff.exits(0).stdout, "-1\n+agent\n user\n");
    assert_lacks(&diff.stdout, "secret");
    project.write("../patch", &diff.stdout);
    project.sh("git apply --check --reverse --exclude crlf.txt --exclude 'swap*' ../patch");

    runs(&project, &["undo", "--last"]).exits(0);
    project.sh("diff -r --no-dereference . ../outside/before");
    assert_eq!(project.sh("ls -l private | cut -c1-10"), "-rw-------\n");
    assert_has(&runs(&project, &["undo", "--last"]).exits(0).stderr, "nothing to undo");
}

/// In a large repository the snapshot takes git's word for what it can, and no more.
#[test]
fn undo_is_exact_where_the_index_does_not_hold_a_file_as_it_is() {
    for index_form in
        ["true", "git update-index --split-index", "git update-index --index-version 4"]
    {
        let project = Project::git(&[(".gitattributes", "crlf text\nrot filter=rot\n")]);
        project.sh(&format!(
            "git config filter.rot.clean 'tr a-z n-za-m'; mkdir many; for n in $(seq 300); do seq 4000 > many/$n; done
             printf 'a\\r\\n' > crlf; echo old | tee rot assumed skipped dirty staged folder nested same
             touch -d '1 hour ago' * many/*; git add -A; git commit -qm more
             git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped
             echo new | tee assumed skipped dirty staged intended; git add staged; git add -N intended
             rm nested; git init -q nested; echo inner > nested/file; cp -p same .git/time; touch same; git add same; echo new > same; touch -r .git/time same
             rm folder; mkdir folder; echo inner > folder/file; {index_form}; cp -a . ../outside/before"
        ));
        let names = [
            "assumed",
            "crlf",
            "dirty",
            "folder/file",
            "intended",
            "many/7",
            "nested/file",
            "rot",
            "same",
            "skipped",
            "staged",
        ];
        let run = project.calls(&[bash(&format!("echo own | tee {}", names.join(" ")))]).finish();
        assert_eq!(run.exits(0).outcome()["files_changed"], json!(names), "{index_form}");
        runs(&project, &["undo", "--last"]).exits(0);
        project.sh("diff -r -x .git . ../outside/before");
    }
}

#[test]
fn undo_refuses_files_that_were_edited_since() {
    let project = Project::git(&[("a", "1\n"), ("b", "1\n")]);
    project.calls(&[bash("echo 2 | tee a b c")]).finish().exits(0);
    project.sh("echo user | tee -a b c");
    let undone = runs(&project, &["undo", "--last", "--json"]).exits(1).json();
    assert_eq!(
        json!([undone["restored"], undone["refused"][0]["path"], undone["refused"][1]["path"]]),
        json!([["a"], "b", "c"])
    );
    assert_eq!(project.sh("cat a b c"), "1\n2\nuser\n2\nuser\n");
    runs(&project, &["undo", "--last", "--force"]).exits(0);
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn what_the_user_did_between_two_parts_of_a_run_is_kept() {
    let project = Project::git(&[("a", "1\n"), ("b", "1\n"), ("c", "1\n")]);
    project
        .calls(&[bash("echo 2 | tee -a a b"), bash("echo 3 | tee -a a b")])
        .args(["--max-iterations", "1"])
        .finish()
        .exits(3);
    project.sh("echo user | tee -a b c");
    let resumed = project.reckon(&["resume", "--last", "--json", "--max-iterations", "9"]).finish();
    assert_eq!(resumed.exits(0).outcome()["files_changed"], json!(["a", "b"]));
    runs(&project, &["undo", "--last"]).exits(1);
    assert_eq!(project.sh("cat a b c"), "1\n1\n2\nuser\n3\n1\nuser\n");
}

#[test]
fn a_killed_run_can_be_undone_without_losing_later_edits() {
    let project = Project::git(&[("a", "1\n"), ("b", "1\n")]);
    let running = project.calls(&[bash("sleep 0.1; echo 2 > a; touch ready; sleep 600")]).start();
    wait_until("the command has written", || project.has("ready"));
    running.signal(Signal::KILL);
    running.finish();
    wait_until("the supervisor has tidied up", || project.sh("ls ../tmp").is_empty());
    project.sh("sleep 0.1; echo user > b");
    runs(&project, &["undo", "--last"]).exits(1);
    assert_eq!(project.sh("cat a b; ls"), "1\nuser\na\nb\n");
}

#[test]
fn a_resume_after_a_kill_takes_none_of_the_users_work_for_its_own() {
    let project = Project::git(&[("a", "1\n")]);
    let running = project
        .calls(&[bash("sleep 0.1; mkdir -p .git/hooks; touch .git/hooks/agent ready; sleep 600")])
        .start();
    wait_until("the command has written", || project.has("ready"));
    running.signal(Signal::KILL);
    running.finish();
    wait_until("the supervisor has tidied up", || project.sh("ls ../tmp").is_empty());
    project.sh("sleep 0.1; echo user | tee a mine .git/hooks/user; git config alias.co checkout; sleep 0.1");
    project.reckon(&["resume", "--last"]).finish().exits(0);
    runs(&project, &["undo", "--last"]).exits(1);
    assert_eq!(
        project.sh("cat a mine .git/hooks/user; git config alias.co"),
        "user\nuser\nuser\ncheckout\n"
    );
    assert!(!project.has("ready") && !project.has(".git/hooks/agent"));
}

#[test]
fn undo_loses_no_ignored_file_that_was_moved_and_keeps_modes_and_folders() {
    let project = Project::git(&[(".gitignore", ".env\n"), ("key", "k")]);
    project.sh("echo only copy > .env; chmod 600 key; mkdir logs; sleep 0.1");
    assert_has(
        project.calls(&[bash("mv .env logs/env; rm key")]).finish().warnings(),
        "do not cover: .env",
    );
    let attic =
        runs(&project, &["undo", "--last", "--json"]).exits(0).json()["removed_to"].to_string();
    assert_eq!(
        project.sh(&format!("cat {attic}/logs/env; ls -l key | cut -c1-10; ls")),
        "only copy\n-rw-------\nkey\nlogs\n"
    );
    assert_eq!(runs(&project, &["diff", "--last"]).stdout, "");
}
