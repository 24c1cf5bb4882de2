//! OpenAI's Responses API, used without server-side state.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::http::{Ending, Response};
use super::openai;
use super::openai::CALL_PREFIX;
use super::protocol::{Failure, Frames, Protocol, Verdict, check_streaming, named_event, require};
use super::reply::{Part, Stop, Turn, deltas};
use super::request::{Conversation, Fields, Item, Request, joined_text, push_content, push_result};
use super::seal::{Origin, digest, new_id};

const MESSAGE_PREFIX: &str = "msg_";
const CALL_ITEM_PREFIX: &str = "fc_";
const NOVEL_ITEM: &str = "invented_item";

pub struct Responses;

impl Protocol for Responses {
    fn base_path(&self) -> &'static str {
        "/v1"
    }

    fn serves(&self, path: &str) -> bool {
        path == "/v1/responses"
    }

    fn read(&self, _target: &str, body: &Value) -> Conversation {
        let mut system = Vec::from_iter(body["instructions"].as_str().map(String::from));
        let mut items = Vec::from_iter(body["input"].as_str().map(|text| Item::User(text.into())));
        for item in body.list("input") {
            let content = &item["content"];
            match (kind(item), item.text("role")) {
                ("message", "system" | "developer") => system.push(joined_text(content)),
                ("message", "assistant") => push_content(&mut items, content, Item::Assistant),
                ("message", _) => push_content(&mut items, content, Item::User),
                ("reasoning", _) => items.push(Item::Thinking(joined_text(&item["summary"]))),
                ("function_call", _) => items.push(openai::read_call(item)),
                ("function_call_output", _) => push_result(&mut items, &item["output"], false),
                _ => {}
            }
        }
        let tools = body.list("tools").iter();
        Conversation {
            model: body.text("model").into(),
            system: system.join("\n"),
            tools: tools.map(|tool| tool.text("name").into()).collect(),
            items,
        }
    }

    fn authenticate(&self, request: &Request) -> Result<(), Failure> {
        openai::authenticate(request)
    }

    fn validate(&self, request: &Request) -> Verdict {
        check_parameters(request)?;
        check_tools(request)?;
        let input = request.body.list("input");
        require!(!request.items.is_empty(), "input: must not be empty");
        for index in 0..input.len() {
            check_item(input, index, &request.model)
                .map_err(|why| format!("input[{index}]: {why}"))?;
        }
        check_pairing(input)?;
        check_streaming(request.body["stream"] == true)
    }

    fn stream(&self, request: &Request, turn: &Turn) -> Frames {
        let mut stream = Stream::open(&request.model);
        if turn.novelties {
            stream.novelties();
        }
        if let Some(text) = &turn.thinking {
            stream.reasoning(text);
        }
        let phase = if turn.has_calls() { "commentary" } else { "final_answer" };
        let parts = turn.streamed_parts();
        for (index, part) in parts.iter().enumerate() {
            let is_cut = turn.stop == Stop::OutputLimit && index + 1 == parts.len();
            let status = if is_cut { "incomplete" } else { "completed" };
            match part {
                Part::Text(text) => stream.message(OUTPUT_TEXT, text, phase, status),
                Part::Call { name, arguments } => stream.call(name, arguments, status),
            }
        }
        if let Stop::Refusal(why) = &turn.stop {
            stream.message(REFUSAL, why, phase, "completed");
        }
        let parts = std::mem::take(&mut stream.frames);
        stream.close(request, turn);
        let end = stream.frames;
        Frames { parts, end }
    }

    fn ping(&self) -> String {
        named_event(json!({"type": "keepalive"}))
    }

    fn stream_error(&self) -> String {
        failed("server_error", openai::SERVER_ERROR)
    }

    fn failure(&self, failure: &Failure) -> Response {
        let Failure::Overflow { .. } = failure else {
            return openai::failure(failure);
        };
        let code = "context_length_exceeded";
        let message = "Your input exceeds the context window of this model.";
        let mut event = openai::error("invalid_request_error", Some(code), message);
        event["type"] = "error".into();
        let mut frames = Stream::open("").frames;
        frames.extend([named_event(event), failed(code, message)]);
        self.streamed(frames, Ending::Complete)
    }
}

fn failed(code: &str, message: &str) -> String {
    named_event(json!({"type": "response.failed", "response": {
        "object": "response", "status": "failed", "output": [],
        "error": {"code": code, "message": message},
    }}))
}

/// A kind of message content, and the field that holds its text.
struct Content {
    kind: &'static str,
    field: &'static str,
}

const OUTPUT_TEXT: Content = Content { kind: "output_text", field: "text" };
const REFUSAL: Content = Content { kind: "refusal", field: "refusal" };

