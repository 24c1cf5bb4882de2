//! Writes the capture that finds an id in a result, and would find another id in its place.

use serde_json::Value;

use crate::config::snake_case;
use crate::conversation::CallResult;
use crate::model::{Capture, json_in};
use crate::text;

/// How much of the text before an id serves to find it.
const CONTEXT_BYTES: usize = 24;
/// How many matches of a pattern may come before the id.
const MAX_EARLIER: usize = 50;

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '-'
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_in_word(character)).filter(|word| !word.is_empty())
}

pub(super) fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for start in text::word_starts(text, word, is_in_word) {
        replaced += &text[copied..start];
        replaced += replacement;
        copied = start + word.len();
    }
    replaced + &text[copied..]
}

/// Such as `id`, `noteId`, `issue_number` and `cursor`.
pub(super) fn is_id_key(key: &str) -> bool {
    let lower_case = if key.ends_with("ID") { "id".to_owned() } else { snake_case(key) };
    let last_word = lower_case.rsplit(['_', '-']).next().unwrap_or_default();
    ["id", "ids", "uid", "uuid", "guid", "number", "handle", "token", "cursor"].contains(&last_word)
}

/// In JSON, an id that is not distinctive counts only in a field that is named as one.
pub(super) fn locate(id: &str, result: &CallResult, is_distinctive: bool) -> Option<String> {
    let text = result.own_text();
    let start = text::word_starts(text, id, is_in_word).next()?;
    if let Some(json) = json_in(result) {
        let pointer = pointer_to(id, &json, "id", is_distinctive);
        if pointer.is_some() || !is_distinctive {
            return pointer;
        }
    }
    let shape = if id.chars().all(|c| c.is_ascii_digit()) {
        r"\d+"
    } else if id.chars().all(is_in_word) {
        r"[\w-]+"
    } else {
        r#"[^\s"',)]+"#
    };
    let pattern = format!("{}({shape})", context(&text[..start]));
    // A repeated group keeps its last match.
    let later = (2..MAX_EARLIER).map(|count| format!("(?s)(?:.*?{pattern}\\b){{{count}}}"));
    let finds_it = |source: &String| {
        Capture::parse(source)
            .ok()
            .and_then(|capture| capture.find_in(result))
            .is_some_and(|found| found == id)
    };
    std::iter::once(pattern.clone()).chain(later).find(finds_it)
}

/// Patterns for ids like `id`, which `capture` finds: `task-1` beside `task-2`, and the value of
/// any JSON field of the same name. What precedes such a value is the group `field`.
pub(super) fn sibling_patterns(id: &str, capture: &str) -> Vec<String> {
    let mut patterns = Vec::new();
    let stem = id.trim_end_matches(|c: char| c.is_ascii_digit());
    if stem.len() < id.len() && stem.len() > 1 && stem.ends_with(['-', '_']) {
        patterns.push(format!(r"(?-u:\b){}[0-9]+(?-u:\b)", regex::escape(stem)));
    }
    if let Some(key) = capture.strip_prefix('/').and_then(|pointer| pointer.rsplit('/').next()) {
        patterns.push(format!(r#"(?<field>"{}": ?"?)[A-Za-z0-9_-]+"#, regex::escape(key)));
    }
    patterns
}

fn pointer_to(id: &str, value: &Value, key: &str, is_distinctive: bool) -> Option<String> {
    match value {
        Value::Object(fields) => fields.iter().find_map(|(key, field)| {
            let rest = pointer_to(id, field, key, is_distinctive)?;
            Some(format!("/{}{rest}", key.replace('~', "~0").replace('/', "~1")))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            Some(format!("/{index}{}", pointer_to(id, item, key, is_distinctive)?))
        }),
        _ => {
            let is_it = value == id || (value.is_number() && value.to_string().as_str() == id);
            (is_it && (is_distinctive || is_id_key(key))).then(String::new)
        }
    }
}

/// A pattern for the end of `before`: whole words of its last line, and none with a digit, as
/// those may differ the next time too.
fn context(before: &str) -> String {
    let line = before.rsplit('\n').next().unwrap_or_default();
    let steady = line.rsplit(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    let tail = text::tail(steady, CONTEXT_BYTES);
    if tail.len() == line.len() {
        return format!("(?m)^{}", regex::escape(line));
    }
    // With a slash at its start, it would be taken for a JSON Pointer.
    regex::escape(tail.trim_start_matches(is_in_word).trim_start_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn how_an_id_is_found() {
        for (id, text, expected) in [
            ("7", r#"{"count": 7, "notes": [{"noteId": 7}]}"#, Some("/notes/0/noteId")),
            ("7", r#"{"count": 7}"#, None),
            ("7", "7", Some("")),
            ("7", "Made note 17.", None),
            ("7", "Made note 7.", Some(r"(?m)^Made note (\d+)")),
            ("ab12cd34", "At 9f3a we made job ab12cd34", Some(r" we made job ([\w-]+)")),
            ("ab12cd34", r#"{"url": "job/ab12cd34"}"#, Some(r#"(?m)^\{"url": "job/([\w-]+)"#)),
            ("9", "id: 18\nid: 9", Some(r"(?s)(?:.*?(?m)^id: (\d+)\b){2}")),
        ] {
            let result = CallResult { text: text.to_owned(), ..CallResult::default() };
            assert_eq!(locate(id, &result, id.len() > 2).as_deref(), expected, "{text}");
        }
    }
}
