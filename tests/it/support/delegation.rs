//! A model that plays the main agent, its sub-agents and the `llm` of its scripts.

use serde_json::{Value, json};

use super::call;
use super::model_server::{Item, ModelServer, Reply, Request, Wire};

/// The prompt of `Project::run_on`.
pub const TASK: &str = "the task";

/// For a scripted model.
pub fn code(script: &str) -> Value {
    call("Code", json!({ "code": script }))
}

pub fn runs_code(script: &str) -> Reply {
    Reply::call("Code", json!({ "code": script }))
}

pub fn runs_command(command: &str) -> Reply {
    Reply::call("Bash", json!({ "command": command }))
}

/// The arguments of `Agent`.
pub fn agent(kind: &str, prompt: &str) -> Value {
    json!({ "description": prompt, "prompt": prompt, "subagent_type": kind })
}

/// What the conversation began with.
pub fn prompt_of(request: &Request) -> &str {
    match &request.items[0] {
        Item::User(text) => text,
        other => panic!("it begins with {other:?}"),
    }
}

/// `respond` gets the conversation's prompt and its results, so a resume finds it the same.
pub fn team(wire: Wire, respond: impl Fn(&str, &[&str]) -> Reply + Send + 'static) -> ModelServer {
    ModelServer::with(wire, move |request| respond(prompt_of(request), &request.results()))
}

impl ModelServer {
    /// The last request of the conversation that began with `prompt`.
    #[track_caller]
    pub fn last_for(&self, prompt: &str) -> Request {
        let found = self.requests().into_iter().rfind(|request| prompt_of(request) == prompt);
        found.unwrap_or_else(|| panic!("no conversation began with {prompt:?}"))
    }
}
