//! Signals and the deadline.

use rustix::process::Signal;
use serde_json::json;

use crate::support::model_server::{Fault, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, bash, is_alive, wait_until};

/// Leaves processes that ignore SIGTERM, one of them orphaned and in a session of its own.
const STUBBORN: &str = "trap '' TERM INT HUP; (setsid bash -c 'echo $$ > escaped; sleep 600' &); sleep 600 & echo $$ $! > pids
    until [ -s escaped ]; do sleep 0.01; done; touch ready; wait";

fn survivors(project: &Project) -> usize {
    project.sh("cat pids escaped").split_whitespace().filter(|pid| is_alive(pid)).count()
}

#[test]
fn a_signal_ends_all_children_and_then_the_run() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 143)] {
        let project = Project::git(&[]);
        let running = project
            .script(
                json!([{ "calls": [bash(STUBBORN), bash("touch second")] }, { "text": "Done." }]),
            )
            .start();
        wait_until("the command runs", || project.has("ready"));
        running.signal_group(signal);
        let run = running.finish();
        run.fails(code, "cancelled", "cancelled");
        assert_eq!(survivors(&project), 0);
        assert_has(&run.texts("tool_finished", "output")[0], "interrupted");
        assert_has(
            &project.reckon(&["resume", "--last", "--json"]).finish().outputs()[0],
            "was not run",
        );
        assert!(!project.has("second"));
    }
}

#[test]
fn a_stopped_command_gets_one_sigterm() {
    let counts =
        "trap 'echo TERM >> signals' TERM; touch ready; while :; do sleep 0.01 & wait; done";
    for is_check in [false, true] {
        let project = Project::plain();
        let running = if is_check {
            project.calls(&[]).args(["--verify", counts]).start()
        } else {
            project.calls(&[bash(counts)]).start()
        };
        wait_until("the command runs", || project.has("ready"));
        running.signal(Signal::TERM);
        running.finish().fails(143, "cancelled", "cancelled");
        assert_eq!(project.read("signals"), "TERM\n");
    }
}

#[test]
fn nothing_survives_sigkill() {
    for (whole_group, sandbox) in [(false, "workspace"), (true, "workspace"), (true, "off")] {
        let project = Project::plain();
        let running = project.calls(&[bash(STUBBORN)]).args(["--sandbox", sandbox]).start();
        wait_until("the command runs", || project.has("ready"));
        if whole_group {
            running.signal_group(Signal::KILL)
        } else {
            running.signal(Signal::KILL)
        }
        running.finish().exits(-9);
        wait_until("every process and temp folder is gone", || {
            survivors(&project) == 0 && project.sh("ls ../tmp").is_empty()
        });
    }
}

#[test]
fn a_signal_stops_a_model_call() {
    let server = ModelServer::scripted(Wire::Messages, vec![Reply::fault(Fault::PingsOnly)]);
    let project = Project::plain();
    let running = project.run_on(Wire::Messages, &server).start();
    wait_until("the model is called", || server.request_count() == 1);
    running.signal(Signal::TERM);
    running.finish().fails(143, "cancelled", "cancelled");
}

#[test]
fn a_signal_while_servers_start_still_gives_both_events() {
    let project = Project::plain();
    project.user_config(json!({ "mcpServers": { "slow": { "command": "bash", "args": ["-c", "echo $$ > pid; touch ready; sleep 600"] } } }));
    let running = project.calls(&[]).start();
    wait_until("the server is starting", || project.has("ready"));
    running.signal(Signal::INT);
    running.finish().fails(130, "cancelled", "cancelled");
    assert!(!is_alive(&project.read("pid")));
}

#[test]
fn the_deadline_covers_commands_checks_and_model_calls() {
    let project = Project::plain();
    project.calls(&[bash("sleep 600")]).args(["--timeout", "1"]).finish().fails(
        124,
        "timed_out",
        "timeout",
    );
    project.calls(&[]).args(["--timeout", "1s", "--verify", "sleep 600"]).finish().fails(
        124,
        "timed_out",
        "timeout",
    );
    let server = ModelServer::scripted(Wire::Messages, vec![Reply::fault(Fault::PingsOnly)]);
    project.run_on(Wire::Messages, &server).env("RECKON_TIMEOUT", "1").finish().fails(
        124,
        "timed_out",
        "timeout",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_leaves_no_process_for_another_to_reap() {
    use std::os::unix::process::CommandExt as _;

    let project = Project::git(&[("a", "1")]);
    let run = project.calls(&[bash("echo 2 > a")]);
    // `sleep` adopts the orphans and reaps none, like the PID 1 of many containers.
    let script = r#"("$@" > ../outside/events; echo $? $$ > ../outside/end) & exec sleep 600"#;
    let mut command = project.command("sh");
    command.args(["-c", script, "sh"]).arg(run.get_program()).args(run.get_args());
    let adopt = || Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?);
    // SAFETY: the closure only makes system calls.
    let init = unsafe { command.pre_exec(adopt) }.start();
    wait_until("the run has ended", || {
        project.has("../outside/end") && project.read("../outside/end").ends_with('\n')
    });
    let end = project.read("../outside/end");
    let (code, pid) = end.trim().split_once(' ').unwrap();
    let children = project.sh(&format!("grep -hs ') . {pid} ' /proc/[0-9]*/stat || true"));
    init.signal(Signal::KILL);
    init.finish();
    assert_eq!(code, "0");
    assert_eq!(project.read("a"), "2\n");
    // The one is the subshell that started reckon.
    assert_eq!(children.lines().count(), 1, "{children}");
}
