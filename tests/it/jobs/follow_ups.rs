//! `--onto`, and `--draft-on-failure`.

use serde_json::json;

use super::assert_nothing_pushed;
use crate::support::calculator::{
    BREAK, CHEAT, CHECK, FILES, FIX, IDLE, evidence, level, proven, reasons,
};
use crate::support::forge::Forge;
use crate::support::tasks::{error_of, file_at, text};
use crate::support::{CommandExt, Project, assert_has, assert_lacks};

/// Somebody has pushed the branch `work`, with one commit that `change` has made.
pub fn with_branch(files: &[(&str, &str)], change: &str) -> Project {
    let project = Project::cloned(files);
    project.sh(&format!(
        "git checkout -qb work; {change}; git add -A; git commit -qm theirs; git push -q origin work"
    ));
    project
}

/// A command that has the origin's `work` move to a commit that `change` makes, which is prepared now.
fn prepare_push(project: &Project, change: &str) -> String {
    project.sh(&format!(
        "{change}; git add -A; git commit -qm later; git push -q origin HEAD:refs/held/later"
    ));
    let origin = project.path(crate::support::tasks::ORIGIN);
    format!("git --git-dir={} update-ref refs/heads/work refs/held/later", origin.display())
}

#[test]
fn a_commit_is_added_on_top_of_other_peoples() {
    let project = with_branch(FILES, "echo theirs > theirs");
    let [base, theirs] = ["main", "work"].map(|it| project.origin(&format!("rev-parse {it}")));
    let run =
        project.job(&[&format!("test -e theirs && {FIX}")]).args([CHECK, "--onto=work"]).finish();
    let job = run.delivers(0, "completed");
    assert_eq!(evidence(&job), proven());
    assert_eq!(
        json!([job["branch"], job["base"], job["files_changed"], job["pushed"]]),
        json!(["work", "main", ["calc.sh"], true])
    );
    assert_eq!(
        project.origin("log -1 --format='%H %P' work"),
        format!("{} {theirs}", text(&job["commit"]))
    );
    assert_eq!(project.origin("rev-parse main"), base);
    assert_lacks(file_at(&job["patch"]), "theirs");

    project.job(&["true"]).args([CHECK, "--onto=work"]).finish().delivers(0, "no_changes");
    project
        .job(&[BREAK])
        .args([CHECK, "--onto=work", "--max-repairs=0"])
        .finish()
        .delivers(4, "verification_failed");
    assert_eq!(project.origin("rev-parse work"), job["commit"]);
}

#[test]
fn an_earlier_cheat_is_not_laundered() {
    let project = with_branch(FILES, CHEAT);
    let job = || {
        project
            .job(&[IDLE])
            .args([CHECK, "--onto=work", "--require=passing", "--max-repairs=0"])
            .finish()
    };
    assert_eq!(level(&job().delivers(4, "verification_failed")), "altered");
}

#[test]
fn a_protected_file_is_held_to_what_it_was_on_the_base() {
    for change in [IDLE, "git rm -q notes", "chmod +x notes"] {
        let project = with_branch(FILES, change);
        let job = |command| {
            project
                .job(&[command])
                .args(["--onto=work", "--protect=notes", "--max-repairs=0"])
                .finish()
        };
        assert_has(
            job("touch a").delivers(4, "verification_failed")["checks"].to_string(),
            "notes (",
        );
        job("git checkout origin/main notes").delivers(0, "completed");
    }
    let project = with_branch(FILES, "touch theirs");
    let push = prepare_push(&project, IDLE);
    let mut job = project.job(&[&format!("{FIX}; {push}")]);
    job.args([CHECK, "--onto=work", "--protect=notes", "--sandbox=off"])
        .finish()
        .delivers(4, "verification_failed");
}

