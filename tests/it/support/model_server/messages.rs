//! Anthropic's Messages API.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::http::Response;
use super::protocol::{
    Failure, Frames, Protocol, Verdict, check_streaming, named_event, require, seconds,
};
use super::reply::{Part, Stop, Turn, deltas};
use super::request::{Conversation, Fields, Item, Request, joined_text, push_content, push_result};
use super::seal::{Canonical, Origin, digest, new_id};
use super::tool_rules::{is_identifier, keys, subschemas};
use super::{KEY, WORKSPACES_KEY, tool_rules};

const CALL_PREFIX: &str = "toolu_";
const NOVEL_BLOCK: &str = "invented_block";
const RETIRED_MODEL: &str = "claude-sonnet-4-20250514";

pub struct Messages;

impl Protocol for Messages {
    fn serves(&self, path: &str) -> bool {
        path == "/v1/messages"
    }

    fn read(&self, _target: &str, body: &Value) -> Conversation {
        let mut items = Vec::new();
        for message in body.list("messages") {
            read_message(message, &mut items);
        }
        let tools = body.list("tools").iter();
        Conversation {
            model: body.text("model").into(),
            system: joined_text(&body["system"]),
            tools: tools.map(|tool| tool.text("name").into()).collect(),
            items,
        }
    }

    fn authenticate(&self, request: &Request) -> Result<(), Failure> {
        if request.header("x-api-key") == WORKSPACES_KEY {
            let why = "anthropic-workspace-id is required when authenticating with an identity-linked API key";
            let is_named = !request.header("anthropic-workspace-id").is_empty();
            return is_named.then_some(()).ok_or(Failure::Invalid(why.into()));
        }
        let known = request.header("x-api-key") == KEY || request.bearer() == Some(KEY);
        known.then_some(()).ok_or(Failure::BadKey)
    }

    fn validate(&self, request: &Request) -> Verdict {
        check_parameters(request)?;
        check_tools(request)?;
        check_messages(request)?;
        check_pairing(request.body.list("messages"))?;
        check_cache_marks(&request.body)?;
        check_images(request.body.list("messages"))?;
        check_thinking(request)?;
        check_streaming(request.body["stream"] == true)
    }

    fn stream(&self, request: &Request, turn: &Turn) -> Frames {
        let usage = turn.usage(request);
        let mut parts = vec![named_event(json!({"type": "message_start", "message": {
            "id": new_id("msg_", &request.model, Origin::Plain),
            "type": "message", "role": "assistant", "model": request.model,
            "content": [], "stop_reason": null, "stop_sequence": null,
            "usage": {
                "input_tokens": usage.input - usage.cached,
                "cache_read_input_tokens": usage.cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": 1,
            },
        }}))];
        for (index, block) in blocks(request, turn).into_iter().enumerate() {
            parts.push(named_event(json!({
                "type": "content_block_start", "index": index, "content_block": block.start,
            })));
            if turn.novelties {
                parts.extend([self.ping(), named_event(json!({"type": "invented_event"}))]);
            }
            parts.extend(block.deltas.into_iter().map(|delta| {
                named_event(json!({"type": "content_block_delta", "index": index, "delta": delta}))
            }));
            parts.push(named_event(json!({"type": "content_block_stop", "index": index})));
        }
        let stop = match &turn.stop {
            Stop::Finished if turn.has_calls() => json!({"stop_reason": "tool_use"}),
            Stop::Finished => json!({"stop_reason": "end_turn"}),
            Stop::OutputLimit => json!({"stop_reason": "max_tokens"}),
            Stop::Refusal(why) => json!({
                "stop_reason": "refusal",
                "stop_details": {"type": "refusal", "explanation": why},
            }),
        };
        let usage = json!({"output_tokens": usage.output});
        let end = [
            json!({"type": "message_delta", "delta": stop, "usage": usage}),
            json!({"type": "message_stop"}),
        ];
        let end = end.map(named_event).into();
        Frames { parts, end }
    }

    fn ping(&self) -> String {
        named_event(json!({"type": "ping"}))
    }

    fn stream_error(&self) -> String {
        named_event(error("overloaded_error", "Overloaded"))
    }

