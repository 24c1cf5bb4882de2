//! What `RunBuilder` offers beyond a plain run, and what a custom tool knows of its call.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use reckon::{
    AgentConfig, CallContext, EventKind, FailureKind, McpServerConfig, Prices, RlmConfig, Run,
    RunBuilder, StartErrorKind, Status, Tool, ToolOutput, ToolSpec,
};
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};

use crate::support::model_server::{KEY, ModelServer, Reply, Wire};
use crate::support::{
    CommandExt, Project, assert_has, assert_lacks, bash, call, fixture, wait_until,
};

fn in_project(builder: RunBuilder, project: &Project) -> RunBuilder {
    builder.cwd(project.path("")).environment(project.variables())
}

fn agent(config: Value) -> AgentConfig {
    serde_json::from_value(config).unwrap()
}

fn scripted(project: &Project, steps: Value) -> RunBuilder {
    project.write_json("../script.json", json!({ "steps": steps }));
    let agent = agent(json!({ "kind": "rlm", "aiProvider": "script", "model": "../script.json" }));
    in_project(Run::builder(agent, "the task"), project)
}

fn on_server(builder: RunBuilder, project: &Project, server: &ModelServer) -> RunBuilder {
    let mut variables = project.variables();
    variables.push(("ANTHROPIC_API_KEY", KEY.into()));
    variables.push(("ANTHROPIC_BASE_URL", server.base_url().into()));
    builder.cwd(project.path("")).environment(variables)
}

fn mcp_server() -> McpServerConfig {
    McpServerConfig::stdio("bash", [fixture("mcp_server.sh").to_str().unwrap()])
}

async fn events_of(mut run: Run) -> Vec<EventKind> {
    let mut events = Vec::new();
    while let Some(event) = run.next_event().await {
        events.push(event.kind);
    }
    events
}

#[tokio::test]
async fn bytes_can_be_attached() {
    let project = Project::plain();
    let server = ModelServer::scripted(Wire::Messages, vec![Reply::text("Seen.")]);
    let builder = Run::builder(agent(json!({ "kind": "rlm" })), "the task");
    let builder = on_server(builder, &project, &server).attach_bytes("log", "a line");
    events_of(builder.start().await.unwrap()).await;
    assert_has(server.requests()[0].last_user_text(), "<attachment name=\"log\">\na line");
}

#[tokio::test]
async fn a_budget_stops_a_run_that_a_resume_takes_further() {
    type Limit = fn(RunBuilder, u32) -> RunBuilder;
    // Each reply costs 1,100 tokens and $0.003.
    let limits: [(&str, Limit); 3] = [
        ("max_iterations", |run, replies| run.max_iterations(replies.into())),
        ("max_total_tokens", |run, replies| run.max_total_tokens(u64::from(replies) * 1100)),
        ("max_cost", |run, replies| run.max_cost(f64::from(replies) * 0.003 - 0.001)),
    ];
    for (method, limit) in limits {
        let project = Project::plain();
        let server = ModelServer::with(Wire::Messages, |request| {
            let pattern = request.items.len().to_string();
            Reply::call("Glob", json!({ "pattern": pattern })).usage(1000, 0, 100)
        });
        let builder = Run::builder(AgentConfig::default(), "the task");
        let run = limit(on_server(builder, &project, &server), 2).start().await.unwrap();
        let id = run.id().to_owned();
        let message = run.wait().await.error.unwrap().message;
        assert!(
            message.ends_with(&format!("resume with a higher RunBuilder::{method}")),
            "{message}"
        );
        assert_eq!(server.request_count(), 2);

        let resumed = limit(on_server(Run::resume(&id), &project, &server), 5);
        let outcome = resumed.start().await.unwrap().wait().await;
        assert_eq!((outcome.exit_code, outcome.iterations, server.request_count()), (3, 5, 5));
    }
}