/// Writes the events of one response, numbering them and collecting the finished items.
struct Stream<'a> {
    model: &'a str,
    id: String,
    frames: Vec<String>,
    sequence: usize,
    output: Vec<Value>,
    open_item: Value,
}

impl<'a> Stream<'a> {
    fn open(model: &'a str) -> Self {
        let mut stream = Self {
            model,
            id: new_id("resp_", model, Origin::Plain),
            frames: Vec::new(),
            sequence: 0,
            output: Vec::new(),
            open_item: Value::Null,
        };
        for event in ["created", "in_progress"] {
            stream.emit(event, json!({"response": stream.snapshot("in_progress")}));
        }
        stream
    }

    fn close(&mut self, request: &Request, turn: &Turn) {
        let (status, details) = match turn.stop {
            Stop::Finished => ("completed", Value::Null),
            Stop::OutputLimit => ("incomplete", json!({"reason": "max_output_tokens"})),
            Stop::Refusal(_) => ("incomplete", json!({"reason": "content_filter"})),
        };
        let usage = turn.usage(request);
        let mut response = self.snapshot(status);
        response["incomplete_details"] = details;
        response["usage"] = json!({
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        });
        self.emit(status, json!({"response": response}));
    }

    fn novelties(&mut self) {
        self.frames.push(Responses.ping());
        self.emit("invented_event", json!({}));
        self.begin_item("inv_", json!({"type": NOVEL_ITEM}));
        self.finish_item(json!({"payload": "opaque"}));
    }

    fn reasoning(&mut self, text: &str) {
        self.begin_item(
            "rs_",
            json!({"type": "reasoning", "summary": [], "encrypted_content": "partial"}),
        );
        let part = |text| json!({"type": "summary_text", "text": text});
        self.emit_in_item(
            "reasoning_summary_part.added",
            json!({"summary_index": 0, "part": part("")}),
        );
        for delta in deltas(text) {
            self.emit_in_item(
                "reasoning_summary_text.delta",
                json!({"summary_index": 0, "delta": delta}),
            );
        }
        self.emit_in_item("reasoning_summary_text.done", json!({"summary_index": 0, "text": text}));
        self.emit_in_item(
            "reasoning_summary_part.done",
            json!({"summary_index": 0, "part": part(text)}),
        );
        let encrypted = digest(self.open_item.text("id"));
        self.finish_item(json!({"summary": [part(text)], "encrypted_content": encrypted}));
    }

    fn message(&mut self, Content { kind, field }: Content, text: &str, phase: &str, status: &str) {
        let item = json!({
            "type": "message", "role": "assistant", "status": "in_progress",
            "phase": phase, "content": [],
        });
        self.begin_item(MESSAGE_PREFIX, item);
        let part = |text| json!({"type": kind, field: text});
        self.emit_in_item("content_part.added", json!({"content_index": 0, "part": part("")}));
        for delta in deltas(text) {
            self.emit_in_item(
                &format!("{kind}.delta"),
                json!({"content_index": 0, "delta": delta}),
            );
        }
        self.emit_in_item(&format!("{kind}.done"), json!({"content_index": 0, field: text}));
        self.emit_in_item("content_part.done", json!({"content_index": 0, "part": part(text)}));
        self.finish_item(json!({"status": status, "content": [part(text)]}));
    }

    /// A name with a dot stands for a tool in a namespace.
    fn call(&mut self, name: &str, arguments: &str, status: &str) {
        let mut item = json!({
            "type": "function_call", "status": "in_progress", "name": name, "arguments": "",
            "call_id": new_id(CALL_PREFIX, self.model, Origin::Plain),
        });
        if let Some((namespace, name)) = name.split_once('.') {
            (item["namespace"], item["name"]) = (namespace.into(), name.into());
        }
        self.begin_item(CALL_ITEM_PREFIX, item);
        for delta in deltas(arguments) {
            self.emit_in_item("function_call_arguments.delta", json!({"delta": delta}));
        }
        self.emit_in_item("function_call_arguments.done", json!({"arguments": arguments}));
        self.finish_item(json!({"status": status, "arguments": arguments}));
    }

    fn begin_item(&mut self, id_prefix: &str, mut item: Value) {
        let origin = Origin::signed_if(self.output.last().is_some_and(is_reasoning));
        item["id"] = new_id(id_prefix, self.model, origin).into();
        self.emit("output_item.added", json!({"output_index": self.output.len(), "item": item}));
        self.open_item = item;
    }

    fn finish_item(&mut self, changes: Value) {
        let mut item = self.open_item.take();
        for (key, value) in changes.as_object().into_iter().flatten() {
            item[key] = value.clone();
        }
        self.emit("output_item.done", json!({"output_index": self.output.len(), "item": item}));
        self.output.push(item);
    }

