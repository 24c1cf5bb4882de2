//! The `script` provider: replies from a file stand in for the model.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Answer, Fragment, FragmentSink, Model, ModelError, ModelRequest, Tokens};
use crate::config::{ConfigError, Format};
use crate::conversation::{Block, Call, CallResult, Content, Reply, Stop};
use crate::event::FailureKind;
use crate::{config, files, text};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScriptFile {
    /// This and the next two are for `replay`, where flags beat them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) phase: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) allowed_tools: Option<Vec<String>>,
    pub(crate) steps: Vec<ScriptedStep>,
}

impl ScriptFile {
    /// In arguments and expectations, the workspace's path.
    pub(crate) const WORKSPACE: &str = "{{workspace}}";
    /// In an expectation, any text.
    pub(crate) const ANYTHING: &str = "{{*}}";
    /// In an expectation, the result's two ends.
    pub(crate) const START: &str = "{{start}}";
    pub(crate) const END: &str = "{{end}}";
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ScriptedStep {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<ScriptedCall>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScriptedCall {
    pub(crate) tool: String,
    #[serde(default)]
    pub(crate) arguments: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expect_error: Option<bool>,
}

#[derive(Clone)]
pub(super) struct ScriptModel {
    /// Each with its number in the file.
    steps: Arc<[(usize, ScriptedStep)]>,
    is_replay: bool,
}

impl ScriptModel {
    pub(super) fn load(path: &Path, cwd: &Path, is_replay: bool) -> Result<Self, ConfigError> {
        let file: ScriptFile = config::load_json(path, Format::Ours)?;
        let workspace = files::workspace_of(cwd).to_string_lossy();
        let steps = text::rewrite_strings(file.steps, &|text| {
            Some(text.replace(ScriptFile::WORKSPACE, &workspace))
        });
        let steps = (1..).zip(steps);
        Ok(Self {
            steps: if is_replay { one_call_at_a_time(steps).into() } else { steps.collect() },
            is_replay,
        })
    }
}

/// A replay is a test: it stops at the first result that differs, and ends only after every call.
fn one_call_at_a_time(
    steps: impl Iterator<Item = (usize, ScriptedStep)>,
) -> Vec<(usize, ScriptedStep)> {
    let mut single = Vec::new();
    for (number, ScriptedStep { mut text, calls }) in steps {
        single.extend(calls.into_iter().map(|call| {
            (number, ScriptedStep { text: std::mem::take(&mut text), calls: vec![call] })
        }));
    }
    let text = format!(
        "Replayed {}, and every result was as expected.",
        text::counted(single.len(), "call")
    );
    single.push((0, ScriptedStep { text, calls: Vec::new() }));
    single
}

impl ScriptedCall {
    /// How `result` falls short. In a replay a call must succeed, unless the script says otherwise.
    fn complaint(&self, result: &CallResult, is_replay: bool) -> Option<String> {
        let got = text::abridge(&result.text, 4000);
        let wrong_ending = match self.expect_error.or(is_replay.then_some(false)) {
            Some(true) if !result.is_error => Some("was expected to fail"),
            Some(true) if is_replay && result.unanswered && self.expect.is_none() => {
                Some("was expected to answer with an error, and did not answer")
            }
            Some(false) if result.is_error => Some("was expected to succeed"),
            _ => None,
        };
        let expected = self.expect.as_deref().unwrap_or_default();
        let whole = [ScriptFile::START, result.text.trim_end(), ScriptFile::END].concat();
        let subject = if expected.contains(ScriptFile::END) || expected.contains(ScriptFile::START)
        {
            &whole
        } else {
            &result.text
        };
        let holds = expected
            .split(ScriptFile::ANYTHING)
            .try_fold(subject.as_str(), |rest, piece| Some(rest.split_once(piece)?.1))
            .is_some();
        if holds {
            return wrong_ending.map(|how| format!("{how}. It gave:\n{got}"));
        }
        let expected =
            expected.trim_start_matches(ScriptFile::START).trim_end_matches(ScriptFile::END);
        let [expected, got] = [expected, &got].map(|text| format!("{}\n", text.trim_end()));
        let diff = similar::TextDiff::from_lines(&expected, &got)
            .unified_diff()
            .header("expected", "result")
            .to_string();
        Some(format!(
            "{}:\n{}",
            wrong_ending.unwrap_or("did not give the expected text"),
            diff.trim_end()
        ))
    }
}

#[async_trait]
impl Model for ScriptModel {
    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        hear: &mut FragmentSink<'_>,
    ) -> Result<Answer, ModelError> {
        let (played, results) = request
            .script
            .as_ref()
            .map_or((0, &[][..]), |at| (at.replies as usize, &at.last_results));
        if let Some((number, previous)) =
            played.checked_sub(1).and_then(|index| self.steps.get(index))
        {
            for (call, result) in previous.calls.iter().zip(results) {
                if let Some(complaint) = call.complaint(result, self.is_replay) {
                    let message =
                        format!("in step {number} of the script, {} {complaint}", call.tool);
                    return Err(ModelError::permanent(FailureKind::ScriptMismatch, message));
                }
            }
        }
        let Some((_, step)) = self.steps.get(played) else {
            let steps = text::counted(self.steps.len(), "step");
            return Err(ModelError::permanent(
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
