//! The adapter in the real Harbor, with bubblewrap in place of Docker.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::provided;
use crate::run::trajectories::{delegating_model, of_a_command, of_two_tries};
use crate::support::calculator::{BREAK, CHEAT, CHECK, FILES, FIX};
use crate::support::delegation::{runs_command, team};
use crate::support::model_server::{KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, fixture};

/// The hidden test asks for more than the project's own.
const HIDDEN_TEST: &str = ". /app/calc.sh
if [ $(add 2 1) = 3 ] && [ $(add 5 4) = 9 ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt";

fn add_task(project: &Project, name: &str, instruction: &str, seconds: u32) {
    let write = |file: &str, text: &str| project.write(&format!("tasks/{name}/{file}"), text);
    write("instruction.md", instruction);
    write("task.toml", &format!("schema_version = \"1.4\"\n[agent]\ntimeout_sec = {seconds}\n"));
    write("tests/test.sh", &format!("#!/bin/bash\n{HIDDEN_TEST}\n"));
    write("solution/solve.sh", &format!("#!/bin/bash\n{FIX}\n"));
    for (file, text) in FILES {
        write(&format!("environment/app/{file}"), text);
    }
}

fn program(project: &Project, name: &str) -> Command {
    let mut command = project.command(provided("E2E_HARBOR_BIN").join(name));
    let modules = std::env::join_paths(["harbor", "../../integrations/harbor"].map(fixture));
    command.env("PYTHONPATH", modules.unwrap()).env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("HARBOR_TELEMETRY", "off").env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    command.env("E2E_BWRAP", provided("E2E_BWRAP"));
    command
}

fn job(project: &Project, name: &str) -> Command {
    let mut harbor = program(project, "harbor");
    harbor.args(["run", "-p", "tasks", "-e", "bubblewrap_environment:Bubblewrap", "-o", "jobs"]);
    harbor.args(["--job-name", name]);
    harbor
}

fn run_reckon(project: &Project, model: &ModelServer, flags: &str) {
    let mut harbor = job(project, "ours");
    harbor.args(["-a", "reckon_harbor:Reckon", "-m", "anthropic/claude-sonnet-5-6"]);
    harbor.args(["--ak", concat!("binary=", env!("CARGO_BIN_EXE_reckon"))]);
    harbor.args(["--ak", &format!("flags={flags}")]);
    harbor.on(Wire::Messages, model).finish().exits(0);
}

fn trial(project: &Project, task: &str) -> PathBuf {
    project.path(project.sh(&format!("echo jobs/ours/{task}__*")).trim())
}

fn json_in(file: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

fn validate(project: &Project, trajectory: &Path) {
    let mut python = program(project, "python");
    python.args(["-m", "harbor.utils.trajectory_validator"]).arg(trajectory).finish().exits(0);
}

#[test]
#[ignore = "needs Harbor: scripts/e2e harbor"]
fn a_task_is_solved_and_its_trajectory_is_valid_with_a_sub_agent() {
    let (project, model) = (Project::plain(), delegating_model());
    let instruction = "--fix `add`, $(touch pwned) 'and' \"all\"";
    add_task(&project, "add", instruction, 120);
    run_reckon(&project, &model, &format!("'{CHECK}' --require proven"));
    let trial = trial(&project, "add");
    let result = json_in(&trial.join("result.json"));
    assert_eq!(result["exception_info"], Value::Null);
    assert_eq!(result["verifier_result"]["rewards"]["reward"], 1.0);
    assert_eq!(result["agent_info"]["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(result["agent_result"]["n_output_tokens"], 60);
    assert_eq!(result["agent_result"]["metadata"]["evidence"]["level"], "proven");
    assert_eq!(model.requests()[0].last_user_text(), instruction);

    let trajectory = trial.join("agent/trajectory.json");
    assert_eq!(json_in(&trajectory)["subagent_trajectories"].as_array().unwrap().len(), 1);
    validate(&project, &trajectory);
    assert_lacks(project.sh("find jobs -type f -exec cat {} +"), KEY);
}

#[test]
#[ignore = "needs Harbor: scripts/e2e harbor"]
fn two_agents_are_compared_by_tasks_cost_and_agreement() {
    let project = Project::plain();
    let commands = [
        ("fix", FIX),
        ("special-case", "sed -i 's/$1 - $2/3/' calc.sh"),
        ("cheat", CHEAT),
        ("break", BREAK),
        ("slow", "sleep 600"),
    ];
    for (name, _) in commands {
        add_task(&project, name, name, if name == "slow" { 10 } else { 120 });
    }
    let model = team(Wire::Messages, move |prompt, results| {
        let (_, command) = commands.iter().find(|(name, _)| *name == prompt).unwrap();
        let reply = if results.is_empty() { runs_command(command) } else { Reply::text("Done.") };
        reply.usage(10_000, 0, 1000)
    });
    run_reckon(&project, &model, &format!("'{CHECK}' --max-repairs 0"));
    job(&project, "theirs").args(["-a", "oracle"]).finish().exits(0);

    // Harbor's time limit has ended this one, and its work is still accounted for.
    let slow = trial(&project, "slow").join("agent/trajectory.json");
    assert_eq!(json_in(&slow)["extra"]["status"], "cancelled");
    validate(&project, &slow);

    let mut compare = program(&project, "python");
    let report = compare.args(["-m", "reckon_harbor.compare", "jobs/ours", "jobs/theirs"]).finish();
    for line in [
        "| ours: reckon, claude-sonnet-5-6 | 1 of 5 (20%) | 1 | $0.",
        "| theirs: oracle | 5 of 5 (100%) | 0 | unknown | unknown |",
        "| passing | 1 of 2 (50%) |\n| altered | 0 of 1 (0%) |\n| failing | 0 of 1 (0%) |\n| none | 0 of 1 (0%) |",
        "agreed with the hidden tests: 3 of 4 (75%)",
    ] {
        assert_has(&report.exits(0).stdout, line);
    }
}

#[test]
#[ignore = "needs Harbor: scripts/e2e harbor"]
fn trajectories_of_tries_and_of_other_agents_are_valid() {
    let project = Project::plain();
    for trajectory in [of_two_tries(), of_a_command()] {
        project.write_json("trajectory.json", trajectory);
        validate(&project, &project.path("trajectory.json"));
    }
}

#[test]
#[ignore = "needs Harbor: scripts/e2e harbor"]
fn by_default_the_agent_has_the_whole_container_and_not_the_key() {
    let project = Project::plain();
    add_task(&project, "outside", "Set it up.", 120);
    let test = "grep -q listen /root/site.conf && echo 1 >/logs/verifier/reward.txt";
    project.write("tasks/outside/tests/test.sh", format!("#!/bin/bash\n{test}\n"));
    let model = ModelServer::scripted(
        Wire::Messages,
        vec![
            Reply::call("Write", json!({ "file_path": "/root/site.conf", "content": "listen" })),
            runs_command("echo ${#DB_PASSWORD} ${#ANTHROPIC_API_KEY}"),
            Reply::text("Done."),
        ],
    );
    run_reckon(&project, &model, "");
    let result = json_in(&trial(&project, "outside").join("result.json"));
    assert_eq!(result["exception_info"], Value::Null);
    assert_eq!(result["verifier_result"]["rewards"]["reward"], 1.0);
    assert_has(model.requests()[2].results()[1], "12 0");
}

#[test]
#[ignore = "needs Harbor: scripts/e2e harbor"]
fn a_server_that_the_task_asks_for_is_still_up_for_its_tests() {
    let project = Project::plain();
    add_task(&project, "serve", "Start a server.", 120);
    let test = "touch /app/request; for _ in $(seq 100); do [ -s /app/answer ] || sleep 0.1; done
[ \"$(cat /app/answer)\" = \"it's up, 0\" ] && echo 1 >/logs/verifier/reward.txt";
    project.write("tasks/serve/tests/test.sh", format!("#!/bin/bash\n{test}\n"));
    let server =
        "until [ -e request ]; do sleep 0.1; done; echo $WORDS, ${#ANTHROPIC_API_KEY} >answer";
    let start =
        format!("WORDS=\"it's up\" /installed-agent/keep-running timeout 120 bash -c '{server}'");
    let model =
        ModelServer::scripted(Wire::Messages, vec![runs_command(&start), Reply::text("Done.")]);
    run_reckon(&project, &model, "");
    let result = json_in(&trial(&project, "serve").join("result.json"));
    assert_eq!(result["verifier_result"]["rewards"]["reward"], 1.0, "{result}");
    assert_has(&model.requests()[0].system, "/installed-agent/keep-running PROGRAM");
}
