//! An item's evidence is for its whole change, whichever story or person made each part.

use serde_json::json;

use super::{BRANCH, model, plan, research, review, run, shell, subjects};
use crate::support::calculator::*;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has};

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::cloned(files);
    project.reckon(&["item", "add", "add two files"]).finish().exits(0);
    project
}

/// Research and the plan, one round of a story for each command, and then `reviews` approvals.
fn agent(commands: &[&str], reviews: usize) -> ModelServer {
    let mut runs: Vec<Vec<Reply>> = vec![research(), plan()];
    runs.extend(commands.iter().map(|command| shell(command)));
    runs.extend((0..reviews).map(|_| review(&[])));
    model(runs)
}

#[test]
fn a_later_story_neither_launders_a_cheat_nor_hides_a_proof() {
    let feature = "echo 'half() { echo $(($1 / 2)); }' >> calc.sh; echo '[ $(half 4) = 2 ]' > tests/halves.sh";
    let undo = format!("git checkout main tests; {FIX}");
    let with_odd_files =
        format!("{FIX}; ln -s adds.sh tests/link; rm notes; mkdir notes; echo 1 > $'notes/\\xff'");
    for has_namespaces in [true, false] {
        for (stories, wanted) in [
            ([CHEAT, feature], "altered"),
            (["rm tests/adds.sh", "true"], "altered"),
            ([FIX, IDLE], "proven"),
            ([&with_odd_files, "rm -r notes; echo 2 > notes"], "proven"),
            ([CHEAT, &undo], "proven"),
        ] {
            let project = project(FILES);
            let model = agent(&stories, 1);
            let mut item = run(&project, &model);
            if !has_namespaces {
                item.without_namespaces();
            }
            let item = item.arg(CHECK).finish().delivers(0, "completed");
            assert_eq!((level(&item), &item["verified"]), (wanted, &json!(true)), "{stories:?}");
            project.sh(&format!(
                "{}; git add calc.sh notes tests; git diff --cached --exit-code {BRANCH}",
                stories.join("; ")
            ));
        }
    }
}

#[test]
fn the_evidence_outlasts_a_stop_and_is_not_found_out_again() {
    let project = project(FILES);
    let model = agent(&[CHEAT, IDLE], 1);
    let start = |flags: &[&str]| run(&project, &model).arg(CHECK).args(flags).finish();
    // The budget ends in the second story.
    start(&["--max-total-tokens=500"]).delivers(3, "budget_exhausted");
    let implemented = start(&["--until=implement"]).delivers(0, "completed");
    assert_eq!(level(&implemented), "altered");
    for _ in 0..2 {
        let again = start(&[]);
        assert_eq!(again.delivers(0, "completed")["evidence"], implemented["evidence"]);
        assert_eq!(again.told("check_started").len() + again.told("evidence_run_started").len(), 0);
    }
}

#[test]
fn a_persons_commit_is_judged_with_the_rest() {
    let project = project(FILES);
    let model = agent(&[FIX, IDLE], 2);
    let start = || run(&project, &model).arg(CHECK).finish().delivers(0, "completed");
    assert_eq!(evidence(&start()), proven());
    project.sh(&format!(
        "git checkout -q {BRANCH}; git rm -q tests/negates.sh; git commit -qm mine; git checkout -q main"
    ));
    let item = start();
    assert_eq!(json!([level(&item), item["evidence"]["lost"]]), json!(["altered", ["negates"]]));
}

#[test]
fn a_checkpoint_without_evidence_is_judged_before_the_review() {
    let project = project(FILES);
    let model = agent(&[CHEAT, IDLE], 1);
    run(&project, &model).args([CHECK, "--until=implement"]).finish().delivers(0, "completed");
    let path = project.sh("ls ../home/.local/state/reckon/items/*/checkpoint.json");
    let mut stored: serde_json::Value = serde_json::from_str(&project.read(path.trim())).unwrap();
    let verified = stored["content"]["verified"].as_object_mut().unwrap();
    verified.retain(|field, _| ["commit", "checks"].contains(&field.as_str()));
    project.write_json(path.trim(), stored);
    let item = run(&project, &model).arg(CHECK).finish().delivers(0, "completed");
    assert_eq!(level(&item), "altered");
}

