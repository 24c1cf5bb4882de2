//! The values of `${{ matrix.x }}`, `${{ env.x }}` and `${{ inputs.x }}` in a workflow. Any other
//! expression stays as it is written.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::matrix;

const MAX_VALUE_BYTES: usize = 1000;

/// By names such as `matrix.features`.
#[derive(Clone, Default)]
pub(super) struct Values(BTreeMap<String, String>);

impl Values {
    /// Adds `value` under `name`, and the fields of an object under `name.field`.
    pub(super) fn add(&mut self, name: &str, value: &Value) {
        let text = match value {
            Value::Object(fields) => {
                for (field, value) in fields {
                    self.add(&format!("{name}.{field}"), value);
                }
                return;
            }
            Value::String(text) => self.filled(text),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            Value::Null | Value::Array(_) => return,
        };
        if text.len() <= MAX_VALUE_BYTES {
            self.0.insert(name.to_owned(), text);
        }
    }

    /// What a called workflow or action sees: its `inputs` as declared, with those that are `given`.
    pub(super) fn for_call(&self, inputs: &Value, given: &Value) -> Self {
        let mut values = self.clone();
        for (name, input) in inputs.as_object().into_iter().flatten() {
            let value = given.get(name).or(input.get("default"));
            values.add(&format!("inputs.{name}"), value.unwrap_or(&Value::from("")));
        }
        values
    }

    /// The variables, without `env.` before their names.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| Some((name.strip_prefix("env.")?, value.as_str())))
    }

    pub(super) fn filled(&self, text: &str) -> String {
        static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\{\{\s*([\w.-]+)\s*\}\}").expect("the pattern is valid")
        });
        let value = |found: &Captures| self.0.get(&found[1]).map_or(&found[0], |it| it).to_owned();
        EXPRESSION.replace_all(text, value).into_owned()
    }

    /// Whether `condition` is known not to hold. Only comparisons with a text, joined by `&&`, are read.
    pub(super) fn rules_out(&self, condition: &str) -> bool {
        static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([\w.-]+)(?:\s*(==|!=)\s*'?([^']*)'?)?$").expect("the pattern is valid")
        });
        let is_false = |part: &str| {
            let found = COMPARISON.captures(part.trim())?;
            // That of a pull request, which no condition spells out.
            let value =
                if &found[1] == "github.ref" { "refs/pull" } else { self.0.get(&found[1])? };
            let Some(wanted) = found.get(3) else { return Some(["", "false"].contains(&value)) };
            Some((value == wanted.as_str()) != (&found[2] == "=="))
        };
        let mut parts = condition.trim_matches(['$', '{', '}', ' ', '\n']).split("&&");
        !condition.contains("||") && parts.any(|part| is_false(part) == Some(true))
    }

    /// One for each job of `matrix`.
    pub(super) fn variants(&self, matrix: &Value) -> Vec<Self> {
        let with_row = |row| {
            let mut values = self.clone();
            values.add("matrix", &Value::Object(row));
            values
        };
        matrix::rows(matrix).into_iter().map(with_row).collect()
    }
}
