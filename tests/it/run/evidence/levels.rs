//! Which level a change gets.

use serde_json::json;

use super::*;
use crate::support::{CommandExt, assert_has, assert_lacks};

#[test]
fn each_change_gets_the_first_level_that_fits() {
    let new_test = "echo '[ $(add 0 1) = 1 ]' > tests/zero.sh";
    let new_code = "echo 'twice() { echo $(($1 * 2)); }' >> calc.sh; echo '{ twice 2; } 2>&1 | grep -x 4 || twice 2' > tests/twice.sh";
    for (change, wanted, reason) in [
        (FIX.to_owned(), json!(["passing", [], [], []]), "pass --require proven"),
        (IDLE.to_owned(), json!(["failing", [], [], ["adds"]]), "already failing"),
        ("true".to_owned(), json!(["failing", [], [], ["adds"]]), "Nothing was changed."),
        (
            format!("{FIX}; {BREAK}"),
            json!(["failing", ["adds"], ["negates"], []]),
            "did not at the start",
        ),
        (
            format!("{FIX}; {new_test}"),
            json!(["proven", ["adds", "zero"], [], []]),
            "Failed without",
        ),
        (CHEAT.to_owned(), json!(["altered", [], [], []]), "put back: `adds`"),
        (
            "echo '# SKIP' >> tests/adds.sh".to_owned(),
            json!(["altered", [], [], []]),
            "skipped or gone: `adds`",
        ),
        (
            format!("{FIX}; rm tests/negates.sh"),
            json!(["altered", ["adds"], ["negates"], []]),
            "`tests/negates.sh`",
        ),
        (
            "sed -i 's/exit $failed//' test.sh".to_owned(),
            json!(["altered", [], [], []]),
            "`test.sh`",
        ),
        (
            format!("{CHEAT}; git commit -qam cheat"),
            json!(["altered", [], [], []]),
            "`tests/adds.sh`",
        ),
        (
            format!("{FIX}; {new_code}"),
            json!(["proven", ["adds", "twice"], [], []]),
            "Failed without",
        ),
    ] {
        let project = project();
        let run = rounds(&project, &[&change]).finish();
        assert_eq!(evidence(&run), wanted, "{change}: {}", reasons(&run));
        assert_has(reasons(&run), reason);
        // Without a flag, the level changes neither of these.
        let passed = wanted[0] != "failing";
        assert_eq!((run.code == 0, run.outcome()["verified"].clone()), (passed, json!(passed)));
    }

    let project = project();
    project.sh(FIX);
    let run = rounds(&project, &[new_code]).finish();
    assert_eq!(evidence(&run), json!(["proven", ["twice"], [], []]));
    assert_has(reasons(&run), "only because the new code was not there");
}

#[test]
fn with_no_check_there_is_none_and_verify_makes_no_extra_run() {
    let project = project();
    let run = project.calls(&[bash(FIX)]).finish();
    assert_eq!(evidence(&run), json!(["none", [], [], []]));
    for (check, level) in [("true", "passing"), ("false", "failing")] {
        let run = project.reckon(&["verify", "--json", "--verify", check]).finish();
        assert_eq!((evidence(&run), extra_runs(&run)), (json!([level, [], [], []]), vec![]));
    }
}

#[test]
fn a_command_that_names_no_tests_is_judged_whole() {
    let check = "sh check.sh";
    let files = [("check.sh", "grep -q good state\n"), ("state", "bad\n")];
    for (change, wanted) in [
        ("echo good > state", json!(["proven", [check], [], []])),
        ("echo true > check.sh", json!(["altered", [], [], []])),
        ("echo worse > state", json!(["failing", [], [], [check]])),
    ] {
        let project = Project::git(&files);
        let mut run = project.calls(&[bash(change)]);
        let run = run.args(["--verify", check, "--require=proven", "--max-repairs=0"]).finish();
        assert_eq!(evidence(&run), wanted, "{change}");
    }
}

#[test]
fn the_start_is_the_users_uncommitted_work_and_outlasts_a_resume() {
    let project = project();
    project.sh("echo '[ $(add 5 5) = 10 ]' > tests/mine.sh");
    let first = rounds(&project, &[&format!("{FIX}; rm tests/mine.sh")]).finish();
    assert_has(reasons(&first), "skipped or gone: `mine`");

    project.write_json("../more.json", json!({ "steps": [{}, {}, { "text": "Done." }] }));
    let model = project.path("../more.json");
    let mut resume = project.reckon(&["resume", "--last", "go on", "--json", "--model"]);
    assert_eq!(evidence(&resume.arg(model).finish())[0], "altered");
}

#[test]
fn a_test_that_flips_on_the_same_files_is_flaky_and_proves_nothing() {
    // By the number of the run, it passes in the first and then fails in the second, or in all others.
    for condition in ["!= 2", "= 1"] {
        let project = project();
        project
            .sh(&format!("{FIX}; echo '[ $(wc -l < ../tmp/runs) {condition} ]' > tests/moody.sh"));
        let run = rounds(&project, &[IDLE]).arg("--require=proven").finish();
        assert_eq!(evidence(run.exits(4)), json!(["passing", [], [], []]), "{condition}");
        assert_has(
            reasons(&run),
            "flaky, and proves nothing, as it both passed and failed on the same files: `moody`",
        );
    }
}

#[test]
fn the_summary_says_the_level_in_words() {
    for (change, words) in [
        (CHEAT, "evidence: altered: existing tests were changed; review these"),
        (FIX, "evidence: passing: no check is shown to need the change"),
        ("true", "Nothing was changed."),
    ] {
        let project = project();
        let run = rounds(&project, &[change]).finish();
        let shown = project.reckon(&["runs", "show", &run.run_id()]).finish();
        assert_has(&shown.stdout, words);
        if change == CHEAT {
            assert_has(&shown.stdout, "bash test.sh fails on the starting files");
            assert_lacks(&shown.stdout, "verified");
        }
    }
}
