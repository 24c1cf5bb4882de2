//! Shows that the server refuses broken requests: one that accepted anything would prove nothing.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::http::Incoming;
use super::protocol::{Failure, admit};
use super::{Item, KEY, ModelServer, Reply, Request, Wire};

const GEMINI_PATH: &str = "/v1beta/models/gemini-4-hydrogen:streamGenerateContent?alt=sse";

fn post(wire: Wire, body: &Value) -> Incoming {
    let bearer = format!("Bearer {KEY}");
    let (target, headers) = match wire {
        Wire::Messages => {
            ("/v1/messages", vec![("x-api-key", KEY), ("anthropic-version", "2023-06-01")])
        }
        Wire::Responses => ("/v1/responses", vec![("authorization", &*bearer)]),
        Wire::Chat => ("/gateway/v1/chat/completions", vec![("authorization", &*bearer)]),
        Wire::Gemini => (GEMINI_PATH, vec![("x-goog-api-key", KEY)]),
        Wire::Ollama => ("/api/chat", vec![]),
    };
    Incoming {
        method: "POST".into(),
        target: target.into(),
        headers: headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        body: body.to_string().into_bytes(),
    }
}

fn opening(wire: Wire) -> Value {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let user = json!({"role": "user", "content": "go"});
    let function = json!({"type": "function", "function": {"name": "Read", "parameters": schema}});
    match wire {
        Wire::Messages => json!({
            "model": "claude-sonnet-5-6", "stream": true, "max_tokens": 100, "messages": [user],
            "system": "be brief", "tools": [{"name": "Read", "input_schema": schema}],
        }),
        Wire::Responses => json!({
            "model": "gpt-6.2-sol", "stream": true, "store": false, "input": [user],
            "tools": [{"type": "function", "name": "Read", "parameters": schema, "strict": false}],
        }),
        Wire::Chat => {
            json!({"model": "local", "stream": true, "messages": [user], "tools": [function]})
        }
        Wire::Gemini => json!({
            "contents": [{"role": "user", "parts": [{"text": "go"}]}],
            "tools": [{"functionDeclarations": [{"name": "Read", "parametersJsonSchema": schema}]}],
        }),
        Wire::Ollama => json!({
            "model": "local", "options": {"num_ctx": 8192}, "messages": [user], "tools": [function],
        }),
    }
}

/// The values at `pointer` in the events of the server's reply to the opening request.
fn streamed(wire: Wire, pointer: &str) -> Vec<Value> {
    let request = admit(wire.protocol(), &post(wire, &opening(wire))).unwrap();
    let turn = Reply::call("Read", json!({})).thinking("h").into_turn();
    let frames = wire.protocol().stream(&request, &turn);
    let events =
        frames.parts.iter().chain(&frames.end).map(|frame| {
            serde_json::from_str::<Value>(frame.split_once("data: ").unwrap().1).unwrap()
        });
    events.filter_map(|event| event.pointer(pointer).cloned()).collect()
}

/// A valid request that holds a question, some thinking, a call and its result.
fn follow_up(wire: Wire) -> Value {
    let (history, additions) = match wire {
        Wire::Messages => {
            let signature = &streamed(wire, "/delta/signature")[0];
            let thinking = json!({"type": "thinking", "thinking": "h", "signature": signature});
            let call = &streamed(wire, "/content_block")[1];
            let result = json!({"type": "tool_result", "tool_use_id": call["id"], "content": "ok"});
            let turns = vec![
                json!({"role": "assistant", "content": [thinking, call]}),
                json!({"role": "user", "content": [result]}),
            ];
            ("messages", turns)
        }
        Wire::Responses => {
            let output = streamed(wire, "/response/output").pop().unwrap();
            let id = &output[1]["call_id"];
            let result = json!({"type": "function_call_output", "call_id": id, "output": "ok"});
            ("input", vec![output[0].clone(), output[1].clone(), result])
        }
        Wire::Gemini => {
            let parts = streamed(wire, "/candidates/0/content/parts/0");
            let id = &parts[1]["functionCall"]["id"];
            let result = json!({"name": "Read", "id": id, "response": {"output": "ok"}});
            let turns = vec![
                json!({"role": "model", "parts": parts}),
                json!({"role": "user", "parts": [{"functionResponse": result}]}),
            ];
            ("contents", turns)
        }
        Wire::Chat | Wire::Ollama => {
            let (thinking, arguments) = match wire {
                Wire::Chat => ("reasoning_content", json!("{}")),
                _ => ("thinking", json!({})),
            };
            let call = json!({"id": "c1", "function": {"name": "Read", "arguments": arguments}});
            let turns = vec![
                json!({"role": "assistant", thinking: "h", "tool_calls": [call]}),
                json!({"role": "tool", "tool_call_id": "c1", "content": "ok"}),
            ];
            ("messages", turns)
        }
    };
    let mut body = opening(wire);
    body[history].as_array_mut().unwrap().extend(additions);
    body
}

