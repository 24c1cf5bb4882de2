//! Mends arguments of a slightly wrong shape, where the schema leaves no doubt what was meant.

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// References may go round in a circle.
const MAX_HOPS: usize = 8;
/// So may a list that holds only itself.
const MAX_DEPTH: usize = 64;

pub(crate) fn coerce(arguments: &mut Value, schema: &Value) {
    fit_within(arguments, schema, schema, 0);
}

/// What `schema` refers to, if that is a part of `document`.
pub(crate) fn referred<'a>(schema: &Value, document: &'a Value) -> Option<&'a Value> {
    let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
    document.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
}

/// The schemas of which a value must fit one, with references and unions opened.
fn choices<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let mut choices = vec![schema];
    for _ in 0..MAX_HOPS {
        let opened = choices.iter().flat_map(|choice| {
            let union = ["anyOf", "oneOf"].iter().find_map(|keyword| choice[keyword].as_array());
            let union = union.filter(|_| choice["type"].is_null());
            referred(choice, root)
                .map(|target| vec![target])
                .or(union.map(|union| union.iter().collect()))
                .unwrap_or(vec![choice])
        });
        let opened: Vec<_> = opened.take(100).collect();
        if opened
            .iter()
            .map(|schema| *schema as *const Value)
            .eq(choices.iter().map(|schema| *schema as *const Value))
        {
            break;
        }
        choices = opened;
    }
    choices
}

/// A schema that names no type takes any.
fn takes(schema: &Value, kind: &str) -> bool {
    match &schema["type"] {
        Value::Array(kinds) => kinds.iter().any(|taken| taken == kind),
        single => single.is_null() || single == kind,
    }
}

fn fit_within(value: &mut Value, schema: &Value, root: &Value, depth: usize) {
    let choices = choices(schema, root);
    let wants = |kind: &str| choices.iter().any(|choice| takes(choice, kind));
    let suits = |value: &Value| match value {
        Value::Null => wants("null"),
        Value::Bool(_) => wants("boolean"),
        Value::Number(_) => wants("number") || wants("integer"),
        Value::String(_) => wants("string"),
        Value::Array(_) => wants("array"),
        Value::Object(_) => wants("object"),
    };
    if depth > MAX_DEPTH {
        return;
    }
    if !suits(value) {
        let unquoted = value.as_str().and_then(|text| {
            serde_json::from_str(text)
                .or_else(|_| text.trim().to_lowercase().parse::<bool>().map(Value::from))
                .ok()
        });
        // "a, b" or "[a" could be one item or several.
        let is_one_item =
            value.as_str().is_none_or(|text| !text.contains([',', '[', '\n']) && !text.is_empty());
        match (unquoted.filter(suits), &*value) {
            (Some(unquoted), _) => *value = unquoted,
            (_, Value::Number(_) | Value::Bool(_)) if wants("string") => {
                *value = value.to_string().into()
            }
            (_, given) if !given.is_null() && wants("array") && is_one_item => {
                *value = vec![value.take()].into()
            }
            _ => {}
        }
    }

    let only = |kind: &str| {
        let mut fitting = choices.iter().filter(|choice| takes(choice, kind));
        fitting.next().filter(|_| fitting.next().is_none()).map_or(&Value::Null, |choice| *choice)
    };
    match value {
        Value::Number(number) if number.is_f64() && !wants("number") => {
            if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 9e15) {
                *value = (whole as i64).into();
            }
        }
        Value::String(word) => {
            let known =
                only("string")["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            if let [meant] =
                known.filter(|known| known.eq_ignore_ascii_case(word)).collect::<Vec<_>>()[..]
            {
                meant.clone_into(word);
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| fit_within(item, &only("array")["items"], root, depth + 1)),
        Value::Object(fields) => fields.retain(|name, field| {
            let about = &only("object")["properties"][name];
            fit_within(field, about, root, depth + 1);
            // Models send null for what they mean to leave out.
            !field.is_null()
                || self::choices(about, root).iter().any(|choice| takes(choice, "null"))
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn mends_only_what_is_unambiguous() {
        let strings = json!({ "type": "array", "items": { "type": "string" } });
        for (parameter, sent, fitted) in [
            (json!({ "type": "integer" }), json!("3"), json!(3)),
            (json!({ "type": "integer" }), json!(3.0), json!(3)),
            (json!({ "type": "integer" }), json!("three"), json!("three")),
            (json!({ "type": "boolean" }), json!("True"), json!(true)),
            (json!({ "type": "string" }), json!(7), json!("7")),
            (json!({ "type": ["string", "integer"] }), json!("7"), json!("7")),
            (json!({}), json!("7"), json!("7")),
            (json!({ "anyOf": [{ "type": "integer" }, { "type": "null" }] }), json!("7"), json!(7)),
            (json!({ "type": "string", "enum": ["Paris", "Rome"] }), json!("rome"), json!("Rome")),
            (strings.clone(), json!("[\"a\", 1]"), json!(["a", "1"])),
            (strings.clone(), json!("a"), json!(["a"])),
            (strings, json!("a, b"), json!("a, b")),
            (
                json!({ "$ref": "#/$defs/Point" }),
                json!("{\"x\": \"1\", \"y\": null}"),
                json!({ "x": 1 }),
            ),
            (json!({ "$ref": "#/properties/p" }), json!("1"), json!("1")),
        ] {
            let point = json!({ "type": "object", "properties": { "x": { "type": "number" }, "y": { "type": "number" } } });
            let schema = json!({ "type": "object", "properties": { "p": parameter }, "$defs": { "Point": point } });
            let mut arguments = json!({ "p": sent });
            coerce(&mut arguments, &schema);
            assert_eq!(arguments["p"], fitted, "{parameter}");
        }
    }
}
