//! The loop's records folded together, and the next step that follows from them. Does no I/O and
//! reads no clock, so resuming is folding the journal and carrying on.

use std::ops::Range;

use super::context_meter::{ContextMeter, Window};
use super::history::History;
use super::images::ImageMeter;
use super::messages;
use super::stall::StallDetector;
use super::verdict::{Verdict, judge};
use crate::conversation::history::{Exchange, Slot, reply_weight, result_weight, text_weight};
use crate::conversation::{Call, Stop};
use crate::event::{Failure, FailureKind};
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
    stall: StallDetector,
    /// How often the context or the history has been replaced.
    pub(super) generation: u64,
    /// The model gave up or refused in its last reply, the run ended on that, and it was resumed.
    is_retrying: bool,
    /// The notices of a near limit that the model has had since the run was last resumed.
    notices: Vec<Purpose>,
}

impl RunState {
    pub(super) fn new(window: Window, script_mode: ScriptMode) -> Self {
        Self {
            context: Context::default(),
            history: History::default(),
            meter: ContextMeter::new(window),
            images: ImageMeter::default(),
            stall: StallDetector::new(script_mode),
            generation: 0,
            is_retrying: false,
            notices: Vec::new(),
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
        if self.stall.needs_warning() {
            let text = messages::repeating();
            return Step::AddMessage(Message { purpose: Purpose::Repeating, text });
        }
        if self.history.can_compact() {
            if needs_new_context || self.history.signatures_broken {
                return Step::Compact(CompactionCause::NewContext);
            }
            let instructions = self.history.instructions.iter().map(String::len).sum();
            if self.meter.needs_compaction(instructions) || self.images.needs_compaction() {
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
        let index = slots.iter().position(|slot| *slot == Slot::Waiting)?;
        let was_interrupted =
            slots.iter().any(|slot| matches!(slot, Slot::Done(result) if result.interrupted));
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

    fn only_reads(&self, call: &Call) -> bool {
        !call.malformed
            && self.context.tools.iter().any(|tool| tool.name == call.tool && tool.read_only)
    }

    /// What the last reply amounts to, if it made no call and nothing has been said since.
    fn verdict(&self) -> Option<Verdict> {
        let last = self.history.last_exchange()?;
        last.slots.is_empty().then(|| judge(&last.reply, &self.context.tools))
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
                    Purpose::Task | Purpose::FollowUp => self.stall.reset(),
                    Purpose::Repeating => self.stall.note_warning(),
                    Purpose::NearLimit | Purpose::LastIteration => self.notices.push(purpose),
                    Purpose::Repair
                    | Purpose::SchemaRetry
                    | Purpose::Nudge
                    | Purpose::Background => {}
                }
                self.meter.add(text_weight(&text));
                self.history.add_message(purpose, text);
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
            Record::Remedied { remedy } => {
                self.history.apply(remedy);
                self.images.note_remedy(remedy);
                self.begin_generation();
            }
            Record::ModelSwitched(_) => self.images.note_new_model(),
            Record::Resumed { .. } => {
                self.notices.clear();
                self.images.note_new_model();
            }
            Record::Session { .. }
            | Record::Said { .. }
            | Record::Spent { .. }
            | Record::Answered { .. }
            | Record::Check(_)
            | Record::EvidenceRun(_)
            | Record::HostRefused(_)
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
