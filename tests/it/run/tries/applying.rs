//! What reaches the user's folder, and what the outcome then says of it.

use super::*;
use crate::support::file_tools::write;

#[test]
fn any_kind_of_change_is_applied_and_undone_also_outside_git() {
    let list =
        "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cat {} \\; | sort";
    let start = "mkdir folder; touch folder/a gone ignored; ln -s code link; printf 5 > $'\\xff'";
    let change = format!(
        "{FIX}; rm -r folder gone link other; touch folder link; mkdir -p other/empty; chmod +x code
         ln -s code new; echo 6 > $'\\xff'; echo setting > ignored"
    );
    for prepare in ["true", "rm -rf .git"] {
        let [project, by_hand] = [project(), project()];
        by_hand.sh(&format!("{start}; {change}"));
        project.sh(&format!("{start}; {prepare}"));
        let before = project.sh(list);
        tries(&project, &[&change]).finish().exits(0);
        assert_eq!(project.sh(list), by_hand.sh(list));
        project.reckon(&["runs", "undo", "--last"]).finish().exits(0);
        assert_eq!(project.sh(list), before);
    }
}

/// The user runs `edit` while the first try works. The second one wins.
fn with_an_edit_meanwhile(project: &Project, edit: &str) -> Finished {
    let winner = format!("{FIX}; echo theirs >> other; echo new > new");
    let running = tries(project, &[&pause(project), &winner]).arg("--require=proven").start();
    wait_for_pause(project);
    project.sh(&format!("{edit}; touch ../tmp/go"));
    running.finish()
}

#[test]
fn a_file_that_the_user_edited_is_spared_and_no_proof_is_claimed() {
    for (file, level, change) in [
        ("other", "passing", " 1\n+theirs"),
        ("code", "failing", "+good"),
        ("new", "passing", "+new"),
    ] {
        let project = project();
        let run = with_an_edit_meanwhile(&project, &format!("echo mine > {file}"));
        assert_has(
            run.fails(4, "verification_failed", "verification"),
            &format!("not applied to `{file}`"),
        );
        let outcome = run.outcome();
        assert_eq!(
            json!([
                outcome["verified"],
                outcome["evidence"]["level"],
                outcome["evidence"]["fixed"]
            ]),
            json!([false, level, []])
        );
        assert_eq!(outcome["spared"]["files"], json!([file]));
        let patch = text_at(&outcome["spared"]["patch"]);
        assert_has(&patch, change);
        assert_eq!(patch.matches("diff --git").count(), 1);
        assert_eq!(outcome["files_changed"].as_array().unwrap().len(), 2);
        project.reckon(&["runs", "undo", "--last"]).finish().exits(0);
        assert_eq!(project.read(file), "mine\n");
    }
}

#[test]
fn an_edit_elsewhere_is_kept_and_counts_if_it_breaks_a_check() {
    for (edit, code, level) in
        [("touch notes", 0, "proven"), ("echo false > test.sh", 4, "failing")]
    {
        let project = project();
        let outcome = with_an_edit_meanwhile(&project, edit).exits(code).outcome();
        assert_eq!(outcome["evidence"]["level"], level);
        assert_eq!(outcome["files_changed"], json!(["code", "new", "other"]));
    }
}

#[test]
fn what_the_winner_installed_is_not_taken_for_the_users() {
    let project = project();
    let mut run = scripted(&project, &[calling(&[write("ignored/package", "x")])]);
    let run = run.arg("--verify=test -e ignored/package").finish();
    assert_has(run.fails(4, "verification_failed", "verification"), "in your folder");
    assert_has(reasons(&run), "as git ignores it: `ignored/package`");
    let kept = format!("{}/ignored/package", of_tries(&run, "other_files")[0].as_str().unwrap());
    assert_eq!(text_at(&json!(kept)), "x");
}

#[test]
fn a_known_failure_is_allowed_in_the_users_folder_too() {
    let project = project();
    let run = tries(&project, &[FIX]).args(["--verify=false", "--allow-known-failures"]).finish();
    let outcome = run.exits(0).outcome();
    assert_eq!(
        json!([outcome["verified"], outcome["evidence"]["already_failing"]]),
        json!([false, ["false"]])
    );
}

#[test]
fn the_users_folder_is_compared_with_the_winners_test_by_test() {
    use crate::support::calculator::{self, BREAK, FILES, evidence};
    for (edit, code, wanted) in [
        ("true", 0, json!(["proven", ["adds"], [], ["old"]])),
        ("echo false > tests/negates.sh", 4, json!(["failing", [], [], []])),
        ("rm tests/adds.sh", 0, json!(["passing", [], [], ["old"]])),
    ] {
        let project = Project::git(&[FILES, &[("tests/old.sh", "false")]].concat());
        let loser = format!("{BREAK}; {}", pause(&project));
        let running =
            tries(&project, &[&loser, calculator::FIX]).arg("--allow-known-failures").start();
        wait_for_pause(&project);
        project.sh(&format!("{edit}; touch ../tmp/go"));
        assert_eq!(evidence(&running.finish().exits(code).outcome()), wanted, "{edit}");
    }
}

#[test]
fn an_ignored_file_is_named_if_it_is_applied_and_spared_if_the_user_edited_it() {
    for (edit, code, part, content) in [
        ("true", 0, "Also changed, though git ignores it: `ignored`", "theirs\n"),
        ("echo mine > ignored", 4, "`ignored` (it was edited meanwhile)", "mine\n"),
    ] {
        let project = project();
        project.write("ignored", "1\n");
        let winner = format!("{FIX}; echo theirs > ignored");
        let running = tries(&project, &[&pause(&project), &winner]).start();
        wait_for_pause(&project);
        project.sh(&format!("{edit}; touch ../tmp/go"));
        assert_has(reasons(running.finish().exits(code)), part);
        assert_eq!(project.read("ignored"), content);
    }
}
