//! The `process` kind: any command, whose output is only text.

use serde_json::{Value, json};

use crate::runners::subprocess::dialect::{Dialect, Heard, Invocation, Turn};

pub(crate) struct Plain;

impl Dialect for Plain {
    fn invocation(&mut self, turn: &Turn) -> std::io::Result<Invocation> {
        let mut call = Invocation { briefs_in_prompt: true, ..Invocation::default() };
        call.add(&turn.setup.args);
        if turn.endpoint.is_some() {
            call.set("RECKON_MCP_CONFIG", json!({ "mcpServers": turn.server_entries() }));
        }
        Ok(call)
    }

    fn hear(&mut self, _: &Value) -> Vec<Heard> {
        Vec::new()
    }
}
