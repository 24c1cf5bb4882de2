//! Rewrites a server's input schema into one that every provider takes. One form serves all, so a
//! run that is resumed on another provider keeps its tools.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Map, Value, json};

use super::finding::Severity;
use super::references::{inner_schemas, rename_property, restore_targets};
use crate::config::legal_name;
use crate::text;
use crate::tools::referred;

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const MAX_BRANCHES: usize = 200;
const MAX_BYTES: usize = 200_000;

#[derive(Default)]
pub(crate) struct Adapted {
    pub(crate) schema: Value,
    /// The server's own name for each parameter that had to get another.
    pub(crate) renamed: BTreeMap<String, String>,
    /// What was rewritten, and who would have refused it.
    pub(crate) notes: Vec<(Severity, String)>,
}

/// An error says why the tool cannot be offered.
pub(crate) fn adapt(original: &Value) -> Result<Adapted, String> {
    let mut root =
        original.as_object().ok_or("it has no inputSchema, or one that is no object")?.clone();
    if original.to_string().len() > MAX_BYTES {
        return Err(format!("its inputSchema is larger than the limit of {MAX_BYTES} bytes"));
    }
    let mut adapted = Adapted::default();
    adapted.flatten(&mut root, original);
    if root.get("type").is_some_and(|kind| kind != "object") {
        return Err("every provider needs an inputSchema of type object".to_owned());
    }
    let is_parameter =
        |(key, value): (&String, &Value)| key != "properties" && value["type"].is_string();
    if !root.contains_key("properties") && root.iter().any(is_parameter) {
        adapted.note(
            Severity::Error,
            "its parameters must stand under `properties`; it is offered with none",
        );
    }
    if root.insert("type".to_owned(), json!("object")).is_none() {
        adapted.note(
            Severity::Warning,
            "every provider needs \"type\": \"object\" at the root; it is added",
        );
    }
    root.entry("properties").or_insert(json!({}));
    let mut root = Value::Object(root);
    adapted.mend(&mut root, original);
    adapted.rename_parameters(&mut root);
    let has_new_names = !adapted.renamed.is_empty();
    restore_targets(&mut root, original, has_new_names, |copy| adapted.mend(copy, original))?;
    if root.to_string().len() > 2 * MAX_BYTES {
        return Err(format!("rewritten, its inputSchema is larger than {} bytes", 2 * MAX_BYTES));
    }
    let properties = root["properties"].clone();
    if let Some(Value::Array(required)) = root.get_mut("required") {
        for absent in required
            .extract_if(.., |name| name.as_str().is_some_and(|name| properties.get(name).is_none()))
        {
            adapted.note(
                Severity::Error,
                &format!(
                    "Gemini refuses a required parameter, {absent}, \
                that `properties` lacks; it is removed"
                ),
            );
        }
    }
    if let Err(fault) = jsonschema::draft202012::meta::validate(&root) {
        let (place, fault) = (fault.instance_path().to_string(), fault.to_string());
        return Err(format!(
            "Anthropic and OpenAI refuse an invalid JSON Schema (at `{place}`: {})",
            text::abridge(&fault, 200)
        ));
    }
    Ok(Adapted { schema: root, ..adapted })
}

/// By either of the drafts that MCP servers use.
pub(crate) fn is_valid(schema: &Value) -> bool {
    jsonschema::draft202012::meta::is_valid(schema) || jsonschema::draft7::meta::is_valid(schema)
}

impl Adapted {
    fn note(&mut self, severity: Severity, message: &str) {
        if self.notes.iter().all(|(_, known)| known != message) {
            self.notes.push((severity, message.to_owned()));
        }
    }

    /// Makes one object of a root that is a union or a reference. The server still checks which
    /// parameters go together.
    fn flatten(&mut self, root: &mut Map<String, Value>, document: &Value) {
        let mut branches: Vec<_> = root
            .shift_remove("$ref")
            .map(|target| (json!({ "$ref": target }), true))
            .into_iter()
            .collect();
        for union in UNIONS {
            let listed = root.shift_remove(union).and_then(|listed| listed.as_array().cloned());
            branches.extend(listed.into_iter().flatten().map(|branch| (branch, union == "allOf")));
        }
        let others = ["not", "enum", "const"].map(|keyword| root.shift_remove(keyword));
        if !branches.is_empty() || others.iter().any(Option::is_some) {
            self.note(
                Severity::Error,
                "Anthropic and OpenAI refuse a union, $ref, enum or not at \
                the root of a schema; it is flattened into one object",
            );
        }
        let mut branches = VecDeque::from(branches);
        // References may go round in a circle.
        for _ in 0..MAX_BRANCHES {
            let Some((branch, always_applies)) = branches.pop_front() else { break };
            let branch = referred(&branch, document).unwrap_or(&branch);
            for union in UNIONS {
                let nested = branch[union]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .take(MAX_BRANCHES.saturating_sub(branches.len()));
                branches.extend(
                    nested.map(|inner| (inner.clone(), always_applies && union == "allOf")),
                );
            }
            if let Value::Object(properties) = root.entry("properties").or_insert(json!({})) {
                for (name, property) in branch["properties"].as_object().into_iter().flatten() {
                    let known = properties.entry(name).or_insert_with(|| property.clone());
                    if known != property
                        && known["anyOf"].as_array().is_none_or(|alike| !alike.contains(property))
                    {
                        let alike = known["anyOf"]
                            .as_array()
                            .cloned()
                            .unwrap_or_else(|| vec![known.take()]);
                        *known = json!({ "anyOf": ([alike, vec![property.clone()]].concat()) });
                    }
                }
            }
            if let (true, Some(names), Value::Array(required)) = (
                always_applies,
                branch["required"].as_array(),
                root.entry("required").or_insert(json!([])),
            ) {
                required.retain(|name| !names.contains(name));
                required.extend(names.iter().cloned());
            }
        }
    }

