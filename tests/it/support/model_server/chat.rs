//! Chat Completions, as OpenAI and the servers compatible with it speak it.

use serde_json::{Value, json};

use super::http::Response;
use super::openai;
use super::openai::CALL_PREFIX;
use super::protocol::{Failure, Frames, Protocol, Verdict, check_streaming, data_event, require};
use super::reply::{Part, Stop, Turn, deltas};
use super::request::{Conversation, Fields, Item, Request, joined_text, push_content, push_result};
use super::seal::{Origin, new_id};

/// Stands for a model on a local server, which asks for no key.
const KEYLESS_MODEL: &str = "keyless";

pub struct Chat;

impl Protocol for Chat {
    fn base_path(&self) -> &'static str {
        "/v1"
    }

    fn serves(&self, path: &str) -> bool {
        path.ends_with("/chat/completions")
    }

    fn read(&self, _target: &str, body: &Value) -> Conversation {
        let mut system = Vec::new();
        let mut items = Vec::new();
        for message in body.list("messages") {
            let content = &message["content"];
            match message.text("role") {
                "system" | "developer" => system.push(joined_text(content)),
                "assistant" => {
                    push_content(&mut items, &message["reasoning_content"], Item::Thinking);
                    push_content(&mut items, content, Item::Assistant);
                    let calls = message.list("tool_calls").iter();
                    items.extend(calls.map(|call| openai::read_call(&call["function"])));
                }
                "tool" => push_result(&mut items, content, false),
                _ => push_content(&mut items, content, Item::User),
            }
        }
        Conversation {
            model: body.text("model").into(),
            system: system.join("\n"),
            tools: tool_names(body),
            items,
        }
    }

    fn authenticate(&self, request: &Request) -> Result<(), Failure> {
        if request.model == KEYLESS_MODEL && !request.headers.contains_key("authorization") {
            return Ok(());
        }
        openai::authenticate(request)
    }

    fn validate(&self, request: &Request) -> Verdict {
        check_parameters(request)?;
        openai::check_tool_names(request)?;
        for tool in request.body.list("tools") {
            require!(tool["type"] == "function", "tools: type must be function");
            openai::check_function(&tool["function"])?;
        }
        let messages = request.body.list("messages");
        require!(!messages.is_empty(), "messages: must not be empty");
        for (index, message) in messages.iter().enumerate() {
            check_message(message).map_err(|why| format!("messages[{index}]: {why}"))?;
        }
        check_pairing(messages)?;
        check_streaming(request.body["stream"] == true)
    }

    fn stream(&self, request: &Request, turn: &Turn) -> Frames {
        let id = new_id("chatcmpl-", &request.model, Origin::Plain);
        let chunk = |choices: Value, usage: Value| {
            data_event(json!({
                "id": id, "object": "chat.completion.chunk", "created": 0,
                "model": request.model, "choices": choices, "usage": usage,
            }))
        };
        let choice = |delta: Value, finish: Option<&str>| {
            chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null)
        };
        let mut parts = vec![choice(json!({"role": "assistant", "content": ""}), None)];
        if turn.novelties {
            parts.extend([self.ping(), data_event(json!({"object": "chat.invented_event"}))]);
        }
        parts.extend(message_deltas(request, turn).into_iter().map(|delta| choice(delta, None)));

        let finish = match turn.stop {
            Stop::Finished if turn.has_calls() => "tool_calls",
            Stop::Finished => "stop",
            Stop::OutputLimit => "length",
            Stop::Refusal(_) => "content_filter",
        };
        let mut end = vec![choice(json!({}), Some(finish))];
        // OpenRouter, whose names have a slash, counts without being asked.
        if request.body["stream_options"]["include_usage"] == true || request.model.contains('/') {
            let usage = turn.usage(request);
            let usage = json!({
                "prompt_tokens": usage.input,
                "prompt_tokens_details": {"cached_tokens": usage.cached},
                "completion_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
            });
            end.push(chunk(json!([]), usage));
        }
        end.push("data: [DONE]\n\n".into());
        Frames { parts, end }
    }

    fn stream_error(&self) -> String {
        data_event(openai::error("server_error", None, openai::SERVER_ERROR))
    }

    /// As llama-server does.
    fn no_vision(&self) -> Response {
        Response::json(500, openai::error("server_error", None, "image input is not supported"))
    }

    fn failure(&self, failure: &Failure) -> Response {
        openai::failure(failure)
    }
}

