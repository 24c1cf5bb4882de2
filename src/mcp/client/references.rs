//! Keeps the `$ref`s of a JSON Schema true while the schema is rewritten.

use serde_json::{Value, json};

use crate::text;
use crate::tools::referred;

const MAX_COPIES: usize = 200;

/// The schemas right inside `schema`, and no value that only looks like one.
pub(super) fn inner_schemas(schema: &mut Value) -> Vec<&mut Value> {
    let mut inner = Vec::new();
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => inner.extend(named.values_mut()),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(listed)) => {
                inner.extend(listed)
            }
            (
                "items"
                | "contains"
                | "additionalProperties"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else",
                value,
            ) => inner.push(value),
            _ => {}
        }
    }
    inner
}

/// Where a `$ref` has lost its target in the rewrite of `original` to `root`, puts a copy of the
/// target under `$defs`, and refers to that. `mend` rewrites each copy. If `has_new_names`, the
/// root counts as lost too, since only its own parameters get their names back on a call.
pub(super) fn restore_targets(
    root: &mut Value,
    original: &Value,
    has_new_names: bool,
    mut mend: impl FnMut(&mut Value),
) -> Result<(), String> {
    let rewritten = root.clone();
    let is_lost = |schema: &Value| {
        referred(schema, &rewritten).is_none() || (has_new_names && schema["$ref"] == "#")
    };
    let mut wanted = Vec::new();
    redirect(root, original, &is_lost, &mut wanted);
    let mut done = 0;
    while let Some((name, target)) = wanted.get(done) {
        if done == MAX_COPIES {
            return Err(format!(
                "more than {MAX_COPIES} of its $refs point at what had to be rewritten"
            ));
        }
        let name = name.clone();
        let mut copy = Value::clone(target);
        mend(&mut copy);
        redirect(&mut copy, original, &is_lost, &mut wanted);
        if !root["$defs"].is_object() {
            root["$defs"] = json!({});
        }
        root["$defs"][name] = copy;
        done += 1;
    }
    Ok(())
}

/// Adds to `wanted` the name and the original of each copy that is now referred to.
fn redirect<'a>(
    schema: &mut Value,
    original: &'a Value,
    is_lost: &dyn Fn(&Value) -> bool,
    wanted: &mut Vec<(String, &'a Value)>,
) {
    if let Some(target) = referred(schema, original)
        && is_lost(schema)
    {
        let name = format!("moved_{}", &text::digest(schema["$ref"].to_string())[..8]);
        schema["$ref"] = format!("#/$defs/{name}").into();
        if wanted.iter().all(|(known, _)| *known != name) {
            wanted.push((name, target));
        }
    }
    for inner in inner_schemas(schema) {
        redirect(inner, original, is_lost, wanted);
    }
}

/// Renames a property wherever `schema` names it for the object that it describes.
pub(super) fn rename_property(schema: &mut Value, old: &str, new: &str) {
    let rename_in_list = |list: &mut Value| {
        let names = list.as_array_mut().into_iter().flatten();
        names.filter(|name| *name == old).for_each(|name| *name = new.into());
    };
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("required", list) => rename_in_list(list),
            ("if" | "then" | "else" | "not", inner) => rename_property(inner, old, new),
            ("allOf" | "anyOf" | "oneOf", Value::Array(listed)) => {
                listed.iter_mut().for_each(|inner| rename_property(inner, old, new));
            }
            (
                "properties" | "dependentRequired" | "dependentSchemas" | "dependencies",
                Value::Object(by_name),
            ) => {
                if let Some(entry) = by_name.shift_remove(old) {
                    by_name.insert(new.to_owned(), entry);
                }
                if keyword != "properties" {
                    for dependent in by_name.values_mut() {
                        rename_in_list(dependent);
                        rename_property(dependent, old, new);
                    }
                }
            }
            _ => {}
        }
    }
}
