//! Ollama's native chat API.
//!
//! The real server refuses almost nothing and answers badly instead, so this one refuses what
//! would spoil an answer.

use serde_json::{Value, json};

use super::http::{Ending, Response};
use super::protocol::{Failure, Frames, Protocol, Verdict, check_streaming, require, seconds};
use super::reply::{Part, Stop, Turn, as_object, deltas};
use super::request::{Conversation, Fields, Item, Request, push_content, push_result};
use super::seal::{Origin, new_id};
use super::{chat, tool_rules};

const NO_USER_QUERY: &str = "no user query found in messages";

pub struct Ollama;

impl Protocol for Ollama {
    fn serves(&self, path: &str) -> bool {
        path == "/api/chat"
    }

    fn read(&self, _target: &str, body: &Value) -> Conversation {
        let mut system = Vec::new();
        let mut items = Vec::new();
        for message in body.list("messages") {
            let content = &message["content"];
            match message.text("role") {
                "system" => system.push(message.text("content")),
                "assistant" => {
                    push_content(&mut items, &message["thinking"], Item::Thinking);
                    push_content(&mut items, content, Item::Assistant);
                    items.extend(message.list("tool_calls").iter().map(|call| Item::Call {
                        name: call["function"].text("name").into(),
                        arguments: call["function"]["arguments"].clone(),
                    }));
                }
                "tool" => push_result(&mut items, content, false),
                _ => push_content(&mut items, content, Item::User),
            }
            items.extend(message.list("images").iter().map(|_| Item::Image));
        }
        Conversation {
            model: body.text("model").into(),
            system: system.join("\n"),
            tools: chat::tool_names(body),
            items,
        }
    }

    fn authenticate(&self, _request: &Request) -> Result<(), Failure> {
        Ok(())
    }

    fn validate(&self, request: &Request) -> Verdict {
        let body = &request.body;
        require!(
            body["options"]["num_ctx"].as_u64() > Some(0),
            "without options.num_ctx the prompt is silently truncated"
        );
        tool_rules::check_names(&request.tools, usize::MAX, |name| !name.is_empty())?;
        for tool in body.list("tools") {
            let function = &tool["function"];
            tool_rules::check_object_root(function.text("name"), &function["parameters"])?;
        }
        let messages = body.list("messages");
        require!(messages.iter().any(|message| message["role"] == "user"), "{NO_USER_QUERY}");
        for message in messages {
            require!(
                message["content"].is_string() || !message.has("content"),
                "content must be a string"
            );
            for call in message.list("tool_calls") {
                require!(
                    call["function"]["arguments"].is_object(),
                    "tool call arguments must be an object"
                );
            }
        }
        chat::check_pairing(messages)?;
        check_streaming(body["stream"] != false)
    }

    fn stream(&self, request: &Request, turn: &Turn) -> Frames {
        let record = |field: &str, value: Value| {
            let mut message = json!({"role": "assistant", "content": ""});
            message[field] = value;
            json!({
                "model": request.model, "created_at": "2026-01-01T00:00:00Z",
                "message": message, "done": false,
            })
        };
        let spell = |field: &str, text: &str| -> Vec<String> {
            deltas(text).into_iter().map(|delta| line(record(field, delta.into()))).collect()
        };
        let mut parts = spell("thinking", turn.thinking.as_deref().unwrap_or_default());
        if turn.novelties {
            parts.extend([
                self.ping(),
                line(json!({"invented_event": true})),
                line(record("invented_field", "opaque".into())),
            ]);
        }
        let mut index = 0;
        for part in &turn.parts {
            match part {
                Part::Text(text) => parts.extend(spell("content", text)),
                Part::Call { name, arguments } => {
                    let arguments = as_object(arguments);
                    let call = json!({
                        "id": new_id("call_", &request.model, Origin::Plain),
                        "function": {"index": index, "name": name, "arguments": arguments},
                    });
                    parts.push(line(record("tool_calls", json!([call]))));
                    index += 1;
                }
            }
        }
        if let Stop::Refusal(why) = &turn.stop {
            parts.extend(spell("content", why));
        }

        let usage = turn.usage(request);
        let mut last = record("content", "".into());
        last["done"] = true.into();
        last["done_reason"] = match turn.stop {
            Stop::OutputLimit => "length".into(),
            Stop::Finished | Stop::Refusal(_) => "stop".into(),
        };
        last["prompt_eval_count"] = usage.input.into();
        last["prompt_eval_cached_count"] = usage.cached.into();
        last["eval_count"] = usage.output.into();
        let end = vec![line(last)];
        Frames { parts, end }
    }

    fn streamed(&self, frames: Vec<String>, ending: Ending) -> Response {
        Response::stream("application/x-ndjson", frames, ending)
    }

    fn ping(&self) -> String {
        "\n".into()
    }

    fn stream_error(&self) -> String {
        line(json!({"error": "an error was encountered while running the model"}))
    }

    fn failure(&self, failure: &Failure) -> Response {
        let respond = |status, message: &str| Response::json(status, json!({"error": message}));
        match failure {
            Failure::NoRoute(why) => respond(404, why),
            Failure::TooLarge => respond(413, "request body too large"),
            Failure::BadKey => respond(401, "unauthorized"),
            Failure::Invalid(why) => respond(400, why),
            Failure::UnknownModel(model) => respond(404, &format!("model '{model}' not found")),
            // The only sign that Ollama gives: truncation has removed the user's message.
            Failure::Overflow { .. } => respond(500, NO_USER_QUERY),
            Failure::Overloaded => respond(503, "server busy, please try again"),
            Failure::RateLimited { wait_ms } => {
                respond(429, "too many requests").header("retry-after", seconds(*wait_ms))
            }
            Failure::Quota => respond(402, "you have reached your usage limit"),
        }
    }
}

fn line(record: Value) -> String {
    format!("{record}\n")
}
