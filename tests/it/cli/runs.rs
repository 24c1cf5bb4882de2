//! `runs list`, `show` and `prune`, and which run `--last` means.

use serde_json::json;

use crate::support::{CommandExt, Finished, Project, assert_has, bash};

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
fn last_never_passes_over_a_damaged_run() {
    for damage in ["dd if=/dev/zero bs=100 count=1 conv=notrunc status=none of=", "truncate -s0 "] {
        let project = Project::git(&[]);
        let first = project.calls(&[bash("echo 1 > first")]).finish().run_id();
        let second = project.calls(&[bash("echo 2 > second")]).finish().run_id();
        project.sh(&format!("{damage}{}", project.journal(&second).display()));

        let refusal = runs(&project, &["undo", "--last"]).refusal();
        assert_has(&refusal, &format!("run {second} may be the last one here"));
        assert_has(runs(&project, &["list"]).stderr, &second);
        assert_eq!(project.sh("ls"), "first\nsecond\n");

        runs(&project, &["prune", &second]).exits(0);
        assert_eq!(runs(&project, &["show", "--last", "--json"]).json()["run_id"], first);
    }
}