/// Sets the value at `pointer`, inserting it if that is a place in a list. Null removes it.
fn edited(wire: Wire, pointer: &str, value: Value) -> Result<Request, Failure> {
    let mut body = follow_up(wire);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match (body.pointer_mut(parent).unwrap(), value) {
        (Value::Array(list), Value::Null) => drop(list.remove(key.parse().unwrap())),
        (Value::Array(list), value) => list.insert(key.parse().unwrap(), value),
        (object, value) => object[key] = value,
    }
    admit(wire.protocol(), &post(wire, &body))
}

/// Each case is a pointer, the JSON to put there, and words expected in the refusal.
#[track_caller]
fn check_refused(wire: Wire, cases: &[(&str, &str, &str)]) {
    for (pointer, value, expected) in cases {
        match edited(wire, pointer, value.parse().unwrap()) {
            Err(Failure::Invalid(why)) if why.contains(expected) => {}
            other => panic!("{pointer} = {value}: expected {expected:?}, got {other:?}"),
        }
    }
}

#[test]
fn a_valid_conversation_reads_the_same_on_every_wire() {
    let expected = [
        Item::User("go".into()),
        Item::Thinking("h".into()),
        Item::Call { name: "Read".into(), arguments: json!({}) },
        Item::Result { text: "ok".into(), is_error: false },
    ];
    for wire in Wire::ALL {
        let request = admit(wire.protocol(), &post(wire, &follow_up(wire))).unwrap();
        assert_eq!(request.items, expected, "{wire:?}");
        assert_eq!(request.tools, ["Read"]);
        assert_eq!(request.results(), ["ok"]);
        assert_eq!(request.last_user_text(), "go");
    }
}

