//! A Markdown file with YAML at its top, read as leniently as people write it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::config::same_word;

#[derive(Debug, Default)]
pub(super) struct Document {
    /// Those that nobody has asked for yet.
    fields: Map<String, Value>,
    pub(super) body: String,
}

impl Document {
    /// `source` has LF line ends.
    pub(super) fn parse(source: &str) -> Result<Self, &'static str> {
        let is_fence = |line: &str| line.trim_end() == "---";
        let start = source.trim_start();
        let Some((_, rest)) = start.split_once('\n').filter(|(first, _)| is_fence(first)) else {
            return Ok(Self::of_text(source));
        };
        let yaml: String = rest.split_inclusive('\n').take_while(|line| !is_fence(line)).collect();
        let Some(body) = rest[yaml.len()..].strip_prefix("---") else {
            return Err("its front matter has no end; close it with a line of ---");
        };
        let fields = serde_saphyr::from_str(&yaml).unwrap_or_else(|_| key_by_key(&yaml));
        Ok(Self { fields, body: body.trim().to_owned() })
    }

    pub(super) fn of_text(body: &str) -> Self {
        Self { fields: Map::new(), body: body.trim().to_owned() }
    }

    pub(super) fn take(&mut self, key: &str) -> Option<Value> {
        let written = self.fields.keys().find(|written| same_word(written, key))?.clone();
        self.fields.shift_remove(&written).filter(|value| !value.is_null())
    }

    /// On one line, and not empty.
    pub(super) fn text(&mut self, key: &str) -> Option<String> {
        let words = words_of(&self.take(key)?).join(" ");
        let line = words.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(line).filter(|line| !line.is_empty())
    }

    /// One entry, if it is written as text.
    pub(super) fn list(&mut self, key: &str) -> Option<Vec<String>> {
        self.take(key).map(|value| words_of(&value))
    }

    pub(super) fn flag(&mut self, key: &str) -> Option<bool> {
        match self.text(key)?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// Says which of `keys` it has, if it has any.
    pub(super) fn passed_over(&mut self, keys: &[&str]) -> Option<String> {
        let present: Vec<_> = keys.iter().copied().filter(|key| self.take(key).is_some()).collect();
        (!present.is_empty()).then(|| format!("reckon passes over `{}`", present.join("`, `")))
    }
}

fn words_of(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(words_of).collect(),
        // Text with a colon in it, on a line of its own.
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{key}: {}", words_of(value).join(" ")))
            .collect(),
        other => vec![other.to_string()],
    }
}

/// For YAML that is not valid as a whole. A value that is not valid by itself either, most often for a
/// colon in it, is taken as plain text.
fn key_by_key(yaml: &str) -> Map<String, Value> {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^([A-Za-z][A-Za-z0-9_-]*)[ \t]*:").expect("it is valid"));
    let keys: Vec<_> = KEY.captures_iter(yaml).filter_map(|it| it.get(0).zip(it.get(1))).collect();
    let ends = keys.iter().skip(1).map(|(next, _)| next.start()).chain([yaml.len()]);
    let mut fields = Map::new();
    for ((head, key), end) in keys.iter().zip(ends) {
        let written = yaml[head.end()..end].replace('\t', "  ");
        let alone = serde_saphyr::from_str::<Map<String, Value>>(&format!("key: {written}"));
        let value = alone.ok().filter(|it| it.len() == 1).and_then(|mut it| it.shift_remove("key"));
        let plain = || {
            let text = written.trim().trim_start_matches(['>', '|']);
            // A list of globs is no YAML if one starts with `*`.
            let items: Option<Vec<_>> =
                text.lines().map(|it| it.trim().strip_prefix("- ")).collect();
            items.map_or_else(|| text.into(), Value::from)
        };
        fields.insert(key.as_str().to_owned(), value.unwrap_or_else(plain));
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_is_read_however_it_is_written() {
        for (yaml, expected) in [
            ("description: Use it", "Use it"),
            ("description: Use it when: it rains", "Use it when: it rains"),
            ("description: \"Use\" it", "\"Use\" it"),
            ("description: 'It''s quoted' # why", "It's quoted"),
            ("description: >-\n  Two\n  lines", "Two lines"),
            ("description: |\n\tA tab", "A tab"),
            ("description:\n  Use when: it rains", "Use when: it rains"),
            ("description: One\nand two", "One and two"),
            ("description:no space", "no space"),
            ("Description: 12", "12"),
            ("hint: [a] [b]\ndescription: After a fault", "After a fault"),
            ("description: Old\ndescription: New", "New"),
            ("description: *Bold* start", "*Bold* start"),
        ] {
            let source = format!("\n--- \nname: a\n{yaml}\n---\nBody\n---\nMore\n");
            let mut document = Document::parse(&source).unwrap();
            assert_eq!(document.text("description").as_deref(), Some(expected), "{yaml}");
            assert_eq!(document.text("name").as_deref(), Some("a"), "{yaml}");
            assert_eq!(document.body, "Body\n---\nMore");
        }
    }

    #[test]
    fn front_matter_may_be_missing_or_empty_but_not_open() {
        assert_eq!(Document::parse("# Title\n---\n").unwrap().body, "# Title\n---");
        assert_eq!(Document::parse("---\n---\nBody").unwrap().body, "Body");
        assert_eq!(Document::parse("---\na: b\n---").unwrap().body, "");
        assert!(Document::parse("---\nname: a\nBody\n").is_err());
    }
}
