//! The loop's records folded together, and the next step that follows from them. Does no I/O and
//! reads no clock, so resuming is folding the journal and carrying on.

use std::collections::BTreeMap;
use std::ops::Range;

use super::compaction::Cause;
use super::repetition::{Repeating, Repetition};
use super::verdict::{Verdict, judge};
use crate::conversation::history::{
    Exchange, HistoryEntry, Slot, arguments_text, reply_weight, result_weight, text_weight,
    tokens_in,
};
use crate::conversation::{Call, CallResult, Stop};
use crate::event::{Failure, FailureKind};
use crate::journal::{Context, Purpose, Record};
use crate::runners::giving_up::GIVE_UP;
use crate::runners::{Allowance, Message};

/// So many useless replies in a row end the run.
const MAX_STRIKES: u32 = 3;
const MAX_CONCURRENT: usize = 16;
const MAX_FILES_NOTED: usize = 2000;

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// Start requests with this invocation's system prompt and tools.
    Adopt,
    Tell(Message),
    Ask,
    /// Run these calls of the last reply, side by side.
    Run(Range<usize>),
    /// Answer a call without running it.
    Decline(usize, &'static str),
    ReportInterrupted,
    Compact(Cause),
    End(Result<String, Failure>),
}

#[derive(Default)]
pub(super) struct RunState {
    pub(super) context: Context,
    pub(super) history: Vec<HistoryEntry>,
    /// How often the context or the history has been replaced.
    pub(super) generation: u64,
    pub(super) replies: u64,
    pub(super) window: u64,
    /// A request larger than this is compacted first.
    threshold: u64,
    /// The size of the next request, in bytes.
    weight: usize,
    /// The tokens that the provider counted when the weight was so much.
    measured: Option<(u64, usize)>,
    /// The task and its follow-ups, word for word.
    pub(super) instructions: Vec<String>,
    pub(super) summary: String,
    /// Each file that a tool touched, and whether it was written.
    pub(super) files: BTreeMap<String, bool>,
    /// What was said to the model since its last reply, other than instructions.
    pub(super) unanswered: Vec<String>,
    compacted_results: Vec<CallResult>,
    /// The history is no longer what the provider signed.
    signatures_broken: bool,
    /// The run ended on the last reply, and has been resumed.
    dismissed: bool,
    strikes: u32,
    notices: Vec<Purpose>,
    repetition: Repetition,
    waited: bool,
    /// A replay repeats what its author wrote.
    may_repeat: bool,
}

impl RunState {
    pub(super) fn new(window: u64, max_tokens: u64, may_repeat: bool) -> Self {
        let threshold = window - max_tokens.clamp(window / 5, window / 2);
        Self { window, threshold, may_repeat, ..Self::default() }
    }

    /// `message` has yet to be told, and `context_digest` is that of this invocation's context.
    pub(super) fn next(
        &self,
        message: Option<&Message>,
        context_digest: &str,
        allowance: &Allowance,
    ) -> Step {
        let tell = |purpose, text: String| Step::Tell(Message { purpose, text });
        if let Some(step) = self.next_call(message.is_some()) {
            return step;
        }
        let needs_new_context = self.context.context_digest != context_digest;
        if needs_new_context && !self.can_compact() {
            return Step::Adopt;
        }
        if let Some(message) = message {
            return Step::Tell(message.clone());
        }
        let nudge = match self
            .last_exchange()
            .filter(|last| last.slots.is_empty())
            .map(|last| judge(&last.reply, &self.context.tools))
        {
            Some(Verdict::Answer(answer)) => return Step::End(Ok(answer)),
            Some(Verdict::Failed(_)) if self.dismissed => {
                Some("The run has been resumed. Try the task again.".to_owned())
            }
            Some(Verdict::Failed(failure)) => return Step::End(Err(failure)),
            Some(Verdict::Unusable(why)) => Some(why),
            None => None,
        };
        if let Some(failure) = self.stuck().or_else(|| allowance.exhausted.clone()) {
            return Step::End(Err(failure));
        }
        if let Some(nudge) = nudge {
            return tell(Purpose::Nudge, nudge);
        }
        if self.repetition.finding() == Some(Repeating::Warn) {
            return tell(
                Purpose::Repeating,
                format!(
                    "You are repeating the same calls and getting the same results. Try something else, or end with \
                 \"{GIVE_UP} <why>\". If you go on like this, the run will be stopped."
                ),
            );
        }
        if self.can_compact() {
            if needs_new_context || self.signatures_broken {
                return Step::Compact(Cause::NewContext);
            }
            if self.tokens() > self.threshold {
                return Step::Compact(Cause::Full);
            }
        } else if self.tokens() > self.window {
            return Step::End(Err(self.does_not_fit()));
        }
        match &allowance.notice {
            Some(notice) if self.replies > 0 && !self.notices.contains(&notice.purpose) => {
                Step::Tell(notice.clone())
            }
            _ => Step::Ask,
        }
    }

