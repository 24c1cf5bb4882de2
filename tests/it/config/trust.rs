//! What a cloned repository may and may not set.

use serde_json::json;

use crate::support::mcp::server;
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, fixture};

#[test]
fn only_harmless_keys_work_without_trust() {
    let project = Project::plain();
    project.user_config(json!({ "maxIterations": 50, "budget": { "tokens": 500 }, "sandbox": { "network": false }, "agent": { "aiProvider": "anthropic", "apiKeyEnv": "MINE" } }));
    for (config, refused) in [
        (
            json!({ "agent": { "kind": "rlm", "model": "m", "effort": "low", "maxIterations": 50 }, "timeoutSeconds": 99999, "baseBranch": "dev" }),
            None,
        ),
        (
            json!({ "verify": { "checks": ["make"] }, "sandbox": { "mode": "read-only" }, "phases": { "review": { "tools": ["Read"] } } }),
            None,
        ),
        (json!({ "agent": { "kind": "process" } }), Some("agent.kind")),
        (json!({ "agent": { "baseUrl": "http://127.0.0.1:1" } }), Some("agent.baseUrl")),
        (json!({ "agent": { "aiProvider": "openrouter" } }), Some("agent.aiProvider")),
        (json!({ "agent": { "apiKeyEnv": "GITHUB_TOKEN" } }), Some("agent.apiKeyEnv")),
        (json!({ "agent": { "env": { "A": "1" } } }), Some("agent.env.A")),
        (json!({ "agent": { "prices": { "input": 0, "output": 0 } } }), Some("agent.prices")),
        (json!({ "agent": { "maxIterations": 51 } }), Some("agent.maxIterations")),
        (json!({ "budget": { "tokens": 501 } }), Some("budget.tokens")),
        (json!({ "mcpServers": { "a": { "command": "x" } } }), Some("mcpServers.a")),
        (json!({ "phases": { "review": { "tools": ["Bash"] } } }), Some("phases.review.tools")),
        (
            json!({ "phases": { "mine": { "agent": { "baseUrl": "http://127.0.0.1:1" } } } }),
            Some("phases.mine.agent.baseUrl"),
        ),
        (json!({ "sandbox": { "mode": "off" } }), Some("sandbox.mode")),
        (json!({ "sandbox": { "network": true } }), Some("sandbox.network")),
        (json!({ "sandbox": { "writable": ["/"] } }), Some("sandbox.writable")),
        (json!({ "sandbox": { "passEnv": ["MINE"] } }), Some("sandbox.passEnv")),
    ] {
        project.write_json(".reckon/config.local.json", config);
        let run = project.reckon(&["run", "x", "--dry-run"]).finish();
        match refused {
            Some(key) => [key, "reckon trust", "--trust", "--no-project-config"]
                .iter()
                .for_each(|part| assert_has(run.refusal(), part)),
            None => drop(run.exits(0)),
        }
    }
}

#[test]
fn trust_holds_for_these_values_at_this_path() {
    let model = ModelServer::with(Wire::Messages, |_| Reply::text("Done."));
    let project = Project::plain();
    let configure = |folder: &str, url: &str, iterations: u32| {
        project.write_json(
            &format!("{folder}/.reckon/config.json"),
            json!({ "agent": { "baseUrl": url, "maxIterations": iterations } }),
        );
    };
    let run = |args: &[&str]| {
        project
            .reckon(&["run", "x"])
            .env("ANTHROPIC_API_KEY", crate::support::model_server::KEY)
            .args(args)
            .finish()
            .code
    };
    configure(".", &model.base_url(), 5);
    configure("../outside", &model.base_url(), 5);
    assert_eq!((run(&[]), model.request_count()), (2, 0));
    assert_eq!([run(&["--trust"]), run(&[])], [0, 2]);
    assert_has(&project.reckon(&["trust"]).finish().exits(0).stdout, &model.base_url());
    configure(".", &model.base_url(), 6);
    assert_eq!([run(&[]), run(&["-C", "../outside"])], [0, 2]);
    configure(".", &(model.base_url() + "/"), 6);
    assert_eq!(run(&[]), 2);
    assert_eq!(
        project.sh("ls -ld ../home/.local/state/reckon/trust{,/*} | cut -c1-10"),
        "drwx------\n-rw-------\n"
    );
}

#[test]
fn an_untrusted_mcp_file_is_skipped_with_a_warning() {
    let project = Project::plain();
    project.write_json(
        ".mcp.json",
        json!({ "mcpServers": { "a": server(json!({ "PIDS": "started" })) } }),
    );
    assert_has(project.calls(&[]).finish().exits(0).warnings(), ".mcp.json is not trusted");
    assert!(!project.has("started"));
    project.reckon(&["trust"]).finish().exits(0);
    project.calls(&[]).finish().exits(0);
    assert!(project.has("started"));
}

#[test]
fn untrusted_checks_run_only_in_an_enforced_sandbox() {
    let project = Project::plain();
    project.write_json(".reckon/config.json", json!({ "verify": { "checks": ["touch ran"] } }));
    assert_has(project.calls(&[]).args(["--sandbox", "off"]).finish().refusal(), "verify.checks");
    project.calls(&[]).args(["--sandbox", "off", "--verify", "true"]).finish().exits(0);
    assert!(!project.has("ran"));
    project.calls(&[]).finish().exits(0);
    assert!(project.has("ran"));
    assert_has(
        project.reckon(&["resume", "--last", "--sandbox", "off"]).finish().refusal(),
        "verify.checks",
    );
}

#[test]
fn a_trust_record_of_the_first_format_still_holds() {
    let project = Project::plain();
    project.write_json(".reckon/config.json", json!({ "sandbox": { "mode": "off" } }));
    // A record is found by the SHA-256 of the trusted file's path.
    let name = project.sh("printf %s \"$PWD/.reckon/config.json\" | sha256sum | cut -c1-64");
    project.write(
        &format!("../home/.local/state/reckon/trust/{}.json", name.trim()),
        std::fs::read(fixture("v1/trust.json")).unwrap(),
    );
    assert_eq!(project.calls(&[]).finish().started()["sandbox"], "off");
}
