//! One module for each vendor's CLI, and one for a plain command.

mod amp;
mod claude;
mod codex;
mod opencode;
mod plain;

pub(super) use claude::NESTING_VARIABLE;

use super::vendor::Vendor;
use crate::config::Kind;

/// `None` for the kinds that start no program.
pub(super) fn of(kind: Kind) -> Option<&'static Vendor> {
    match kind {
        Kind::Claude => Some(&claude::VENDOR),
        Kind::Codex => Some(&codex::VENDOR),
        Kind::Opencode => Some(&opencode::VENDOR),
        Kind::Amp => Some(&amp::VENDOR),
        Kind::Process => Some(&plain::VENDOR),
        Kind::Rlm | Kind::Mock => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::event::{Failure, FailureKind, Usage};
    use crate::runners::subprocess::dialect::{CliEvent, CliUsage};

    fn parse(kind: Kind, line: &Value) -> Vec<CliEvent> {
        (of(kind).unwrap().dialect)().parse_line(line.clone())
    }

    fn output_tokens(output_tokens: u64) -> CliUsage {
        CliUsage { usage: Usage { output_tokens, ..Usage::default() }, cache_write: 0 }
    }

    fn started(id: &str, tool: &str, input: Value) -> CliEvent {
        CliEvent::CallStarted { id: id.into(), tool: tool.into(), input }
    }

    fn finished(id: &str, output: &str, is_error: bool) -> CliEvent {
        CliEvent::CallFinished { id: id.into(), output: output.into(), is_error }
    }

    #[test]
    fn unknown_lines_are_passed_over() {
        let lines = [
            json!({}),
            json!({ "type": null }),
            json!({ "type": 0 }),
            json!({ "type": "invented_later", "text": "x" }),
            json!({ "type": "system", "subtype": "invented_later" }),
            json!({ "type": "stream_event", "event": 7 }),
            json!({ "type": "item.completed", "item": { "type": "todo_list", "id": "1" } }),
        ];
        for kind in Kind::VENDORS {
            assert_eq!(of(kind).unwrap().kind, kind);
            for line in &lines {
                assert_eq!(parse(kind, line), [], "{kind}: {line}");
            }
        }
    }

    #[test]
    fn an_odd_field_costs_only_itself() {
        let cases = [
            (
                Kind::Claude,
                json!({ "type": "system", "subtype": "init", "session_id": "s", "model": 4,
                        "mcp_servers": [null, { "name": "a", "status": "failed" }] }),
                vec![
                    CliEvent::Session("s".into()),
                    CliEvent::Warning("the CLI could not connect to the MCP server \"a\"".into()),
                ],
            ),
            (
                Kind::Claude,
                json!({ "type": "assistant", "is_api_error_message": "no", "message": {
                    "id": null,
                    "content": [3, { "type": "new" }, { "type": "text", "text": "Hi" }],
                    "usage": { "input_tokens": "many", "output_tokens": 2 },
                } }),
                vec![
                    CliEvent::Text("Hi".into()),
                    CliEvent::Step { usage: Some(output_tokens(2)), goes_on: false },
                ],
            ),
            (
                Kind::Claude,
                json!({ "type": "user", "message": { "content": [{
                    "type": "tool_result", "tool_use_id": "1", "is_error": null,
                    "content": [{ "type": "image" }, { "text": "seen" }, 5],
                }] } }),
                vec![finished("1", "[image]\nseen\n[]", false)],
            ),
            (
                Kind::Claude,
                json!({ "type": "result", "subtype": "odd", "usage": null, "errors": ["why", 1] }),
                vec![CliEvent::Ended(Err(Failure::new(FailureKind::Runner, "odd: why")))],
            ),
            (
                Kind::Amp,
                json!({ "type": "assistant", "message": {
                    "content": [{ "type": "tool_use", "id": "1", "name": "create_file" }],
                } }),
                vec![
                    started("1", "Write", Value::Null),
                    CliEvent::Step { usage: None, goes_on: true },
                ],
            ),
            (
                Kind::Codex,
                json!({ "type": "item.completed", "item": {
                    "type": "mcp_tool_call", "id": "1", "server": "a_reckon", "tool": "b",
                    "result": null, "error": { "message": "gone" },
                } }),
                vec![
                    started("1", "mcp__a__b", Value::Null),
                    finished("1", "gone", true),
                    CliEvent::Step { usage: None, goes_on: true },
                ],
            ),
            (
                Kind::Codex,
                json!({ "type": "turn.completed",
                        "usage": { "input_tokens": -1, "output_tokens": 2 } }),
                vec![
                    CliEvent::Step { usage: None, goes_on: false },
                    CliEvent::ConversationTotal(output_tokens(2)),
                    CliEvent::Ended(Ok(String::new())),
                ],
            ),
            (
                Kind::Opencode,
                json!({ "type": "step_finish", "part": {
                    "reason": "tool-calls", "cost": "free",
                    "tokens": { "output": 2, "reasoning": 3, "cache": null },
                } }),
                vec![CliEvent::Step { usage: Some(output_tokens(5)), goes_on: true }],
            ),
            (
                Kind::Opencode,
                json!({ "type": "tool_use", "part": { "callID": "1", "tool": "read", "state": {
                    "status": "completed", "input": { "filePath": "a" }, "output": "text",
                    "metadata": { "exit": "none" },
                } } }),
                vec![
                    started("1", "Read", json!({ "file_path": "a" })),
                    finished("1", "text", false),
                ],
            ),
            (
                Kind::Opencode,
                json!({ "type": "error", "error": { "name": "ProviderAuthError", "data": "?" } }),
                vec![CliEvent::Ended(Err(Failure::new(
                    FailureKind::Authentication,
                    "ProviderAuthError",
                )))],
            ),
        ];
        for (kind, line, events) in cases {
            assert_eq!(parse(kind, &line), events, "{kind}: {line}");
        }
    }
}
