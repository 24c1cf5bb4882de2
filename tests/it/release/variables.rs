//! The `RECKON_*` variables. Those of a server's clients are in `server.rs`.

use serde_json::json;

use crate::support::model_server::{KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, fixture};

#[test]
fn each_variable_still_sets_its_key() {
    let cases = [
        ("RECKON_AGENT", "mock", "agent.kind", json!("mock")),
        ("RECKON_PROVIDER", "google", "agent.aiProvider", json!("google")),
        ("RECKON_MODEL", "small", "agent.model", json!("small")),
        ("RECKON_BASE_URL", "http://model.test", "agent.baseUrl", json!("http://model.test")),
        ("RECKON_EFFORT", "low", "agent.effort", json!("low")),
        ("RECKON_MAX_ITERATIONS", "7", "agent.maxIterations", json!(7)),
        ("RECKON_MAX_OUTPUT_TOKENS", "700", "agent.maxTokens", json!(700)),
        ("RECKON_CONTEXT_WINDOW", "70000", "agent.contextWindow", json!(70000)),
        ("RECKON_MAX_TOTAL_TOKENS", "7000", "budget.tokens", json!(7000)),
        ("RECKON_MAX_COST", "2.5", "budget.usd", json!(2.5)),
        ("RECKON_TIMEOUT", "2m", "timeoutSeconds", json!(120)),
        ("RECKON_MAX_REPAIRS", "7", "verify.maxRepairs", json!(7)),
        ("RECKON_SANDBOX", "off", "sandbox.mode", json!("off")),
    ];
    let project = Project::plain();
    for (variable, text, key, expected) in cases {
        let shown = project.reckon(&["config", "show", "--json"]).env(variable, text).finish();
        let setting = &shown.exits(0).json()[key];
        assert_eq!(setting["value"], expected, "{variable}");
        assert_has(setting["source"].as_str().unwrap(), variable);
    }
}

#[test]
fn reckon_home_holds_the_journals() {
    let project = Project::plain();
    let run = project.calls(&[]).env("RECKON_HOME", project.path("../state")).finish();
    assert!(project.has(&format!("../state/runs/{}/journal.jsonl", run.exits(0).run_id())));
}

#[test]
fn reckon_api_key_goes_to_a_compatible_server() {
    let model = ModelServer::scripted(Wire::Chat, vec![Reply::text("Done.")]);
    Project::plain().run_on(Wire::Chat, &model).env("RECKON_API_KEY", KEY).finish().exits(0);
    assert_eq!(model.requests()[0].headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn reckon_log_turns_on_debug_lines() {
    let model = ModelServer::scripted(Wire::Messages, vec![Reply::text("Done.")]);
    let run = Project::plain().run_on(Wire::Messages, &model).env("RECKON_LOG", "1").finish();
    assert_has(&run.exits(0).stderr, "DEBUG");
}

#[test]
fn reckon_redis_url_is_read_by_a_job() {
    let project = Project::cloned(&[]);
    let job = project.job(&["true"]).env("RECKON_REDIS_URL", "no URL").finish();
    assert_has(job.refusal().to_lowercase(), "redis");
}

/// A project whose agent only prints its variables.
fn project_that_prints_variables() -> Project {
    let project = Project::cloned(&[]);
    project.user_config(json!({
        "agent": { "kind": "process", "command": "env" },
        "mcpServers": { "t": { "command": "bash", "args": [fixture("mcp_server.sh")] } },
    }));
    project
}

#[test]
fn a_process_agent_is_told_of_mcp_servers() {
    let project = project_that_prints_variables();
    let run = project.reckon(&["run", "the task", "--json"]).finish();
    run.exits(0);
    assert_has(&run.stdout, "RECKON_MCP_CONFIG={");
    assert_has(&run.stdout, "RECKON_MCP_TOKEN=");
}

#[test]
fn a_process_agent_is_told_of_its_item() {
    let project = project_that_prints_variables();
    project.reckon(&["item", "add", "look"]).finish().exits(0);
    let item = project.reckon(&["item", "run", "001", "--json"]).finish();
    // The agent delivers no research, so the item ends in that phase.
    item.exits(1);
    assert_has(&item.stdout, "RECKON_PHASE=research");
    assert_has(&item.stdout, "RECKON_ITEM_DIR=/");
}
