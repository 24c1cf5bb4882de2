//! What a process under test left behind.

use serde_json::Value;

pub struct Finished {
    /// Negative for a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        let end =
            &self.stdout[self.stdout.ceil_char_boundary(self.stdout.len().saturating_sub(6000))..];
        assert_eq!(self.code, code, "\nstdout:\n{end}\nstderr:\n{}", self.stderr);
        self
    }

    /// Stdout as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }

    /// The events of one type, after checking what holds for every run's events.
    #[track_caller]
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let events: Vec<Value> =
            self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let places = |kind: &str| {
            (0..events.len()).filter(|index| events[*index]["type"] == kind).collect::<Vec<_>>()
        };
        assert_eq!(places("run_started"), [0], "{}{}", self.stdout, self.stderr);
        assert_eq!(places("run_finished"), [events.len() - 1], "{}{}", self.stdout, self.stderr);
        assert_eq!(events[events.len() - 1]["exit_code"], self.code);
        assert!(
            events
                .iter()
                .all(|event| event["ts"].is_u64() && event["run_id"] == events[0]["run_id"])
        );
        events
            .into_iter()
            .filter(|event| event["type"] == kind && !is_about_the_kernel(event))
            .collect()
    }

    #[track_caller]
    pub fn started(&self) -> Value {
        self.events("run_started").remove(0)
    }

    /// The `run_finished` event.
    #[track_caller]
    pub fn outcome(&self) -> Value {
        self.events("run_finished").remove(0)
    }

    #[track_caller]
    pub fn run_id(&self) -> String {
        self.started()["run_id"].as_str().unwrap().to_owned()
    }

    /// Checks the exit code, status and kind of error, and returns the error's message.
    #[track_caller]
    pub fn fails(&self, code: i32, status: &str, kind: &str) -> String {
        let outcome = self.exits(code).outcome();
        assert_eq!(
            (&outcome["status"], &outcome["error"]["kind"]),
            (&status.into(), &kind.into()),
            "{outcome}"
        );
        outcome["error"]["message"].as_str().unwrap().to_owned()
    }

    /// The message of a command that started nothing.
    #[track_caller]
    pub fn refusal(&self) -> String {
        match self.exits(2).stdout.as_str() {
            "" => self.stderr.clone(),
            _ => self.json()["error"]["message"].as_str().unwrap().to_owned(),
        }
    }

    /// What the tools told the model, in a run that completed.
    #[track_caller]
    pub fn outputs(&self) -> Vec<String> {
        self.exits(0).texts("tool_finished", "output")
    }

    #[track_caller]
    pub fn warnings(&self) -> String {
        self.texts("warning", "message").join("\n")
    }

    #[track_caller]
    pub fn texts(&self, kind: &str, field: &str) -> Vec<String> {
        self.events(kind).iter().map(|event| event[field].as_str().unwrap().to_owned()).collect()
    }
}

/// On an older kernel, every run has this warning.
pub fn is_about_the_kernel(event: &Value) -> bool {
    event["message"].as_str().is_some_and(|message| message.starts_with("this kernel cannot keep"))
}
