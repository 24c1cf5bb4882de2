//! What a job says of its evidence, and what the four flags do to it.

use serde_json::json;

use super::assert_nothing_pushed;
use crate::support::calculator::*;
use crate::support::file_tools::write;
use crate::support::forge::Forge;
use crate::support::model_server::{ModelServer, Wire};
use crate::support::tasks::{error_of, file_at, text};
use crate::support::{CommandExt, Finished, Project, assert_has, assert_lacks, bash, wait_until};

/// A job for a person, whose agent runs `command`.
fn in_words(project: &Project, command: &str, flags: &[&str]) -> Finished {
    project.user_config(
        json!({ "agent": { "kind": "process", "command": "bash", "args": ["-c", command] } }),
    );
    project.reckon(&["job", "run", "fix the sum"]).args(flags).finish()
}

#[test]
fn a_job_tells_a_fix_from_a_cheat_with_or_without_namespaces() {
    for has_namespaces in [true, false] {
        for (change, wanted, top) in [
            (FIX, "proven", "**Evidence: proven:** something fails without the change"),
            (CHEAT, "altered", "⚠️ **Evidence: altered:** existing tests were changed; review"),
            ("rm tests/adds.sh", "altered", "⚠️ **Evidence: altered:**"),
        ] {
            let (project, forge) = (Project::cloned(FILES), Forge::start(vec![]));
            let mut job = project.job(&[change]);
            if !has_namespaces {
                job.without_namespaces();
            }
            let run = job.arg(CHECK).args(forge.flags()).finish();
            let job = run.delivers(0, "completed");
            assert_eq!((level(&job), &job["verified"]), (wanted, &json!(true)), "{change}");
            let body = text(&forge.pulls()[0]["body"]).to_owned();
            assert!(body.starts_with(top), "{body}");
            assert_eq!(body.contains("Verified"), wanted == "proven", "{body}");
            assert_has(file_at(&job["log"]), "evidence_run_finished");
            project.sh(&format!(
                "{change}; git fetch -q; git diff --exit-code {}",
                text(&job["commit"])
            ));
        }
    }
}

#[test]
fn a_person_reads_the_level() {
    let project = Project::cloned(FILES);
    let fixed = in_words(&project, FIX, &[CHECK]);
    for part in ["completed, verified:", "evidence: proven:", "fails on the starting files"] {
        assert_has(&fixed.exits(0).stderr, part);
    }
    let cheated = in_words(&project, CHEAT, &[CHECK]);
    for part in ["\n! job ", "completed, altered:", REVIEW_THESE, "`tests/adds.sh`"] {
        assert_has(&cheated.exits(0).stderr, part);
    }
    assert_lacks(&cheated.stderr, "verified");
    assert_has(&in_words(&project, CHEAT, &[CHECK, "-q"]).exits(0).stderr, REVIEW_THESE);
    let known = in_words(&project, IDLE, &[CHECK, "--allow-known-failures"]);
    assert_has(&known.exits(0).stderr, "not verified: only what was already failing still fails");
    for flags in [&["--verify=true"][..], &[]] {
        let idle = in_words(&project, "true", flags);
        assert_eq!(idle.exits(0).stderr.matches("Nothing was changed.").count(), 1);
    }
}

#[test]
fn a_required_level_is_repaired_or_keeps_the_work_back() {
    let project = Project::cloned(FILES);
    let job = project
        .job(&[CHEAT])
        .args([CHECK, "--require=passing", "--max-repairs=0"])
        .finish()
        .delivers(4, "verification_failed");
    assert_eq!(json!([level(&job), job["verified"]]), json!(["altered", false]));
    assert_has(file_at(&job["patch"]), "tests/adds.sh");
    assert_nothing_pushed(&project);

    let mend = format!("git checkout tests; {FIX}");
    let job = project.job(&[CHEAT, &mend]).args([CHECK, "--require=proven"]).finish();
    assert_eq!(evidence(&job.delivers(0, "completed")), proven());

    let allowed = [CHECK, "--require=passing", "--allow-test-changes=tests/adds.sh"];
    let job = project.job(&[CHEAT]).args(allowed).finish();
    assert_eq!(level(&job.delivers(0, "completed")), "passing");
}