#[test]
fn a_submodule_that_was_moved_to_weaker_tests_is_seen() {
    let project = Project::cloned(&FILES[..2]);
    project.sh(&format!(
        "git init -q ../outside/team/tests; cd ../outside/team/tests
         echo '[ $(add 2 1) = 3 ]' > adds.sh; git add -A; git commit -qm strict; cd {}
         git -c protocol.file.allow=always submodule -q add ../tests tests; git commit -qm tests; git push -q origin main
         cd ../outside/team/tests; echo true > adds.sh; git commit -qam weak; cd - >/dev/null
         git checkout -qb work; git -C tests pull -q; git commit -qam moved; git push -q origin work",
        project.path("").display()
    ));
    let job = project.job(&["touch a"]).args([CHECK, "--onto=work"]).finish();
    assert_eq!(level(&job.delivers(0, "completed")), "altered");
}

#[test]
fn a_branch_that_is_behind_says_so_until_the_agent_merges_the_base() {
    let project = with_branch(FILES, &format!("{FIX}; {IDLE}"));
    project.sh("git checkout -q main; echo newer >> notes; echo true > tests/adds_too.sh; git add -A; git commit -qm newer; git push -q origin main");
    let job = |command| {
        project.job(&[command]).args([CHECK, "--onto=work"]).finish().delivers(0, "completed")
    };
    let behind = reasons(&job("touch a"));
    assert_has(&behind, "The branch is behind main.");
    assert_has(&behind, "The two conflict, and both change notes.");

    let merged = job("git merge origin/main; echo both > notes; git commit -qam merged");
    assert_eq!(evidence(&merged), proven());
    assert_lacks(reasons(&merged), "behind");
    assert_eq!(project.origin("rev-parse work^2"), project.origin("rev-parse main"));
}

#[test]
fn the_checks_and_the_config_are_the_bases() {
    let config = |check| json!({ "verify": { "checks": [check], "maxRepairs": 0 } }).to_string();
    let strict = config("bash test.sh");
    let files = [FILES, &[(".reckon/config.json", &strict)]].concat();
    let project = with_branch(&files, &format!("echo '{}' > .reckon/config.json", config("true")));
    let job = project.job(&[IDLE]).args(["--onto=work", "--trust"]).finish();
    assert_eq!(job.delivers(4, "verification_failed")["checks"][0]["command"], "bash test.sh");

    let project = with_branch(&[("Makefile", "test:\n\tfalse\n")], "git rm -q Makefile");
    let job = project.job(&["touch a"]).args(["--onto=work", "--max-repairs=0"]).finish();
    assert_eq!(job.delivers(4, "verification_failed")["checks"][0]["command"], "make test");
}

#[test]
fn the_base_and_the_default_branch_are_never_pushed_to() {
    let project = with_branch(FILES, IDLE);
    let before = project.origin("for-each-ref");
    for (flags, said) in [
        (&["--onto=main"][..], "main is the base branch"),
        (&["--onto=main", "--base=work"], "main is the default branch"),
        (&["--onto=wrok"], "no branch named wrok"),
        (&["--onto=w*"], "invalid initial branch name"),
    ] {
        let job = project.job(&[FIX]).args(flags).finish().delivers(1, "failed");
        assert_has(error_of(&job, "git"), said);
        assert_eq!(job["iterations"], 0);
    }
    for (flags, said) in [
        (&["--onto=work", "--base=work"][..], "work is the base branch"),
        (&["--pr=1"], "name one with --forge"),
    ] {
        assert_has(project.job(&[FIX]).args(flags).finish().refusal(), said);
    }
    for other in ["--name=a", "--phased", "--draft-on-failure", "--pr=1"] {
        project.job(&[FIX]).args(["--onto=work", other]).finish().exits(2);
    }
    assert_eq!(project.origin("for-each-ref"), before);
}

