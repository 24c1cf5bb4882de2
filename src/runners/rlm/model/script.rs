//! The `script` provider: replies from a file stand in for the model.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Answer, Fragment, Listener, Model, ModelError, Request, Tokens};
use crate::config::{self, ConfigError, Format};
use crate::conversation::{Block, Call, CallResult, Content, Reply, Stop};
use crate::event::FailureKind;
use crate::text;

#[derive(Deserialize, JsonSchema)]
struct ScriptFile {
    steps: Vec<Step>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Step {
    text: String,
    calls: Vec<ScriptedCall>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ScriptedCall {
    tool: String,
    #[serde(default)]
    arguments: Map<String, Value>,
    expect: Option<String>,
    expect_error: Option<bool>,
}

#[derive(Clone)]
pub(super) struct ScriptModel(Arc<[Step]>);

impl ScriptModel {
    pub(super) fn load(path: &Path) -> Result<Self, ConfigError> {
        let file: ScriptFile = config::load_json(path, Format::Ours)?;
        Ok(Self(file.steps.into()))
    }
}

impl ScriptedCall {
    /// How `result` falls short. A call with no `expectError` may end either way.
    fn complaint(&self, result: &CallResult) -> Option<String> {
        match self.expect_error {
            Some(true) if !result.is_error => return Some("was expected to fail".to_owned()),
            Some(false) if result.is_error => return Some("was expected to succeed".to_owned()),
            _ => {}
        }
        let missing = self.expect.as_ref().filter(|expected| !result.text.contains(*expected))?;
        Some(format!("was expected to give {missing:?}"))
    }
}

#[async_trait]
impl Model for ScriptModel {
    async fn reply(
        &self,
        request: &Request<'_>,
        hear: &mut Listener<'_>,
    ) -> Result<Answer, ModelError> {
        let (played, results) = request
            .script
            .as_ref()
            .map_or((0, &[][..]), |at| (at.replies as usize, &at.last_results));
        let previous = played.checked_sub(1).and_then(|index| self.0.get(index));
        for (call, result) in previous.iter().flat_map(|step| &step.calls).zip(results) {
            if let Some(complaint) = call.complaint(result) {
                let got = text::abridge(&result.text, 2000);
                let message = format!(
                    "in step {played} of the script, {} {complaint}. It gave:\n{got}",
                    call.tool
                );
                return Err(ModelError::lasting(FailureKind::ScriptMismatch, message));
            }
        }
        let Some(step) = self.0.get(played) else {
            let steps = text::counted(self.0.len(), "step");
            return Err(ModelError::lasting(
                FailureKind::Provider,
                format!(
                    "the script has {steps}, and the run needs another; add one with a final `text`"
                ),
            ));
        };
        hear(Fragment::Text(&step.text));
        let said =
            Some(Content::Text { text: step.text.clone() }).filter(|_| !step.text.is_empty());
        let calls = step.calls.iter().enumerate().map(|(index, call)| {
            Content::Call(Call {
                id: format!("script_{}_{}", played + 1, index + 1),
                local_id: false,
                tool: call.tool.clone(),
                arguments: call.arguments.clone(),
                malformed: false,
            })
        });
        let blocks =
            said.into_iter().chain(calls).map(|content| Block { content, native: None }).collect();
        Ok(Answer {
            reply: Reply { blocks, stop: Stop::Finished, origin: None },
            tokens: Some(Tokens::default()),
        })
    }
}
