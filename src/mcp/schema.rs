//! Makes a server's input schema one that every provider takes.

use serde_json::{Map, Value, json};

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// An error says why no provider would take the tool.
pub(super) fn adapt(schema: &Map<String, Value>) -> Result<Value, String> {
    let mut root = schema.clone();
    root.shift_remove("$schema");
    if root.get("type").is_some_and(|kind| kind != "object") {
        return Err("its input schema is not of an object".to_owned());
    }
    let mut properties =
        root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    // Providers refuse a union at the root. The server still checks which fields go together.
    for branch in
        UNIONS.iter().filter_map(|union| root.shift_remove(*union)?.as_array().cloned()).flatten()
    {
        for (name, property) in branch["properties"].as_object().into_iter().flatten() {
            match properties.get_mut(name) {
                Some(other) if other != property => *other = json!({ "anyOf": [other, property] }),
                _ => drop(properties.insert(name.clone(), property.clone())),
            }
        }
    }
    let is_legal = |name: &str| {
        (1..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    if let Some(name) = properties.keys().find(|name| !is_legal(name)) {
        return Err(format!("providers refuse the name of its parameter `{name}`"));
    }
    root.insert("type".to_owned(), json!("object"));
    root.insert("properties".to_owned(), properties.into());
    let mut root = Value::Object(root);
    give_arrays_items(&mut root);
    Ok(root)
}

fn give_arrays_items(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    let is_array = |kind: &Value| {
        kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("array")))
    };
    if keywords.get("type").is_some_and(is_array) {
        keywords.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(give_arrays_items)
            }
            (keyword, Value::Array(branches)) if UNIONS.contains(&keyword) => {
                branches.iter_mut().for_each(give_arrays_items)
            }
            ("items" | "additionalProperties", inner) => give_arrays_items(inner),
            _ => {}
        }
    }
}