    fn failure(&self, failure: &Failure) -> Response {
        let respond = |status, kind, message: &str| Response::json(status, error(kind, message));
        match failure {
            Failure::NoRoute(why) => respond(404, "not_found_error", why),
            Failure::TooLarge => {
                respond(413, "request_too_large", "Request exceeds the maximum size")
            }
            Failure::BadKey => respond(401, "authentication_error", "invalid x-api-key"),
            Failure::Invalid(why) => respond(400, "invalid_request_error", why),
            Failure::UnknownModel(model) => {
                respond(404, "not_found_error", &format!("model: {model}"))
            }
            Failure::Overflow { tokens, limit } => {
                let message = format!("prompt is too long: {tokens} tokens > {limit} maximum");
                respond(400, "invalid_request_error", &message)
            }
            Failure::Overloaded => respond(529, "overloaded_error", "Overloaded"),
            Failure::RateLimited { wait_ms } => {
                let message = "This request would exceed your organization's rate limit";
                respond(429, "rate_limit_error", message).header("retry-after", seconds(*wait_ms))
            }
            Failure::Quota => {
                let mut body = error("rate_limit_error", "You have reached your spend limit");
                body["error"]["details"] = json!({"error_code": "enforced_spend_limit_reached"});
                Response::json(429, body)
            }
        }
    }
}

fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

fn read_message(message: &Value, items: &mut Vec<Item>) {
    let spoken = match message.text("role") {
        "assistant" => Item::Assistant,
        _ => Item::User,
    };
    let Value::Array(blocks) = &message["content"] else {
        return push_content(items, &message["content"], spoken);
    };
    for block in blocks {
        match block.text("type") {
            "text" => items.push(spoken(block.text("text").into())),
            "thinking" => items.push(Item::Thinking(block.text("thinking").into())),
            "image" => items.push(Item::Image),
            "tool_use" => items.push(Item::Call {
                name: block.text("name").into(),
                arguments: block["input"].clone(),
            }),
            "tool_result" => push_result(items, &block["content"], block["is_error"] == true),
            _ => {}
        }
    }
}

struct Block {
    start: Value,
    deltas: Vec<Value>,
}

impl Block {
    fn new(start: Value, delta_type: &str, field: &str, text: &str) -> Self {
        let delta = |delta| json!({"type": delta_type, field: delta});
        let deltas = deltas(text).into_iter().map(delta).collect();
        Self { start, deltas }
    }
}

fn blocks(request: &Request, turn: &Turn) -> Vec<Block> {
    let mut blocks = Vec::new();
    if let Some(text) = &turn.thinking {
        let mut prefix = Prefix::new(&request.body);
        for message in request.body.list("messages") {
            prefix.push(message);
        }
        let signature = digest(text) + &prefix.digest();
        let start = json!({"type": "thinking", "thinking": "", "signature": ""});
        let mut block = Block::new(start, "thinking_delta", "thinking", text);
        block.deltas.push(json!({"type": "signature_delta", "signature": signature}));
        blocks.push(block);
    }
    if turn.novelties {
        blocks.push(Block {
            start: json!({"type": NOVEL_BLOCK, "payload": "opaque"}),
            deltas: Vec::new(),
        });
    }
    let origin = Origin::signed_if(turn.thinking.is_some());
    blocks.extend(turn.streamed_parts().iter().map(|part| match part {
        Part::Text(text) => {
            Block::new(json!({"type": "text", "text": ""}), "text_delta", "text", text)
        }
        Part::Call { name, arguments } => {
            let id = new_id(CALL_PREFIX, &request.model, origin);
            let start = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
            Block::new(start, "input_json_delta", "partial_json", arguments)
        }
    }));
    blocks
}

/// A running hash of everything that a thinking block is bound to.
struct Prefix(DefaultHasher);

impl Prefix {
    fn new(body: &Value) -> Self {
        let mut prefix = Self(DefaultHasher::new());
        prefix.push(&body["system"]);
        prefix.push(&body["tools"]);
        prefix
    }

    fn push(&mut self, value: &Value) {
        Canonical(value).hash(&mut self.0);
    }

    fn digest(&self) -> String {
        digest(self.0.finish())
    }
}

/// The version in a model's name. A name with none is held to the newest rules.
fn generation(model: &str) -> (u8, u8) {
    let model = model.rsplit("anthropic.").next().unwrap_or(model);
    let mut numbers = model.split('-').filter_map(|word| word.parse().ok());
    match numbers.next() {
        Some(major) if model.starts_with("claude-") => (major, numbers.next().unwrap_or(0)),
        _ => (u8::MAX, 0),
    }
}