pub fn tool_names(body: &Value) -> Vec<String> {
    let tools = body.list("tools").iter();
    tools.map(|tool| tool["function"].text("name").into()).collect()
}

fn message_deltas(request: &Request, turn: &Turn) -> Vec<Value> {
    let spell = |field: &str, text: &str| -> Vec<Value> {
        deltas(text).into_iter().map(|delta| json!({field: delta})).collect()
    };
    let mut all = spell("reasoning_content", turn.thinking.as_deref().unwrap_or_default());
    let mut index = 0;
    for part in turn.streamed_parts() {
        match part {
            Part::Text(text) => all.extend(spell("content", &text)),
            Part::Call { name, arguments } => {
                all.push(json!({"tool_calls": [{
                    "index": index, "type": "function",
                    "id": new_id(CALL_PREFIX, &request.model, Origin::Plain),
                    "function": {"name": name, "arguments": ""},
                }]}));
                for function in spell("arguments", &arguments) {
                    all.push(json!({"tool_calls": [{"index": index, "function": function}]}));
                }
                index += 1;
            }
        }
    }
    if let Stop::Refusal(why) = &turn.stop {
        all.extend(spell("refusal", why));
    }
    all
}

fn check_parameters(request: &Request) -> Verdict {
    let (body, model) = (&request.body, request.model.as_str());
    require!(body["tools"] != json!([]), "tools: must not be empty");
    require!(
        body.has("tools") || !body.has("tool_choice"),
        "tool_choice is only allowed when tools are specified"
    );
    // The rest binds OpenAI's own reasoning models, and not those of compatible servers.
    let families = ["o1", "o3", "o4", "gpt-5", "gpt-6"];
    if !families.iter().any(|family| model.starts_with(family)) {
        return Ok(());
    }
    require!(!body.has("max_tokens"), "max_tokens is not supported; use max_completion_tokens");
    if body["reasoning_effort"] == "none" {
        require!(
            !matches!(model, "gpt-6-astra" | "gpt-6.1-sol"),
            "{model} cannot turn reasoning off"
        );
        return Ok(());
    }
    require!(
        request.tools.is_empty() || !model.starts_with("gpt-6"),
        "function tools with reasoning are not supported for {model}; use /v1/responses"
    );
    openai::check_no_sampling(body)
}

fn check_message(message: &Value) -> Verdict {
    let role = message.text("role");
    require!(
        matches!(role, "system" | "developer" | "user" | "assistant" | "tool"),
        "invalid role {role:?}"
    );
    let calls = message["tool_calls"].as_array();
    require!(calls.is_none_or(|calls| !calls.is_empty()), "tool_calls must not be empty");
    require!(message.has("content") || calls.is_some(), "content is required");
    for part in message.list("content") {
        require!(
            role == "user" || part["type"] != "image_url",
            "only a user message may hold an image"
        );
    }
    for call in message.list("tool_calls") {
        let (id, function) = (call.text("id"), &call["function"]);
        require!((1..=40).contains(&id.len()), "invalid tool call id {id:?}");
        openai::check_called_name(function)?;
        require!(
            serde_json::from_str::<Value>(function.text("arguments")).is_ok(),
            "the arguments of {id} must be a string of valid JSON"
        );
    }
    Ok(())
}

/// Each call needs one `tool` message, ahead of any other message.
pub fn check_pairing(messages: &[Value]) -> Verdict {
    let mut unanswered = Vec::new();
    for message in messages {
        if message.text("role") == "tool" {
            let id = message.text("tool_call_id");
            let call = unanswered.iter().position(|call| *call == id);
            unanswered.remove(
                call.ok_or_else(|| format!("tool message {id:?} answers no preceding call"))?,
            );
        } else if unanswered.is_empty() {
            unanswered.extend(message.list("tool_calls").iter().map(|call| call.text("id")));
        } else {
            break;
        }
    }
    require!(unanswered.is_empty(), "tool calls must be followed by tool messages: {unanswered:?}");
    Ok(())
}