#[tokio::test]
async fn a_run_of_the_command_line_takes_a_follow_up_with_its_own_checks() {
    let project = Project::plain();
    let server =
        ModelServer::scripted(Wire::Messages, vec![Reply::text("One."), Reply::text("Two.")]);
    let id = project.run_on(Wire::Messages, &server).args(["--verify", "true"]).finish().run_id();

    let run = on_server(Run::follow_up(&id[..6], "and more"), &project, &server);
    let outcome = run.start().await.unwrap().wait().await;
    assert_eq!((outcome.output.as_str(), outcome.verified), ("Two.", true));
    assert_has(server.requests()[1].last_user_text(), "and more");

    let unknown = in_project(Run::resume("fffffff"), &project).start().await.err().unwrap();
    assert_eq!(unknown.kind, StartErrorKind::Journal);
}

#[tokio::test]
async fn a_protected_file_fails_the_run() {
    let project = Project::git(&[("test.sh", "false")]);
    let steps = json!([{ "calls": [bash("echo true > test.sh")] }, { "text": "Done." }]);
    let run = scripted(&project, steps).verify("bash test.sh").protect("test.sh").max_repairs(0);
    let outcome = run.start().await.unwrap().wait().await;
    let checks: Vec<_> = outcome.checks.iter().map(|check| (&*check.name, check.passed)).collect();
    assert_eq!(checks, [("bash test.sh", true), ("protect", false)]);
    assert_eq!(outcome.status, Status::VerificationFailed);
}

