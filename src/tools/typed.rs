//! Makes a `Tool` of something that takes typed arguments. The type gives the schema that the model
//! sees, and reads what the model sends back.

use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::coerce::coerce;
use super::{CallContext, Tool, ToolOutput};
use crate::config::schema_of;
use crate::conversation::ToolSpec;

/// Parameters that models learned elsewhere. They change nothing here, and need no remark.
const HARMLESS: &[&str] = &["-n", "description"];

#[async_trait]
pub(super) trait TypedTool: Send + Sync + 'static {
    /// A field's doc comment describes it to the model. One with none is honoured, but not
    /// advertised.
    type Args: DeserializeOwned + JsonSchema + Send;

    fn description(&self) -> &str;

    /// An error is a message for the model. This should return soon after a cancellation.
    async fn run(&self, args: Self::Args, context: &CallContext) -> Result<ToolOutput, String>;
}

pub(super) struct Typed<T> {
    pub(crate) name: String,
    pub(crate) read_only: bool,
    pub(crate) tool: Arc<T>,
}

#[async_trait]
impl<T: TypedTool> Tool for Typed<T> {
    fn spec(&self) -> ToolSpec {
        let spec = ToolSpec::new(&self.name, self.tool.description(), advertised::<T::Args>());
        ToolSpec { read_only: self.read_only, ..spec }
    }

    async fn call(&self, arguments: Value) -> ToolOutput {
        self.call_with(arguments, &CallContext::detached("")).await
    }

    async fn call_with(&self, arguments: Value, context: &CallContext) -> ToolOutput {
        let Parsed { args, remark } = parse(arguments);
        let outcome = match args {
            Ok(args) => self.tool.run(args, context).await,
            Err(why) => Err(why),
        };
        let mut output = outcome.unwrap_or_else(ToolOutput::error);
        output.add_remark(&remark, context.identity().reader);
        output
    }
}

/// What the model sent as a call's arguments.
pub(super) struct Parsed<T> {
    pub(super) args: Result<T, String>,
    /// Names those that were passed over, unless it is empty.
    pub(super) remark: String,
}

impl<T> Parsed<T> {
    pub(super) fn map<U>(self, convert: fn(T) -> U) -> Parsed<U> {
        Parsed { args: self.args.map(convert), remark: self.remark }
    }
}

pub(super) fn parse<T: DeserializeOwned + JsonSchema>(mut arguments: Value) -> Parsed<T> {
    let schema = schema_of::<T>();
    coerce(&mut arguments, &schema);
    let mut remark = unknown_parameters(&arguments, &schema);
    if !remark.is_empty() {
        remark = format!("\n[ignored, as this tool has no such parameter: {remark}]");
    }
    let args = serde_path_to_error::deserialize(arguments).map_err(|error| {
        format!("bad arguments: {error}. The parameters are: {}", signature(&advertised::<T>()))
    });
    Parsed { args, remark }
}

fn unknown_parameters(arguments: &Value, schema: &Value) -> String {
    let sent = arguments.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    sent.filter(|name| schema["properties"].get(name).is_none() && !HARMLESS.contains(name))
        .join(", ")
}

/// The schema of `T` as the model gets it. A field with no doc comment is left out.
pub(crate) fn advertised<T: JsonSchema>() -> Value {
    let mut short = shortened(&schema_of::<T>());
    // The tool has a description of its own.
    short.shift_remove("description");
    short.into()
}

/// `schema` without what only costs tokens, and without what a provider refuses, such as null.
fn shortened(schema: &Value) -> Map<String, Value> {
    let mut short = Map::new();
    let mut keep = |key: &str, value: Value| short.insert(key.to_owned(), value);
    if let Some(kind) = schema.get("type") {
        keep("type", kind.get(0).unwrap_or(kind).clone());
    }
    if let Some(description) = schema.get("description") {
        keep("description", description.clone());
    }
    if let Some(words) = schema["enum"].as_array() {
        keep("enum", words.iter().filter(|word| word.is_string()).cloned().collect());
    }
    if let Some(items) = schema.get("items") {
        keep("items", shortened(items).into());
    }
    if let Some(properties) = schema["properties"].as_object() {
        let described = properties.iter().filter(|(_, inner)| inner.get("description").is_some());
        let each = described.map(|(name, inner)| (name.clone(), shortened(inner)));
        keep("properties", each.collect());
    }
    if let Some(required) = schema.get("required") {
        keep("required", required.clone());
    }
    short
}

/// Such as "command (string, required), timeout (integer)".
fn signature(schema: &Value) -> String {
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
    let mut parameters =
        schema["properties"].as_object().into_iter().flatten().map(|(name, about)| {
            let required = if is_required(name) { ", required" } else { "" };
            format!("{name} ({}{required})", about["type"].as_str().unwrap_or_default())
        });
    parameters.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(dead_code, reason = "only the types' schemas are used")]
    fn lists_and_nested_objects_are_advertised_in_full() {
        /// Not for the model
        #[derive(JsonSchema)]
        struct Args {
            /// The stories
            stories: Vec<Story>,
            hidden: Option<bool>,
        }
        #[derive(JsonSchema)]
        struct Story {
            /// One line
            title: String,
            commit: Option<String>,
            /// Its checks
            checks: Option<Vec<u32>>,
        }
        let checks =
            json!({ "type": "array", "description": "Its checks", "items": { "type": "integer" } });
        let story = json!({
            "type": "object",
            "properties": { "title": { "type": "string", "description": "One line" }, "checks": checks },
            "required": ["title"],
        });
        let stories = json!({ "type": "array", "description": "The stories", "items": story });
        assert_eq!(
            advertised::<Args>(),
            json!({ "type": "object", "properties": { "stories": stories }, "required": ["stories"] })
        );
    }
}
