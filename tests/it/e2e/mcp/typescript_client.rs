//! The official TypeScript client uses `reckon mcp serve`.

use serde_json::{Value, json};

use crate::e2e::provided;
use crate::support::{CommandExt, Project, assert_has, bash, call, fixture};

/// What the client saw, having checked each message against the protocol's schema.
struct Seen(Value);

impl Seen {
    fn by_client(project: &Project, flags: &[&str], calls: &[Value]) -> Self {
        let mut node = project.command("node");
        node.env("NODE_PATH", provided("E2E_MCP_TYPESCRIPT_MODULES"));
        node.arg(fixture("typescript_sdk_client.cjs")).arg(json!(calls).to_string());
        node.args([env!("CARGO_BIN_EXE_reckon"), "mcp", "serve"]).args(flags);
        let seen = node.finish().exits(0).json();
        assert_eq!(seen["server"]["name"], "reckon");
        assert_eq!(seen["protocolErrors"], json!([]));
        Self(seen)
    }

    /// Null for a tool that is not listed.
    fn is_read_only(&self, name: &str) -> Value {
        let tool = self.0["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name);
        tool.map_or(Value::Null, |tool| tool["annotations"]["readOnlyHint"].clone())
    }

    #[track_caller]
    fn text(&self, index: usize, is_error: bool) -> &str {
        let result = &self.0["results"][index];
        assert_eq!(result["isError"], is_error, "{result}");
        result["content"][0]["text"].as_str().unwrap()
    }

    #[track_caller]
    fn answer(&self, index: usize) -> &str {
        self.text(index, false)
    }

    #[track_caller]
    fn error(&self, index: usize) -> &str {
        self.text(index, true)
    }
}

fn read(path: &str) -> Value {
    call("Read", json!({ "file_path": path }))
}

fn write(path: &str) -> Value {
    call("Write", json!({ "file_path": path, "content": "héllo\n" }))
}

#[test]
#[ignore = "needs the TypeScript SDK: scripts/e2e mcp"]
fn lists_and_calls_the_tools() {
    let project = Project::git(&[("notes.txt", "buy milk\n")]);
    let calls = [read("notes.txt"), write("new.txt"), bash("cat new.txt"), read("missing.txt")];

    let seen = Seen::by_client(&project, &[], &calls);

    let tools = ["Read", "Grep", "Glob", "Write", "Edit", "Bash"];
    assert_eq!(tools.map(|name| seen.is_read_only(name)), [true, true, true, false, false, false]);
    assert_has(seen.answer(0), "buy milk");
    assert_has(seen.answer(1), "new.txt");
    assert_eq!(project.read("new.txt"), "héllo\n");
    assert_has(seen.answer(2), "héllo");
    assert_has(seen.error(3), "missing.txt");
}

#[test]
#[ignore = "needs the TypeScript SDK: scripts/e2e mcp"]
fn the_research_phase_refuses_to_write() {
    let project = Project::git(&[("notes.txt", "buy milk\n")]);
    let calls = [write("new.txt"), read("notes.txt")];

    let seen = Seen::by_client(&project, &["--phase", "research"], &calls);

    assert_eq!(seen.is_read_only("Write"), Value::Null);
    assert_eq!(seen.0["results"][0]["code"], -32602);
    assert_has(seen.0["results"][0]["message"].to_string(), "not allowed");
    assert!(!project.has("new.txt"));
    assert_has(seen.answer(1), "buy milk");
}

#[test]
#[ignore = "needs the TypeScript SDK: scripts/e2e mcp"]
fn the_sandbox_keeps_writes_in_the_workspace() {
    let project = Project::git(&[]);
    let calls = [bash("touch inside ~/by-bash"), write("../home/by-write")];

    let seen = Seen::by_client(&project, &[], &calls);

    assert!(project.has("inside"));
    assert_has(seen.error(0), "Permission denied");
    assert_has(seen.error(1), "outside the workspace");
    assert!(!project.has("../home/by-bash") && !project.has("../home/by-write"));
}
