//! The rules about tool definitions that more than one provider has.

use std::collections::HashSet;

use serde_json::Value;

use super::protocol::{Verdict, require};
use super::request::Fields;

/// Whether `name` is 1 to `longest` letters, digits and characters of `punctuation`.
pub fn is_identifier(name: &str, punctuation: &str, longest: usize) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    (1..=longest).contains(&name.len()) && name.chars().all(allowed)
}

pub fn is_plain_name(name: &str) -> bool {
    is_identifier(name, "_-", 64)
}

pub fn check_names(names: &[String], most: usize, is_valid: fn(&str) -> bool) -> Verdict {
    require!(names.len() <= most, "tools: at most {most} are allowed");
    let mut seen = HashSet::new();
    for name in names {
        require!(is_valid(name), "tools: invalid tool name {name:?}");
        require!(seen.insert(name), "tools: {name} is not a unique name");
    }
    Ok(())
}

pub fn check_object_root(tool: &str, schema: &Value) -> Verdict {
    let is_object = schema.text("type").eq_ignore_ascii_case("object");
    require!(is_object, "{tool}: the schema must have type object");
    for union in ["oneOf", "anyOf", "allOf"] {
        require!(!schema.has(union), "{tool}: {union} at the top level");
    }
    Ok(())
}

pub fn check_arrays_have_items(tool: &str, schema: &Value) -> Verdict {
    for schema in subschemas(schema) {
        let described = schema.has("items") || schema.has("prefixItems");
        let is_array = has_type(schema, "array");
        require!(described || !is_array, "{tool}: array schema missing items");
    }
    Ok(())
}

pub fn check_objects_are_closed(tool: &str, schema: &Value) -> Verdict {
    for schema in subschemas(schema) {
        require!(
            schema["additionalProperties"] == false || !has_type(schema, "object"),
            "{tool}: a strict schema needs additionalProperties: false"
        );
    }
    Ok(())
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema.text("type").eq_ignore_ascii_case(name)
        || schema.list("type").iter().any(|listed| listed == name)
}

/// The schema and all those inside it. Goes by keyword, since a property may have any name.
pub fn subschemas(root: &Value) -> Vec<&Value> {
    let mut found = Vec::new();
    let mut pending = vec![root];
    while let Some(schema) = pending.pop() {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                    pending.extend(named.values());
                }
                ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => {
                    pending.extend(listed);
                }
                ("items" | "additionalProperties" | "not", Value::Object(_)) => pending.push(value),
                _ => {}
            }
        }
        found.push(schema);
    }
    found
}

pub fn keys(object: &Value) -> impl Iterator<Item = &str> {
    let fields = object.as_object().into_iter().flatten();
    fields.map(|(key, _)| key.as_str())
}
