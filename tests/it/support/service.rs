//! `reckon serve` under test, its workers, and a plain HTTP client for it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::forge::TOKEN;
use super::tasks::{ORIGIN, text};
use super::{CommandExt, Finished, Project, Running, wait_until};

pub const TASKS: &str = "/api/projects/web/background-tasks";

/// Its agent runs each task's prompt as a shell script. `hold` waits for `Service::release`.
pub fn project() -> Project {
    let project = Project::cloned(&[("sum", "wrong\n")]);
    let agent = format!(
        "hold() {{ echo held; until [ -e {}/go$1 ]; do sleep .05; done; }}; eval \"$(cat)\"",
        project.path("../outside").display()
    );
    project.user_config(
        json!({ "agent": { "kind": "process", "command": "bash", "args": ["-c", agent] } }),
    );
    project
}

pub struct Service<'a> {
    pub project: &'a Project,
    pub running: Running,
    pub url: String,
    pub admin: String,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Answer {
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// Each server-sent event, with its id as `sse_id`.
    pub fn events(&self) -> Vec<Value> {
        let event = |block: &str| {
            let (id, data) = block.strip_prefix("id: ")?.split_once("\ndata: ")?;
            let mut event: Value = serde_json::from_str(data).unwrap();
            event["sse_id"] = id.parse::<u64>().unwrap().into();
            Some(event)
        };
        self.body.split("\n\n").filter_map(event).collect()
    }
}

impl<'a> Service<'a> {
    pub fn start(project: &'a Project, flags: &[&str]) -> Self {
        Self::of(
            project,
            project
                .reckon(&["serve", "--json", "--listen=127.0.0.1:0", "--allow-local-repos"])
                .args(flags),
        )
    }

    pub fn of(project: &'a Project, command: &mut Command) -> Self {
        let mut running = command.env("GITHUB_TOKEN", TOKEN).start();
        wait_until("the server listens", || {
            running.stdout_so_far().ends_with('\n') || running.child.try_wait().unwrap().is_some()
        });
        let said: Value = serde_json::from_str(&running.stdout_so_far()).unwrap();
        assert_eq!(said["type"], "listening", "{said}");
        Self {
            project,
            running,
            url: text(&said["url"]).to_owned(),
            admin: said["admin_token"].as_str().unwrap_or_default().to_owned(),
        }
    }

    /// Ends it, and returns a way to start it again at the same address.
    pub fn stop(self, signal: Signal) -> (Finished, impl Fn(&[&str]) -> Self) {
        let Self { project, running, url, admin } = self;
        running.signal(signal);
        let listen = format!("--listen={}", &url["http://".len()..]);
        (running.finish(), move |flags: &[&str]| {
            let again = Self::start(project, &[&[listen.as_str()], flags].concat());
            assert_eq!(again.admin, "", "only the first start prints a token");
            Self { admin: admin.clone(), ..again }
        })
    }

    pub fn token(&self, flags: &str) -> String {
        self.project
            .reckon(&["token", "create"])
            .args(flags.split(' '))
            .finish()
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// `line` is the method and the path.
    pub fn request(&self, token: &str, line: &str, headers: &[&str], body: &str) -> Answer {
        let mut stream = TcpStream::connect(&self.url["http://".len()..]).unwrap();
        stream.set_read_timeout(Some(super::PATIENCE)).unwrap();
        let bearer = Some(format!("Authorization: Bearer {token}")).filter(|_| !token.is_empty());
        let headers: String = headers
            .iter()
            .copied()
            .chain(bearer.as_deref())
            .flat_map(|header| [header, "\r\n"])
            .collect();
        // With HTTP/1.0, a stream comes in no chunks. The server may answer before it has read all.
        let _ = stream.write_all(
            format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
                .as_bytes(),
        );
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8(answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    /// As the admin. `rest` follows the path of the tasks.
    pub fn call(&self, method: &str, rest: &str) -> Answer {
        self.request(&self.admin, &format!("{method} {TASKS}{rest}"), &[], "")
    }

    pub fn health(&self) -> Answer {
        self.request("", "GET /healthz", &[], "")
    }

    pub fn body(&self, prompt: &str) -> Value {
        json!({ "repo": self.project.path(ORIGIN), "prompt": prompt })
    }

    pub fn post(&self, token: &str, headers: &[&str], body: &Value) -> Answer {
        self.request(token, &format!("POST {TASKS}"), headers, &body.to_string())
    }

    /// Returns the task's id.
    #[track_caller]
    pub fn submit(&self, token: &str, prompt: &str) -> String {
        text(&self.post(token, &[], &self.body(prompt)).is(201)["id"]).to_owned()
    }

    pub fn task(&self, id: &str) -> Value {
        self.call("GET", &format!("/{id}")).is(200)
    }

    /// All of them, once the task has ended.
    pub fn events(&self, id: &str) -> Vec<Value> {
        self.call("GET", &format!("/{id}/events")).events()
    }

    #[track_caller]
    pub fn ends(&self, id: &str, status: &str) -> Value {
        let events = self.events(id);
        let task = self.task(id);
        assert_eq!(
            json!([task["status"], events.last().unwrap()["status"]]),
            json!([status, status]),
            "{task}"
        );
        assert_eq!(events.iter().filter(|event| event["type"] == "job_finished").count(), 1);
        task
    }

    pub fn wait_until_held(&self, id: &str, times: usize) {
        wait_until("the agent holds", || {
            self.call("GET", &format!("/{id}/events?follow=false"))
                .body
                .matches(r#""message":"held""#)
                .count()
                >= times
        });
    }

    pub fn release(&self, name: &str) {
        self.project.write(&format!("../outside/go{name}"), "");
    }

    pub fn client(&self, token: &str, args: &[&str]) -> Command {
        let mut command = self.project.reckon(args);
        command.env("RECKON_SERVER", &self.url).env("RECKON_TOKEN", token);
        command
    }

    /// With a state folder of its own.
    pub fn worker(&self, name: &str) -> Command {
        let mut command = self.client(&self.token("--worker"), &["worker", "--name", name]);
        command
            .env("RECKON_HOME", self.project.path(&format!("../home/{name}")))
            .env("GITHUB_TOKEN", TOKEN);
        command
    }
}
