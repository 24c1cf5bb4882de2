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
        (&["--fallback-model=openai:"], "names no model"),
        (&["--fallback-model=a", "--agent=codex"], "agent.fallbackModels"),
    ] {
        assert_has(
            Project::plain().run_on(Wire::Messages, &server).args(flags).finish().refusal(),
            part,
        );
    }
}
