//! The public library.

use reckon::{
    AgentConfig, EventKind, Run, RunBuilder, StartErrorKind, Status, Tool, ToolOutput, ToolSpec,
};
use serde_json::{Value, json};

use crate::support::{Project, assert_has, bash, call, fixture, is_alive};

fn builder(project: &Project, steps: Value) -> RunBuilder {
    project.write_json("../script.json", json!({ "steps": steps }));
    let agent: AgentConfig = serde_json::from_value(
        json!({ "kind": "rlm", "ai_provider": "script", "model": "../script.json" }),
    )
    .unwrap();
    Run::builder(agent, "the task").cwd(project.path("")).environment(project.variables())
}

struct Doubler(&'static str);

#[reckon::async_trait]
impl Tool for Doubler {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.0, "Doubles n.", json!({ "type": "object" })).read_only()
    }

    async fn call(&self, arguments: Value) -> ToolOutput {
        ToolOutput::text((2 * arguments["n"].as_u64().expect("this tool is careless")).to_string())
    }
}

#[tokio::test]
async fn many_runs_share_a_process_each_with_its_own_folder_and_tools() {
    let runs = (0..12).map(|number| async move {
        let project = Project::plain();
        project.write(".reckon/config.json", "never read");
        let mut double = call("Double", json!({ "n": number }));
        double["expect"] = (2 * number).to_string().into();
        let crash = json!({ "tool": "Double", "expect": "crashed", "expectError": true });
        let steps = json!([{ "calls": [double, crash, bash(&format!("echo {number} > mine"))] }, { "text": "Done." }]);
        let run = builder(&project, steps).tool(Doubler("Double")).verify(format!("grep -x {number} mine")).start().await.unwrap();
        let outcome = run.wait().await;
        assert!(outcome.verified, "{outcome:?}");
    });
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn a_custom_tool_is_offered_to_a_subprocess() {
    let project = Project::plain();
    let params = json!({ "name": "Double", "arguments": { "n": 21 } }).to_string();
    let agent =
        json!({ "kind": "process", "command": "bash", "args": [fixture("mcp_call.sh"), params] });
    let run = Run::builder(serde_json::from_value(agent).unwrap(), "the task")
        .cwd(project.path(""))
        .environment(project.variables())
        .tool(Doubler("Double"));
    assert_has(run.start().await.unwrap().wait().await.output, r#""text":"42""#);
}

#[tokio::test]
async fn a_run_can_be_cancelled() {
    let project = Project::plain();
    let steps = json!([{ "calls": [bash("sleep 600 & echo $! > pid"), bash("sleep 600")] }]);
    let mut run = builder(&project, steps).start().await.unwrap();
    while !matches!(run.next_event().await.unwrap().kind, EventKind::ToolFinished { .. }) {}
    run.canceller().cancel();
    let outcome = run.wait().await;
    assert_eq!((outcome.status, outcome.exit_code), (Status::Cancelled, 143));
    assert!(!is_alive(&project.read("pid")));
}

#[tokio::test]
async fn a_tool_may_not_take_a_built_in_name() {
    let project = Project::plain();
    let error = builder(&project, json!([])).tool(Doubler("Bash")).start().await.err().unwrap();
    assert_eq!(error.kind, StartErrorKind::Config);
}

#[tokio::test]
async fn a_run_can_be_steered_until_it_ends() {
    let project = Project::plain();
    let hold = bash("until test -e go; do sleep 0.05; done");
    let steps = json!([{ "calls": [hold] }, { "text": "Done." }]);
    let mut run = builder(&project, steps).start().await.unwrap();
    run.steer("use tabs").unwrap();
    project.write("go", "");
    let mut heard = Vec::new();
    while let Some(event) = run.next_event().await {
        if let EventKind::Steered { text, .. } = event.kind {
            heard.push(text);
        }
    }
    assert_eq!(heard, ["use tabs"]);
    assert!(matches!(run.steerer().steer("late"), Err(reckon::SteerError::NotListening)));
}
