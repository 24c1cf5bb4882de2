//! The exit code, status and kind of error of each way in which a run can end.

use rustix::process::Signal;
use serde_json::json;

use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, bash, wait_until};

#[test]
fn a_run_that_completes_exits_0() {
    assert_eq!(Project::plain().calls(&[]).finish().exits(0).outcome()["status"], "completed");
}

#[test]
fn a_run_that_fails_exits_1() {
    let steps = json!([{ "text": "CANNOT COMPLETE: it is too hard" }]);
    Project::plain().script(steps).finish().fails(1, "failed", "gave_up");
}

#[test]
fn a_run_that_cannot_start_exits_2() {
    let project = Project::plain();
    project.write("broken.json", "{");
    let cases = [
        ("--no-such-flag", "usage"),
        ("--config=broken.json", "config"),
        ("--provider=anthropic", "no_key"),
    ];
    for (flag, kind) in cases {
        let refusal = project.reckon(&["run", "the task", "--json", flag]).finish().exits(2).json();
        assert_eq!(refusal["error"]["kind"], kind);
        assert_eq!(refusal["exit_code"], 2);
    }
}

#[test]
fn a_run_that_reaches_a_limit_exits_3() {
    let cases = [
        ("--max-iterations=1", "max_iterations", "max_iterations"),
        ("--max-total-tokens=20000", "budget_exhausted", "budget"),
        ("--max-iterations=50", "stuck", "stuck"),
    ];
    for (flag, status, kind) in cases {
        let model = ModelServer::with(Wire::Messages, |_| {
            Reply::call("Bash", json!({ "command": "false" })).usage(30_000, 0, 10)
        });
        Project::plain().run_on(Wire::Messages, &model).arg(flag).finish().fails(3, status, kind);
    }
}

#[test]
fn a_run_whose_check_fails_exits_4() {
    let run = Project::plain().calls(&[]).args(["--verify=false", "--max-repairs=0"]).finish();
    run.fails(4, "verification_failed", "verification");
}

#[test]
fn a_run_past_its_deadline_exits_124() {
    let run = Project::plain().calls(&[bash("sleep 100")]).arg("--timeout=1").finish();
    run.fails(124, "timed_out", "timeout");
}

#[test]
fn a_run_that_gets_a_signal_exits_130_or_143() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let project = Project::plain();
        let running = project.calls(&[bash("touch started; sleep 100")]).start();
        wait_until("the command runs", || project.has("started"));
        running.signal(signal);
        running.finish().fails(code, "cancelled", "cancelled");
    }
}