#[tokio::test]
async fn an_output_schema_holds_the_answer() {
    let project = Project::plain();
    let steps = json!([{ "text": "Three." }, { "text": "```json\n{\"n\": 3}\n```" }]);
    let run = scripted(&project, steps).output_schema(json!({ "required": ["n"] }));
    assert_eq!(run.start().await.unwrap().wait().await.output, r#"{"n": 3}"#);
}

#[tokio::test]
async fn mcp_servers_come_from_the_builder_or_a_file() {
    let project = Project::plain();
    let from_file = json!({ "command": "bash", "args": [fixture("mcp_server.sh")] });
    project.write_json("servers.json", json!({ "mcpServers": { "b": from_file } }));
    let mut first = call("mcp__a__env", json!({}));
    first["expect"] = "FLAVOUR=plain".into();
    let mut second = call("mcp__b__echo", json!({ "count": 7 }));
    second["expect"] = r#""count":7"#.into();
    let run = scripted(&project, json!([{ "calls": [first, second] }, { "text": "Done." }]))
        .mcp_server("a", mcp_server().env("FLAVOUR", "plain"))
        .mcp_config("servers.json");
    assert_eq!(run.start().await.unwrap().wait().await.error, None);

    let missing = McpServerConfig::stdio("false", ["x"]).required();
    let error = scripted(&project, json!([])).mcp_server("a", missing).start().await.err().unwrap();
    assert_eq!(error.kind, StartErrorKind::Mcp);
}

#[tokio::test]
async fn config_is_loaded_only_on_request_and_held_to_trust() {
    let project = Project::plain();
    project.user_config(json!({ "verify": { "checks": ["echo from the user"] } }));
    let done = || scripted(&project, json!([{ "text": "Done." }]));
    let commands = async |builder: RunBuilder| {
        let outcome = builder.start().await.unwrap().wait().await;
        Vec::from_iter(outcome.checks.into_iter().map(|check| check.command))
    };
    assert_eq!(commands(done()).await, [""; 0]);
    assert_eq!(commands(done().load_config()).await, ["echo from the user"]);
    assert_eq!(commands(done().load_config().verify("true")).await, ["true"]);

    project.write_json(
        ".reckon/config.json",
        json!({ "sandbox": { "mode": "off" }, "verify": { "checks": ["echo from the project"] } }),
    );
    let refusal = done().load_config().start().await.err().unwrap();
    assert_eq!(refusal.kind, StartErrorKind::Untrusted);
    assert_has(&refusal.message, "RunBuilder::trust_project");
    assert_lacks(&refusal.message, " --");
    assert_eq!(commands(done().load_config().trust_project()).await, ["echo from the project"]);
}

#[tokio::test]
async fn an_amount_that_is_no_number_is_refused() {
    let project = Project::plain();
    for amount in [f64::NAN, f64::INFINITY, -1.0] {
        let mut config = RlmConfig::default();
        config.prices = Some(Prices::new(1.0, amount));
        let priced = in_project(Run::builder(AgentConfig::Rlm(config), "the task"), &project);
        let limited = scripted(&project, json!([])).max_cost(amount);
        for (builder, name) in [(priced, "prices.output"), (limited, "max_cost")] {
            let error = builder.start().await.err().unwrap();
            assert_eq!(error.kind, StartErrorKind::Usage);
            assert_has(error.message, &format!("{name} is {amount}"));
        }
    }
}

#[tokio::test]
async fn advice_names_no_flag() {
    let project = Project::plain();
    let no_key = in_project(Run::builder(AgentConfig::default(), "x"), &project).start().await;
    let error = no_key.err().unwrap();
    assert_eq!(error.kind, StartErrorKind::NoKey);
    assert_lacks(error.message, " --");

    let steps = json!([{ "calls": [bash("touch ../home/x")] }, { "text": "Done." }]);
    let run = scripted(&project, steps).protect("nothing").verify("no-such-command");
    let events = serde_json::to_string(&events_of(run.start().await.unwrap()).await).unwrap();
    for advice in ["RunBuilder::protect", "RunBuilder::verify", "RunBuilder::add_dir"] {
        assert_has(&events, advice);
    }
    assert_lacks(events, " --");
}

/// Hands over the context of each call, and never answers.
struct Waiter {
    times_asked: Arc<AtomicUsize>,
    contexts: UnboundedSender<CallContext>,
}

#[reckon::async_trait]
impl Tool for Waiter {
    fn spec(&self) -> ToolSpec {
        self.times_asked.fetch_add(1, Ordering::Relaxed);
        ToolSpec::new("Wait", "Waits.", json!({ "type": "object" }))
    }

    async fn call(&self, _: Value) -> ToolOutput {
        ToolOutput::error("a run calls `call_with`")
    }

    async fn call_with(&self, _: Value, context: &CallContext) -> ToolOutput {
        self.contexts.send(context.clone()).unwrap();
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_tool_is_described_once_and_knows_its_call() {
    let project = Project::plain();
    let times_asked = Arc::new(AtomicUsize::new(0));
    let (contexts, mut received) = mpsc::unbounded_channel();
    let run = scripted(&project, json!([{ "calls": [call("Wait", json!({}))] }]))
        .tool(Waiter { times_asked: Arc::clone(&times_asked), contexts });
    let run = run.start().await.unwrap();
    let context = received.recv().await.unwrap();
    assert!(!context.is_cancelled());

    run.canceller().cancel();
    let events = events_of(run).await;
    assert!(context.is_cancelled());
    assert!(events.iter().any(
        |event| matches!(event, EventKind::ToolStarted { call_id, .. } if call_id == context.id())
    ));
    let Some(EventKind::RunFinished(outcome)) = events.last() else { panic!("{events:?}") };
    assert_eq!(outcome.error.as_ref().unwrap().kind, FailureKind::Cancelled);
    assert_eq!(times_asked.load(Ordering::Relaxed), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_warning_is_not_lost_while_the_run_waits_for_its_reader() {
    let project = Project::plain();
    // The lines make the run wait. The second call then restarts the server, with a warning.
    let script = r#"seq 1000; for tool in crash echo; do bash "$0" "{\"name\":\"$tool\"}"; done; touch done"#;
    let args = json!(["-c", script, fixture("mcp_call.sh")]);
    let agent = agent(json!({ "kind": "process", "command": "bash", "args": args }));
    let builder = in_project(Run::builder(agent, "the task"), &project);
    let run = builder.mcp_server("a", mcp_server()).start().await.unwrap();
    wait_until("both calls are made", || project.has("done"));

    let is_restart = |event: &EventKind| matches!(event, EventKind::Warning { message, .. } if message.contains("restarting"));
    assert!(events_of(run).await.iter().any(is_restart));
}
