//! Servers that only resemble OpenAI's, as raw bytes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{CommandExt, Finished, assert_has, impatient_project};

fn delta(delta: Value, finish: Value) -> String {
    format!(
        "data: {}\n\n",
        json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] })
    )
}

/// Answers the first request with `first`, and any other with a proper answer.
fn run_against(content_type: &'static str, first: String) -> Finished {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1/chat/completions?v=1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (body, stream) in [first, delta(json!({ "content": "Whole." }), json!("stop"))]
            .into_iter()
            .zip(listener.incoming())
        {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> = stream
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            assert_eq!(head[0], "POST /v1/chat/completions?v=1 HTTP/1.1");
            let length =
                head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            stream.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
            // The client may refuse the reply before its end.
            let _ = write!(
                stream.get_mut(),
                "HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\nconnection: close\r\n\r\n{body}"
            );
        }
    });
    impatient_project()
        .reckon(&[
            "run",
            "x",
            "--json",
            "--provider=openai-compatible",
            "--model=m",
            "--base-url",
            &url,
        ])
        .finish()
}

#[test]
fn half_a_reply_is_never_taken_for_the_answer() {
    let half = delta(json!({ "content": "Half" }), Value::Null);
    let errors = [
        "data: {\"object\":\"error\",\"message\":\"OOM\",\"code\":500}\n\n",
        "error: {\"code\":500}\n\n",
        "event: error\ndata: {}\n\n",
    ];
    let ends = ["tool_calls", "function_call", "LENGTH", "insufficient_system_resource"]
        .map(|reason| delta(json!({}), json!(reason)));
    let thinking = delta(json!({ "content": "<think>Hm.</think>" }), json!("stop"));
    let broken =
        errors.map(str::to_owned).into_iter().chain(ends).map(|end| format!("{half}{end}"));
    for stream in broken.chain([thinking]) {
        let run = run_against("text/event-stream", format!("{stream}data: [DONE]\n\n"));
        assert_eq!(run.exits(0).outcome()["output"], "Whole.", "{stream}");
    }
}

#[test]
fn a_mislabelled_or_unclosed_stream_is_taken() {
    let run = run_against(
        "text/plain",
        delta(json!({ "content": "<think>Hm.</think> First." }), json!("stop")).trim().to_owned(),
    );
    assert_eq!(run.exits(0).outcome()["output"], "First.");
    assert_has(run.warnings(), "reports no usage");
}

#[test]
fn a_refusal_or_an_error_with_a_200_fails_with_its_words() {
    assert_has(
        run_against("text/event-stream", delta(json!({ "refusal": "No way." }), json!("stop")))
            .fails(1, "failed", "refusal"),
        "No way.",
    );
    assert_has(
        run_against("application/json", r#"{"error":"Unexpected endpoint"}"#.into())
            .fails(1, "failed", "provider"),
        "Unexpected endpoint",
    );
}

#[test]
fn a_reply_that_is_too_large_is_refused_with_the_limit() {
    let megabyte = "x".repeat(1 << 20);
    let thinking = delta(json!({ "reasoning_content": megabyte }), Value::Null);
    for (stream, expected) in [
        (format!("data: {}", megabyte.repeat(17)), "one event of the reply is larger"),
        (thinking.repeat(17), "the reply is larger"),
    ] {
        let message = run_against("text/event-stream", stream).fails(1, "failed", "provider");
        assert_has(message, &format!("{expected} than the limit of 16 MiB"));
    }
}
