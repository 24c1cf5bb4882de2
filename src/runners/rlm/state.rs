//! The loop's records folded together, and the next step that follows from them. Does no I/O and
//! reads no clock, so resuming is folding the journal and carrying on.

use std::ops::Range;
use std::sync::Arc;

use super::clearing::{self, CacheRates};
use super::context_meter::{ContextMeter, Window};
use super::history::{History, Position};
use super::images::ImageMeter;
use super::stall::StallDetector;
use super::verdict::{Verdict, judge, judge_answer};
use super::{agent_types, messages};
use crate::config::LoopTool;
use crate::conversation::history::{
    Exchange, HistoryEntry, Slot, reply_weight, result_weight, text_weight,
};
use crate::conversation::{Call, Image, Stop};
use crate::event::{Failure, FailureKind};
use crate::extensions::AgentType;
use crate::journal::{Context, Purpose, Record};
use crate::model::ScriptMode;
use crate::runners::{Allowance, Message};

const MAX_CONCURRENT: usize = 16;

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Start requests with the system prompt and tools that the run has now.
    SetContext,
    /// Add a user message to the conversation.
    AddMessage(Message),
    CallModel,
    /// Run these calls of the last reply, side by side.
    RunTools(Range<usize>),
    /// Give a call this error as its result, without running it.
    RejectCall {
        index: usize,
        error: &'static str,
    },
    /// Give a result to each call that started and never finished.
    ReportInterrupted,
    /// Put short notes in the place of these old results.
    Clear(Vec<Position>),
    Compact(CompactionCause),
    End(Result<String, Failure>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CompactionCause {
    /// The next request would leave too little room for a reply, or hold too many images.
    Full,
    /// The provider refused the request, so its window is smaller than we thought.
    Overflow,
    /// The earlier replies are signed for a context or a history that has changed.
    NewContext,
}

pub(super) struct RunState {
    pub(super) context: Context,
    pub(super) history: History,
    pub(super) meter: ContextMeter,
    pub(super) images: ImageMeter,
    /// Absent if old results are never cleared.
    pub(super) cache_rates: Option<CacheRates>,
    /// Absent unless `Agent` is the loop's own tool.
    pub(super) agent_types: Option<Arc<[AgentType]>>,
    script_mode: ScriptMode,
    /// For the next instruction.
    attached_images: Vec<Image>,
    stall: StallDetector,
    /// How often the context or the history has been replaced.
    pub(super) generation: u64,
    /// The model gave up or refused in its last reply, the run ended on that, and it was resumed.
    is_retrying: bool,
    /// The notices of a near limit that the model has had since the run was last resumed.
    notices: Vec<Purpose>,
    background: BackgroundUse,
}

#[derive(Clone, Copy, PartialEq)]
enum BackgroundUse {
    None,
    /// A command has gone there since the run was last resumed.
    Started,
    /// A resume has come since, and the model has not been told what that means.
    Lost,
}

impl RunState {
    pub(super) fn new(window: Window, script_mode: ScriptMode) -> Self {
        Self {
            context: Context::default(),
            history: History::default(),
            meter: ContextMeter::new(window),
            images: ImageMeter::default(),
            cache_rates: None,
            agent_types: None,
            script_mode,
            attached_images: Vec::new(),
            stall: StallDetector::new(script_mode),
            generation: 0,
            is_retrying: false,
            notices: Vec::new(),
            background: BackgroundUse::None,
        }
    }

    /// `message` has yet to be added. `context_digest` is that of the system prompt and tools that
    /// the run has now, which after a resume may differ from the recorded ones.
    pub(super) fn next(
        &self,
        message: Option<&Message>,
        context_digest: &str,
        allowance: &Allowance,
    ) -> Step {
        if let Some(step) = self.next_call(message) {
            return step;
        }
        let needs_new_context = self.context.context_digest != context_digest;
        if needs_new_context && !self.history.can_compact() {
            return Step::SetContext;
        }
        if let Some(message) = message {
            return Step::AddMessage(message.clone());
        }
        let nudge = match self.verdict() {
            Some(Verdict::Answer(answer)) => return Step::End(Ok(answer)),
            Some(Verdict::Failed(_)) if self.is_retrying => Some(messages::TRY_AGAIN.to_owned()),
            Some(Verdict::Failed(failure)) => return Step::End(Err(failure)),
            Some(Verdict::Unusable(advice)) => Some(advice),
            None => None,
        };
        let stuck = self.stall.failure(self.history.last_exchange());
        if let Some(failure) = stuck.or_else(|| allowance.exhausted.clone()) {
            return Step::End(Err(failure));
        }
        if let Some(text) = nudge {
            return Step::AddMessage(Message { purpose: Purpose::Nudge, text });
        }
        if self.background == BackgroundUse::Lost {
            let text = messages::BACKGROUND_STOPPED.to_owned();
            return Step::AddMessage(Message { purpose: Purpose::Background, text });
        }
        if self.stall.needs_warning() {
            let text = messages::repeating();
            return Step::AddMessage(Message { purpose: Purpose::Repeating, text });
        }
        if self.history.can_compact() {
            if needs_new_context || self.history.signatures_broken {
                return Step::Compact(CompactionCause::NewContext);
            }
            let instructions = self.history.instructions.iter().map(String::len).sum();
            let threshold = self.meter.threshold(instructions);
            let due = |rates| {
                clearing::due(
                    &self.history,
                    &self.meter,
                    threshold,
                    rates,
                    allowance.iterations_left,
                )
            };
            if let Some(results) = self.cache_rates.and_then(due) {
                return Step::Clear(results);
            }
            if self.meter.tokens() > threshold || self.images.needs_compaction() {
                return Step::Compact(CompactionCause::Full);
            }
        } else if let Err(failure) = self.meter.check_fit() {
            return Step::End(Err(failure));
        }
        if let Some(notice) = &allowance.notice
            && self.history.replies > 0
            && !self.notices.contains(&notice.purpose)
        {
            return Step::AddMessage(notice.clone());
        }
        Step::CallModel
    }

    /// Every call of a reply gets its result before anything else is said.
    fn next_call(&self, message: Option<&Message>) -> Option<Step> {
        let Exchange { reply, slots } = self.history.last_exchange()?;
        if slots.contains(&Slot::Running) {
            return Some(Step::ReportInterrupted);
        }
        let is_interrupted = |slot: &Slot| matches!(slot, Slot::Done(result) if result.interrupted);
        // A sub-agent goes on where it was, so its call can be made again. No other can.
        let goes_on = |(call, slot): &(&Call, &Slot)| {
            message.is_none() && is_interrupted(slot) && self.starts_agent(call)
        };
        if let Some(index) = reply.calls().zip(slots).position(|it| goes_on(&it)) {
            let calls = reply.calls().zip(slots).skip(index).take_while(goes_on);
            let reads = calls.take_while(|(call, _)| self.only_reads(call)).count();
            return Some(Step::RunTools(index..index + reads.max(1)));
        }
        let index = slots.iter().position(|slot| *slot == Slot::Waiting)?;
        let was_interrupted = slots.iter().any(is_interrupted);
        let error = match reply.stop {
            Stop::CutOff => messages::CALL_CUT_OFF,
            Stop::Unfinished(_) | Stop::Refused(_) => messages::CALL_UNFINISHED,
            Stop::Finished if message.is_some() || was_interrupted => messages::CALL_NOT_REACHED,
            Stop::Finished if self.history.call(index).malformed => messages::CALL_MALFORMED,
            Stop::Finished => {
                let waiting = reply.calls().skip(index).take(MAX_CONCURRENT);
                let reads = waiting.take_while(|call| self.only_reads(call)).count();
                return Some(Step::RunTools(index..index + reads.max(1)));
            }
        };
        Some(Step::RejectCall { index, error })
    }

    fn starts_agent(&self, call: &Call) -> bool {
        self.agent_types.is_some() && call.tool == LoopTool::Agent.name()
    }

    fn only_reads(&self, call: &Call) -> bool {
        if self.starts_agent(call) {
            let kind = call.arguments.get("subagent_type").and_then(|kind| kind.as_str());
            let all = self.agent_types.as_deref().unwrap_or_default();
            return agent_types::find(all, kind).is_ok_and(|kind| kind.only_reads);
        }
        !call.malformed
            && self.context.tools.iter().any(|tool| tool.name == call.tool && tool.read_only)
    }

    /// What the last reply amounts to, if nothing has been said since. With calls, that is nothing
    /// unless a script gave an answer. A replay goes on to its last call even then.
    fn verdict(&self) -> Option<Verdict> {
        let last = self.history.last_exchange()?;
        if last.slots.is_empty() {
            return Some(judge(&last.reply, &self.context.tools));
        }
        let answer = last.answered().filter_map(|(_, result)| result.answer.as_deref()).last()?;
        if self.script_mode == ScriptMode::Replay {
            None
        } else if self.history.have_last_calls_succeeded() {
            Some(judge_answer(answer))
        } else {
            Some(Verdict::Unusable(messages::ANSWER_BESIDE_FAILURE.to_owned()))
        }
    }

    /// Folds in a record from the journal.
    pub(super) fn apply(&mut self, record: Record) {
        self.history.signatures_broken |= match &record {
            Record::Reply { masked, .. } => *masked,
            Record::CallFinished { result, .. } => result.images_dropped,
            _ => false,
        };
        self.apply_live(record);
    }

    /// Folds in a record that was just made, whose reply is still as the model wrote it.
    pub(super) fn apply_live(&mut self, record: Record) {
        record.files().for_each(|file| self.history.note_file(file));
        match record {
            Record::Context(context) => {
                self.context = context;
                self.begin_generation();
            }
            Record::Message { purpose, text } => {
                match purpose {
                    Purpose::Task | Purpose::FollowUp | Purpose::Steer => self.stall.reset(),
                    Purpose::Repeating => self.stall.note_warning(),
                    Purpose::NearLimit | Purpose::LastIteration => self.notices.push(purpose),
                    Purpose::Background if self.background == BackgroundUse::Lost => {
                        self.background = BackgroundUse::None;
                    }
                    Purpose::Repair
                    | Purpose::SchemaRetry
                    | Purpose::Nudge
                    | Purpose::Instructions
                    | Purpose::Hook
                    | Purpose::Background => {}
                }
                self.meter.add(text_weight(&text));
                self.history.add_message(purpose, text);
                if purpose.is_users() && !self.attached_images.is_empty() {
                    self.images.note_attached(&self.attached_images);
                    self.history.add_images(std::mem::take(&mut self.attached_images));
                    self.meter.add(self.history.entries.last().map_or(0, HistoryEntry::weight));
                }
            }
            Record::Images { images } => self.attached_images = images,
            Record::Cleared { results, .. } => {
                self.history.clear(results);
                self.begin_generation();
            }
            Record::Reply { reply, usage, .. } => {
                self.is_retrying = false;
                self.stall.note_reply(&reply, &self.context.tools);
                self.meter.add(reply_weight(&reply));
                self.meter.calibrate(usage.total_tokens());
                self.images.note_reply();
                self.history.add_reply(reply);
            }
            Record::CallStarted { index, .. } => self.history.set_slot(index, Slot::Running),
            Record::CallFinished { index, mut result, duration_ms, .. } => {
                self.meter.add(result_weight(&result));
                self.images.note_result(&mut result);
                if result.in_background && self.background == BackgroundUse::None {
                    self.background = BackgroundUse::Started;
                }
                if result.is_guidance {
                    self.history.add_guidance(result.own_text().to_owned());
                }
                self.history.set_slot(index, Slot::Done(result));
                if let Some(exchange) = self.history.last_exchange() {
                    self.stall.note_result(exchange, index, duration_ms);
                }
            }
            Record::Compacted { message, summary, .. } => {
                self.history.compact(message, summary);
                self.images.note_compaction();
                self.begin_generation();
            }
            Record::Finished(outcome) => match outcome.error.map(|error| error.kind) {
                Some(FailureKind::GaveUp | FailureKind::Refusal) => self.is_retrying = true,
                Some(FailureKind::Stuck) => self.stall.reset(),
                _ => {}
            },
            Record::TurnFinished(_) => self.notices.clear(),
            Record::Remedied { remedy } => {
                self.history.apply(remedy);
                self.images.note_remedy(remedy);
                self.begin_generation();
            }
            Record::ModelSwitched(_) => self.images.note_new_model(),
            Record::Resumed { .. } => {
                self.notices.clear();
                if self.background == BackgroundUse::Started {
                    self.background = BackgroundUse::Lost;
                }
                self.attached_images.clear();
                self.images.note_new_model();
            }
            Record::Session { .. }
            | Record::Nested { .. }
            | Record::SubAgent { .. }
            | Record::Stored { .. }
            | Record::Asked { .. }
            | Record::Reused { .. }
            | Record::Said { .. }
            | Record::Spent { .. }
            | Record::Answered { .. }
            | Record::Check(_)
            | Record::EvidenceRun(_)
            | Record::HostRefused(_)
            | Record::Hook(_)
            | Record::SteeringTaken
            | Record::Note { .. }
            | Record::ChecksFailed { .. }
            | Record::Undone { .. }
            | Record::Repair { .. }
            | Record::TryStarted(_)
            | Record::TryFinished(_)
            | Record::Wasted { .. }
            | Record::Warning { .. } => {}
        }
    }

    fn begin_generation(&mut self) {
        self.generation += 1;
        self.meter.reset(&self.context, &self.history.entries);
    }
}

#[cfg(test)]
mod tests;
