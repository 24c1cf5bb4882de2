//! How often the checks are run, and for how long.

use serde_json::json;

use super::*;
use crate::support::{CommandExt, assert_has};

#[test]
fn extra_runs_are_made_only_when_they_can_tell_something() {
    let with_test = format!("{FIX}; echo '[ $(add 0 1) = 1 ]' > tests/zero.sh");
    type Words<'a> = &'a [&'a str];
    let cases: [(Words, Words, Words, &str); 8] = [
        (&[FIX], &[], &[], "passing"),
        (&[FIX], &["--require=passing"], &[], "passing"),
        (&[FIX], &["--require=proven"], &["start", "start", "current"], "proven"),
        (
            &[IDLE, BREAK, "git checkout calc.sh; sed -i 's/ - / + /' calc.sh"],
            &[],
            &["start"],
            "proven",
        ),
        (&["true", FIX], &[], &[], "proven"),
        (&[&with_test], &[], &["starting_tests", "starting_code", "starting_code"], "proven"),
        (&[CHEAT], &["--no-evidence"], &[], "passing"),
        // The first round had these files but for the cheat.
        (&[IDLE, CHEAT], &["--no-evidence"], &[], "altered"),
    ];
    for (commands, flags, wanted, level) in cases {
        let project = project();
        let run = rounds(&project, commands).args(flags).finish();
        assert_eq!(extra_runs(run.exits(0)), wanted, "{commands:?} {flags:?}");
        assert_eq!(evidence(&run)[0], level, "{commands:?} {flags:?}");
        assert_eq!(project.read("../tmp/runs").lines().count(), commands.len() + wanted.len());
        assert_eq!(run.events("check_finished").len(), commands.len());
    }
}

#[test]
fn an_extra_run_that_runs_out_of_time_only_adds_a_reason_unless_it_was_asked_for() {
    let change = "echo true > tests/hangs.sh";
    let start = || {
        let project = project();
        project.sh(&format!("{FIX}; echo 'sleep 600' > tests/hangs.sh"));
        project
    };
    let projects = [start(), start()];
    let plain = rounds(&projects[0], &[change]).arg("--timeout=20s").start();
    let asked =
        rounds(&projects[1], &[change]).args(["--timeout=20s", "--require=passing"]).start();

    let plain = plain.finish();
    assert_eq!(evidence(plain.exits(0)), json!(["passing", [], [], []]));
    assert_has(reasons(&plain), "ran out of time");
    assert_eq!(plain.events("evidence_run_finished")[0]["passed"], json!(null));
    let asked = asked.finish();
    asked.fails(124, "timed_out", "timeout");
    assert_has(reasons(&asked), "stopped before more could be found out");
}
