//! The values of `${{ matrix.x }}`, `${{ env.x }}` and `${{ inputs.x }}` in a workflow. Any other
//! expression stays as it is written.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use crate::detect::script::role_of;

const MAX_VARIANTS: usize = 8;
const MAX_VALUE_BYTES: usize = 1000;
/// Such a condition, or such a toolchain, is not that of an ordinary checkout.
const UNUSUAL: &[&str] =
    &["nightly", "beta", "miri", "windows", "macos", "refs/tags", "labels", "failure()"];
/// Of the values in a matrix, these come first.
const PREFERRED: &[&str] = &["stable", "--all-features", "full", "all", "default"];

pub(super) fn is_unusual(text: &str) -> bool {
    let text = text.to_lowercase();
    UNUSUAL.iter().any(|word| text.contains(word))
}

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

    /// One for each job of `matrix` that is worth running here.
    pub(super) fn variants(&self, matrix: &Value) -> Vec<Self> {
        let axes = matrix.as_object().into_iter().flatten();
        let mut rows = vec![Map::new()];
        for (name, axis) in
            axes.filter(|(name, _)| !["include", "exclude"].contains(&name.as_str()))
        {
            let choices = choices(axis);
            if choices.is_empty() {
                continue;
            }
            let extended = rows.iter().cartesian_product(choices).map(|(row, choice)| {
                let mut row = row.clone();
                row.insert(name.clone(), choice.clone());
                row
            });
            rows = extended.take(MAX_VARIANTS).collect();
        }
        if rows[0].is_empty() {
            let listed = choices(&matrix["include"]).into_iter().filter_map(Value::as_object);
            rows = listed.take(MAX_VARIANTS).cloned().pad_using(1, |_| Map::new()).collect();
        }
        rows.into_iter().map(|row| self.with_row(row, &matrix["include"])).collect()
    }

    fn with_row(&self, mut row: Map<String, Value>, included: &Value) -> Self {
        let chosen = row.clone();
        for entry in included.as_array().into_iter().flatten().filter_map(Value::as_object) {
            let fits =
                entry.iter().all(|(name, value)| chosen.get(name).is_none_or(|it| it == value));
            for (name, value) in entry {
                // What only other jobs are given is empty in this one.
                let own = row.entry(name).or_insert("".into());
                if fits && !chosen.is_empty() {
                    own.clone_from(value);
                }
            }
        }
        // CI tries many versions, and none of them need be the one that works here.
        row.retain(|_, value| {
            !value.to_string().trim_start_matches('"').starts_with(char::is_numeric)
        });
        let mut values = self.clone();
        values.add("matrix", &Value::Object(row));
        values
    }
}

/// Of one list in a matrix, the values that name a check, such as `lint`, and the best of the others.
fn choices(axis: &Value) -> Vec<&Value> {
    let all = axis.as_array().map_or(&[][..], Vec::as_slice);
    let mut ordinary = all.iter().filter(|value| !is_unusual(&value.to_string())).collect_vec();
    if ordinary.is_empty() {
        return all.iter().take(1).collect();
    }
    ordinary.sort_by_key(|value| PREFERRED.iter().position(|it| value == it).unwrap_or(usize::MAX));
    let names_a_check = |value: &&Value| value.as_str().and_then(role_of).is_some();
    let (checks, others): (Vec<_>, Vec<_>) = ordinary.into_iter().partition(names_a_check);
    others.into_iter().take(1).chain(checks).collect()
}