    /// Every call of a reply gets its result before anything else is said.
    fn next_call(&self, superseded: bool) -> Option<Step> {
        let Exchange { reply, slots } = self.last_exchange()?;
        if slots.contains(&Slot::Running) {
            return Some(Step::ReportInterrupted);
        }
        let first = slots.iter().position(|slot| *slot == Slot::Waiting)?;
        let after_interruption =
            slots.iter().any(|slot| matches!(slot, Slot::Done(result) if result.interrupted));
        let decline = |why| Some(Step::Decline(first, why));
        match reply.stop {
            Stop::CutOff => {
                return decline(
                    "this call was not run, as your reply was cut off by the output limit. Send less at a time: write a long file in parts.",
                );
            }
            Stop::Unfinished(_) | Stop::Refused(_) => {
                return decline(
                    "this call was not run, as your reply did not finish properly. Send it again.",
                );
            }
            Stop::Finished if superseded || after_interruption => {
                return decline(
                    "this call was not run, as the run was interrupted before it. Send it again if it is still needed.",
                );
            }
            Stop::Finished if self.call(first).malformed => {
                return decline(
                    "this call was not run, as its arguments were not a valid JSON object. Send it again.",
                );
            }
            Stop::Finished => {}
        }
        let only_reads = |call: &&Call| {
            !call.malformed
                && self.context.tools.iter().any(|tool| tool.name == call.tool && tool.read_only)
        };
        let together =
            reply.calls().skip(first).take(MAX_CONCURRENT).take_while(only_reads).count();
        Some(Step::Run(first..first + together.max(1)))
    }

    fn stuck(&self) -> Option<Failure> {
        let why = if self.strikes >= MAX_STRIKES {
            match self.last_exchange().map(|last| &last.reply.stop) {
                Some(Stop::CutOff) => {
                    "the model's replies keep being cut off by the output limit; raise --max-output-tokens"
                }
                _ => {
                    "the model's replies keep holding neither a usable tool call nor an answer; try another --model"
                }
            }
        } else if self.repetition.finding() == Some(Repeating::Stuck) {
            "the agent kept making the same calls with the same results, even after a warning"
        } else {
            return None;
        };
        Some(Failure::new(FailureKind::Stuck, why))
    }

    /// Folds in a record from the journal.
    pub(super) fn apply(&mut self, record: Record) {
        self.signatures_broken |= matches!(record, Record::Reply { masked: true, .. });
        self.apply_live(record);
    }

    /// Folds in a record that was just made, whose reply is still as the model wrote it.
    pub(super) fn apply_live(&mut self, record: Record) {
        match record {
            Record::Context(context) => {
                self.context = context;
                self.begin_generation();
            }
            Record::Message { purpose, text } => {
                match purpose {
                    Purpose::Task | Purpose::FollowUp => {
                        self.instructions.push(text.clone());
                        (self.strikes, self.repetition) = Default::default();
                    }
                    Purpose::Repeating => self.repetition.note_warning(),
                    Purpose::NearLimit | Purpose::LastIteration => self.notices.push(purpose),
                    Purpose::Repair | Purpose::SchemaRetry | Purpose::Nudge => {}
                }
                if !matches!(purpose, Purpose::Task | Purpose::FollowUp) {
                    self.unanswered.push(text.clone());
                }
                self.weight += text_weight(&text);
                self.history.push(HistoryEntry::User(text));
            }
            Record::Reply { reply, usage, .. } => {
                let useless = match reply.calls().next() {
                    Some(_) => {
                        reply.stop != Stop::Finished || reply.calls().all(|call| call.malformed)
                    }
                    None => matches!(judge(&reply, &self.context.tools), Verdict::Unusable(_)),
                };
                self.strikes = if useless { self.strikes + 1 } else { 0 };
                self.replies += 1;
                (self.dismissed, self.waited) = (false, false);
                self.unanswered.clear();
                self.weight += reply_weight(&reply);
                self.measured = Some((usage.total_tokens(), self.weight));
                self.history.push(HistoryEntry::Exchange(Exchange::new(reply)));
            }
            Record::CallStarted { index, .. } => self.fill(index, Slot::Running),
            Record::CallFinished { index, result, duration_ms, file, .. } => {
                if let Some(file) =
                    file.filter(|file| file.written || self.files.len() < MAX_FILES_NOTED)
                {
                    *self.files.entry(file.path).or_default() |= file.written;
                }
                self.weight += result_weight(&result);
                self.fill(index, Slot::Done(result));
                self.note_repetition(index, duration_ms);
            }
            Record::Compacted { message, summary, .. } => {
                self.compacted_results = self.last_results().into_iter().cloned().collect();
                self.history = vec![HistoryEntry::User(message)];
                (self.summary, self.signatures_broken) = (summary, false);
                self.begin_generation();
            }
            Record::Finished(outcome) => match outcome.error.map(|error| error.kind) {
                Some(FailureKind::GaveUp | FailureKind::Refusal) => self.dismissed = true,
                Some(FailureKind::Stuck) => (self.strikes, self.repetition) = Default::default(),
                _ => {}
            },
            Record::Resumed { .. } => self.notices.clear(),
            Record::Session { .. }
            | Record::Said { .. }
            | Record::Spent { .. }
            | Record::Answered { .. } => {}
            Record::Check(_) | Record::Wasted { .. } | Record::Warning { .. } => {}
        }
    }

