//! Small MCP servers over stdio.

use serde_json::{Value, json};

use super::{Project, fixture};

pub fn server(env: Value) -> Value {
    json!({ "command": "bash", "args": [fixture("mcp_server.sh")], "env": env })
}

/// It makes ids, changes its tools, and has a prompt.
pub fn notes_server(env: Value) -> Value {
    json!({ "command": "bash", "args": [fixture("mcp_notes_server.sh")], "env": env })
}

pub fn project_with(servers: Value) -> Project {
    let project = Project::plain();
    project.user_config(json!({ "mcpServers": servers }));
    project
}
