//! Undo spares whatever the user or another run may have had a hand in.

use rustix::process::Signal;
use serde_json::json;

use super::{agent, refused, runs, stopped, undo};
use crate::support::file_tools::write;
use crate::support::{CommandExt, Project, assert_has, bash, wait_until};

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
fn what_force_overwrites_is_kept() {
    let project = Project::git(&[("a", "1\n")]);
    agent(&project, "echo agent > a");
    project.write("a", "user\n");
    let undone = runs(&project, &["undo", "--last", "--force", "--json"]).exits(0).json();
    assert_eq!(project.sh(&format!("cat a {}/a", undone["removed_to"])), "1\nuser\n");
}

#[test]
fn what_the_user_moves_in_or_removes_after_a_stop_is_spared() {
    for (signal, exit_code) in [(Signal::KILL, 1), (Signal::TERM, 0)] {
        let project = Project::git(&[("docs/unwanted", "1\n"), ("src/a", "1\n")]);
        project.write("../outside/thesis/ch1.md", "only copy\n");
        stopped(&project, "echo 2 > src/a; echo new > src/new", signal);
        project.sh("mv ../outside/thesis .; rm docs/unwanted");

        assert_eq!(undo(&project, exit_code)["restored"], json!(["src/a", "src/new"]));
        runs(&project, &["prune", "--all"]).exits(0);
        assert_eq!(project.sh("cat thesis/ch1.md src/a; ls docs"), "only copy\n1\n");
    }
}

#[test]
fn runs_in_one_workspace_know_of_each_other() {
    let project = Project::git(&[]);
    let calls = [write("first", "1"), bash("while [ ! -e ../outside/go ]; do sleep 0.02; done")];
    let running = project.calls(&calls).start();
    wait_until("the first run has written", || project.has("first"));
    project.sh("sleep 0.05");
    let second =
        project.calls(&[write("second", "2"), bash("sleep 0.05; echo 2 > by-bash")]).finish();
    project.write("../outside/go", "");
    let first = running.finish();
    assert_has(first.exits(0).warnings(), &format!("another run ({})", second.run_id()));
    assert_has(second.exits(0).warnings(), &format!("another run ({})", first.run_id()));

    let undone = runs(&project, &["undo", &first.run_id(), "--json"]).exits(1).json();
    assert_eq!(undone["restored"], json!(["first"]));
    assert_eq!(refused(&undone), ["by-bash", "second"]);
    let undone = runs(&project, &["undo", &second.run_id(), "--json"]).exits(1).json();
    assert_eq!(undone["restored"], json!(["second"]));
    assert_eq!(project.sh("ls"), "by-bash\n");

    assert_eq!(agent(&project, "touch alone").warnings(), "");
}

#[test]
fn a_run_in_a_nested_repository_is_known_to_the_run_around_it() {
    let project = Project::git(&[]);
    project.sh("git init -q lib");
    let wait = bash("touch ready; while [ ! -e ../outside/go ]; do sleep 0.02; done");
    let running = project.calls(&[wait]).start();
    wait_until("the outer run has written", || project.has("ready"));
    project.sh("sleep 0.05");
    let inner = project.calls(&[bash("sleep 0.05; echo inner > b")]).args(["-C", "lib"]).finish();
    project.write("../outside/go", "");
    assert_has(running.finish().warnings(), &format!("another run ({})", inner.run_id()));
    assert_eq!(refused(&undo(&project, 1)), ["lib/b"]);
}
