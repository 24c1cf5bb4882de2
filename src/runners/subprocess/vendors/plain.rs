//! The `process` kind: any command, whose output is only text.

use serde_json::{Value, json};

use crate::runners::subprocess::dialect::{CliCommand, CliEvent, Dialect, Invocation};

pub(crate) struct Plain;

impl Dialect for Plain {
    fn invocation(&mut self, turn: &Invocation) -> std::io::Result<CliCommand> {
        let mut call = CliCommand { briefs_in_prompt: true, ..CliCommand::default() };
        call.add(&turn.setup.args);
        if turn.endpoint.is_some() {
            call.set("RECKON_MCP_CONFIG", json!({ "mcpServers": turn.server_entries() }));
        }
        Ok(call)
    }

    fn parse_line(&mut self, _: &Value) -> Vec<CliEvent> {
        Vec::new()
    }
}
