//! Finds the ids that one call's result gave and a later call used. They will differ the next time,
//! so the script captures them. What counts as an id is a guess from names and shapes.

use std::collections::{HashSet, VecDeque};

use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value};

use super::locate::{is_id_key, locate, replace_word, sibling_patterns, words};
use crate::config::{BuiltInTool, legal_name};
use crate::conversation::CallResult;
use crate::model::{ScriptFile, ScriptedCall, ScriptedStep};

/// How many results back an id is looked for.
const MAX_SOURCES: usize = 50;
const MAX_IDS: usize = 200;
const MAX_ID_BYTES: usize = 200;

/// Something in a call's arguments that may be an id.
struct Candidate {
    text: String,
    /// The argument's name, if that is an id's and the text is its whole value.
    key: Option<String>,
}

/// A result that may have given an id.
struct Source {
    /// Its call's place among all calls.
    index: usize,
    /// The tool is one of reckon's own.
    is_built_in: bool,
    result: CallResult,
}

struct Id {
    candidate: Candidate,
    /// The place of the call that gave it, and how to find it in that call's result.
    given_by: usize,
    capture: String,
}

#[derive(Default)]
pub(super) struct Ids {
    calls: usize,
    sources: VecDeque<Source>,
    /// A candidate is looked for at its first use only. From then on, a result may just echo it.
    seen: HashSet<String>,
    found: Vec<Id>,
}

impl Ids {
    /// No word of `text` is a result's id, as the model knew it before any call.
    pub(super) fn rule_out(&mut self, text: &str) {
        self.seen.extend(words(text).filter(|word| word.len() > 2).map(str::to_owned));
    }

    pub(super) fn note_call(&mut self, call: &ScriptedCall, result: CallResult) {
        let mut candidates = Vec::new();
        for (key, value) in &call.arguments {
            find_candidates(key, value, &mut candidates);
        }
        for candidate in candidates {
            if self.found.len() < MAX_IDS && self.seen.insert(candidate.text.clone()) {
                self.found.extend(self.trace(candidate));
            }
        }
        // What a file holds is no id that a call made.
        let built_in = BuiltInTool::named(&call.tool);
        if built_in.is_none_or(|tool| !tool.is_read_only() && !tool.writes_files()) {
            let result = CallResult { text: result.own_text().to_owned(), ..CallResult::default() };
            self.sources.push_back(Source {
                index: self.calls,
                is_built_in: built_in.is_some(),
                result,
            });
            if self.sources.len() > MAX_SOURCES {
                self.sources.pop_front();
            }
        }
        self.calls += 1;
    }

    fn trace(&self, candidate: Candidate) -> Option<Id> {
        let text = &candidate.text;
        // Commands print much that only looks like an id, such as the names of files and tests.
        let mut sources = self.sources.iter().filter(|source| !source.is_built_in || is_hex(text));
        let (given_by, capture) = sources.find_map(|source| {
            Some((source.index, locate(text, &source.result, is_distinctive(text))?))
        })?;
        Some(Id { candidate, given_by, capture })
    }

    /// Has the `steps`, whose calls are those that were noted, capture each id and use it.
    pub(super) fn write_into(self, steps: &mut [ScriptedStep]) {
        if self.found.is_empty() {
            return;
        }
        // Such as a template that the run wrote, whose `{{id}}` must stay as it is.
        let plain_text = serde_json::json!(steps).to_string();
        let mut calls: Vec<_> = steps.iter_mut().flat_map(|step| &mut step.calls).collect();
        let mut taken = Vec::new();
        for Id { candidate, given_by, capture } in &self.found {
            let stem = candidate.key.as_deref().map_or("id".to_owned(), legal_name);
            let is_free = |name: &String| {
                !taken.contains(name) && !plain_text.contains(&ScriptFile::placeholder(name))
            };
            let numbered = (2..).map(|number| format!("{stem}{number}"));
            let Some(name) = std::iter::once(stem.clone()).chain(numbered).find(is_free) else {
                continue;
            };
            let placeholder = ScriptFile::placeholder(&name);
            let id = &candidate.text;
            for (index, call) in calls.iter_mut().enumerate().skip(*given_by) {
                if index == *given_by {
                    call.capture.insert(name.clone(), capture.clone());
                } else {
                    replace_in_fields(&mut call.arguments, id, &placeholder);
                }
                let Some(expected) = &mut call.expect else { continue };
                if is_distinctive(id) {
                    *expected = replace_word(expected, id, &placeholder);
                } else if BuiltInTool::named(&call.tool).is_none() {
                    // It may be the id, or a count that happens to equal it.
                    *expected = replace_word(expected, id, ScriptFile::ANYTHING);
                }
            }
            taken.push(name);
        }
        self.leave_siblings_open(&mut calls);
    }

    /// A call that made one id may have made others like it, which no call went on to use.
    fn leave_siblings_open(&self, calls: &mut [&mut ScriptedCall]) {
        let replacement = format!("${{field}}{}", ScriptFile::ANYTHING);
        let patterns =
            self.found.iter().flat_map(|id| sibling_patterns(&id.candidate.text, &id.capture));
        for pattern in patterns.unique().filter_map(|pattern| Regex::new(&pattern).ok()) {
            for call in calls.iter_mut().filter(|call| BuiltInTool::named(&call.tool).is_none()) {
                if let Some(expected) = &mut call.expect {
                    *expected = pattern.replace_all(expected, &replacement).into_owned();
                }
            }
        }
    }
}

/// Such as `req-1`. An id such as `7` or `main` also turns up by chance.
fn is_distinctive(id: &str) -> bool {
    let digits = id.chars().filter(char::is_ascii_digit).count();
    digits >= 6 || (digits > 0 && digits < id.len() && id.len() >= 4) || id.len() >= 12
}

/// Such as a UUID, or a commit.
fn is_hex(word: &str) -> bool {
    word.len() >= 7
        && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
        && word.contains(|c: char| c.is_ascii_digit())
        && word.contains(|c: char| c.is_ascii_alphabetic())
}

fn looks_generated(word: &str) -> bool {
    is_hex(word) || (word.len() >= 8 && word.chars().filter(char::is_ascii_digit).count() >= 3)
}

/// The whole of `value`, if the argument `key` takes an id and it could be one.
fn whole_id(key: &str, value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    let could_be = (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_whitespace);
    (could_be && is_id_key(key)).then_some(text)
}

fn find_candidates(key: &str, value: &Value, found: &mut Vec<Candidate>) {
    if let Some(text) = whole_id(key, value) {
        return found.push(Candidate { text, key: Some(key.to_owned()) });
    }
    match value {
        Value::String(text) => {
            let generated =
                words(text).filter(|word| word.len() <= MAX_ID_BYTES && looks_generated(word));
            found.extend(generated.map(|word| Candidate { text: word.to_owned(), key: None }));
        }
        Value::Array(items) => items.iter().for_each(|item| find_candidates(key, item, found)),
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| find_candidates(key, field, found))
        }
        _ => {}
    }
}

fn replace_in_fields(fields: &mut Map<String, Value>, id: &str, placeholder: &str) {
    for (key, value) in fields {
        replace_in(key, value, id, placeholder);
    }
}

fn replace_in(key: &str, value: &mut Value, id: &str, placeholder: &str) {
    if whole_id(key, value).is_some_and(|text| text == id) {
        *value = placeholder.into();
        return;
    }
    match value {
        Value::String(text) if is_distinctive(id) => *text = replace_word(text, id, placeholder),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| replace_in(key, item, id, placeholder))
        }
        Value::Object(fields) => replace_in_fields(fields, id, placeholder),
        _ => {}
    }
}
