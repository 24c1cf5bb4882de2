//! Undo where git is in the middle of something, and of submodules and nested repositories.

use serde_json::json;

use super::{agent, refused, runs, tree, undo};
use crate::support::{Project, assert_has};

fn state(project: &Project) -> String {
    tree(project) + &project.sh("git status --short; git ls-files --stage")
}

/// Its branch `side` conflicts with the current one.
fn with_two_branches() -> Project {
    let project = Project::git(&[("a", "base\n")]);
    project.sh("git checkout -qb side; echo side | tee a b; git add .; git commit -qm side
         git checkout -q -; echo main > a; git commit -qam main");
    project
}

#[test]
fn a_conflict_that_the_run_resolved_is_open_again() {
    for operation in ["merge", "rebase", "cherry-pick"] {
        let project = with_two_branches();
        project.sh(&format!("git {operation} side || true"));
        let before = state(&project);
        assert_has(&before, "UU a");
        agent(&project, "echo resolved > a; git add a");
        assert_eq!(undo(&project, 0)["restaged"], json!(["a"]));
        assert_eq!(state(&project), before, "{operation}");
    }
}

#[test]
fn an_intent_to_add_comes_back_as_one() {
    for command in ["git add -A", "git reset -q", "git reset -q --hard", "git rm -qrf ."] {
        let project = Project::git(&[("a", "1\n"), ("again", "1\n"), (".gitignore", "*.log\n")]);
        project.sh(
            "mkdir in; echo new | tee 'in/*' tool gone forced.log; chmod +x tool; ln -s a link
             touch blank staged; git add staged; git rm -q --cached again
             git add -Nf in tool gone forced.log link blank again; rm gone",
        );
        let before = state(&project);
        assert_has(&before, " A tool\n");
        assert_has(&before, "A  staged\n");
        agent(&project, command);
        undo(&project, 0);
        assert_eq!(state(&project), before, "{command}");
    }
}

#[test]
fn an_intent_to_add_comes_back_after_a_commit_of_other_files() {
    for format in ["sha1", "sha256"] {
        let project = Project::git(&[("a", "1\n")]);
        project.sh(&format!(
            "rm -rf .git; git init -q --object-format={format}; git add a; git commit -qm a
             echo new | tee kept dropped; git add -N kept dropped"
        ));
        agent(&project, "git reset -q dropped; echo 2 > a; git commit -qm own a");
        let undone = runs(&project, &["undo", "--last"]);
        let status = project.sh("git status --short");
        assert_eq!(status, " M a\n A dropped\n A kept\n", "{format}: {}", undone.stderr);
    }
}

#[test]
fn undo_says_when_a_merge_was_begun_or_ended() {
    let project = with_two_branches();
    let before = state(&project);
    agent(&project, "git merge side; true");
    assert_has(undo(&project, 1)["refused"][0]["reason"].to_string(), "`git merge --quit`");
    assert_eq!(state(&project), before);

    for command in ["git merge --abort", "echo resolved > a; git commit -qam merged"] {
        project.sh("git reset -q --hard; git merge side || true");
        agent(&project, command);
        assert_has(undo(&project, 1)["refused"][0]["reason"].to_string(), "merge that was open");
        assert_has(project.sh("git status --short"), " M a");
        assert_has(project.read("a"), "<<<<<<<");
    }
}

#[test]
fn undo_says_when_the_sparse_checkout_was_changed() {
    let project = Project::git(&[("docs/a", "1"), ("src/a", "1")]);
    project.sh("git sparse-checkout set src");
    agent(&project, "git sparse-checkout add docs");
    assert_has(undo(&project, 1)["refused"][0]["reason"].to_string(), "sparse checkout");
}

const SUBMODULE: &str = "git -c protocol.file.allow=always submodule -q";

fn with_a_submodule() -> Project {
    let project = Project::git(&[]);
    project.sh(&format!(
        "(cd ../outside; git init -q; for n in 1 2; do echo $n > a; git add a; git commit -qm $n; done)
         {SUBMODULE} add ../outside lib; git commit -qm lib"
    ));
    project
}

#[test]
fn what_a_run_does_to_a_submodule_is_taken_back() {
    for (set_up, command) in [
        ("git -C lib checkout -q HEAD~1; git add lib", "git reset -q"),
        ("true", "git rm -qf lib"),
        ("echo mine > lib/new", "git mv lib other"),
        ("true", "rm -rf lib"),
        ("git submodule -q deinit lib", &format!("{SUBMODULE} update --init")),
    ] {
        let project = with_a_submodule();
        project.sh(set_up);
        let state = || state(&project) + &project.sh("ls -A lib; git -C lib status --short");
        let before = state();
        agent(&project, command);
        let undone = undo(&project, 0);
        assert_ne!(json!([undone["restored"], undone["restaged"]]), json!([[], []]), "{command}");
        assert_eq!(state(), before, "{command}");
    }
}

#[test]
fn a_repository_that_the_run_made_goes_unless_it_was_used_since() {
    let project = Project::git(&[("a", "1")]);
    let before = state(&project);
    agent(&project, "git clone -q . copy");
    undo(&project, 0);
    assert_eq!(state(&project), before);

    agent(&project, "git clone -q . copy");
    project.sh("sleep 0.05; git -C copy commit -q --allow-empty -m mine");
    assert_eq!(refused(&undo(&project, 1)), ["copy/.git"]);
    runs(&project, &["undo", "--last", "--force"]).exits(0);
    assert!(!project.has("copy/.git"));
}
