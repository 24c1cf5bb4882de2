//! The room that snapshots take, and what happens when there is none.

use serde_json::json;

use super::{STATE, agent, refused, runs, undo, with_little_room};
use crate::support::{CommandExt, Project, assert_has, bash};

/// What is stored in all, counting a file with several names once.
fn stored_kib(project: &Project) -> u64 {
    project.sh(&format!("du -sk {STATE} | cut -f1")).trim().parse().unwrap()
}

#[test]
fn content_is_stored_once_for_all_runs_and_goes_with_the_last() {
    let project = Project::git(&[]);
    project.sh("head -c 4M /dev/urandom > data; cp data twin; cp data ../outside");
    for _ in 0..3 {
        agent(&project, "echo gone > data");
        project.sh("cp ../outside/data .");
    }
    assert!((4096..5120).contains(&stored_kib(&project)), "{}", stored_kib(&project));
    runs(&project, &["prune", "--all"]).exits(0);
    assert!(stored_kib(&project) < 1024);
}

#[test]
fn the_oldest_snapshots_give_way_at_the_limit() {
    let project = Project::git(&[]);
    project.user_config(json!({ "snapshotBytes": 5 << 20 }));
    let mut made = Vec::new();
    for name in ["a", "b", "c"] {
        project.sh(&format!("head -c 2M /dev/urandom > {name}"));
        made.push(agent(&project, &format!("rm {name}")));
        assert!(stored_kib(&project) < 5 << 10);
    }
    assert_has(made[2].warnings(), "the snapshots of 1 earlier run were removed");
    let oldest = runs(&project, &["undo", &made[0].run_id()]);
    assert_has(&oldest.exits(1).stderr, "its copy was removed");
    for run in &made[1..] {
        runs(&project, &["undo", &run.run_id()]).exits(0);
    }
    assert_eq!(project.sh("ls"), "b\nc\n");
}

#[test]
fn a_snapshot_says_which_files_it_could_not_copy() {
    let project = Project::git(&[]);
    project.sh("head -c 3M /dev/urandom > large; truncate -s 65M huge; echo mine > small");
    let command = project.calls(&[bash("echo agent | tee huge large small")]);
    let run = with_little_room(&project, &command, 1024).finish();
    assert_has(run.exits(0).warnings(), "undo cannot restore them: huge, large.");
    assert!(stored_kib(&project) < 512, "half a copy was left");

    let diff = runs(&project, &["diff", "--last", "--json"]).json();
    assert_eq!(diff["left_out"], json!(["huge", "large"]));
    assert_eq!(refused(&undo(&project, 1)), ["huge", "large"]);
    assert_eq!(project.read("small"), "mine\n");
}

#[test]
fn a_failed_snapshot_frees_its_space_and_is_remembered_through_a_resume() {
    let project = Project::git(&[("a", "1\n")]);
    project.sh("mkdir many; for n in $(seq 2000); do echo $n > many/$n; done; echo mine > a");
    let mut command = project.calls(&[bash("echo agent > a"), bash("touch later")]);
    let run = with_little_room(&project, command.args(["--max-iterations", "1"]), 128).finish();
    assert_has(run.exits(3).warnings(), "there is no snapshot");
    assert!(stored_kib(&project) < 1024, "{}", stored_kib(&project));

    let resumed = project.reckon(&["resume", "--last", "--json", "--max-iterations", "9"]).finish();
    assert_eq!(resumed.exits(0).outcome()["files_changed_partial"], true);
    assert_has(runs(&project, &["undo", "--last"]).refusal(), "no snapshot");
}

#[test]
fn an_undo_with_no_room_leaves_the_file_untouched() {
    let project = Project::git(&[]);
    project.sh("seq 50000 > a");
    let before = project.read("a");
    agent(&project, "echo agent > a");
    let command = project.reckon(&["runs", "undo", "--last"]);
    assert_has(&with_little_room(&project, &command, 16).finish().exits(1).stderr, "left as it is");
    assert_eq!(project.sh("ls -A; cat a"), ".git\na\nagent\n");
    undo(&project, 0);
    assert_eq!(project.read("a"), before);
}

#[test]
fn a_damaged_record_of_changes_is_named_and_blocks_no_resume() {
    let project = Project::git(&[]);
    let id = agent(&project, "touch a").run_id();
    project.write(&format!("{STATE}/runs/{id}/baseline/changes.json"), "");
    let resumed = project.reckon(&["resume", "--last", "--json"]).finish();
    assert_has(resumed.exits(0).warnings(), "changes.json is damaged");
    assert_eq!(resumed.outcome()["files_changed_partial"], true);
    assert_has(runs(&project, &["undo", "--last"]).refusal(), "no snapshot");
}

#[test]
fn a_damaged_copy_is_never_written_to_the_workspace() {
    let project = Project::git(&[("a", "old\n")]);
    let id = agent(&project, "echo new > a").run_id();
    let copy = format!("$(grep -rl old {STATE}/runs/{id}/baseline/copies)");
    project.sh(&format!("copy={copy}; chmod 600 $copy; echo bad > $copy"));
    assert_eq!(undo(&project, 1)["refused"][0]["reason"], "its copy is damaged");
    assert_eq!(project.read("a"), "new\n");
}