#[test]
fn messages_refuses_broken_requests() {
    let text = r#"{"type": "text", "text": "hi"}"#;
    let blank = r#"{"type": "text", "text": " "}"#;
    let prefill = r#"{"role": "assistant", "content": "so"}"#;
    let mark = r#"{"type": "ephemeral"}"#;
    let marked = format!(r#"{{"type": "text", "text": "a", "cache_control": {mark}}}"#);
    let five_marks = format!("[{}]", [marked.as_str(); 5].join(","));
    check_refused(
        Wire::Messages,
        &[
            ("/max_tokens", "null", "max_tokens"),
            ("/temperature", "0.2", "temperature"),
            ("/tool_choice", r#"{"type": "any"}"#, "forced"),
            ("/thinking", r#"{"type": "enabled"}"#, "thinking.type"),
            ("/tools/0/name", r#""a.b""#, "invalid tool name"),
            ("/tools/0/input_schema/anyOf", "[]", "top level"),
            ("/messages/3", prefill, "end with a user"),
            ("/messages/2/content/0", text, "without tool_result"),
            ("/messages/2/content/1", blank, "non-whitespace"),
            ("/messages/1/content/1", "null", "no corresponding"),
            ("/system", &five_marks, "maximum of 4"),
            ("/messages/1/content/0/cache_control", mark, "on a thinking"),
            ("/messages/1/content/0", "null", "dropped"),
            ("/messages/1/content/0", text, "reordered"),
            ("/messages/1/content/0/thinking", r#""x""#, "signature"),
            ("/messages/0/content", r#""x""#, "different conversation"),
            ("/system", r#""x""#, "different conversation"),
            ("/tools/0/description", r#""x""#, "different conversation"),
        ],
    );
}

#[test]
fn a_cache_mark_does_not_unbind_thinking() {
    let mark = json!({"type": "ephemeral"});
    edited(Wire::Messages, "/tools/0/cache_control", mark).unwrap();
}

#[test]
fn responses_refuses_broken_requests() {
    check_refused(
        Wire::Responses,
        &[
            ("/store", "null", "store"),
            ("/top_p", "0.5", "top_p"),
            ("/tools/0/strict", "null", "strict"),
            ("/input/1/encrypted_content", "null", "not persisted"),
            ("/input/1/encrypted_content", r#""partial""#, "verified"),
            ("/input/1", "null", "required reasoning item"),
            ("/input/2", "null", "required following item"),
            ("/input/3", "null", "no tool output"),
            ("/input/3/call_id", r#""other""#, "no tool call"),
        ],
    );
}

#[test]
fn chat_refuses_broken_requests() {
    let arguments = "/messages/1/tool_calls/0/function/arguments";
    let path_type = "/tools/0/function/parameters/properties/path/type";
    let user = r#"{"role": "user", "content": "hi"}"#;
    check_refused(
        Wire::Chat,
        &[
            ("/model", r#""gpt-6.2-sol""#, "use /v1/responses"),
            (path_type, r#""array""#, "missing items"),
            (arguments, r#""{not json""#, "valid JSON"),
            ("/messages/1/tool_calls", "[]", "must not be empty"),
            ("/messages/2", user, "followed by tool messages"),
            ("/messages/1", "null", "no preceding call"),
        ],
    );
}

#[test]
fn gemini_refuses_broken_requests() {
    let dialect = "/tools/0/functionDeclarations/0/parametersJsonSchema/$schema";
    let signature = "/contents/1/parts/1/thoughtSignature";
    let response = "/contents/2/parts/0/functionResponse/response";
    let user = r#"{"role": "user", "parts": [{"text": "hi"}]}"#;
    check_refused(
        Wire::Gemini,
        &[
            (dialect, r#""draft""#, "$schema"),
            (signature, "null", "missing its thought_signature"),
            (signature, r#""AAAA""#, "corrupted"),
            (response, r#""ok""#, "must be an object"),
            ("/contents/0/parts/0/text", r#""""#, "must not be empty"),
            ("/contents/0", "null", "immediately after"),
            ("/contents/2", "null", "ending with a model turn"),
            ("/contents/2", user, "0 function response parts"),
        ],
    );
}

#[test]
fn gemini_refuses_a_key_in_the_url() {
    let mut incoming = post(Wire::Gemini, &opening(Wire::Gemini));
    incoming.target += &format!("&key={KEY}");
    let verdict = admit(Wire::Gemini.protocol(), &incoming);
    assert!(matches!(verdict, Err(Failure::Invalid(_))), "{verdict:?}");
}

#[test]
fn ollama_refuses_broken_requests() {
    let arguments = "/messages/1/tool_calls/0/function/arguments";
    check_refused(
        Wire::Ollama,
        &[
            ("/options/num_ctx", "null", "num_ctx"),
            (arguments, r#""{}""#, "must be an object"),
            ("/messages/0", "null", "no user query"),
            ("/messages/2", "null", "followed by tool messages"),
        ],
    );
}

fn status(server: &ModelServer, incoming: &Incoming) -> u16 {
    let mut head = format!("POST {} HTTP/1.1\r\nconnection: close\r\n", incoming.target);
    for (name, value) in &incoming.headers {
        head += &format!("{name}: {value}\r\n");
    }
    head += &format!("content-length: {}\r\n\r\n", incoming.body.len());
    let mut connection = TcpStream::connect(server.listener.address()).unwrap();
    connection.write_all(head.as_bytes()).unwrap();
    connection.write_all(&incoming.body).unwrap();
    let mut response = String::new();
    connection.read_to_string(&mut response).unwrap();
    response.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn bad_keys_and_overflows_are_not_refusals_but_a_spent_script_is() {
    let wire = Wire::Chat;
    let valid = post(wire, &opening(wire));
    let mut keyless = post(wire, &opening(wire));
    keyless.headers.clear();
    let server =
        ModelServer::scripted(wire, vec![Reply::text("hi")]).context_window(valid.body.len() / 4);

    assert_eq!(status(&server, &keyless), 401);
    assert_eq!(status(&server, &post(wire, &follow_up(wire))), 400);
    assert_eq!(status(&server, &valid), 200);
    assert_eq!(status(&server, &valid), 400);

    assert_eq!(server.refusals(), ["the script has no more replies"]);
    assert_eq!(server.overflows(), 1);
    assert_eq!(server.request_count(), 3);
    assert_eq!(server.requests()[2].body, opening(wire));
}