    /// Visits schemas only, so that a parameter which is merely named like a keyword stays.
    fn mend(&mut self, schema: &mut Value, document: &Value) {
        let dangles = schema["$ref"].is_string() && referred(schema, document).is_none();
        let Value::Object(keywords) = schema else { return };
        keywords.retain(|keyword, value| {
            let is_unset = value.is_null() && !matches!(keyword.as_str(), "default" | "const");
            !is_unset
                && !matches!(keyword.as_str(), "$schema" | "$id")
                && !keyword.starts_with("x-")
        });
        if dangles {
            keywords.shift_remove("$ref");
            self.note(
                Severity::Error,
                "no provider follows a $ref out of the schema; that value is offered as anything",
            );
        }
        for flag in ["required", "exclusiveMinimum", "exclusiveMaximum"] {
            if keywords.get(flag).is_some_and(Value::is_boolean) {
                keywords.shift_remove(flag);
                self.note(
                    Severity::Error,
                    &format!(
                        "Anthropic and OpenAI refuse the old form `{flag}: true`; it is removed"
                    ),
                );
            }
        }
        if let Some(Value::Array(tuple)) = keywords.get("items").cloned() {
            keywords.extend([
                ("prefixItems".to_owned(), tuple.into()),
                ("items".to_owned(), json!({})),
            ]);
            self.note(
                Severity::Warning,
                "Anthropic refuses a list as `items`; it is sent as `prefixItems`",
            );
        }
        let is_array = |kind: &Value| {
            kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("array")))
        };
        if keywords.get("type").is_some_and(is_array) && !keywords.contains_key("items") {
            keywords.insert("items".to_owned(), json!({}));
            self.note(
                Severity::Warning,
                "OpenAI and Gemini refuse an array with no `items`; an open one is added",
            );
        }
        for inner in inner_schemas(schema) {
            self.mend(inner, document);
        }
    }

    fn rename_parameters(&mut self, root: &mut Value) {
        let is_legal = |name: &str| {
            (1..=64).contains(&name.len())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };
        let names: Vec<_> =
            root["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
        for own in names.iter().filter(|name| !is_legal(name)) {
            let mut name = legal_name(own);
            if !is_legal(&name) || root["properties"].get(&name).is_some() {
                name = format!("{}_{}", text::head(&name, 55), &text::digest(own)[..8]);
            }
            rename_property(root, own, &name);
            self.note(
                Severity::Warning,
                &format!("Anthropic refuses the parameter name `{own}`; it is offered as `{name}`"),
            );
            self.renamed.insert(name, own.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewrites() {
        let object = |properties: Value| json!({ "type": "object", "properties": properties });
        let named_like_keywords = object(
            json!({ "x-id": { "const": null }, "items": { "type": ["string", "null"] }, "required": {} }),
        );
        for (before, after) in [
            (json!({}), object(json!({}))),
            (named_like_keywords.clone(), named_like_keywords),
            (
                json!({ "$schema": "x", "required": null, "properties": { "a": { "type": "array", "x-order": 1, "required": true } } }),
                object(json!({ "a": { "type": "array", "items": {} } })),
            ),
            (
                object(
                    json!({ "a": { "$ref": "https://example.test/a" }, "b": { "items": [{}] } }),
                ),
                object(json!({ "a": {}, "b": { "items": {}, "prefixItems": [{}] } })),
            ),
            (
                json!({ "oneOf": [{ "properties": { "k": { "const": 1 } }, "required": ["k"] }, { "properties": { "k": { "const": 2 } } }] }),
                json!({ "type": "object", "required": [], "properties": { "k": { "anyOf": [{ "const": 1 }, { "const": 2 }] } } }),
            ),
            (
                json!({ "$ref": "#/$defs/A", "$defs": { "A": { "properties": { "$top": {} }, "required": ["$top"] } } }),
                json!({ "type": "object", "properties": { "_top": {} }, "required": ["_top"], "$defs": { "A": { "properties": { "$top": {} }, "required": ["$top"] } } }),
            ),
        ] {
            assert_eq!(adapt(&before).unwrap().schema, after, "{before}");
        }
    }

    #[test]
    fn refusals() {
        assert_eq!(
            adapt(&json!({ "city": { "type": "string" } })).unwrap().notes[0].0,
            Severity::Error
        );
        for schema in [
            json!(null),
            json!({ "type": "string" }),
            json!({ "properties": [] }),
            json!({ "properties": { "a": { "type": "int" } } }),
        ] {
            assert!(adapt(&schema).is_err(), "{schema}");
        }
    }
}
