//! For items and jobs: a checkout with a remote, and events that wrap those of runs.

use std::process::Command;

use serde_json::{Value, json};

use super::finished::is_about_the_kernel;
use super::forge::TOKEN;
use super::{Finished, Project, bash};

pub const ORIGIN: &str = "../outside/team/app.git";

impl Project {
    /// A checkout of `main`, with a bare repository as its origin.
    pub fn cloned(files: &[(&str, &str)]) -> Self {
        let project = Self::git(files);
        project.sh(&format!("git branch -M main; git clone -q --bare . {ORIGIN}; git remote add origin {ORIGIN}; git fetch -q"));
        project
    }

    /// Git's output in the origin.
    #[track_caller]
    pub fn origin(&self, args: &str) -> String {
        self.sh(&format!("git -C {ORIGIN} {args}")).trim_end().to_owned()
    }

    pub fn origin_hook(&self, name: &str, script: &str) {
        self.write(&format!("{ORIGIN}/hooks/{name}"), format!("#!/bin/bash\n{script}\n"));
        self.sh(&format!("chmod +x {ORIGIN}/hooks/{name}"));
    }

    /// `reckon job run --json`, whose agent runs each command and then answers.
    pub fn job(&self, commands: &[&str]) -> Command {
        self.job_for("fix the sum", commands)
    }

    pub fn job_for(&self, task: &str, commands: &[&str]) -> Command {
        let steps = commands
            .iter()
            .flat_map(|command| [json!({ "calls": [bash(command)] }), json!({ "text": "Done." })]);
        let script = format!("../script-{}.json", fastrand::u64(..));
        self.write_json(&script, json!({ "steps": steps.collect::<Vec<_>>() }));
        let mut command =
            self.reckon(&["job", "run", task, "--json", "--provider=script", "--model", &script]);
        command.env("GITHUB_TOKEN", TOKEN);
        command
    }

    /// The workspaces of jobs that exist now.
    pub fn workspaces(&self) -> Vec<std::path::PathBuf> {
        let entries =
            self.path("../home/.local/state/reckon/workspaces").read_dir().into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

impl Finished {
    /// The events of one type, from an item or a job.
    #[track_caller]
    pub fn told(&self, kind: &str) -> Vec<Value> {
        let events = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["type"] == kind && !is_about_the_kernel(event)).collect()
    }

    pub fn told_of(&self, kind: &str, field: &str) -> Value {
        self.told(kind).iter().map(|event| event[field].clone()).collect()
    }

    /// The last event, after checking the exit code, the status, and what holds for every event.
    #[track_caller]
    pub fn delivers(&self, code: i32, status: &str) -> Value {
        self.exits(code);
        let events: Vec<Value> =
            self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let last = events.last().unwrap().clone();
        let (kind, id) = if last["job_id"].is_string() {
            ("job_finished", "job_id")
        } else {
            ("item_finished", "item_id")
        };
        assert_eq!(
            json!([last["type"], last["status"], last["exit_code"]]),
            json!([kind, status, code]),
            "{last}"
        );
        assert_eq!(self.told(kind).len(), 1);
        assert!(
            events.iter().all(|event| event["ts"].is_u64()
                && event[id] == last[id]
                && event[id].is_string())
        );
        last
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// Checks the error's kind, and returns its message.
#[track_caller]
pub fn error_of<'a>(delivery: &'a Value, kind: &str) -> &'a str {
    assert_eq!(delivery["error"]["kind"], kind, "{delivery}");
    text(&delivery["error"]["message"])
}

#[track_caller]
pub fn file_at(path: &Value) -> String {
    std::fs::read_to_string(text(path)).unwrap()
}