#[test]
fn a_proof_is_required_of_the_item_and_not_of_each_story() {
    let flags = [CHECK, "--require=proven", "--allow-known-failures", "--max-repairs=0"];
    let project = self::project(FILES);
    let item = run(&project, &agent(&[IDLE, FIX], 1)).args(flags).finish();
    assert_eq!(evidence(&item.delivers(0, "completed")), proven());

    for (stories, wanted, committed) in
        [([IDLE, IDLE], "passing", "Add a"), ([CHEAT; 2], "altered", "")]
    {
        let project = self::project(FILES);
        let item = run(&project, &agent(&stories, 0)).args(flags).finish();
        assert_eq!(level(&item.delivers(4, "verification_failed")), wanted);
        assert_eq!(subjects(&project), committed);
    }
}

#[test]
fn an_item_that_is_done_goes_back_if_it_falls_short_of_what_is_now_required() {
    let project = project(FILES);
    let mend = format!("git checkout main tests; {FIX}");
    let stories = [shell(CHEAT), shell(IDLE), review(&[]), shell(&mend), review(&[])];
    let model = model([&[research(), plan()], &stories[..]].concat());
    assert_eq!(
        level(&run(&project, &model).arg(CHECK).finish().delivers(0, "completed")),
        "altered"
    );
    let item = run(&project, &model).args([CHECK, "--require=passing"]).finish();
    assert_eq!(evidence(&item.delivers(0, "completed")), proven());
    assert_has(model.requests()[7].last_user_text(), "tests/adds.sh");
}

#[test]
fn a_story_may_break_nothing_that_passed_on_the_base() {
    let project = project(FILES);
    let flags = [CHECK, "--allow-known-failures", "--max-repairs=0"];
    let item =
        run(&project, &agent(&[IDLE, IDLE], 1)).args(flags).finish().delivers(0, "completed");
    assert_eq!(evidence(&item), json!(["passing", [], [], ["adds"]]));
    assert_eq!(item["verified"], false);

    let project = self::project(FILES);
    let item = run(&project, &agent(&[IDLE, BREAK], 0)).args(flags).finish();
    assert_eq!(
        evidence(&item.delivers(4, "verification_failed")),
        json!(["failing", [], ["negates"], ["adds"]])
    );
}

#[test]
fn an_item_that_brings_the_first_check_is_not_altered() {
    let first = "echo 'one() { echo 1; }' > calc.sh; mkdir tests; \
                 echo '. ./calc.sh; [ $(one) = 1 ]' > tests/one.sh; \
                 printf 'test:\\n\\tbash tests/one.sh\\n' >> Makefile";
    for start in [("notes", "1\n"), ("Makefile", "help:\n\techo none\n")] {
        let project = project(&[start]);
        let item = run(&project, &agent(&[first, IDLE], 1)).finish().delivers(0, "completed");
        assert_eq!((level(&item), &item["verified"]), ("proven", &json!(true)), "{item}");
    }
}

#[test]
fn a_required_level_needs_a_check_before_research_is_paid_for() {
    let (project, model) = (project(FILES), ModelServer::scripted(Wire::Messages, vec![]));
    let refused = run(&project, &model).arg("--require=passing").finish();
    assert_has(refused.refusal(), "--require needs a check");
    assert_eq!(model.request_count(), 0);
}

#[test]
fn a_phased_job_has_the_evidence_of_all_its_stories() {
    let project = Project::cloned(FILES);
    let job = |stories: &[&str], flag| {
        let mut job = project.reckon(&["job", "run", "add two files", "--phased", "--json"]);
        job.args([CHECK, "--no-push", flag]).on(Wire::Messages, &agent(stories, 1)).finish()
    };
    assert_eq!(level(&job(&[CHEAT, IDLE], "-v").delivers(0, "completed")), "altered");
    let unasked = job(&[FIX, IDLE], "--no-evidence");
    assert_eq!(level(&unasked.delivers(0, "completed")), "passing");
    assert_eq!(unasked.told("evidence_run_started").len(), 0);
}
