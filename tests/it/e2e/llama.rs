//! A real model behind llama-server. It is small, so this tries the wire and not the model's skill.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::provided;
use crate::support::{CommandExt, Project, Running, assert_has, fixture, wait_until};

struct LlamaServer {
    _process: Running,
    address: SocketAddr,
}

impl LlamaServer {
    /// With no `template`, it uses the model's own.
    fn start(project: &Project, template: Option<&Path>) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = project.command(provided("E2E_LLAMA_SERVER"));
        command.arg("--model").arg(provided("E2E_LLAMA_MODEL"));
        command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        command.args(["--jinja", "--ctx-size", "4096", "--temp", "0", "--no-warmup"]);
        if let Some(template) = template {
            command.arg("--chat-template-file").arg(template);
        }
        let mut process = command.start();
        wait_until("llama-server has loaded the model", || {
            process.child.try_wait().unwrap().is_some() || is_healthy(address)
        });
        if process.child.try_wait().unwrap().is_some() {
            panic!("llama-server ended:\n{}", process.finish().stderr);
        }
        Self { _process: process, address }
    }

    fn reckon(&self, project: &Project, args: &[&str]) -> Command {
        let mut command = project.reckon(args);
        command.args(["--json", "--provider", "openai-compatible", "--model", "x", "--base-url"]);
        command.arg(format!("http://{}/v1", self.address));
        command
    }
}

fn is_healthy(address: SocketAddr) -> bool {
    let mut reply = String::new();
    let asked = TcpStream::connect(address).and_then(|mut stream| {
        stream.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut reply)
    });
    asked.is_ok() && reply.split(' ').nth(1) == Some("200")
}

/// What `doctor` says of a server with this template.
fn diagnosis(template: Option<&Path>, exit_code: i32) -> Value {
    let project = Project::plain();
    let server = LlamaServer::start(&project, template);
    let report = server.reckon(&project, &["doctor"]).finish().exits(exit_code).json();
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|finding| finding["name"] == "server").unwrap().clone()
}

#[test]
#[ignore = "needs llama-server and a model: scripts/e2e llama"]
fn doctor_accepts_a_template_with_tools() {
    let finding = diagnosis(Some(&fixture("tools.jinja")), 0);
    assert_has(finding["detail"].as_str().unwrap(), "its chat template takes tools");
}

#[test]
#[ignore = "needs llama-server and a model: scripts/e2e llama"]
fn doctor_reports_a_template_without_tools() {
    let finding = diagnosis(None, 1);
    assert_has(finding["detail"].as_str().unwrap(), "its chat template knows no tools");
}

#[test]
#[ignore = "needs llama-server and a model, and takes minutes: scripts/e2e llama"]
fn a_real_model_creates_a_file() {
    let project = Project::git(&[]);
    let server = LlamaServer::start(&project, Some(&fixture("tools.jinja")));
    let task = "Create the file hello.txt with the content: hello world";
    let run = server
        .reckon(&project, &["run", task, "--allowed-tools", "Write"])
        .args(["--max-iterations", "2", "--max-output-tokens", "96"])
        .finish();

    assert!(project.has("hello.txt"), "{}{}", run.stdout, run.stderr);
    assert_has(project.read("hello.txt").to_lowercase(), "hello world");
    // A second reply shows that the server took the call and its result back. So small a model
    // often repeats the call there instead of finishing.
    assert_eq!(run.events("usage").len(), 2, "{}", run.stdout);
    assert!(matches!(run.code, 0 | 3), "{}", run.outcome());
}
