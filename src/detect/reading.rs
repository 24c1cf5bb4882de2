//! Reading a project's files, and quoting what they say.

use std::path::Path;

use serde_json::Value;

use crate::{files, text};

/// Empty if there is no such file.
pub(super) fn text_of(path: &Path) -> String {
    let bytes = files::read_regular(path, 16 * files::MIB);
    text::decode(&bytes.unwrap_or_default()).replace("\r\n", "\n")
}

/// `None` if the file is missing or is no YAML, as its own tool will say.
pub(super) fn yaml_of(path: &Path) -> Option<Value> {
    serde_saphyr::from_str(&text_of(path)).ok()
}

/// None if `value` is no list.
pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The strings in a value that is one, or a list of them at any depth.
pub(super) fn strings_in(value: &Value) -> Vec<&str> {
    match value.as_array() {
        Some(items) => items.iter().flat_map(strings_in).collect(),
        None => value.as_str().into_iter().collect(),
    }
}

/// `words` as a line of shell, in which each stays one word and only text.
pub(super) fn shell_words<'w>(words: impl IntoIterator<Item = &'w str>) -> String {
    let is_plain = |word: &str| {
        !word.is_empty()
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,+@".contains(c))
    };
    let quoted = |word: &str| {
        if is_plain(word) { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}
