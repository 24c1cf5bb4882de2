//! Something that a server's author should know.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) severity: Severity,
    /// By the server's own name for it. Absent if the finding is about the server.
    pub(crate) tool: Option<String>,
    pub(crate) message: String,
}

impl Finding {
    pub(super) fn of_server(severity: Severity, message: String) -> Self {
        Self { severity, tool: None, message }
    }
}