    fn fill(&mut self, index: usize, slot: Slot) {
        if let Some(HistoryEntry::Exchange(exchange)) = self.history.last_mut()
            && let Some(place) = exchange.slots.get_mut(index)
        {
            *place = slot;
        }
    }

    fn note_repetition(&mut self, index: usize, duration_ms: u64) {
        let Some(HistoryEntry::Exchange(exchange)) = self.history.last() else { return };
        // Asking the same thing again after a real pause is waiting, and waiting is honest work.
        let sleeps = |call| arguments_text(call).contains("sleep");
        self.waited |= duration_ms >= 1000 && exchange.reply.calls().nth(index).is_some_and(sleeps);
        if self.waited || self.may_repeat {
            self.repetition = Repetition::default();
        } else if exchange.answered().count() == exchange.slots.len() {
            self.repetition.note(exchange);
        }
    }

    fn begin_generation(&mut self) {
        self.generation += 1;
        self.weight =
            self.context_weight() + self.history.iter().map(HistoryEntry::weight).sum::<usize>();
        self.measured = None;
    }

    pub(super) fn context_weight(&self) -> usize {
        self.context.system.len()
            + serde_json::to_vec(&self.context.tools).map_or(0, |json| json.len())
    }

    /// The size of the next request. What the provider has not yet counted is guessed on the high side.
    pub(super) fn tokens(&self) -> u64 {
        let measured = self
            .measured
            .map_or(0, |(tokens, then)| tokens.saturating_add((self.weight - then) as u64 / 3));
        measured.max(tokens_in(self.weight))
    }

    /// How many tokens are free before the next compaction, once `weight` bytes are used.
    pub(super) fn room_beside(&self, weight: usize) -> u64 {
        self.threshold.saturating_sub(tokens_in(weight))
    }

    pub(super) fn can_compact(&self) -> bool {
        self.history.iter().any(|entry| entry.exchange().is_some())
    }

    /// A compaction that leaves no room would only be followed by another.
    pub(super) fn check_compaction(&self) -> Result<(), Failure> {
        if self.room_beside(self.weight) < self.threshold / 20 {
            Err(self.does_not_fit())
        } else {
            Ok(())
        }
    }

    fn does_not_fit(&self) -> Failure {
        Failure::new(
            FailureKind::ContextOverflow,
            format!(
                "the system prompt, tools and task take about {} tokens and leave no room to work in a context window \
             of {}, so compaction cannot help; shorten the task, allow fewer tools, or raise --context-window",
                self.tokens(),
                self.window
            ),
        )
    }

    /// The last reply, if nothing has been said since.
    fn last_exchange(&self) -> Option<&Exchange> {
        self.history.last()?.exchange()
    }

    /// A call of the last reply, by an index that a step gave.
    pub(super) fn call(&self, index: usize) -> &Call {
        let call = self.last_exchange().and_then(|last| last.reply.calls().nth(index));
        call.expect("steps name only calls of the last reply")
    }

    pub(super) fn running_calls(&self) -> Vec<usize> {
        let slots = self.last_exchange().into_iter().flat_map(|last| &last.slots);
        slots
            .enumerate()
            .filter(|(_, slot)| **slot == Slot::Running)
            .map(|(index, _)| index)
            .collect()
    }

    /// The results of the last reply's calls, even if they have been compacted away.
    pub(super) fn last_results(&self) -> Vec<&CallResult> {
        match self.history.iter().rev().find_map(HistoryEntry::exchange) {
            Some(exchange) => exchange.answered().map(|(_, result)| result).collect(),
            None => self.compacted_results.iter().collect(),
        }
    }
}