fn check_parameters(request: &Request) -> Verdict {
    let (body, model) = (&request.body, &request.model);
    let generation = generation(model);
    let version = request.header("anthropic-version");
    require!(
        matches!(version, "2023-06-01" | "2026-10-21"),
        "anthropic-version: {version:?} is not a valid version"
    );
    require!(model != RETIRED_MODEL, "model: {model} has been retired");
    require!(body["max_tokens"].as_u64() > Some(0), "max_tokens: field required");
    for name in ["temperature", "top_p", "top_k"] {
        let is_default = name == "temperature" && body[name] == 1.0;
        let allowed = version == "2023-06-01" && (generation < (4, 7) || is_default);
        require!(allowed || !body.has(name), "{name} is not supported for this model");
    }
    let forced = matches!(body["tool_choice"].text("type"), "any" | "tool");
    require!(!forced || generation < (5, 5), "tool_choice: {model} cannot be forced to use a tool");
    let mode = body["thinking"].text("type");
    let supported = match mode {
        "enabled" => generation < (4, 7),
        "adaptive" => generation > (4, 5),
        "disabled" => generation < (5, 6),
        _ => !body.has("thinking"),
    };
    require!(supported, "thinking.type: {mode:?} is not supported for {model}");
    Ok(())
}

fn check_tools(request: &Request) -> Verdict {
    tool_rules::check_names(&request.tools, usize::MAX, tool_rules::is_plain_name)?;
    let mut strict_tools = 0;
    for tool in request.body.list("tools") {
        let (name, schema) = (tool.text("name"), &tool["input_schema"]);
        tool_rules::check_object_root(name, schema)?;
        for property in keys(&schema["properties"]) {
            require!(
                is_identifier(property, "_.-", 64),
                "{name}: invalid property name {property:?}"
            );
        }
        if tool["strict"] == true {
            strict_tools += 1;
            check_strict_schema(name, schema)?;
        }
    }
    require!(strict_tools <= 20, "tools: at most 20 may be strict");
    Ok(())
}

fn check_strict_schema(tool: &str, schema: &Value) -> Verdict {
    tool_rules::check_objects_are_closed(tool, schema)?;
    for keyword in subschemas(schema).into_iter().flat_map(keys) {
        require!(
            !matches!(keyword, "oneOf" | "not" | "minimum" | "maximum" | "minLength" | "maxLength"),
            "{tool}: {keyword} is not supported in a strict schema"
        );
    }
    Ok(())
}

fn check_messages(request: &Request) -> Verdict {
    let messages = request.body.list("messages");
    let last = messages.last().ok_or("messages: at least one is required")?;
    require!(messages.len() <= 100_000, "messages: at most 100000 are allowed");
    require!(
        last.text("role") != "assistant" || generation(&request.model) < (4, 6),
        "messages: the conversation must end with a user message"
    );
    for block in request.body.list("system") {
        check_block("system", block).map_err(|why| format!("system: {why}"))?;
    }
    for (index, message) in messages.iter().enumerate() {
        check_message(message).map_err(|why| format!("messages.{index}: {why}"))?;
    }
    Ok(())
}

fn check_message(message: &Value) -> Verdict {
    let role = message.text("role");
    require!(matches!(role, "user" | "assistant"), "unexpected role {role:?}");
    require!(has_content(message), "content must be non-empty");
    let mut blocks = message.list("content").iter();
    blocks.try_for_each(|block| check_block(role, block))
}

fn has_content(holder: &Value) -> bool {
    !holder.list("content").is_empty() || !holder.text("content").trim().is_empty()
}

fn check_block(role: &str, block: &Value) -> Verdict {
    match (role, block.text("type")) {
        (_, "text") => {
            require!(
                !block.text("text").trim().is_empty(),
                "text content blocks must contain non-whitespace text"
            );
        }
        ("assistant", "tool_use") => {
            let (id, name) = (block.text("id"), block.text("name"));
            require!(is_identifier(id, "_-", usize::MAX), "invalid tool_use id {id:?}");
            require!(!name.is_empty(), "tool_use.name must be non-empty");
            require!(block["input"].is_object(), "tool_use.input must be an object");
        }
        ("user", "tool_result") => {
            require!(
                block["is_error"] != true || has_content(block),
                "tool_result content cannot be empty if is_error is true"
            );
            for inner in block.list("content") {
                check_block(role, inner)?;
            }
        }
        ("user", "image" | "document") | ("assistant", "thinking" | NOVEL_BLOCK) => {}
        (_, kind) => return Err(format!("unexpected {kind:?} block from the {role}")),
    }
    Ok(())
}

