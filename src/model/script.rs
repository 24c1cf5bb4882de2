//! The `script` provider: replies from a file stand in for the model.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Answer, Fragment, FragmentSink, Model, ModelError, ModelRequest, ScriptPosition, Tokens,
};
use crate::config::{ConfigError, Format};
use crate::conversation::{Block, Call, CallResult, Content, Reply, Stop};
use crate::event::FailureKind;
use crate::{config, files, text};

/// How a script is used, if the provider is one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ScriptMode {
    /// It stands in for a model, and each step is one reply.
    Play,
    /// It is a test. Its calls run one at a time, and each must succeed unless it says otherwise.
    Replay,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ScriptFile {
    /// The task of a replay, unless the command line gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    /// The phase of a replay, unless the command line gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) phase: Option<String>,
    /// The allowlist of a replay, unless the command line gives one.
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
    steps: Arc<[NumberedStep]>,
    mode: ScriptMode,
}

struct NumberedStep {
    /// Its place in the file, from 1.
    number: usize,
    step: ScriptedStep,
}

impl ScriptModel {
    pub(super) fn load(path: &Path, cwd: &Path, mode: ScriptMode) -> Result<Self, ConfigError> {
        let file: ScriptFile = config::load_json(path, Format::Ours)?;
        let workspace = files::workspace_of(cwd).to_string_lossy();
        let steps = text::rewrite_strings(file.steps, &|text| {
            Some(text.replace(ScriptFile::WORKSPACE, &workspace))
        });
        let steps = (1..).zip(steps).map(|(number, step)| NumberedStep { number, step });
        let steps = match mode {
            ScriptMode::Play => steps.collect(),
            ScriptMode::Replay => one_call_at_a_time(steps).into(),
        };
        Ok(Self { steps, mode })
    }

    /// Holds the results of the step that was played last to its expectations.
    fn check_results(&self, position: &ScriptPosition) -> Result<(), ModelError> {
        let last = (position.replies as usize).checked_sub(1);
        let Some(NumberedStep { number, step }) = last.and_then(|last| self.steps.get(last)) else {
            return Ok(());
        };
        for (call, result) in step.calls.iter().zip(&position.last_results) {
            if let Some(complaint) = call.complaint(result, self.mode) {
                let message = format!("in step {number} of the script, {} {complaint}", call.tool);
                return Err(ModelError::permanent(FailureKind::ScriptMismatch, message));
            }
        }
        Ok(())
    }
}

/// A replay is a test: it stops at the first result that differs, and ends only after every call.
fn one_call_at_a_time(steps: impl Iterator<Item = NumberedStep>) -> Vec<NumberedStep> {
    let mut single = Vec::new();
    for NumberedStep { number, step: ScriptedStep { mut text, calls } } in steps {
        for call in calls {
            let step = ScriptedStep { text: std::mem::take(&mut text), calls: vec![call] };
            single.push(NumberedStep { number, step });
        }
    }
    let calls = text::counted(single.len(), "call");
    let text = format!("Replayed {calls}, and every result was as expected.");
    single.push(NumberedStep { number: 0, step: ScriptedStep { text, calls: Vec::new() } });
    single
}

impl ScriptedCall {
    /// How `result` falls short of what the script expects.
    fn complaint(&self, result: &CallResult, mode: ScriptMode) -> Option<String> {
        let got = text::abridge(&result.text, 4000);
        let wrong_ending = self.wrong_ending(result, mode);
        let expected = self.expect.as_deref().unwrap_or_default();
        if holds(expected, &result.text) {
            return wrong_ending.map(|how| format!("{how}. It gave:\n{got}"));
        }
        let expected =
            expected.trim_start_matches(ScriptFile::START).trim_end_matches(ScriptFile::END);
        let expected = format!("{}\n", expected.trim_end());
        let got = format!("{}\n", got.trim_end());
        let diff = similar::TextDiff::from_lines(&expected, &got)
            .unified_diff()
            .header("expected", "result")
            .to_string();
        let how = wrong_ending.unwrap_or("did not give the expected text");
        Some(format!("{how}:\n{}", diff.trim_end()))
    }

    /// Says so if the call failed where it should have succeeded, or the reverse.
    fn wrong_ending(&self, result: &CallResult, mode: ScriptMode) -> Option<&'static str> {
        match (self.expect_error, mode) {
            (Some(true), _) if !result.is_error => Some("was expected to fail"),
            (Some(true), ScriptMode::Replay) if result.unanswered && self.expect.is_none() => {
                Some("was expected to answer with an error, and did not answer")
            }
            (Some(false), _) | (None, ScriptMode::Replay) if result.is_error => {
                Some("was expected to succeed")
            }
            _ => None,
        }
    }
}

/// Whether a result's text holds the pieces of an expectation, in order.
fn holds(expected: &str, result: &str) -> bool {
    let is_anchored = expected.contains(ScriptFile::START) || expected.contains(ScriptFile::END);
    let anchored = [ScriptFile::START, result.trim_end(), ScriptFile::END].concat();
    let mut rest = if is_anchored { &anchored } else { result };
    for piece in expected.split(ScriptFile::ANYTHING) {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    true
}

impl ScriptedStep {
    /// `ordinal` counts the run's replies, and makes the ids of the calls unique.
    fn reply(&self, ordinal: usize) -> Reply {
        let mut contents = Vec::new();
        if !self.text.is_empty() {
            contents.push(Content::Text { text: self.text.clone() });
        }
        for (number, call) in (1..).zip(&self.calls) {
            contents.push(Content::Call(Call {
                id: format!("script_{ordinal}_{number}"),
                local_id: false,
                tool: call.tool.clone(),
                arguments: call.arguments.clone(),
                malformed: false,
            }));
        }
        let blocks = contents.into_iter().map(|content| Block { content, native: None }).collect();
        Reply { blocks, stop: Stop::Finished, origin: None }
    }
}

#[async_trait]
impl Model for ScriptModel {
    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        on_fragment: &mut FragmentSink<'_>,
    ) -> Result<Answer, ModelError> {
        let mut played = 0;
        if let Some(position) = &request.script_position {
            self.check_results(position)?;
            played = position.replies as usize;
        }
        let Some(NumberedStep { step, .. }) = self.steps.get(played) else {
            let message = format!(
                "the script has {}, and the run needs another; add one with a final `text`",
                text::counted(self.steps.len(), "step")
            );
            return Err(ModelError::permanent(FailureKind::Provider, message));
        };
        on_fragment(Fragment::Text(&step.text));
        Ok(Answer { reply: step.reply(played + 1), tokens: Some(Tokens::default()) })
    }
}