    fn emit_in_item(&mut self, name: &str, mut event: Value) {
        event["item_id"] = self.open_item["id"].clone();
        event["output_index"] = self.output.len().into();
        self.emit(name, event);
    }

    fn emit(&mut self, name: &str, mut event: Value) {
        event["type"] = format!("response.{name}").into();
        event["sequence_number"] = self.sequence.into();
        self.sequence += 1;
        self.frames.push(named_event(event));
    }

    fn snapshot(&self, status: &str) -> Value {
        json!({
            "id": self.id, "object": "response", "created_at": 0, "model": self.model,
            "status": status, "error": null, "output": self.output,
        })
    }
}

fn kind(item: &Value) -> &str {
    item["type"].as_str().unwrap_or("message")
}

fn is_reasoning(item: &Value) -> bool {
    kind(item) == "reasoning"
}

fn check_parameters(request: &Request) -> Verdict {
    let body = &request.body;
    // The real API accepts this, and then keeps the user's code for a month.
    require!(body["store"] == false, "store: must be false");
    require!(!body.has("previous_response_id"), "previous_response_id: no response was stored");
    for name in ["max_tokens", "max_completion_tokens", "messages"] {
        require!(!body.has(name), "{name}: unknown parameter");
    }
    let reasons = !request.model.starts_with("gpt-4") && body["reasoning"]["effort"] != "none";
    if reasons {
        openai::check_no_sampling(body)?;
    }
    Ok(())
}

fn check_tools(request: &Request) -> Verdict {
    openai::check_tool_names(request)?;
    for tool in request.body.list("tools") {
        let name = tool.text("name");
        require!(tool["type"] == "function", "{name}: type must be function");
        // Left out, it means strict, and the model then fills in every optional argument.
        require!(tool["strict"] == false, "{name}: strict must be false");
        openai::check_function(tool)?;
    }
    Ok(())
}

fn check_item(input: &[Value], index: usize, model: &str) -> Verdict {
    let item = &input[index];
    let origin = match kind(item) {
        "reasoning" => return check_reasoning(item, input.get(index + 1)),
        "message" => {
            let origin = Origin::of(item.text("id"), MESSAGE_PREFIX, model);
            require!(origin.is_none() || item.has("phase"), "the message lost its phase");
            check_message(item)?;
            origin
        }
        "function_call" => {
            require!(item["arguments"].is_string(), "arguments must be a string");
            openai::check_called_name(item)?;
            Origin::of(item.text("id"), CALL_ITEM_PREFIX, model)
        }
        "function_call_output" => {
            require!(
                item["output"].is_string() || item["output"].is_array(),
                "output must be a string or a list"
            );
            None
        }
        NOVEL_ITEM => None,
        other => return Err(format!("invalid item type {other:?}")),
    };
    require!(
        origin != Some(Origin::Signed) || input[..index].last().is_some_and(is_reasoning),
        "the item was provided without its required reasoning item"
    );
    Ok(())
}

fn check_message(message: &Value) -> Verdict {
    let role = message.text("role");
    let allowed: &[&str] = match role {
        "assistant" => &["output_text", "refusal"],
        "user" | "system" | "developer" => &["input_text", "input_image", "input_file"],
        _ => return Err(format!("invalid role {role:?}")),
    };
    for part in message.list("content") {
        let kind = part.text("type");
        require!(allowed.contains(&kind), "invalid content type {kind:?} from the {role}");
    }
    Ok(())
}

fn check_reasoning(item: &Value, next: Option<&Value>) -> Verdict {
    require!(item["summary"].is_array(), "a reasoning item needs its summary");
    require!(
        item.has("encrypted_content"),
        "reasoning items are not persisted when store is false"
    );
    require!(
        item.text("encrypted_content") == digest(item.text("id")),
        "the encrypted content could not be verified"
    );
    require!(
        next.is_some_and(|next| kind(next) == "function_call" || next["role"] == "assistant"),
        "the reasoning item was provided without its required following item"
    );
    Ok(())
}

fn check_pairing(input: &[Value]) -> Verdict {
    let mut seen = HashSet::new();
    let mut unanswered = HashSet::new();
    for item in input {
        let id = item.text("call_id");
        match kind(item) {
            "function_call" => {
                require!((1..=64).contains(&id.len()), "invalid call_id {id:?}");
                require!(seen.insert(id), "duplicate call_id {id}");
                unanswered.insert(id);
            }
            "function_call_output" => {
                require!(unanswered.remove(id), "no tool call found for function call output {id}");
            }
            _ => {}
        }
    }
    require!(unanswered.is_empty(), "no tool output found for function calls {unanswered:?}");
    Ok(())
}
