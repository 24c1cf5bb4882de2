//! What a model costs, and under which names it is known.

use serde_json::{Value, json};

use crate::support::model_server::{KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Finished, Project, assert_has};

#[track_caller]
fn assert_costs(run: &Finished, wanted: f64) {
    let usage = &run.exits(0).outcome()["usage"];
    assert!(
        usage["cost_usd"].as_f64().is_some_and(|it| (it - wanted).abs() < 1e-9),
        "{usage}, not {wanted}"
    );
}

fn gateway(provider: &str, model: &str, reply: Reply, flags: &[&str]) -> (Finished, Value) {
    let server = ModelServer::scripted(Wire::Chat, vec![reply]);
    let project = Project::plain();
    let mut run = project.reckon(&["run", "x", "--json", "--provider", provider, "--model", model]);
    run.args(["--base-url", &server.base_url()]).args(flags);
    let run = run.env("OPENROUTER_API_KEY", KEY).env("RECKON_API_KEY", KEY).finish();
    (run, server.requests().remove(0).body)
}

#[test]
fn tiers_and_the_cache_are_priced() {
    let done = |input, cached| Reply::text("Done.").usage(input, cached, 1000);
    let written =
        done(1000, 0).rewritten("creation_input_tokens\":0", "creation_input_tokens\":100000");
    for (wire, model, reply, wanted) in [
        (Wire::Responses, "gpt-6.2-sol", done(272_000, 0), 0.554),
        (Wire::Responses, "gpt-6.2-sol", done(500_000, 0), 2.015),
        (Wire::Responses, "gpt-6.2-sol", done(500_000, 499_000), 0.1188),
        (Wire::Messages, "sonnet", done(500_000, 499_000), 0.0619),
        (Wire::Messages, "claude-opus-5-6", done(1000, 0), 0.024),
        (Wire::Messages, "claude-haiku-5-5", written, 0.0655),
        (Wire::Gemini, "gemini-4-hydrogen", done(2000, 1000), 0.009075),
    ] {
        let server = ModelServer::scripted(wire, vec![reply]);
        assert_costs(
            &Project::plain().run_on(wire, &server).args(["--model", model]).finish(),
            wanted,
        );
    }
}

#[test]
fn a_model_is_known_under_a_gateways_name() {
    for (provider, model) in [
        ("openrouter", "anthropic/claude-sonnet-5.6"),
        ("openrouter", "anthropic/claude-sonnet-5.6:nitro"),
        ("openrouter", "~anthropic/claude-sonnet-latest"),
        ("openrouter", "sonnet"),
        ("openai-compatible", "bedrock/anthropic.claude-sonnet-5-6-v1:0"),
        ("openai-compatible", "vertex_ai/claude-sonnet-5-6@20261221"),
    ] {
        let (run, body) = gateway(provider, model, Reply::text("Done.").usage(1000, 0, 100), &[]);
        assert_costs(&run, 0.003);
        assert_eq!(body["max_tokens"], 128_000, "{model}");
        assert_eq!(body.to_string().contains("cache_control"), provider == "openrouter", "{model}");
    }
}

#[test]
fn a_gateways_own_cost_counts_and_keeps_the_limit() {
    let reporting = |fields: &str| {
        Reply::text("Done.").rewritten("\"total_tokens\"", &format!("{fields},\"total_tokens\""))
    };
    let own_key = r#""cost":0.05,"is_byok":true,"cost_details":{"upstream_inference_cost":1}"#;
    for (model, fields, wanted) in [
        ("someone/new", r#""cost":0.4242"#, 0.4242),
        ("anthropic/claude-sonnet-5.6", r#""cost":0.4242"#, 0.4242),
        ("someone/new", own_key, 1.05),
    ] {
        assert_costs(&gateway("openrouter", model, reporting(fields), &["--max-cost=5"]).0, wanted);
    }
    let (silent, _) = gateway("openrouter", "someone/new", Reply::text("Done."), &["--max-cost=5"]);
    assert_has(silent.exits(3).outcome()["error"].to_string(), "agent.prices");
}

#[test]
fn the_conversation_is_compacted_before_its_price_doubles_unless_a_window_is_set() {
    let long_task = "word ".repeat(25_000);
    for (flags, task, compactions) in [
        (&[][..], "x", 1),
        (&["--context-window=1000000"], "x", 0),
        // No compaction could get far below the tier.
        (&["--append-system-prompt", &long_task], &long_task, 0),
    ] {
        let mut replies = vec![Reply::call("Glob", json!({ "pattern": "*" })).usage(98_000, 0, 10)];
        let server = ModelServer::with(Wire::Messages, move |_| {
            replies.pop().unwrap_or(Reply::text("Done."))
        });
        let project = Project::plain();
        let mut run = project.reckon(&["run", task, "--json", "--model=haiku"]);
        let run = run.on(Wire::Messages, &server).args(flags).finish();
        assert_eq!(run.exits(0).events("compacted").len(), compactions);
    }
}

#[test]
fn what_a_name_stands_for() {
    for (flags, variable, wanted) in [
        (&["--model=opus"][..], ("A", ""), json!(["anthropic", "claude-opus-5-6"])),
        (
            &["--model=haiku"],
            ("ANTHROPIC_DEFAULT_HAIKU_MODEL", "mine"),
            json!(["anthropic", "mine"]),
        ),
        (&[], ("ANTHROPIC_MODEL", "sonnet[1m]"), json!(["anthropic", "claude-sonnet-5-6"])),
        (&["--model=gpt-oss:20b"], ("A", ""), json!(["ollama", "gpt-oss:20b"])),
        (
            &["--provider=bedrock"],
            ("AWS_REGION", "eu-west-1"),
            json!(["bedrock", "global.anthropic.claude-sonnet-5-6"]),
        ),
    ] {
        let project = Project::plain();
        let mut run = project.reckon(&["run", "x", "--dry-run", "--json"]);
        let plan =
            run.args(flags).envs([variable, ("ANTHROPIC_API_KEY", KEY)]).finish().exits(0).json();
        assert_eq!(json!([plan["provider"], plan["model"]]), wanted);
    }
}

#[test]
fn a_retired_model_earns_a_warning() {
    let server = ModelServer::scripted(Wire::Messages, vec![Reply::text("Done.")]);
    let run =
        Project::plain().run_on(Wire::Messages, &server).arg("--model=claude-sonnet-4-5").finish();
    assert_has(run.warnings(), "retired as of 2026-11-30");
    assert_eq!(server.requests()[0].body["max_tokens"], 50_000);
}
