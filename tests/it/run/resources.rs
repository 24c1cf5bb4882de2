//! Limits on memory, processes and disk. Each command that passes one would also end by itself.

use std::os::unix::process::CommandExt as _;
use std::process::Command;

use reckon::{AgentConfig, FailureKind, ProcessConfig, Run};
use rustix::process::{Pid, Resource, Rlimit};
use serde_json::{Value, json};

use crate::support::file_tools::write;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::tasks::error_of;
use crate::support::{
    CommandExt, Project, assert_has, assert_lacks, bash, call, fixture, is_alive, wait_until,
};

/// Holds 40 MB until it is killed.
const HOG: &str = "{ head -c 40000000 /dev/zero; sleep 60; } | tail -c 40000000 > /dev/null";
const SWARM: &str = "for i in $(seq 30); do sleep 60 & done; wait";
/// No one file is too large.
const LITTER: &str = "for i in 1 2 3 4 5; do head -c 1000000 /dev/urandom > junk$i; done";
const NOBODY: u32 = 65534;

/// As an ordinary user, even if the tests run as root.
fn unprivileged(project: &Project, template: &Command) -> Command {
    let binary = env!("CARGO_BIN_EXE_reckon");
    project.sh(&format!("ln '{binary}' ../reckon 2>/dev/null || cp '{binary}' ../reckon"));
    let mut command = project.command(project.path("../reckon"));
    command.args(template.get_args());
    if rustix::process::geteuid().is_root() {
        project.sh(&format!("chmod 755 ..; chown -hR {NOBODY}:{NOBODY} ../*/"));
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn plain_agent(script: &str) -> Value {
    json!({ "kind": "process", "command": "bash", "args": ["-c", script] })
}

#[test]
fn a_command_that_passes_a_limit_is_killed_and_the_rest_go_on() {
    for (flag, limit, command, said) in [
        ("--max-memory", "30M", HOG, "of memory, past its limit of 30 MiB, so `tail` was killed"),
        ("--max-processes", "12", SWARM, "processes, past its limit of 12, so `"),
    ] {
        let project = Project::plain();
        let calls = [
            bash("sleep 60 & echo $! > pid"),
            bash(command),
            bash("kill -0 $(cat pid) && echo on"),
        ];
        let run = unprivileged(&project, &project.calls(&calls)).args([flag, limit]).finish();
        let outputs = run.outputs();
        assert_has(&outputs[1], "[killed by signal 9]");
        assert_has(&outputs[1], said);
        assert_eq!(outputs[2], "on\n");
        assert_has(run.warnings(), said);
        assert_has(run.warnings(), flag);
    }
}

#[test]
fn what_is_shared_or_was_there_before_does_not_count() {
    let project = Project::plain();
    project.sh("head -c 5000000 /dev/urandom > old");
    let shared = "big=$(head -c 5000000 /dev/zero | tr '\\0' x)
        for i in $(seq 20); do { sleep .5; true; } & done; wait";
    let calls =
        [bash(shared), bash("echo more >> old; ln old link; truncate -s 4M hole; sleep .3")];
    let run = project.calls(&calls).args(["--max-memory=60", "--max-disk=2"]).finish();
    assert_eq!(run.outputs(), ["(no output)"; 2]);
    assert_lacks(run.warnings(), "limit");
}

#[test]
fn a_run_that_keeps_passing_a_limit_ends() {
    let project = Project::plain();
    // Each is in a process group of its own, so the loop outlives them.
    let command = "mkfifo idle; set -m; for i in {1..600}; do sleep 60 & read -t .1 <> idle; done";
    let run = project.calls(&[bash(command)]).arg("--max-processes=6").finish();
    let message = run.fails(3, "budget_exhausted", "resource_limit");
    assert_has(message, "10 times; to go on, resume with a higher --max-processes");
}

#[test]
fn passing_the_disk_limit_ends_the_run_and_a_resumed_model_knows_why() {
    for command in [
        format!("{LITTER}; sleep 60"),
        format!("cd $TMPDIR; {LITTER}; sleep 60"),
        "head -c 50000000 /dev/urandom > junk1".to_owned(),
    ] {
        let project = Project::plain();
        let replies = vec![Reply::call("Bash", json!({ "command": command })), Reply::text("Ok.")];
        let server = ModelServer::scripted(Wire::Messages, replies);
        let run = project.run_on(Wire::Messages, &server).arg("--max-disk=3").finish();
        assert_has(
            run.fails(3, "budget_exhausted", "resource_limit"),
            "past its limit of 3 MiB, and was stopped; to go on, resume with a higher --max-disk",
        );
        assert!(project.path("junk1").metadata().map_or(0, |file| file.len()) < 5 << 20);
        assert_eq!(server.request_count(), 1);

        project.reckon(&["resume", "--last"]).on(Wire::Messages, &server).finish().exits(0);
        let request = server.requests().remove(1);
        assert_has(&request.system, "may together grow by 3 MiB");
        assert_has(request.results()[0], "of disk, past its limit of 3 MiB");
    }
}

#[test]
fn a_run_that_ends_past_its_disk_limit_is_not_verified() {
    let project = Project::plain();
    let calls = [write("big", &"x".repeat(1_200_000))];
    let run = project.calls(&calls).args(["--max-disk=1", "--verify=true"]).finish();
    run.fails(3, "budget_exhausted", "resource_limit");
    assert_eq!(run.outcome()["verified"], false);
}

#[test]
fn a_check_that_is_killed_fails_with_the_reason() {
    let run = Project::plain()
        .reckon(&["verify", "--json", "--verify", HOG])
        .env("RECKON_MAX_MEMORY", "30m")
        .finish();
    run.fails(4, "verification_failed", "verification");
    assert_has(&run.texts("check_finished", "output")[0], "past its limit of 30 MiB");
}

#[test]
fn the_processes_of_an_mcp_server_count_too() {
    let project = Project::plain();
    let script = format!(
        "set -m; {{ {HOG}; }} < /dev/null & echo $! > pid; exec bash {}",
        fixture("mcp_server.sh").display()
    );
    let server = json!({ "command": "bash", "args": ["-c", script] });
    project.user_config(json!({ "mcpServers": { "s": server }, "limits": { "memoryMib": 30 } }));
    let wait = bash("while grep -qs 'State:.[RSD]' /proc/$(cat pid)/status; do sleep .05; done");
    let run = project.calls(&[wait]).finish();
    assert_has(&run.outputs()[0], "so `tail` was killed");
}

#[test]
fn an_agent_whose_own_program_is_killed_ends_the_run() {
    for (command, flag) in [(HOG, "--max-memory=30"), (SWARM, "--max-processes=12")] {
        let project = Project::plain();
        project.user_config(json!({ "agent": plain_agent(&format!("echo $$ > pid; {command}")) }));
        let run = project.reckon(&["run", "x", "--json", flag]).finish();
        let message = run.fails(3, "budget_exhausted", "resource_limit");
        assert_has(message, "so the agent's own program was killed");
        assert!(!is_alive(&project.read("pid")));
    }
}

#[test]
fn a_job_that_passes_a_limit_pushes_nothing() {
    let project = Project::cloned(&[("a", "a\n")]);
    let run = project.job(&[LITTER]).args(["--max-disk=3", "--verify=true"]).finish();
    let job = run.delivers(3, "budget_exhausted");
    assert_has(error_of(&job, "resource_limit"), "run the job again with a higher --max-disk");
    crate::jobs::assert_nothing_pushed(&project);
}

#[test]
fn a_jobs_set_up_is_held_to_the_limits() {
    let project = Project::cloned(&[("a", "a\n")]);
    project.user_config(json!({ "environments": { "big": { "setup": [LITTER] } } }));
    let run = project.job(&["true"]).args(["--max-disk=3", "--environment=big"]).finish();
    assert_has(error_of(&run.delivers(3, "budget_exhausted"), "resource_limit"), "3 MiB");
}

#[test]
fn an_item_stops_at_a_limit_and_a_later_start_goes_on() {
    use crate::items::{model, plan, project, research, review, run, shell, subjects};

    let project = project();
    let littering = vec![Reply::call("Bash", json!({ "command": format!("{LITTER}; sleep 60") }))];
    let stories = [shell("rm junk*; echo 1 > a"), shell("echo 2 > b"), review(&[])];
    let model = model([research(), plan(), littering].into_iter().chain(stories).collect());
    let stopped =
        run(&project, &model).arg("--max-disk=3").finish().delivers(3, "budget_exhausted");
    assert_has(error_of(&stopped, "resource_limit"), "with a higher --max-disk");
    assert_eq!(subjects(&project), "");

    run(&project, &model).arg("--max-disk=3").finish().delivers(0, "completed");
    assert_eq!(subjects(&project), "Add a,Add b");
}

#[cfg(feature = "server")]
#[test]
fn a_repository_cannot_raise_a_servers_limit() {
    use crate::support::service::Service;

    let project = Project::cloned(&[(".reckon/config.json", r#"{"limits":{"diskMib":1000}}"#)]);
    project.user_config(json!({
        "agent": plain_agent(r#"eval "$(cat)""#),
        "server": { "projects": { "web": { "limits": { "diskMib": 3 } } } },
    }));
    let service = Service::start(&project, &[]);
    let task = service.ends(&service.submit(&service.admin, LITTER), "budget_exhausted");
    assert_has(error_of(&task, "resource_limit"), "to go on, have limits.diskMib raised");
    service.ends(&service.submit(&service.admin, "true"), "no_changes");
}

#[test]
fn a_project_may_lower_the_users_limits_and_not_raise_them() {
    let project = Project::plain();
    project.user_config(json!({ "limits": { "memoryMib": 100, "processes": 9 } }));
    let plan =
        |args: &[&str]| project.reckon(&["run", "x", "--dry-run", "--json"]).args(args).finish();
    project.write_json(".reckon/config.json", json!({ "limits": { "memoryMib": 50 } }));
    let shown = plan(&["--max-disk", "1.5 GiB"]).exits(0).json();
    let limits = ["max_memory_mib", "max_processes", "max_disk_mib"].map(|key| &shown[key]);
    assert_eq!(json!(limits), json!([50, 9, 1536]));
    for size in ["0", "-1", "4K", "G", "nan", "1é"] {
        assert_has(plan(&[&format!("--max-memory={size}")]).refusal(), "is no size");
    }
    project.write_json(".reckon/config.json", json!({ "limits": { "processes": 10 } }));
    assert_has(plan(&[]).refusal(), "limits.processes");
}

#[tokio::test]
async fn the_library_sets_each_limit() {
    type Limit = fn(reckon::RunBuilder) -> reckon::RunBuilder;
    let cases: [(&str, Limit, &str); 3] = [
        (HOG, |run| run.max_memory(30 << 20), "RunBuilder::max_memory"),
        (SWARM, |run| run.max_processes(12), "RunBuilder::max_processes"),
        (LITTER, |run| run.max_disk(3_000_000), "RunBuilder::max_disk"),
    ];
    for (command, limit, method) in cases {
        let project = Project::plain();
        let agent: ProcessConfig = serde_json::from_value(plain_agent(command)).unwrap();
        let builder = Run::builder(AgentConfig::Process(agent), "x")
            .cwd(project.path(""))
            .environment(project.variables());
        let failure = limit(builder).start().await.unwrap().wait().await.error.unwrap();
        assert_eq!(failure.kind, FailureKind::ResourceLimit);
        assert_has(failure.message, method);
    }
}

/// Leaves a process of `unprivileged` no room for a further thread or child.
fn forbid_forks(project: &Project, pid: &str) {
    let pid = Pid::from_raw(pid.trim().parse().unwrap());
    let mut helper = project.command("true");
    if rustix::process::geteuid().is_root() {
        helper.uid(NOBODY).gid(NOBODY);
    }
    let limit = Rlimit { current: Some(1), maximum: Some(1) };
    let lower = move || Ok(rustix::process::prlimit(pid, Resource::Nproc, limit).map(drop)?);
    // SAFETY: makes one system call.
    unsafe { helper.pre_exec(lower) }.finish().exits(0);
}

#[test]
fn at_the_systems_limit_of_processes_nothing_crashes_and_the_cause_is_named() {
    let project = Project::plain();
    project.write("sub/a", "needle\n");
    let calls = [
        bash("echo $PPID > draft; mv draft spawner; until [ -e go ]; do sleep .02; done"),
        call("Grep", json!({ "pattern": "needle", "glob": "a" })),
        bash("true"),
    ];
    let running = unprivileged(&project, &project.calls(&calls)).arg("--verify=true").start();
    wait_until("the command runs", || project.has("spawner"));
    forbid_forks(&project, &project.read("spawner"));
    forbid_forks(&project, &running.child.id().to_string());
    project.write("go", "");

    let run = running.finish();
    let cause = "is at its limit of processes";
    let message = run.fails(4, "verification_failed", "verification");
    assert_has(&message, cause);
    assert_lacks(&message, "--verify");
    assert_lacks(&run.stderr, "panicked");
    let outputs = run.texts("tool_finished", "output");
    assert_eq!(outputs[1], "sub/a:1:needle\n");
    assert_has(&outputs[2], cause);
}

#[test]
fn a_start_at_the_systems_limit_of_processes_is_refused_with_the_cause() {
    let project = Project::plain();
    let mut command = unprivileged(&project, &project.calls(&[]));
    let limit = Rlimit { current: Some(1), maximum: Some(1) };
    // SAFETY: makes one system call.
    unsafe { command.pre_exec(move || Ok(rustix::process::setrlimit(Resource::Nproc, limit)?)) };
    assert_has(command.finish().refusal(), "is at its limit of processes");
}
