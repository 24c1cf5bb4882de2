//! Takes values out of a call's result, and puts them where a script names them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::file::ScriptFile;
use crate::conversation::CallResult;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{([A-Za-z0-9_-]+)\}\}").expect("the pattern is valid"));

/// Where in a result a value is.
pub(crate) enum Capture {
    Pointer(String),
    /// In the first group, or in the whole match if there is no group.
    Pattern(Regex),
}

impl Capture {
    pub(crate) fn parse(source: &str) -> Result<Self, String> {
        if source.is_empty() || source.starts_with('/') {
            return Ok(Self::Pointer(source.to_owned()));
        }
        Regex::new(source).map(Self::Pattern).map_err(|error| {
            format!("is neither a JSON Pointer, such as /id, nor a regular expression: {error}")
        })
    }

    pub(crate) fn find_in(&self, result: &CallResult) -> Option<Value> {
        match self {
            Self::Pointer(pointer) => json_in(result)?.pointer(pointer).cloned(),
            Self::Pattern(pattern) => {
                let found = pattern.captures(result.own_text())?;
                let group = usize::from(found.len() > 1);
                Some(found.get(group)?.as_str().into())
            }
        }
    }
}

/// A result's JSON: its whole text, or its last line, where an MCP tool's structured content
/// stands, or the object that follows some words.
pub(crate) fn json_in(result: &CallResult) -> Option<Value> {
    let text = result.own_text().trim();
    if let Ok(whole) = serde_json::from_str(text) {
        return Some(whole);
    }
    // An indented line belongs to a larger document.
    let last_line = text.lines().next_back().filter(|line| line.starts_with(['{', '[']));
    if let Some(Ok(last)) = last_line.map(serde_json::from_str) {
        return Some(last);
    }
    let mut starts = text.match_indices(['{', '[']).take(8);
    starts.find_map(|(start, _)| {
        serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok()
    })
}

/// Whether `{{name}}` would stand for a captured value.
pub(super) fn is_name(name: &str) -> bool {
    let placeholder = ScriptFile::placeholder(name);
    let is_taken =
        [ScriptFile::WORKSPACE, ScriptFile::START, ScriptFile::END].contains(&&*placeholder);
    !is_taken && names_in(&placeholder).eq([name])
}

/// The name in each `{{name}}`.
pub(super) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// The values so far, by name. A `{{name}}` that is none of them is plain text.
#[derive(Default)]
pub(super) struct Captured(pub(super) BTreeMap<String, Value>);

impl Captured {
    pub(super) fn fill_text(&self, text: &str) -> String {
        let fill = |found: &Captures| match self.0.get(&found[1]) {
            Some(Value::String(value)) => value.clone(),
            Some(value) => value.to_string(),
            None => found[0].to_owned(),
        };
        PLACEHOLDER.replace_all(text, fill).into_owned()
    }

    /// The value, with its own type, if `text` is one placeholder and nothing else.
    pub(super) fn named_by(&self, text: &str) -> Option<&Value> {
        self.0.get(text.strip_prefix("{{")?.strip_suffix("}}")?)
    }

    pub(super) fn fill(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *value =
                    self.named_by(text).cloned().unwrap_or_else(|| self.fill_text(text).into());
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.fill(field)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_capture_finds() {
        for (source, text, expected) in [
            ("/a/0", r#"{"a": [7]}"#, json!(7)),
            ("", "7", json!(7)),
            ("/id", "{\"id\": 1}\nmore\n{\"id\": 2}", json!(2)),
            ("/id", "Error: [db] refused {\n \"id\": 3\n} at once", json!(3)),
            (r"note (\d+)", "Made note 12.", json!("12")),
            (r"\d+", "Made note 12.", json!("12")),
            ("/id", "no JSON", Value::Null),
            ("a|(b)", "a", Value::Null),
        ] {
            let result = CallResult { text: text.to_owned(), ..CallResult::default() };
            let found = Capture::parse(source).unwrap().find_in(&result);
            assert_eq!(found.unwrap_or_default(), expected, "{source} in {text}");
        }
    }
}
