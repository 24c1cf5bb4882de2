//! `--fallback-model`.

use serde_json::json;

use crate::support::model_server::{Fault, KEY, ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has, assert_lacks, impatient_project};

fn glob() -> Reply {
    Reply::call("Glob", json!({ "pattern": "*" })).thinking("So.").usage(1000, 0, 100)
}

#[test]
fn each_takes_over_in_turn_with_the_conversation_and_the_budget() {
    let server = ModelServer::with(Wire::Messages, |request| match request.model.as_str() {
        "claude-sonnet-5-6" if request.results().is_empty() => glob(),
        "claude-sonnet-5-6" => Reply::fault(Fault::Overloaded),
        "gone" => Reply::fault(Fault::UnknownModel),
        _ => Reply::text("Done.").usage(1000, 0, 100),
    });
    let project = impatient_project();
    let flags = ["--fallback-model=gone", "--fallback-model=opus"];
    let run = project.run_on(Wire::Messages, &server).args(flags).finish();
    let outcome = run.exits(0).outcome();
    assert_eq!(run.texts("model_switched", "from"), ["claude-sonnet-5-6", "gone"]);
    assert_eq!(run.texts("model_switched", "model"), ["gone", "claude-opus-5-6"]);
    assert!((outcome["usage"]["cost_usd"].as_f64().unwrap() - 0.009).abs() < 1e-9, "{outcome}");
    assert_eq!(server.refusals(), [""; 0]);
    assert_eq!(server.requests().pop().unwrap().results().len(), 1);
    let shown = project.reckon(&["runs", "show", &run.run_id()]).finish();
    assert_has(&shown.stdout, "fallback: claude-opus-5-6 takes over from gone");
}

#[test]
fn another_provider_gets_the_history_and_nothing_of_the_first_ones_endpoint() {
    let first = ModelServer::scripted(Wire::Messages, vec![glob(), Reply::fault(Fault::Quota)]);
    let second = ModelServer::with(Wire::Responses, |_| glob());
    let project = Project::plain();
    let agent = json!({
        "baseUrl": first.base_url(),
        "headers": { "x-team": "blue" },
        "extraBody": { "metadata": { "user_id": "u" } },
        "fallbackModels": ["openai:gpt-6.2-sol"],
    });
    project.user_config(json!({ "agent": agent }));
    let mut run = project.run_on(Wire::Responses, &second);
    let run = run.env("ANTHROPIC_API_KEY", KEY).arg("--max-cost=0.005").finish();
    run.exits(3);
    let requests = second.requests();
    assert_eq!((requests.len(), requests[0].results().len()), (1, 1));
    assert_lacks(format!("{:?} {}", requests[0].headers, requests[0].body), "blue");
    assert!(requests[0].body["metadata"].is_null());
}

#[test]
fn one_that_could_not_work_is_refused_at_the_start() {
    let server = ModelServer::scripted(Wire::Messages, vec![]);
    for (flags, part) in [
        (&["--fallback-model=gpt-6.2-sol"][..], "OPENAI_API_KEY"),
        (&["--fallback-model=mine", "--max-cost=1"], "the price of mine is not known"),
        (&["--fallback-model=openai:"], "is not one model"),
        (&["--fallback-model=sonnet,haiku"], "is not one model"),
        (&["--fallback-model=a", "--agent=codex"], "agent.fallbackModels"),
    ] {
        assert_has(
            Project::plain().run_on(Wire::Messages, &server).args(flags).finish().refusal(),
            part,
        );
    }
}

#[test]
fn it_writes_the_summary_in_an_outage_and_does_without_an_effort_that_it_lacks() {
    let mut replies = vec![glob().usage(900_000, 0, 10)];
    let first = ModelServer::with(Wire::Messages, move |_| {
        replies.pop().unwrap_or(Reply::fault(Fault::Overloaded))
    });
    let second =
        ModelServer::scripted(Wire::Gemini, vec![Reply::text("A summary."), Reply::text("Done.")]);
    let project = impatient_project();
    let mut run = project.run_on(Wire::Messages, &first);
    let run = run
        .on(Wire::Gemini, &second)
        .args(["--effort=max", "--fallback-model=gemini-4-hydrogen"])
        .finish();
    assert_has(run.exits(0).warnings(), "without the effort");
    assert_eq!(first.request_count(), 12);
    assert_has(second.requests()[1].last_user_text(), "A summary.");
}

#[test]
fn a_cloud_does_not_get_the_headers_that_were_set_for_a_gateway() {
    let gateway = ModelServer::scripted(Wire::Messages, vec![Reply::fault(Fault::UnknownModel)]);
    let stop = r#""type":"message_stop""#;
    let guarded = format!(r#"{stop},"amazon-bedrock-guardrailAction":"INTERVENED""#);
    let bedrock = ModelServer::scripted(
        Wire::Messages,
        vec![Reply::text("Sorry.").rewritten(stop, &guarded)],
    );
    let project = Project::plain();
    let mut run = project.run_on(Wire::Messages, &gateway);
    run.env("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: g").env("AWS_BEARER_TOKEN_BEDROCK", KEY);
    let run = run
        .env("ANTHROPIC_BEDROCK_BASE_URL", bedrock.base_url())
        .arg("--fallback-model=bedrock:sonnet")
        .finish();
    assert!(!bedrock.requests()[0].headers.contains_key("x-gateway"));
    assert_has(run.fails(1, "failed", "refusal"), "a guardrail intervened");
}
