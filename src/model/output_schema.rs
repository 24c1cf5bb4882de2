//! Holds a model's answer to a JSON Schema.

use jsonschema::Validator;
use serde_json::Value;

use crate::config::ConfigError;
use crate::text;

pub(crate) struct OutputSchema {
    schema: Value,
    validator: Validator,
}

impl OutputSchema {
    pub(crate) fn new(schema: &Value) -> Result<Self, ConfigError> {
        let validator = jsonschema::validator_for(schema).map_err(|error| {
            ConfigError::invalid(format!(
                "the output schema is not a valid, self-contained JSON Schema: {error}"
            ))
        })?;
        Ok(Self { schema: schema.clone(), validator })
    }

    pub(crate) fn instruction(&self) -> String {
        format!(
            "Unless you cannot do the task, your final answer must be nothing but JSON that fits this schema:\n{}",
            self.schema
        )
    }

    /// The answer as bare JSON, or what is wrong with it.
    pub(crate) fn check(&self, answer: &str) -> Result<String, String> {
        // Models like to put a sentence before a code block.
        let block = answer
            .find("```")
            .zip(answer.rfind("```"))
            .map(|(start, end)| text::unfenced(&answer[start..end + 3]));
        let is_json = serde_json::from_str::<Value>(answer).is_ok();
        let answer = if is_json { answer } else { block.unwrap_or(answer) }.trim();
        let json: Value =
            serde_json::from_str(answer).map_err(|error| format!("it is not JSON ({error})"))?;
        let faults = self.validator.iter_errors(&json).take(10);
        let faults: Vec<_> = faults
            .map(|fault| {
                format!(
                    "at `{}`: {}",
                    fault.instance_path(),
                    text::abridge(&fault.to_string(), 300)
                )
            })
            .collect();
        if faults.is_empty() { Ok(answer.to_owned()) } else { Err(faults.join("; ")) }
    }
}
