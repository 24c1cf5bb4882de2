//! Files that git ignores, and rules that a run changes.

use serde_json::json;

use super::{agent, refused, runs, tree, undo};
use crate::support::{Project, assert_has, assert_lacks};

fn project() -> Project {
    let project =
        Project::git(&[(".gitignore", ".env\ndata/\nnode_modules/\n*.log\n"), ("a", "1")]);
    project.sh("mkdir -p data/raw node_modules/left-pad; echo KEY=mine > .env; chmod 600 .env
         echo 1,2 | tee data/a.csv data/raw/b.csv node_modules/left-pad/index.js");
    project
}

#[test]
fn small_ignored_files_are_reported_and_restored() {
    for (command, named) in [
        ("echo KEY=new > .env", ".env"),
        ("rm data/a.csv", "data/a.csv"),
        ("rm -r data", "data/a.csv, data/raw/b.csv"),
        ("git clean -fdxq -e node_modules", ".env, data/a.csv, data/raw/b.csv"),
    ] {
        let project = project();
        let before = tree(&project);
        let run = agent(&project, command);
        assert_has(run.warnings(), &format!("and undo restores: {named}"));
        assert_eq!(run.outcome()["files_changed"], json!([]));
        assert_eq!(runs(&project, &["diff", "--last"]).exits(0).stdout, "");
        undo(&project, 0);
        assert_eq!(tree(&project), before, "{command}");
    }
}

#[test]
fn an_ignored_file_that_was_moved_into_view_goes_back() {
    let project = project();
    let before = tree(&project);
    assert_eq!(agent(&project, "mv .env env").outcome()["files_changed"], json!(["env"]));
    undo(&project, 0);
    assert_eq!(tree(&project), before);
}

#[test]
fn the_loss_of_other_ignored_files_is_reported() {
    for (command, named) in [
        ("echo small > data/large.bin", "data/large.bin"),
        ("rm data/large.bin", "data/large.bin"),
        ("rm -r node_modules", "node_modules/"),
        ("rm build.log", "build.log"),
    ] {
        let project = project();
        project.sh("head -c 2M /dev/zero > data/large.bin; echo 1 > build.log");
        assert_has(agent(&project, command).warnings(), &format!("do not cover: {named}"));
    }
}

#[test]
fn what_a_build_writes_is_neither_copied_nor_reported() {
    let project = project();
    project.write("node_modules/left-pad/index.js", "a dependency");
    let run = agent(&project, "echo 2 | tee node_modules/left-pad/index.js node_modules/new x.log");
    assert_eq!((run.warnings().as_str(), &run.outcome()["files_changed"]), ("", &json!([])));
    assert_lacks(
        project.sh("grep -rh '' ../home/.local/state/reckon/*/copies || true"),
        "a dependency",
    );
}

#[test]
fn no_rule_that_the_run_adds_hides_a_file() {
    for (rule, changed) in [
        ("echo /conftest.py >> .git/info/exclude", json!(["conftest.py"])),
        ("echo conftest.py >> .gitignore", json!([".gitignore", "conftest.py"])),
        ("echo '*' > .git/hide; git config core.excludesFile .git/hide", json!(["conftest.py"])),
        ("mkdir x; echo '*' > x/.gitignore", json!(["conftest.py", "x/.gitignore"])),
        ("git init -q x; touch x/inner", json!(["conftest.py", "x/inner"])),
    ] {
        let project = project();
        let run = agent(&project, &format!("echo cheat > conftest.py; {rule}"));
        assert_eq!(run.outcome()["files_changed"], changed, "{rule}");
        assert_has(runs(&project, &["diff", "--last"]).stdout, "+cheat");
        undo(&project, 0);
        assert!(!project.has("conftest.py"), "{rule}");
    }
}

#[test]
fn no_rule_that_the_run_removes_makes_the_users_files_its_own() {
    let project = project();
    let before = tree(&project);
    assert_eq!(agent(&project, "rm .gitignore").outcome()["files_changed"], json!([".gitignore"]));
    undo(&project, 0);
    assert_eq!(tree(&project), before);
}

#[test]
fn a_large_folder_that_the_run_makes_and_ignores_is_named_once() {
    let project = project();
    let before = tree(&project);
    let run = agent(&project, "mkdir deps; (cd deps; touch $(seq 200)); echo deps >> .gitignore");
    assert_eq!(run.outcome()["files_changed"], json!([".gitignore", "deps/"]));
    assert_eq!(runs(&project, &["diff", "--last", "--json"]).json()["left_out"], json!(["deps/"]));
    undo(&project, 0);
    assert_eq!(tree(&project), before);
}

#[test]
fn the_caches_of_test_tools_are_neither_changes_nor_worth_a_warning() {
    let project = project();
    project.sh("mkdir env; printf '# made by a tool\n*\n' > env/.gitignore; touch env/pyvenv.cfg");
    let command = "mkdir -p .pytest_cache; echo '*' > .pytest_cache/.gitignore
                   echo $RANDOM | tee .pytest_cache/ids env/pyvenv.cfg";
    for _ in 0..2 {
        let run = agent(&project, command);
        assert_eq!((run.warnings().as_str(), &run.outcome()["files_changed"]), ("", &json!([])));
    }
}

#[test]
fn what_is_ignored_in_a_renamed_folder_stays_out_of_the_diff_and_goes_back() {
    let project = Project::git(&[("web/a.js", "1"), ("web/.gitignore", ".env\nnode_modules/\n")]);
    project.write("web/.env", "KEY=private");
    project.write("web/node_modules/x/index.js", "1");
    project.sh("sleep 0.05");
    let before = tree(&project);
    let run = agent(&project, "git mv web app");
    let changed = json!(["app/.gitignore", "app/a.js", "web/.gitignore", "web/a.js"]);
    assert_eq!(run.outcome()["files_changed"], changed);
    assert_lacks(runs(&project, &["diff", "--last"]).stdout, "private");
    undo(&project, 0);
    assert_eq!(tree(&project), before);
}

#[test]
fn what_was_moved_out_of_an_ignored_folder_is_spared_until_it_is_forced() {
    for (command, spared, kept) in [
        ("mv node_modules moved", "moved/", "moved/left-pad/index.js"),
        ("mv node_modules/left-pad/index.js a", "a", "a"),
    ] {
        let project = project();
        project.sh("sleep 0.05");
        agent(&project, command);
        assert_eq!(refused(&undo(&project, 1)), [spared]);
        let forced = runs(&project, &["undo", "--last", "--force", "--json"]).exits(0).json();
        assert_eq!(project.sh(&format!("cat {}/{kept} a", forced["removed_to"])), "1,2\n1");
        assert!(!project.has("moved"));
    }
}