fn check_pairing(messages: &[Value]) -> Verdict {
    let mut seen = HashSet::new();
    let mut unanswered = Vec::new();
    // Consecutive messages of one role count as one turn.
    for turn in messages.chunk_by(|a, b| a.text("role") == b.text("role")) {
        let mut blocks = turn
            .iter()
            .flat_map(|message| match &message["content"] {
                Value::Array(blocks) => blocks.as_slice(),
                text => std::slice::from_ref(text),
            })
            .peekable();
        while let Some(result) = blocks.next_if(|block| block.text("type") == "tool_result") {
            let id = result.text("tool_use_id");
            let call = unanswered.iter().position(|call| *call == id);
            unanswered.remove(call.ok_or_else(|| stray_result(id))?);
        }
        check_answered(&unanswered)?;
        for block in blocks {
            match block.text("type") {
                "tool_result" => return Err(stray_result(block.text("tool_use_id"))),
                "tool_use" => {
                    let id = block.text("id");
                    require!(seen.insert(id), "tool_use ids must be unique: {id}");
                    unanswered.push(id);
                }
                _ => {}
            }
        }
    }
    check_answered(&unanswered)
}

fn check_answered(unanswered: &[&str]) -> Verdict {
    require!(
        unanswered.is_empty(),
        "tool_use ids were found without tool_result blocks immediately after: {unanswered:?}"
    );
    Ok(())
}

fn stray_result(id: &str) -> String {
    format!("tool_result {id} has no corresponding tool_use in the previous message")
}

fn check_images(messages: &[Value]) -> Verdict {
    let blocks = messages.iter().flat_map(|message| message.list("content"));
    let inner = blocks.flat_map(|block| block.list("content"));
    let images: Vec<_> = inner.filter_map(|block| block["source"]["data"].as_str()).collect();
    let limit = if images.len() > 20 { 2000 } else { 8000 };
    for image in images {
        let start = BASE64_STANDARD.decode(&image[..image.len().min(64)]).unwrap_or_default();
        let side = imagesize::blob_size(&start).map_or(0, |size| size.width.max(size.height));
        require!(
            side <= limit,
            "At least one of the image dimensions exceed max allowed size: {limit} pixels"
        );
    }
    Ok(())
}

fn check_cache_marks(body: &Value) -> Verdict {
    let blocks = body.list("messages").iter().flat_map(|message| message.list("content"));
    // In the order that the prompt is cached; the top-level mark stands for its very end.
    let holders = (body.list("tools").iter())
        .chain(body.list("system"))
        .chain(blocks.flat_map(|block| block.list("content").iter().chain([block])))
        .chain([body]);
    let mut after_short_mark = false;
    for (count, holder) in holders.filter(|holder| holder.has("cache_control")).enumerate() {
        let mark = &holder["cache_control"];
        require!(count < 4, "a maximum of 4 blocks with cache_control may be provided");
        require!(mark["type"] == "ephemeral", "cache_control.type must be ephemeral");
        require!(holder["type"] != "thinking", "cache_control cannot be set on a thinking block");
        let is_long = mark["ttl"] == "1h";
        require!(!(is_long && after_short_mark), "a 1h cache_control must not come after a 5m one");
        after_short_mark |= !is_long;
    }
    Ok(())
}

fn check_thinking(request: &Request) -> Verdict {
    let messages = request.body.list("messages");
    let checks_binding = !opts_out_of_binding(request)?;
    let mut prefix = Prefix::new(&request.body);
    let mut hashed = 0;
    for (index, message) in messages.iter().enumerate() {
        let blocks = message.list("content");
        let thinks = blocks.first().is_some_and(|block| block.text("type") == "thinking");
        for (position, block) in blocks.iter().enumerate() {
            match block.text("type") {
                "thinking" => {
                    require!(
                        position == 0,
                        "messages.{index}: thinking blocks cannot be reordered"
                    );
                    let binding =
                        block.text("signature").strip_prefix(&digest(block.text("thinking")));
                    require!(
                        binding.is_some(),
                        "messages.{index}: invalid signature in thinking block"
                    );
                    for earlier in &messages[hashed..index] {
                        prefix.push(earlier);
                    }
                    hashed = index;
                    require!(
                        !checks_binding || binding == Some(&prefix.digest()),
                        "messages.{index}: the thinking block is bound to a different conversation"
                    );
                }
                "tool_use" if !thinks => {
                    let origin = Origin::of(block.text("id"), CALL_PREFIX, &request.model);
                    require!(
                        origin != Some(Origin::Signed),
                        "messages.{index}: its thinking block was dropped"
                    );
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn opts_out_of_binding(request: &Request) -> Result<bool, String> {
    let binding = &request.body["thinking"]["block_binding"];
    let beta = "thinking-binding-controls-2026-08-01";
    require!(
        binding.is_null() || request.header("anthropic-beta").contains(beta),
        "thinking.block_binding needs the beta {beta}"
    );
    Ok(binding["prefix_mismatch_behavior"] == "drop_block")
}
