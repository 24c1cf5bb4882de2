//! Environments, the variables of other runners, the fallback, and the log.

use serde_json::{Value, json};

use super::{BROKEN, FIX};
use crate::support::tasks::{file_at, text};
use crate::support::{CommandExt, Project, assert_has};

#[test]
fn an_environment_sets_the_clone_up_and_its_files_are_not_pushed() {
    let project = Project::cloned(BROKEN);
    let named = json!({ "setup": ["echo $WORD > made", "touch edited"], "env": { "WORD": "${GIVEN}", "TEST_DB_PASSWORD": "database-0123456789" }, "image": "example/tools" });
    project.user_config(json!({ "environments": { "full": named } }));
    let run = project
        .job(&["cp made sum; echo 1 > edited; test -n \"$TEST_DB_PASSWORD\" && touch passed"])
        .arg("--environment=full")
        .env("GIVEN", "right")
        .finish();
    let job = run.delivers(0, "completed");
    assert_eq!(job["files_changed"], json!(["edited", "passed", "sum"]));
    assert_eq!(job["checks"][0]["command"], "make test");
    assert_eq!(project.sh("grep -rl database-0123 ../home/.local || true"), "");
}

#[test]
fn the_variables_of_other_runners_are_honoured_by_jobs_alone() {
    let project = Project::cloned(&[]);
    project.write("../outside/agent", "#!/bin/bash\ncat > task; seq 100; sleep ${NAP:-0}\n");
    project.sh("chmod +x ../outside/agent");
    let variables = [
        ("AI_PROVIDER", "process"),
        ("AI_CLI_PATH", "../outside/agent"),
        ("AI_MAX_OUTPUT_LINES", "20"),
    ];
    let job = |more: &[(&str, &str)]| {
        project
            .reckon(&["job", "run", "the task", "--json"])
            .envs(variables)
            .envs(more.to_vec())
            .finish()
    };

    let done = job(&[]).delivers(0, "completed");
    assert_has(project.origin(&format!("show {}:task", text(&done["commit"]))), "the task");
    let log: Vec<Value> =
        file_at(&done["log"]).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(log.len(), 22);
    assert_has(text(&log[20]["message"]), "limit of 20 lines");
    assert_eq!(log[21]["status"], "completed");

    job(&[("AI_TIMEOUT", "2s"), ("NAP", "600")]).delivers(124, "timed_out");
    assert_eq!(job(&[("AI_ENABLED", "False")]).delivers(0, "completed")["mock"], true);
    assert_has(job(&[("AI_ENABLED", "perhaps")]).refusal(), "true or false");
    assert_has(
        project.reckon(&["run", "it"]).env("AI_ENABLED", "false").finish().refusal(),
        "no API key",
    );
}

#[test]
fn the_mock_stands_in_for_a_missing_key_only_if_asked() {
    let project = Project::cloned(BROKEN);
    project.user_config(json!({ "fallback": "mock" }));
    let run = project.reckon(&["job", "run", "it", "--json", "--verify=true", "--phased"]).finish();
    assert_eq!(run.delivers(0, "completed")["mock"], true);
    assert_has(run.told_of("warning", "message").to_string(), "mock agent stands in");
    assert_eq!(project.job(&[FIX]).finish().delivers(0, "completed")["mock"], false);
}

#[test]
fn a_repository_may_choose_the_agent_where_the_user_has_no_key() {
    let project = Project::cloned(&[(".reckon/config.json", r#"{ "agent": { "kind": "mock" } }"#)]);
    let run = project.reckon(&["job", "run", "it", "--json"]).finish();
    run.delivers(0, "completed");
    assert_eq!(run.told_of("job_progress", "progress"), json!([0, 20, 40, 60, 80, 100]));
}

#[cfg(feature = "redis")]
#[test]
fn a_redis_that_is_down_or_silent_only_earns_a_warning() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for address in [closed, silent.local_addr().unwrap()] {
        let url = format!("redis://:redis-password-0123@{address}");
        let run = Project::cloned(BROKEN)
            .job(&["echo right > sum; sleep 3"])
            .args(["--redis", &url])
            .finish();
        run.delivers(0, "completed");
        assert_has(run.told_of("warning", "message").to_string(), "cannot be sent to Redis");
        crate::support::assert_lacks(&run.stdout, "redis-password");
    }
}