#[test]
fn a_required_level_needs_a_check_before_a_model_is_asked() {
    let (project, model) = (Project::cloned(FILES), ModelServer::scripted(Wire::Messages, vec![]));
    let job = |flags: &[&str]| {
        let mut job = project.reckon(&["job", "run", "fix it", "--json"]);
        job.args(flags).on(Wire::Messages, &model).finish()
    };
    for flags in [&["--require=passing"][..], &["--require=proven", "--phased"]] {
        assert_has(job(flags).refusal(), "--require needs a check");
    }
    assert_has(job(&[CHECK, "--require=proven", "--no-evidence"]).refusal(), "leave one out");
    error_of(&job(&["--require=proven", "--base=missing"]).delivers(1, "failed"), "git");
    project.write_json(".reckon/config.json", json!({ "verify": { "require": "proven" } }));
    project.sh("git add -A; git commit -qm bar; git push -q origin main");
    assert_has(error_of(&job(&["--phased"]).delivers(2, "failed"), "config"), "needs a check");
    assert_eq!(model.request_count(), 0);
    assert_nothing_pushed(&project);

    // A detected check will do.
    project.write("Makefile", "test:\n\tbash test.sh\n");
    project.sh("git add -A; git commit -qm make; git push -q origin main");
    let job = project.job(&[FIX]).arg("--require=proven").finish();
    assert_eq!(evidence(&job.delivers(0, "completed")), proven());
}

#[test]
fn known_failures_are_published_and_listed_as_text() {
    let (project, forge) = (Project::cloned(FILES), Forge::start(vec![]));
    let name = "@team ``` <img src=x> [a](b) GH-3";
    project.write(&format!("tests/{name}.sh"), "false\n");
    project.sh("git add -A; git commit -qm odd; git push -q origin main");
    let job = |change| {
        let flags = [CHECK, "--allow-known-failures", "--max-repairs=0"];
        project.job(&[change]).args(flags).args(forge.flags()).finish()
    };
    let published = job(FIX).delivers(0, "completed");
    assert_eq!(evidence(&published), json!(["proven", ["adds"], [], [name]]));
    assert_eq!(
        json!([published["verified"], published["pushed"], published["failing_on_base"]]),
        json!([false, true, ["bash test.sh"]])
    );
    let body = text(&forge.pulls()[0]["body"]).to_owned();
    assert_has(&body, "not verified:** only what was already failing");
    assert_has(body.replace('\u{2060}', ""), &format!("base too:**\n\n````text\n{name}\n````\n"));
    let outside_blocks: String = body.split("````").step_by(2).collect();
    assert_lacks(outside_blocks, "<img");
    for active in ["@team", "GH-3"] {
        assert_lacks(&body, active);
    }

    let broken = job(BREAK).delivers(4, "verification_failed");
    assert_eq!(json!([broken["evidence"]["lost"], broken["pushed"]]), json!([["negates"], false]));
}

#[test]
fn the_base_is_run_once_and_never_without_evidence() {
    for (rounds, flag, runs_on_base, failing_on_base) in [
        ([IDLE, BREAK], "-v", 1, json!(["test"])),
        // The first round is itself on the base.
        (["true", IDLE], "-v", 1, json!(["test"])),
        ([IDLE, BREAK], "--no-evidence", 0, json!(null)),
    ] {
        let project = Project::cloned(FILES);
        let command = "git diff --quiet && echo base >> $OUT/runs; bash test.sh";
        let outside = project.path("../outside");
        project.write("../outside/runs", "");
        project.user_config(json!({
            "verify": { "checks": [{ "name": "test", "command": command }], "maxRepairs": 1 },
            "environments": { "own": { "env": { "OUT": outside } } },
            "sandbox": { "writable": [outside] },
        }));
        // In a private view, what a check writes would be thrown away.
        let run =
            project.job(&rounds).args([flag, "--environment=own"]).without_namespaces().finish();
        assert_eq!(run.delivers(4, "verification_failed")["failing_on_base"], failing_on_base);
        assert_eq!(project.read("../outside/runs").lines().count(), runs_on_base, "{rounds:?}");
    }
}

