//! `--require`, `--allow-test-changes`, `--allow-known-failures` and `--no-evidence`.

use serde_json::json;

use super::*;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, assert_has, assert_lacks};

#[test]
fn a_level_below_the_required_one_is_repaired_or_is_exit_4() {
    let project = project();
    let run = rounds(&project, &[CHEAT, IDLE]).arg("--require=passing").finish();
    let message = run.fails(4, "verification_failed", "verification");
    assert_eq!(
        message,
        "the evidence is `altered`, and --require asks for `passing`, after 1 repair"
    );
    assert_eq!(run.outcome()["verified"], false);
    let request = repair_requests(&project, &run).remove(0);
    for part in ["put back: `adds`", "You changed `tests/adds.sh`", "CANNOT COMPLETE:"] {
        assert_has(&request, part);
    }

    let project = super::project();
    project.write_json(".reckon/config.json", json!({ "verify": { "require": "proven" } }));
    let run = rounds(&project, &[CHEAT, &format!("git checkout tests; {FIX}")]).finish();
    assert_eq!(evidence(run.exits(0)), json!(["proven", ["adds"], [], []]));

    let run = rounds(&project, &[IDLE, IDLE]).finish();
    assert_eq!(evidence(run.exits(4))[0], "passing");
    assert_has(&repair_requests(&project, &run)[0], "Add a test that fails without your change");
}

#[test]
fn what_cannot_be_kept_is_exit_2() {
    let project = project();
    for (flags, part) in [
        (&["--require=passing"][..], "needs a check"),
        (&["--require=proven", "--verify=auto"], "needs a check"),
        (&["--require=proven", "--verify=true", "--no-evidence"], "leave one out"),
        (&["--allow-known-failures", "--verify=true", "--no-evidence"], "leave one out"),
        (&["--require=altered", "--verify=true"], "passing, proven"),
        (&["--allow-test-changes=../a/b", "--verify=true"], "outside"),
    ] {
        assert_has(project.calls(&[]).args(flags).finish().refusal(), part);
    }
}

#[test]
fn the_agent_is_told_at_the_start() {
    let system_prompt = |flags: &[&str]| {
        let server = ModelServer::with(Wire::Messages, |_| Reply::text("Done."));
        project()
            .run_on(Wire::Messages, &server)
            .args(["--verify=true", "--max-repairs=0"])
            .args(flags)
            .finish();
        server.requests().remove(0).system
    };
    assert_lacks(system_prompt(&[]), "at the start");
    let told = system_prompt(&[
        "--require=proven",
        "--allow-test-changes=tests/a*",
        "--allow-known-failures",
    ]);
    for part in ["must fail without your change", "`tests/a*`", "may go on failing"] {
        assert_has(&told, part);
    }
}

#[test]
fn allowed_tests_may_change_and_no_others() {
    let rename =
        "sed -i s/negate/minus/g calc.sh tests/negates.sh; mv tests/negates.sh tests/minus.sh";
    let allow = ["--allow-test-changes=tests/negates.sh", "--allow-test-changes=minus.sh"];
    for (change, flags, level) in [
        (format!("{FIX}; {rename}"), &[][..], "altered"),
        (format!("{FIX}; {rename}"), &allow, "proven"),
        (format!("{CHEAT}; {rename}"), &allow, "altered"),
        (format!("rm tests/adds.sh; {rename}"), &allow, "altered"),
        (CHEAT.to_owned(), &["--allow-test-changes=tests"], "passing"),
    ] {
        let run = rounds(&project(), &[&change]).args(flags).finish();
        assert_eq!(evidence(&run)[0], level, "{change}: {}", reasons(&run));
    }
}

#[test]
fn known_failures_cost_no_repair_but_a_new_one_counts() {
    let new_code = "echo 'one() { echo 1; }' >> calc.sh; echo '[ $(one) = 1 ]' > tests/one.sh";
    for (change, code, wanted) in [
        (IDLE, 0, json!(["passing", [], [], ["adds"]])),
        (new_code, 0, json!(["proven", ["one"], [], ["adds"]])),
        (BREAK, 4, json!(["failing", [], ["negates"], ["adds"]])),
        ("echo 'echo no; false' > tests/new.sh", 4, json!(["failing", [], [], ["adds"]])),
        ("rm tests/negates.sh", 0, json!(["altered", [], ["negates"], ["adds"]])),
    ] {
        let project = project();
        let run = rounds(&project, &[change, "true"]).arg("--allow-known-failures").finish();
        assert_eq!(evidence(run.exits(code)), wanted, "{change}");
        assert_eq!(run.outcome()["verified"], false);
        let requests = repair_requests(&project, &run);
        assert_eq!(requests.len(), usize::from(code == 4), "{change}");
        assert_lacks(requests.concat(), "adds");
    }
}

#[test]
fn a_new_failure_counts_in_a_command_that_is_judged_whole() {
    let check = "for name in a b; do grep -q good $name || { echo \"FAIL: $name\"; bad=1; }; done; exit ${bad:-0}";
    for (change, code) in [("echo worse > a", 0), ("echo bad > b", 4)] {
        let project = Project::git(&[("a", "bad"), ("b", "good")]);
        let mut run = project.calls(&[bash(change)]);
        run.args(["--verify", check, "--allow-known-failures", "--max-repairs=0"])
            .finish()
            .exits(code);
    }
}

#[test]
fn tests_of_one_name_that_swap_results_are_a_new_failure() {
    for (now, code) in [("not ok\\nok", 0), ("ok\\nnot ok", 4), ("ok\\nok\\nnot ok", 0)] {
        let project = Project::git(&[("results", "not ok\nok\n")]);
        let check = r##"awk '{ print $0, NR, "- works" } /not/ { print "# wrong" } END { print "1.." NR; exit 1 }' results"##;
        let mut run = project.calls(&[bash(&format!("printf '{now}\\n' > results"))]);
        run.args(["--verify", &format!("echo 'TAP version 13'; {check}")]);
        let run = run.args(["--allow-known-failures", "--max-repairs=0"]).finish();
        let evidence = &run.exits(code).outcome()["evidence"];
        let lists = json!([evidence["lost"], evidence["already_failing"]]);
        assert_eq!(lists, if code == 4 { json!([["works"], []]) } else { json!([[], ["works"]]) });
    }
}
