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

/// A shell script of the project's own, as a command starts it.
pub(super) struct ShellScript {
    /// The words before it, such as `CI=1 bash`.
    pub(super) preamble: Vec<String>,
    pub(super) path: String,
    pub(super) arguments: Vec<String>,
    pub(super) text: String,
}

impl ShellScript {
    /// `command` is one simple command, which runs in `folder`.
    pub(super) fn started_by(command: &str, folder: &Path) -> Option<Self> {
        let words = shlex::split(command.trim().trim_start_matches(['@', '-', '+']))?;
        let is_preamble = |word: &&String| {
            let starters = ["bash", "sh", "source", ".", "exec", "time", "then", "do", "$(SHELL)"];
            word.contains('=') || word.starts_with('-') || starters.contains(&word.as_str())
        };
        let (preamble, rest) = words.split_at(words.iter().take_while(is_preamble).count());
        let (path, arguments) = rest.split_first()?;
        if path.starts_with('/') || (preamble.is_empty() && !path.contains('/')) {
            return None;
        }
        let text = text_of(&folder.join(path));
        let first_line = text.lines().next()?;
        let names_a_shell = first_line.starts_with("#!") && first_line.contains("sh");
        let is_given_to_one = preamble.iter().any(|word| word.ends_with("sh"));
        (path.ends_with(".sh") || names_a_shell || is_given_to_one).then(|| Self {
            preamble: preamble.to_vec(),
            path: path.clone(),
            arguments: arguments.to_vec(),
            text,
        })
    }
}