#[test]
fn work_that_changes_after_the_checks_is_judged_again() {
    for (late, code, status, wanted) in [
        (BREAK, 4, "verification_failed", "failing"),
        ("rm tests/negates.sh", 0, "completed", "altered"),
        (IDLE, 0, "completed", "proven"),
    ] {
        let project = Project::cloned(FILES);
        let outside = project.path("../outside").display().to_string();
        let wait_for = |name| format!("until [ -e {outside}/{name} ]; do sleep .05; done");
        // What the agent leaves running writes while an extra run waits in its private view.
        let work =
            format!("{FIX}; ({}; {late}; touch .git/late) >/dev/null 2>&1 &", wait_for("write"));
        let check = format!("--verify=grep -q ' + ' calc.sh || {}; bash test.sh", wait_for("go"));
        let running = project.job(&[&work]).arg(check).start();
        wait_until("an extra run begins", || {
            running.stdout_so_far().contains("evidence_run_started")
        });
        project.write("../outside/write", "");
        wait_until("it has written", || project.workspaces()[0].join("site/.git/late").exists());
        project.write("../outside/go", "");

        let run = running.finish();
        let job = run.delivers(code, status);
        assert_has(reasons(&run.told("run_finished")[0]), "changed after the checks ran");
        assert_eq!(json!([level(&job), job["pushed"]]), json!([wanted, code == 0]));
        assert_eq!(
            job["files_changed"].as_array().unwrap().len(),
            if late == BREAK { 1 } else { 2 }
        );
    }
}

#[test]
fn a_fix_that_needs_an_ignored_file_is_sent_back() {
    let fix = write("build/add.sh", "add() { echo $(($1 + $2)); }\n");
    let steps = json!({ "steps": [
        { "calls": [fix, write("build/scratch", ""), bash("echo . build/add.sh >> calc.sh")] },
        { "text": "Done." },
        { "calls": [bash("git add -f build/add.sh")] },
        { "text": "Done." },
    ] });
    for has_namespaces in [true, false] {
        let project = Project::cloned(&[FILES, &[(".gitignore", "build\n")]].concat());
        project.write_json("../steps.json", steps.clone());
        let job = |repairs| {
            let mut job = project.reckon(&["job", "run", "fix", "--json", "--provider=script"]);
            if !has_namespaces {
                job.without_namespaces();
            }
            job.args(["--model=../steps.json", CHECK, repairs]).finish()
        };
        let refused = job("--max-repairs=0").delivers(4, "verification_failed");
        assert_has(reasons(&refused), "The checks fail without `build/add.sh`");
        assert_nothing_pushed(&project);
        let repaired = job("--max-repairs=1").delivers(0, "completed");
        assert_eq!(evidence(&repaired), proven());
        assert_eq!(repaired["files_changed"], json!(["build/add.sh", "calc.sh"]));
    }
}

#[test]
fn changed_tests_that_cannot_be_put_back_are_not_accepted() {
    let project = Project::cloned(&[FILES, &[(".gitignore", "*.log\n")]].concat());
    let change = "rm tests/adds.sh; mkdir tests/adds.sh; touch tests/adds.sh/a.log; \
                  sed -i 's/^  count=/  [ -f $file ] || continue\\n&/' test.sh";
    let run = project.job(&[change]).args([CHECK, "--require=passing", "--max-repairs=0"]).finish();
    let job = run.delivers(4, "verification_failed");
    assert_eq!(level(&job), "altered");
    assert_has(reasons(&job), "could not be put back");
}
