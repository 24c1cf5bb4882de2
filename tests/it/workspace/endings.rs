//! A run ends whole, however much there is to compare.

use rustix::process::Signal;
use serde_json::json;

use super::{agent, runs, stopped, undo};
use crate::support::{CommandExt, Project, assert_has, bash};

#[test]
fn a_stopped_run_that_wrote_much_lists_it_and_can_be_undone() {
    let project = Project::git(&[("a", "1\n")]);
    let command = "echo 2 > a; for n in 1 2 3 4 5 6; do echo $n > $n; truncate -s 60M $n; done";
    let run = stopped(&project, command, Signal::TERM);
    let changed = json!(["1", "2", "3", "4", "5", "6", "a"]);
    assert_eq!(run.exits(143).outcome()["files_changed"], changed);
    assert_eq!(undo(&project, 0)["restored"], changed);
    assert_eq!(project.sh("ls; cat a"), "a\n1\n");
}

#[test]
fn a_timeout_ends_with_an_outcome_though_git_would_wait_for_ever() {
    let project = Project::git(&[("src/a", "1\n")]);
    let command = "echo 2 > src/a; git add src; mkfifo src/.gitignore .gitattributes; sleep 600";
    let run = project.calls(&[bash(command)]).args(["--timeout", "5"]).finish();
    assert_eq!(run.exits(124).outcome()["status"], "timed_out");
}

#[test]
fn a_pipe_where_git_would_read_holds_nothing_up() {
    for pipe in ["src/.gitignore", "src/.gitattributes", ".git/info/exclude", "src/a"] {
        let project = Project::git(&[("src/a", "1\n"), ("b", "1\n")]);
        let run = agent(&project, &format!("rm -f {pipe}; mkfifo {pipe}; echo 2 > b"));
        assert_has(run.outcome()["files_changed"].to_string(), "\"b\"");
        assert_has(&runs(&project, &["diff", "--last"]).exits(0).stdout, "-1\n+2\n");
        runs(&project, &["undo", "--last"]);
        assert_eq!(project.read("b"), "1\n", "{pipe}");
    }
}