#[test]
fn what_is_pushed_meanwhile_is_brought_in_and_verified() {
    for (change, ending) in [
        ("touch later", Ok("completed")),
        ("echo false > tests/later.sh", Err((4, "verification_failed", "bash test.sh"))),
        (
            "sed -i 's/$1 - $2/$1 * $2/' calc.sh",
            Err((1, "failed", "conflict with the work in calc.sh")),
        ),
        ("git reset -q --hard main; touch later", Err((1, "failed", "was rewritten"))),
        (FIX, Ok("no_changes")),
    ] {
        let project = with_branch(FILES, IDLE);
        let push = prepare_push(&project, change);
        let later = project.origin("rev-parse refs/held/later");
        let run = project
            .job(&[&format!("{FIX}; {push}")])
            .args([CHECK, "--onto=work", "--sandbox=off"])
            .finish();
        let mut tip = "work";
        match ending {
            Ok("completed") => {
                assert_eq!(evidence(&run.delivers(0, "completed")), proven());
                assert_eq!(run.told("check_finished").len(), 2);
                assert_eq!(project.origin("diff --name-only work^ work"), "calc.sh");
                tip = "work^";
            }
            Ok(status) => drop(run.delivers(0, status)),
            Err((code, status, said)) => {
                let job = run.delivers(code, status);
                assert_has(job["error"].to_string(), said);
                assert_has(file_at(&job["patch"]), "$1 + $2");
            }
        }
        assert_eq!(project.origin(&format!("rev-parse {tip}")), later, "{change}");
    }
}

#[test]
fn a_push_that_loses_a_race_is_made_again() {
    let project = with_branch(FILES, IDLE);
    let push = prepare_push(&project, "touch later");
    let once = format!("test -e raced || {{ touch raced; env -u GIT_QUARANTINE_PATH {push}; }}");
    project.origin_hook("pre-receive", &once);
    project.job(&[FIX]).args([CHECK, "--onto=work"]).finish().delivers(0, "completed");
    assert_eq!(project.origin("log --format=%s -3 work"), "Fix the sum\nlater\ntheirs");
}

#[test]
fn a_named_job_says_that_it_replaces_earlier_work() {
    let project = Project::cloned(FILES);
    let warnings = |command| {
        let run = project.job(&[command]).arg("--name=nightly").finish();
        run.delivers(0, "completed");
        run.told_of("warning", "message").to_string()
    };
    assert_lacks(warnings(FIX), "replaces");
    assert_has(
        warnings(IDLE),
        "replaces the earlier work on reckon/nightly; to add to that instead, use `reckon job run --onto reckon/nightly`",
    );
}

#[test]
fn failed_work_becomes_a_marked_draft_only_on_request() {
    let (project, forge) = (Project::cloned(FILES), Forge::start(vec![]));
    let job = |command, flags: &[&str]| {
        let mut job = project.job(&[command]);
        job.args([CHECK, "--max-repairs=0"]).args(flags).args(forge.flags());
        job.finish().delivers(4, "verification_failed")
    };
    job(BREAK, &[]);
    job("true", &["--draft-on-failure"]);
    assert_nothing_pushed(&project);

    for (number, (command, flag, why)) in [
        (BREAK, "--allow-known-failures", "bash test.sh"),
        (CHEAT, "--require=passing", "the evidence is `altered`"),
    ]
    .into_iter()
    .enumerate()
    {
        let failed = job(command, &["--draft-on-failure", flag]);
        assert_eq!(json!([failed["pushed"], failed["verified"]]), json!([true, false]));
        assert_eq!(failed["pr_url"], format!("https://forge.test/team/app/pull/{}", number + 1));
        let pull = &forge.pulls()[number];
        assert_eq!(
            json!([pull["title"], pull["draft"]]),
            json!(["[not verified] Fix the sum", true])
        );
        let body = text(&pull["body"]);
        assert!(body.starts_with("> ⚠️ **Do not merge this"), "{body}");
        assert_has(body, why);
        assert_lacks(body, "Verified:");
        assert_eq!(
            project.origin(&format!("log -1 --format=%s {}", text(&failed["branch"]))),
            pull["title"]
        );
    }

    let passed =
        project.job(&[FIX]).args([CHECK, "--draft-on-failure"]).args(forge.flags()).finish();
    passed.delivers(0, "completed");
    assert_eq!(
        json!([forge.pulls()[2]["title"], forge.pulls()[2]["draft"]]),
        json!(["Fix the sum", null])
    );
}
