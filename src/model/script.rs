//! The `script` provider: replies from a file stand in for the model.

mod capture;
mod expectation;
mod file;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

pub(crate) use self::capture::{Capture, json_in};
use self::capture::{Captured, is_name, names_in};
use self::expectation::{complaint, with_result};
pub(crate) use self::file::{DelegatedSteps, ScriptFile, ScriptedCall, ScriptedStep};
use super::{
    Answer, Fragment, FragmentSink, Manner, Model, ModelError, ModelRequest, ScriptPosition, Tokens,
};
use crate::config::{ConfigError, Format};
use crate::conversation::history::HistoryEntry;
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

#[derive(Clone)]
pub(super) struct ScriptModel {
    steps: Arc<[NumberedStep]>,
    mode: ScriptMode,
    /// Every name that some call captures.
    names: Arc<BTreeSet<String>>,
    /// Absent before the first reply of this process.
    captured: Arc<Mutex<Option<Captured>>>,
    delegated: Arc<Vec<DelegatedSteps>>,
    /// For a fork to whose prompt no entry fits: the start of that prompt.
    unknown_prompt: Option<String>,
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
        let ScriptFile { steps, delegated, .. } = file;
        let (steps, delegated): (_, Vec<DelegatedSteps>) =
            text::rewrite_strings((steps, delegated), &|text| {
                Some(text.replace(ScriptFile::WORKSPACE, &workspace))
            });
        let model = Self::of(steps, mode, Arc::new(delegated));
        let forks = model.delegated.iter().map(|entry| model.playing(entry.steps.clone()));
        for script in forks.chain([model.clone()]) {
            let invalid = |why| ConfigError::invalid(format!("{}: {why}", path.display()));
            script.check_captures().map_err(invalid)?;
        }
        Ok(model)
    }

    fn of(steps: Vec<ScriptedStep>, mode: ScriptMode, delegated: Arc<Vec<DelegatedSteps>>) -> Self {
        let steps = (1..).zip(steps).map(|(number, step)| NumberedStep { number, step });
        let steps: Arc<[_]> = match mode {
            ScriptMode::Play => steps.collect(),
            ScriptMode::Replay => one_call_at_a_time(steps).into(),
        };
        let calls = steps.iter().flat_map(|numbered| &numbered.step.calls);
        let names = Arc::new(calls.flat_map(|call| call.capture.keys().cloned()).collect());
        Self { steps, mode, names, captured: Arc::default(), delegated, unknown_prompt: None }
    }

    /// Even in a replay, a sub-agent gives the answer that it was written with.
    fn playing(&self, steps: Vec<ScriptedStep>) -> Self {
        Self::of(steps, ScriptMode::Play, Arc::clone(&self.delegated))
    }

    /// For a sub-model: its own steps are played for each prompt that no entry fits.
    pub(super) fn answer_every_prompt(&mut self) {
        let steps = self.steps.iter().map(|numbered| numbered.step.clone()).collect();
        Arc::make_mut(&mut self.delegated).push(DelegatedSteps { steps, ..Default::default() });
    }

    /// The first entry that has this very prompt, or else the first that fits it.
    fn delegated_for(&self, prompt: &str) -> Option<&DelegatedSteps> {
        let digest = text::digest(prompt);
        let is_it = |entry: &&DelegatedSteps| {
            entry.prompt.as_deref() == Some(prompt) || entry.prompt_sha256.as_ref() == Some(&digest)
        };
        let fits = |entry: &&DelegatedSteps| {
            entry.prompt_sha256.is_none() && entry.prompt.iter().all(|part| prompt.contains(part))
        };
        self.delegated.iter().find(is_it).or_else(|| self.delegated.iter().find(fits))
    }

    /// Refuses a capture that is faulty, or that comes after its use.
    fn check_captures(&self) -> Result<(), String> {
        let mut earlier = BTreeSet::new();
        for NumberedStep { number, step } in self.steps.iter() {
            if let Some(name) = self.needed_by(step).find(|name| !earlier.contains(name)) {
                return Err(format!(
                    "step {number} uses {} before a result has given it",
                    ScriptFile::placeholder(&name)
                ));
            }
            for (name, source) in step.calls.iter().flat_map(|call| &call.capture) {
                let fault = |why: &str| format!("in step {number}, the capture `{name}` {why}");
                if !is_name(name) {
                    return Err(fault(
                        "needs a name of A-Z a-z 0-9 _ - other than workspace, start and end",
                    ));
                }
                Capture::parse(source).map_err(|why| fault(&why))?;
                earlier.insert(name.clone());
            }
        }
        Ok(())
    }

    /// The names of the captured values that a step's arguments use.
    fn needed_by(&self, step: &ScriptedStep) -> impl Iterator<Item = String> {
        let mut needed = Vec::new();
        if !self.names.is_empty() {
            for value in step.calls.iter().flat_map(|call| call.arguments.values()) {
                needed.extend(names_in(&value.to_string()).map(str::to_owned));
            }
        }
        needed.into_iter().filter(|name| self.names.contains(name))
    }

    /// What the first `played` steps captured, as far as `history` still has their results.
    fn recall(&self, played: usize, history: &[HistoryEntry]) -> Captured {
        let exchanges: Vec<_> = history.iter().filter_map(HistoryEntry::exchange).collect();
        let steps = self.steps.iter().skip(played.saturating_sub(exchanges.len()));
        let mut captured = Captured::default();
        for (NumberedStep { step, .. }, exchange) in steps.zip(exchanges) {
            for (call, (_, result)) in step.calls.iter().zip(exchange.answered()) {
                call.capture_from(result, &mut captured);
            }
        }
        captured
    }

    /// Holds the results of the step that was played last to its expectations.
    fn check_results(
        &self,
        position: &ScriptPosition,
        captured: &mut Captured,
    ) -> Result<(), ModelError> {
        let last = (position.replies as usize).checked_sub(1);
        let Some(NumberedStep { number, step }) = last.and_then(|last| self.steps.get(last)) else {
            return Ok(());
        };
        for (call, result) in step.calls.iter().zip(&position.last_results) {
            let not_found = call.capture_from(result, captured);
            let complaint = complaint(call, result, captured, self.mode == ScriptMode::Replay);
            if let Some(complaint) = complaint.or(not_found) {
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
    /// Returns a complaint if a value is not in the result.
    fn capture_from(&self, result: &CallResult, captured: &mut Captured) -> Option<String> {
        for (name, source) in &self.capture {
            let Some(value) = Capture::parse(source).ok().and_then(|it| it.find_in(result)) else {
                return Some(with_result(
                    &format!("gave nothing to capture as `{name}` by `{source}`"),
                    result,
                ));
            };
            captured.0.insert(name.clone(), value);
        }
        None
    }
}

impl ScriptedStep {
    /// `ordinal` counts the run's replies, and makes the ids of the calls unique.
    fn reply(&self, ordinal: usize, captured: &Captured) -> Reply {
        let mut contents = Vec::new();
        if !self.text.is_empty() {
            contents.push(Content::Text { text: captured.fill_text(&self.text) });
        }
        for (number, call) in (1..).zip(&self.calls) {
            let mut arguments = call.arguments.clone();
            arguments.values_mut().for_each(|value| captured.fill(value));
            contents.push(Content::Call(Call {
                id: format!("script_{ordinal}_{number}"),
                local_id: false,
                tool: call.tool.clone(),
                arguments,
                malformed: false,
            }));
        }
        let blocks = contents.into_iter().map(|content| Block { content, native: None }).collect();
        Reply { blocks, stop: Stop::Finished, origin: None }
    }
}

#[async_trait]
impl Model for ScriptModel {
    fn fork(&self, prompt: &str) -> Box<dyn Model> {
        Box::new(match self.delegated_for(prompt) {
            Some(entry) => self.playing(entry.steps.clone()),
            None => {
                let unknown_prompt = Some(text::abridge(prompt, 100).into_owned());
                Self { unknown_prompt, ..self.playing(Vec::new()) }
            }
        })
    }

    async fn reply(
        &self,
        request: &ModelRequest<'_>,
        _: &Manner,
        on_fragment: &mut FragmentSink<'_>,
    ) -> Result<Answer, ModelError> {
        if let Some(prompt) = &self.unknown_prompt {
            let message =
                format!("the script has no entry in `delegated` for the prompt {prompt:?}");
            return Err(ModelError::permanent(FailureKind::ScriptMismatch, message));
        }
        let position = request.script_position.as_ref();
        let played = position.map_or(0, |position| position.replies as usize);
        let mut kept = self.captured.lock();
        let mut unused = Captured::default();
        let mut captured = &mut unused;
        if let Some(position) = position {
            captured = kept.get_or_insert_with(|| self.recall(played, request.history));
            self.check_results(position, captured)?;
        }
        let Some(NumberedStep { number, step }) = self.steps.get(played) else {
            let message = format!(
                "the script has {}, and the run needs another; add one with a final `text`",
                text::counted(self.steps.len(), "step")
            );
            return Err(ModelError::permanent(FailureKind::Provider, message));
        };
        if let Some(name) = self.needed_by(step).find(|name| !captured.0.contains_key(name)) {
            let message = format!(
                "step {number} of the script uses {}, whose result was compacted away before the \
                 resume; play the script from its start",
                ScriptFile::placeholder(&name)
            );
            return Err(ModelError::permanent(FailureKind::Provider, message));
        }
        on_fragment(Fragment::Text(&captured.fill_text(&step.text)));
        Ok(Answer {
            reply: step.reply(played + 1, captured),
            tokens: Some(Tokens::default()),
            cost: None,
            continuation: None,
        })
    }
}
