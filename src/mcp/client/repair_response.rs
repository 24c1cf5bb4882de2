//! Mends a stdio server's slightly wrong answers. rmcp passes over a line that it cannot parse,
//! which would leave the call waiting until its deadline.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rmcp::model::ContentBlock;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::text;

const INTERNAL_ERROR: i32 = -32603;

/// Each escape, so that the second half of `\\` is not taken for the start of one.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.").expect("the pattern is valid")
});
/// A message's own id stands before its result, or at its very end.
static ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\{[^{]*"id": ?(\d+)[^{]*"result"|"result".*"id": ?(\d+)\}\s*$"#)
        .expect("the pattern is valid")
});

#[derive(Debug, PartialEq)]
pub(crate) enum Line {
    Sound,
    /// No message at all.
    Junk,
    /// What to pass on in its place.
    Mended(Value),
}

pub(crate) fn judge(line: &[u8]) -> Line {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let sent = serde_json::from_slice::<Value>(line).ok();
    let Some(mut message) = sent.clone().or_else(|| salvage(&text::lenient(line))) else {
        return if line.trim_ascii().is_empty() { Line::Sound } else { Line::Junk };
    };
    let Some(fields) = message.as_object_mut() else { return Line::Junk };
    let is_bare_answer = fields.len() > 1
        && fields.contains_key("id")
        && fields.keys().all(|key| matches!(key.as_str(), "id" | "result" | "error"));
    if !fields.contains_key("jsonrpc") && !is_bare_answer {
        return Line::Junk;
    }
    fields.insert("jsonrpc".to_owned(), json!("2.0"));
    match fields.get("error") {
        Some(Value::Null) => drop(fields.shift_remove("error")),
        Some(error) if !error["code"].is_i64() || !error["message"].is_string() => {
            let said = error.as_str().map_or_else(|| error.to_string(), str::to_owned);
            fields.insert("error".to_owned(), json!({ "code": INTERNAL_ERROR, "message": said }));
        }
        _ => {}
    }
    if let Some(content) = fields.get_mut("result").and_then(|result| result.get_mut("content")) {
        mend_content(content);
    }
    if sent.as_ref() == Some(&message) { Line::Sound } else { Line::Mended(message) }
}

/// Cutting a string in JavaScript leaves half a surrogate pair. Anything worse fails the call.
fn salvage(line: &str) -> Option<Value> {
    let whole = ESCAPE.replace_all(line, |found: &Captures| {
        found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned()
    });
    serde_json::from_str(&whole).map_err(|error| error.to_string()).or_else(|why| {
        let found = ID.captures(line).ok_or(())?;
        let id: u64 = found.get(1).or(found.get(2)).and_then(|id| id.as_str().parse().ok()).ok_or(())?;
        let error = json!({ "code": INTERNAL_ERROR, "message": format!("its answer is not valid JSON ({why})") });
        Ok::<_, ()>(json!({ "jsonrpc": "2.0", "id": id, "error": error }))
    }).ok()
}

fn mend_content(content: &mut Value) {
    let as_text = |text: String| json!({ "type": "text", "text": text });
    if let Some(text) = content.as_str() {
        *content = json!([as_text(text.to_owned())]);
    }
    for block in content.as_array_mut().into_iter().flatten() {
        if let Err(why) = ContentBlock::deserialize(&*block) {
            *block = as_text(format!(
                "[a part of the result was left out: {}]",
                text::abridge(&why.to_string(), 200)
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines() {
        let mended = |line: &str| match judge(line.as_bytes()) {
            Line::Mended(message) => message,
            other => panic!("{line}: {other:?}"),
        };
        assert_eq!(
            judge(br#"{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"a"}]}}"#),
            Line::Sound
        );
        for junk in ["ready", "[1]", r#"{"level":30,"id":1,"result":"ok"}"#] {
            assert_eq!(judge(junk.as_bytes()), Line::Junk);
        }
        assert_eq!(
            mended(r#"{"jsonrpc":"2.0","id":1,"result":"\ud83d \ud83d\ude00 \\ud83d"}"#)["result"],
            "\u{fffd} 😀 \\ud83d"
        );
        assert_eq!(
            mended(r#"{"id":1,"result":{},"error":null}"#),
            json!({ "id": 1, "result": {}, "jsonrpc": "2.0" })
        );
        assert_eq!(mended(r#"{"jsonrpc":"2.0","id":1,"error":"no"}"#)["error"]["message"], "no");
        assert_eq!(
            mended(r#"{"jsonrpc": "2.0", "id": 7, "result": {"id": 1, "x": NaN}}"#)["id"],
            7
        );
        let content = &mended(
            r#"{"id":1,"result":{"content":[{"type":"text","text":"a"},{"type":"video"}]}}"#,
        )["result"]["content"];
        assert_eq!([&content[0]["text"], &content[1]["type"]], ["a", "text"]);
    }
}
