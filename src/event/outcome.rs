//! The result of a run, and of each of its tries.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::failure::{Failure, Status};
use super::usage::Usage;
use crate::evidence::Evidence;

/// How a run ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    pub status: Status,
    pub exit_code: u8,
    /// The agent's final answer, or nothing if it gave none.
    pub output: String,
    pub error: Option<Failure>,
    /// Some check ran, and all passed.
    pub verified: bool,
    /// The last round of checks.
    pub checks: Vec<CheckResult>,
    /// What that round shows. `None` only in what was stored before there was any.
    #[serde(default)]
    pub evidence: Option<Evidence>,
    pub iterations: u64,
    pub usage: Usage,
    /// Relative to the workspace.
    pub files_changed: Vec<String>,
    /// There was no snapshot, so `files_changed` lacks what commands changed.
    #[serde(default)]
    pub files_changed_partial: bool,
    pub duration_ms: u64,
    /// Those of several tries that began, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tries: Vec<TryOutcome>,
    /// Present if a try won, and not all of its work could be applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spared: Option<Spared>,
}

/// One of the agents that try a task in turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Try {
    /// From 1.
    pub number: usize,
    pub agent: String,
    pub model: Option<String>,
    /// The run that holds its transcript. `None` if it could not start.
    pub try_run_id: Option<String>,
}

impl Try {
    /// As `KIND` or `KIND:MODEL`.
    pub(crate) fn label(&self) -> String {
        match &self.model {
            Some(model) => format!("{}:{model}", self.agent),
            None => self.agent.clone(),
        }
    }
}

/// How one of several tries ended, in its own copy of the workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TryOutcome {
    #[serde(flatten)]
    pub which: Try,
    /// The try that is `Completed` has won.
    pub status: Status,
    pub error: Option<Failure>,
    pub evidence: Evidence,
    pub iterations: u64,
    pub usage: Usage,
    pub files_changed: Vec<String>,
    /// Its work, for `git apply`. `None` if there is none to show.
    pub patch: Option<PathBuf>,
    /// A folder with the work that no patch holds.
    pub other_files: Option<PathBuf>,
    pub duration_ms: u64,
}

/// The files that keep the user's version, though the winning try changed them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spared {
    pub files: Vec<String>,
    /// The winner's changes to them.
    pub patch: Option<PathBuf>,
}

impl Outcome {
    /// A run that ended with this answer or failure, and did nothing else.
    pub(crate) fn of(ending: Result<String, Failure>) -> Self {
        let status =
            ending.as_ref().map_or_else(|failure| failure.kind.status(), |_| Status::Completed);
        Self {
            status,
            exit_code: status.exit_code(),
            error: ending.as_ref().err().cloned(),
            output: ending.unwrap_or_default(),
            verified: false,
            checks: Vec::new(),
            evidence: Some(Evidence::default()),
            iterations: 0,
            usage: Usage::default(),
            files_changed: Vec::new(),
            files_changed_partial: false,
            duration_ms: 0,
            tries: Vec::new(),
            spared: None,
        }
    }
}

/// One check, as reckon ran it.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct CheckResult {
    pub name: String,
    pub command: String,
    pub passed: bool,
    pub output: String,
    pub duration_ms: u64,
}
