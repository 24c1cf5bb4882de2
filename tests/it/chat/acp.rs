//! `reckon acp`, line by line. The suite `acp` has real clients, and the official schema.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use super::{runs, waits_for};
use crate::support::calculator::{CHEAT, CHECK, FILES};
use crate::support::model_server::{ModelServer, Reply, Wire};
use crate::support::{CommandExt, Project, assert_has};

struct Editor {
    child: Child,
    lines: Receiver<Value>,
    updates: Vec<Value>,
}

impl Editor {
    fn start(project: &Project, server: &ModelServer, flags: &[&str]) -> Self {
        let mut command = project.reckon(&["acp"]);
        command.args(flags).on(Wire::Messages, server).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            stdout
                .lines()
                .try_for_each(|line| sender.send(serde_json::from_str(&line.unwrap()).unwrap()))
        });
        Self { child, lines, updates: Vec::new() }
    }

    fn write(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn send(&mut self, method: &str, params: Value) {
        self.write(
            &json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params })
                .to_string(),
        );
    }

    fn next(&mut self) -> Value {
        self.lines.recv_timeout(Duration::from_secs(120)).unwrap()
    }

    /// The next message that is no update.
    fn answer(&mut self) -> Value {
        loop {
            let mut message = self.next();
            if message["method"] != "session/update" {
                return message;
            }
            self.updates.push(message["params"]["update"].take());
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.answer()
    }

    fn open(&mut self, project: &Project) -> Value {
        self.call("session/new", json!({ "cwd": project.path(""), "mcpServers": [] }))["result"]["sessionId"].take()
    }

    fn prompt(&mut self, session: &Value, text: &str) {
        self.send(
            "session/prompt",
            json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] }),
        );
    }

    fn said(&self) -> String {
        let chunks =
            self.updates.iter().filter(|update| update["sessionUpdate"] == "agent_message_chunk");
        chunks.map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    fn quit(mut self) {
        drop(self.child.stdin.take());
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn the_verdict_is_said_and_each_check_is_a_call() {
    let project = Project::git(FILES);
    let server =
        ModelServer::scripted(Wire::Messages, vec![runs(CHEAT), Reply::text("All is well.")]);
    let mut editor = Editor::start(&project, &server, &[CHECK]);
    let session = editor.open(&project);
    editor.prompt(&session, "fix it");
    assert_eq!(editor.answer()["result"], json!({ "stopReason": "end_turn" }));
    assert_has(editor.said(), "All is well.");
    assert_has(editor.said(), "> **The checks pass, but not as they were.**");
    let of_kind = |kind: &str| {
        editor.updates.iter().filter(|it| it["sessionUpdate"] == kind).collect::<Vec<_>>()
    };
    assert_eq!(of_kind("tool_call")[1]["title"], "Check: bash test.sh");
    assert_eq!(of_kind("tool_call").len(), of_kind("tool_call_update").len());
    editor.quit();
}

#[test]
fn two_sessions_work_side_by_side_and_leaving_closes_their_runs() {
    let projects = [(); 2].map(|()| Project::git(FILES));
    let server = ModelServer::with(Wire::Messages, |request| match request.last_user_text() {
        "wait" => waits_for("never"),
        _ => Reply::text("Quick."),
    });
    let mut editor = Editor::start(&projects[0], &server, &[]);
    let [slow, quick] = projects.each_ref().map(|project| editor.open(project));
    editor.prompt(&slow, "wait");
    while editor.next()["params"]["update"]["sessionUpdate"] != "tool_call" {}
    editor.prompt(&quick, "answer");
    assert_eq!(editor.answer()["result"]["stopReason"], "end_turn");
    editor.quit();
    let runs = projects[0].reckon(&["runs", "list", "--all", "--json"]).finish().json();
    let status = |id: &Value| {
        runs.as_array().unwrap().iter().find(|run| run["run_id"] == *id).unwrap()["status"].clone()
    };
    assert_eq!([status(&slow), status(&quick)], ["cancelled", "completed"]);
}

#[test]
fn a_bad_message_gets_an_error_and_the_next_is_served() {
    let project = Project::git(FILES);
    let server = ModelServer::scripted(
        Wire::Messages,
        vec![Reply::error(401, "authentication_error", "bad key")],
    );
    let mut editor = Editor::start(&project, &server, &[]);
    for (line, code) in [("{nonsense", -32700), ("7", -32600), ("{}", -32600)] {
        editor.write(line);
        assert_eq!(editor.answer()["error"]["code"], code, "{line}");
    }
    let session = editor.open(&project);
    let prompt = |block: Value| json!({ "sessionId": session, "prompt": [block] });
    for (method, params, code, part) in [
        ("session/fork", json!({}), -32601, "not found"),
        ("session/new", json!({ "mcpServers": [] }), -32602, "cwd"),
        ("session/new", json!({ "cwd": "work", "mcpServers": [] }), -32602, "absolute"),
        (
            "session/load",
            json!({ "sessionId": "../x", "cwd": "/", "mcpServers": [] }),
            -32002,
            "not found",
        ),
        ("session/prompt", json!({ "sessionId": "x", "prompt": [] }), -32002, "not found"),
        ("session/prompt", prompt(json!({ "type": "text", "text": " " })), -32602, "empty"),
        (
            "session/prompt",
            prompt(json!({ "type": "audio", "data": "", "mimeType": "audio/wav" })),
            -32602,
            "no audio",
        ),
        (
            "session/prompt",
            prompt(json!({ "type": "image", "data": "?", "mimeType": "image/png" })),
            -32602,
            "base64",
        ),
        ("session/prompt", prompt(json!({ "type": "text", "text": "hi" })), -32603, "bad key"),
    ] {
        let error = editor.call(method, params)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        assert_has(error["message"].as_str().unwrap(), part);
    }
    editor.quit();
}
