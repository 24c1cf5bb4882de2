//! A tool's parameters as the model sees them, and reading what the model sends back.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::ToolOutput;
use super::coerce::coerce;
use crate::config::schema_of;

/// Models learned these elsewhere. They change nothing here, and need no remark.
const HARMLESS: &[&str] = &["-n", "description"];

/// The schema of `T`, without what only costs tokens or what a provider refuses. A parameter with
/// no description is honoured but not advertised.
pub(super) fn advertised<T: JsonSchema>() -> Value {
    let schema = schema_of::<T>();
    let described = schema["properties"].as_object().into_iter().flatten();
    let properties = described.filter_map(|(name, full)| {
        let kind = full["type"].as_array().and_then(|types| types.first()).unwrap_or(&full["type"]);
        let mut short = json!({ "type": kind, "description": full.get("description")? });
        if let Some(words) = full["enum"].as_array() {
            short["enum"] = words.iter().filter(|word| word.is_string()).cloned().collect();
        }
        Some((name.clone(), short))
    });
    json!({ "type": "object", "properties": Value::Object(properties.collect()), "required": schema["required"] })
}

/// Parses `arguments` and runs a tool on them, with either's failure as the result.
pub(super) async fn with_parsed<T, F>(mut arguments: Value, run: impl FnOnce(T) -> F) -> ToolOutput
where
    T: DeserializeOwned + JsonSchema,
    F: Future<Output = Result<ToolOutput, String>>,
{
    let schema = schema_of::<T>();
    coerce(&mut arguments, &schema);
    let sent = arguments.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let is_unknown =
        |name: &&str| schema["properties"].get(name).is_none() && !HARMLESS.contains(name);
    let unknown = sent.filter(is_unknown).collect::<Vec<_>>().join(", ");
    let outcome = match serde_path_to_error::deserialize(arguments) {
        Ok(args) => run(args).await,
        Err(error) => {
            Err(format!("bad arguments: {error}. The parameters are: {}", signature::<T>()))
        }
    };
    let mut output = outcome.unwrap_or_else(ToolOutput::error);
    if !unknown.is_empty() {
        output.result.text +=
            &format!("\n[ignored, as this tool has no such parameter: {unknown}]");
    }
    output
}

fn signature<T: JsonSchema>() -> String {
    let schema = advertised::<T>();
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let parameters = schema["properties"].as_object().into_iter().flatten().map(|(name, about)| {
        let required = if is_required(name) { ", required" } else { "" };
        format!("{name} ({}{required})", about["type"].as_str().unwrap_or_default())
    });
    parameters.collect::<Vec<_>>().join(", ")
}
