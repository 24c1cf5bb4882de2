//! What reckon and the engine's process say to each other: one JSON value on each line.
//!
//! The engine reads a [`Setup`]. After that and after each [`Order`] it writes [`Report`]s, of which
//! the last is `Idle` or `Ended`. Only then does it get another order, so neither side can block the
//! other. `prelude.js` has the other end of these types.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Set in the environment of a process that is to become the engine.
pub(super) const MARKER: &str = "RECKON_INTERNAL_INTERPRETER";
/// The engine's exit code when its heap is full.
pub(super) const OUT_OF_MEMORY: i32 = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// UTF-8 files, by the names that scripts know them by.
    pub(crate) inputs: BTreeMap<String, PathBuf>,
    pub(crate) heap_bytes: u64,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Order {
    Run {
        code: String,
        tools: Vec<ListedTool>,
        /// Each value as JSON.
        stored: BTreeMap<String, String>,
    },
    Resolve {
        id: u64,
        value: Value,
    },
    Reject {
        id: u64,
        message: String,
    },
    /// The earliest timer is due.
    Wake,
}

#[derive(Serialize)]
pub(crate) struct ListedTool {
    pub(crate) name: String,
    pub(crate) description: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Report {
    Print(String),
    Request {
        id: u64,
        request: Request,
    },
    Store {
        key: String,
        json: Option<String>,
    },
    Answer(String),
    /// The script waits for a request, or for a timer.
    Idle {
        wake_in_ms: Option<u64>,
    },
    Ended {
        error: Option<String>,
    },
}

/// A script's own values come as JSON in a string, so that a faulty one fails only its request.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Tool { name: String, json: String },
    Llm { prompt: String, schema: Option<String> },
}
