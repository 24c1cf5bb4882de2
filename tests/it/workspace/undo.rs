//! What a diff shows and an undo restores, whatever the run does to the files and to git.

use serde_json::json;

use super::{agent, runs, tree, undo};
use crate::support::file_tools::{edit, read};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, bash};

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

#[test]
fn a_last_run_with_no_changes_is_named_beside_the_one_that_has_some() {
    let project = Project::git(&[("a", "1\n")]);
    let earlier = project.calls(&[bash("echo 2 > a")]).finish().exits(0).run_id();
    let last = project.calls(&[]).finish().exits(0).run_id();
    for command in ["diff", "undo"] {
        let note = runs(&project, &[command, "--last"]).exits(0).stderr.clone();
        assert_has(&note, &format!("un {last} (\""));
        assert_has(&note, &format!("The latest run that changed files is {earlier}"));
    }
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
fn undo_is_exact_where_one_folder_has_attributes() {
    let rules = "* text eol=crlf\n";
    let project = Project::git(&[("win/.gitattributes", rules), ("win/a/.gitattributes", rules)]);
    project.sh("printf 'a\\r\\n' | tee plain win/a/one win/two win-not
         git add -A; git commit -qm crlf; sleep 0.05; git update-index --force-write-index");
    let before = tree(&project);
    agent(&project, "rm plain win/a/one win/two win-not");
    undo(&project, 0);
    assert_eq!(tree(&project), before);
}

#[test]
fn nothing_that_a_run_does_to_git_takes_uncommitted_work_away() {
    let forget = "git reflog expire --expire=now --all; git gc -q --prune=now";
    for command in [
        format!("git reset -q --hard; {forget}"),
        format!("git stash -q -u; git stash drop; {forget}"),
        format!("git rm -qrf .; git clean -fdq; {forget}"),
        "git add -A; git rm -qf kept".to_owned(),
    ] {
        let project = Project::git(&[("kept", "1\n"), ("both", "1\n"), ("removed", "1\n")]);
        project.sh("echo staged | tee new both; git add new both; echo unstaged >> both
             git rm -q removed; echo untracked > loose");
        let state = || tree(&project) + &project.sh("git status --short; git diff --cached");
        let before = state();
        agent(&project, &command);
        runs(&project, &["diff", "--last"]).exits(0);
        undo(&project, 0);
        assert_eq!(state(), before, "{command}");
    }
}

#[test]
fn committed_files_are_restored_after_the_repository_is_removed() {
    for packing in ["true", "git gc -q"] {
        let project = Project::git(&[("a", "old\n"), ("src/b", "old b\n")]);
        project.sh(packing);
        let before = tree(&project);
        let run = agent(&project, "echo new > a; rm -rf src .git");
        assert_has(run.warnings(), "a git repository is gone");
        assert_eq!(run.outcome()["files_changed"], json!(["a", "src/b"]));
        assert_has(&runs(&project, &["diff", "--last"]).exits(0).stdout, "-old\n+new\n");
        undo(&project, 0);
        assert_eq!(tree(&project), before);
    }
}

#[test]
fn a_repository_that_was_made_anew_is_reported() {
    let project = Project::git(&[("a", "1\n")]);
    assert_has(agent(&project, "rm -rf .git; git init -q").warnings(), "a git repository is gone");
}

#[test]
fn a_nested_repository_that_was_moved_goes_back_whole() {
    let project = Project::git(&[]);
    project.sh("git init -q lib; cd lib; echo 1 > a; git add a; git commit -qm inner; echo 2 > b");
    let before = tree(&project);
    assert_eq!(agent(&project, "mkdir deep; mv lib deep/moved").warnings(), "");
    undo(&project, 0);
    assert_eq!(tree(&project), before);
    assert_eq!(project.sh("cd lib; git log --format=%s; git status --short"), "inner\n?? b\n");
}

#[test]
fn a_run_stays_undoable_after_git_has_forgotten_its_commit() {
    let project = Project::git(&[("a", "old\n")]);
    agent(&project, "echo new > a");
    project.sh("rm -rf .git; git init -q");
    undo(&project, 0);
    assert_eq!(project.read("a"), "old\n");
}

#[test]
fn a_broken_index_hides_no_change() {
    let project = Project::git(&[("a", "1\n")]);
    let run = agent(&project, "echo junk > .git/index; echo 1 > new; echo 2 > a");
    assert_eq!(run.outcome()["files_changed"], json!(["a", "new"]));
    assert_eq!(run.outcome()["files_changed_partial"], false);
    assert_has(run.warnings(), ".git: git cannot read its index");
    assert_eq!(undo(&project, 1)["refused"][0]["path"], ".git");
    assert_eq!(project.sh("ls; cat a"), "a\n1\n");

    assert_eq!(agent(&project, "echo 3 > a").outcome()["files_changed"], json!(["a"]));
    undo(&project, 0);
    assert_eq!(project.read("a"), "1\n");
}

#[test]
fn folders_and_modes_are_restored() {
    for command in [
        "rm -r private",
        "mv src lib",
        "rm file; mkdir file",
        "rm -r src; echo now a file > src",
        "rm -r src; ln -s private src",
        "rmdir empty; mkdir -p new/and/empty",
        "chmod 755 private; chmod 644 private/key; chmod +x file",
        "echo new > src/new; chmod 555 src",
        "echo changed > locked/a",
        "rm link; ln -s elsewhere link",
    ] {
        let project = Project::git(&[("private/key", "k"), ("src/deep/a", "a"), ("file", "f")]);
        project.sh("chmod 700 private; chmod 600 private/key; mkdir -m 750 empty; ln -s file link");
        project.sh("mkdir locked; echo a > locked/a; chmod 555 locked");
        let before = tree(&project);
        agent(&project, command);
        undo(&project, 0);
        assert_eq!(tree(&project), before, "{command}");
        project.sh("chmod 755 locked");
    }
}

#[test]
fn a_file_keeps_its_owner_and_no_draft_of_a_killed_undo_stays() {
    let project = Project::git(&[("a", "1\n")]);
    // Only root can give a file away. For anyone else it stays their own.
    let owner = project.sh("chown 65534 a 2> /dev/null || true; stat -c %u a");
    agent(&project, "echo 2 >> a");
    project.write(".reckon-undo", "half");
    undo(&project, 0);
    assert_eq!(project.sh("stat -c %u a; ls -A"), owner + ".git\na\n");
}

#[test]
fn a_file_that_was_made_unreadable_spoils_no_diff() {
    let project = Project::git(&[("a", "1\n"), ("b", "1\n")]);
    agent(&project, "echo 2 > a; chmod 000 b");
    assert_has(&runs(&project, &["diff", "--last"]).exits(0).stdout, "-1\n+2\n");
}

#[test]
fn odd_names_are_diffed_and_restored() {
    let project = Project::git(&[]);
    let names = r#"$'line\nbreak' $'not\xffutf8' '"quoted"' '-dash' 'a b' ':(glob)*' 'back\slash'"#;
    project.sh(&format!("echo old | tee -- {names}; git add -A; git commit -qm names; git gc -q"));
    let before = project.sh("cat ./* | sort; ls -b");
    let run = agent(&project, &format!("echo new | tee -- {names}"));
    assert_eq!(run.outcome()["files_changed"].as_array().unwrap().len(), 7);
    project.write("../patch", &runs(&project, &["diff", "--last"]).exits(0).stdout);
    assert_eq!(project.sh("grep -ac '^+new' ../patch"), "7\n");
    undo(&project, 0);
    assert_eq!(project.sh("cat ./* | sort; ls -b"), before);
}

#[test]
fn what_a_check_rewrites_can_be_undone_even_if_the_agent_only_read() {
    let project = Project::git(&[("a", "1\n")]);
    project.write("a", "uncommitted\n");
    let run = project.calls(&[read("a")]).args(["--verify", "echo formatted > a"]).finish();
    assert_eq!(run.exits(0).outcome()["files_changed"], json!(["a"]));
    undo(&project, 0);
    assert_eq!(project.read("a"), "uncommitted\n");
}

#[test]
fn a_diff_masks_the_secrets_of_the_runs_config() {
    let secret = "s3cr3t-0123456789-abcdef";
    let config = json!({ "agent": { "env": { "SERVICE_TOKEN": secret } } });
    for is_named in [false, true] {
        let project = Project::git(&[]);
        let mut command = project.calls(&[bash("cp ../outside/token copy")]);
        project.write("../outside/token", secret);
        if is_named {
            project.write_json("../named.json", config.clone());
            command.args(["--config", "../named.json"]);
        } else {
            project.user_config(config.clone());
        }
        command.finish().exits(0);
        let diff = runs(&project, &["diff", "--last", "--json"]);
        assert_has(&diff.exits(0).stdout, "+[masked:SERVICE_TOKEN]");
        assert_lacks(&diff.stdout, secret);
    }
}
