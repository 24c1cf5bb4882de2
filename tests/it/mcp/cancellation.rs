//! A client of `reckon mcp serve` cancels a call.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{CommandExt, Project, Running, is_alive, wait_until};

struct Client(Running);

impl Client {
    fn connect(project: &Project) -> Self {
        let mut client = Self(project.reckon(&["mcp", "serve"]).stdin(Stdio::piped()).start());
        let params = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": { "name": "test", "version": "1" },
        });
        client.send(json!({ "id": 0, "method": "initialize", "params": params }));
        client.result(0);
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.0.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn bash(&mut self, id: u64, command: &str) {
        let params = json!({ "name": "Bash", "arguments": { "command": command } });
        self.send(json!({ "id": id, "method": "tools/call", "params": params }));
    }

    fn cancel(&mut self, id: u64) {
        self.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    }

    fn result(&self, id: u64) -> Value {
        let find = || {
            let stdout = self.0.stdout_so_far();
            let mut messages = stdout.lines().flat_map(serde_json::from_str::<Value>);
            messages.find(|message| message["id"] == id)
        };
        wait_until("the server answers", || find().is_some());
        find().unwrap()["result"].take()
    }

    fn output(&self, id: u64) -> String {
        self.result(id)["content"][0]["text"].as_str().unwrap().to_owned()
    }

    fn close(mut self) {
        drop(self.0.child.stdin.take());
        self.0.finish().exits(0);
    }
}

#[test]
fn a_cancelled_commands_processes_are_gone_before_the_next_call() {
    // Only the next call lets the child go on, so it leaves its file if it lives until then.
    let child = "echo $BASHPID > child; touch started; until [ -e go ]; do sleep .02; done; \
                 touch after-cancel";
    for command in [
        format!("({child})"),
        format!("trap '' TERM; ({child})"),
        format!("(trap '' TERM; {child}) >/dev/null 2>&1 & wait"),
    ] {
        let project = Project::plain();
        let mut client = Client::connect(&project);
        client.bash(1, "sleep 600 >/dev/null 2>&1 & echo $! > background");
        client.result(1);
        client.bash(2, &format!("echo $$ > shell; {command}; touch after-cancel"));
        wait_until("the command runs", || project.has("started"));
        client.cancel(2);
        client.bash(3, "touch go; kill -0 $(<shell) 2>/dev/null || echo gone");
        assert_eq!(client.output(3).trim(), "gone", "{command}");
        // An orphan keeps its id until it is reaped.
        wait_until("the child is reaped", || !is_alive(&project.read("child")));
        assert!(is_alive(&project.read("background")));

        client.close();
        assert!(!project.has("after-cancel"), "{command}");
        assert!(!is_alive(&project.read("background")));
    }
}

#[test]
fn a_call_that_is_cancelled_while_it_waits_never_runs() {
    let project = Project::plain();
    let mut client = Client::connect(&project);
    client.bash(1, "touch started; until [ -e go ]; do sleep .02; done");
    wait_until("the command runs", || project.has("started"));
    client.bash(2, "touch after-cancel");
    client.cancel(2);
    // The answer to this shows that the server has read the cancellation.
    client.send(json!({ "id": 3, "method": "ping" }));
    client.result(3);
    project.write("go", "");
    client.bash(4, "echo next");
    assert_eq!(client.output(4).trim(), "next");
    client.close();
    assert!(!project.has("after-cancel"));
}
