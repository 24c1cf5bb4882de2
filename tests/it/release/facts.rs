//! Describes an interface as lines of text, so that "nothing was lost" is a comparison of two sets.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::support::fixture;

/// Fields whose values are words that a program compares with, so the value is a fact too.
const KEYWORD_FIELDS: &[&str] = &["type", "status", "stage", "stream", "role", "purpose"];

/// Who writes the data that a schema describes.
#[derive(Clone, Copy)]
pub enum Writer {
    /// A field that is optional must stay optional.
    User,
    /// A field that is always there must stay so.
    Reckon,
}

/// Lines such as `run_finished.usage.input_tokens: integer`.
#[derive(Default)]
pub struct Facts(BTreeSet<String>);

impl Facts {
    pub fn add(&mut self, path: &str, fact: impl std::fmt::Display) {
        self.0.insert(format!("{path}: {fact}"));
    }

    /// Adds the type of `value`, and of everything in it.
    pub fn add_value(&mut self, path: &str, value: &Value) {
        match value {
            Value::Null => self.add(path, "null"),
            Value::Bool(_) => self.add(path, "boolean"),
            Value::Number(number) if number.is_f64() => self.add(path, "number"),
            Value::Number(_) => self.add(path, "integer"),
            Value::String(_) => self.add(path, "string"),
            Value::Array(items) => {
                self.add(path, "array");
                for item in items {
                    self.add_value(&format!("{path}[]"), item);
                }
            }
            Value::Object(fields) => {
                self.add(path, "object");
                for (name, field) in fields {
                    let path = format!("{path}.{name}");
                    self.add_value(&path, field);
                    if field.is_string() && KEYWORD_FIELDS.contains(&name.as_str()) {
                        self.add(&path, field);
                    }
                }
            }
        }
    }

    /// Adds what a JSON Schema allows. A `$ref` is looked up in `document`, because the names of
    /// definitions follow those of Rust types and are no promise.
    pub fn add_schema(&mut self, path: &str, schema: &Value, document: &Value, writer: Writer) {
        if let Some(reference) = schema["$ref"].as_str() {
            let target = document.pointer(reference.trim_start_matches('#')).unwrap();
            self.add_schema(path, target, document, writer);
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            for part in as_list(&schema[keyword]) {
                self.add_schema(path, part, document, writer);
            }
        }
        for name in as_list(&schema["type"]) {
            self.add(path, name.as_str().unwrap());
        }
        for keyword in ["enum", "const"] {
            for word in as_list(&schema[keyword]) {
                self.add(path, word);
            }
        }
        if schema["items"].is_object() {
            self.add_schema(&format!("{path}[]"), &schema["items"], document, writer);
        }
        let values = &schema["additionalProperties"];
        if values.is_object() {
            self.add_schema(&format!("{path}.*"), values, document, writer);
        }
        let required = as_list(&schema["required"]);
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            self.add_schema(&path, field, document, writer);
            let is_required = required.iter().any(|other| other == name);
            match writer {
                Writer::User if !is_required => self.add(&path, "optional"),
                Writer::Reckon if is_required => self.add(&path, "always there"),
                _ => {}
            }
        }
    }

    /// Fails unless each line of the fixture `name` is among these facts.
    #[track_caller]
    pub fn assert_keeps(&self, name: &str) {
        // Today's list helps to explain a failure, and is the fixture of the next release.
        let today = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let lines: String = self.0.iter().map(|fact| format!("{fact}\n")).collect();
        std::fs::create_dir_all(today.parent().unwrap()).unwrap();
        std::fs::write(&today, lines).unwrap();

        let released = std::fs::read_to_string(fixture("v1/release").join(name)).unwrap();
        assert!(!released.is_empty(), "{name} is empty");
        let lost: Vec<_> = released.lines().filter(|fact| !self.0.contains(*fact)).collect();
        assert!(
            lost.is_empty(),
            "the release offered these, and they are gone:\n{}\nToday's facts are in {}",
            lost.join("\n"),
            today.display()
        );
    }
}

/// For a field that may be absent, one value or a list.
pub fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}
