//! Rewrites all the data in a typed value, by way of its JSON form: strings, and the keys of maps.
//!
//! In JSON, a field's name and an enum's word look like data, but belong to the type. They say
//! nothing of a secret that happens to match them, and must stay. The type itself tells them
//! apart: it does not take a value in which one of them is changed.

use std::collections::HashSet;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// No variant of ours has a longer name.
const MAX_WORD: usize = 32;

type Change<'a> = &'a dyn Fn(&str) -> Option<String>;

struct Edit {
    /// The position of each item or field on the way down. Unlike a key, no edit changes it.
    path: Vec<usize>,
    replacement: Replacement,
}

enum Replacement {
    Key(String),
    Value(Value),
}

/// `item` with each string and key replaced for which `change` has another. A value with no JSON
/// form, which can be neither stored nor sent, is returned as it is.
///
/// # Panics
///
/// If `T` checks the form of a string that it requires, and refuses the changed one. No `T` can be
/// made without the old text then, and that must not be returned.
pub(super) fn rewrite_data<T: Serialize + DeserializeOwned>(item: T, change: Change) -> T {
    let Ok(mut tree) = serde_json::to_value(&item) else { return item };
    let mut edits = Vec::new();
    find_edits(&tree, change, &mut Vec::new(), &mut edits);
    if edits.is_empty() {
        return item;
    }
    let mut item = item;
    apply_to_data(&mut item, &mut tree, &edits);
    item
}

fn find_edits(tree: &Value, change: Change, path: &mut Vec<usize>, edits: &mut Vec<Edit>) {
    match tree {
        Value::String(text) => {
            if let Some(text) = change(text) {
                edits.push(Edit {
                    path: path.clone(),
                    replacement: Replacement::Value(text.into()),
                });
            }
        }
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                path.push(position);
                find_edits(item, change, path, edits);
                path.pop();
            }
        }
        Value::Object(fields) => {
            for (position, (key, field)) in fields.iter().enumerate() {
                path.push(position);
                if let Some(key) = change(key) {
                    edits.push(Edit { path: path.clone(), replacement: Replacement::Key(key) });
                }
                find_edits(field, change, path, edits);
                path.pop();
            }
        }
        _ => {}
    }
}

/// Makes every edit that falls on data. Usually `T` takes them all at once. If not, they are halved
/// until those that it refuses stand alone.
fn apply_to_data<T: Serialize + DeserializeOwned>(item: &mut T, tree: &mut Value, edits: &[Edit]) {
    if try_edits(item, tree, edits) {
        return;
    }
    let [refused] = edits else {
        let (first, second) = edits.split_at(edits.len() / 2);
        apply_to_data(item, tree, first);
        apply_to_data(item, tree, second);
        return;
    };
    let belongs_to_type = match refused.replacement {
        Replacement::Key(_) => true,
        Replacement::Value(_) => at(tree, &refused.path).as_str().is_some_and(is_word),
    };
    if !belongs_to_type {
        let unset =
            Edit { path: refused.path.clone(), replacement: Replacement::Value(Value::Null) };
        let is_unset = try_edits(item, tree, &[unset]);
        assert!(is_unset, "a secret in a {} cannot be masked", std::any::type_name::<T>());
    }
}

fn is_word(text: &str) -> bool {
    text.len() <= MAX_WORD
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// Makes all of `edits` in `item` and its `tree` if `T` takes them, and else none.
fn try_edits<T: Serialize + DeserializeOwned>(
    item: &mut T,
    tree: &mut Value,
    edits: &[Edit],
) -> bool {
    let mut edited = tree.clone();
    let mut new_keys = HashSet::new();
    for Edit { path, replacement } in edits {
        match replacement {
            Replacement::Value(value) => *at(&mut edited, path) = value.clone(),
            Replacement::Key(key) => new_keys.extend(rename(&mut edited, path, key)),
        }
    }
    let Ok(parsed) = T::deserialize(&edited) else { return false };
    // An optional field under another name is no error. It is dropped.
    if !new_keys.is_empty() {
        let kept = serde_json::to_value(&parsed).unwrap_or_default();
        if count_keys(&kept, &new_keys) < count_keys(&edited, &new_keys) {
            return false;
        }
    }
    *item = parsed;
    *tree = edited;
    true
}

fn at<'a>(tree: &'a mut Value, path: &[usize]) -> &'a mut Value {
    path.iter().fold(tree, |parent, position| {
        let child = match parent {
            Value::Array(items) => items.get_mut(*position),
            Value::Object(fields) => fields.values_mut().nth(*position),
            _ => None,
        };
        child.expect("edits keep the shape of the tree")
    })
}

/// Renames the field at `path`, and returns its new key, which is made unique if `key` is taken.
fn rename(tree: &mut Value, path: &[usize], key: &str) -> Option<String> {
    let (position, parent) = path.split_last()?;
    let fields = at(tree, parent).as_object_mut()?;
    let old_key = fields.keys().nth(*position)?.clone();
    let field = fields.shift_remove(&old_key)?;
    let mut key = key.to_owned();
    while fields.contains_key(&key) {
        key.push('_');
    }
    fields.shift_insert(*position, key.clone(), field);
    Some(key)
}

fn count_keys(tree: &Value, keys: &HashSet<String>) -> usize {
    match tree {
        Value::Array(items) => items.iter().map(|item| count_keys(item, keys)).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| usize::from(keys.contains(key)) + count_keys(field, keys))
            .sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type", rename_all = "snake_case")]
    enum Sample {
        Started {
            input: Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            note: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            host: Option<IpAddr>,
        },
    }

    fn hide<T: Serialize + DeserializeOwned>(item: T, secret: &str) -> T {
        rewrite_data(item, &|text| text.contains(secret).then(|| text.replace(secret, "#")))
    }

    #[test]
    fn data_is_rewritten_and_the_type_is_not() {
        for (secret, fields, expected) in [
            (
                "xy",
                json!({ "input": [{ "xy": { "axy": "xy" } }] }),
                json!({ "input": [{ "#": { "a#": "#" } }] }),
            ),
            (
                "xy",
                json!({ "input": { "xy": 1, "#": 2 } }),
                json!({ "input": { "#_": 1, "#": 2 } }),
            ),
            (
                "started",
                json!({ "input": { "type": "started" } }),
                json!({ "input": { "type": "#" } }),
            ),
            ("input", json!({ "input": { "input": "input" } }), json!({ "input": { "#": "#" } })),
            (
                "note",
                json!({ "input": { "note": 1 }, "note": "a note" }),
                json!({ "input": { "#": 1 }, "note": "a #" }),
            ),
            ("0.0", json!({ "input": "0.0", "host": "127.0.0.1" }), json!({ "input": "#" })),
        ] {
            let tagged = |mut fields: Value| {
                fields["type"] = "started".into();
                fields
            };
            let sample: Sample = serde_json::from_value(tagged(fields)).unwrap();
            assert_eq!(json!(hide(sample, secret)), tagged(expected), "{secret}");
        }
    }

    #[test]
    #[should_panic(expected = "cannot be masked")]
    fn what_cannot_be_rewritten_is_not_returned() {
        hide(IpAddr::from([127, 0, 0, 1]), "0.0");
    }
}
