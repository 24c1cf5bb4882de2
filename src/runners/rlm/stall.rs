//! Notices when the agent gets nowhere: its replies are of no use, or it repeats itself.

use super::repetition::{Repeating, Repetition};
use super::verdict::{Verdict, judge};
use super::waiting::is_wait;
use crate::advice::{Control, Hint};
use crate::conversation::history::Exchange;
use crate::conversation::{Reply, Stop, ToolSpec};
use crate::event::{Failure, FailureKind};
use crate::model::ScriptMode;

/// So many useless replies in a row end the run.
const MAX_STRIKES: u32 = 3;

pub(super) struct StallDetector {
    script_mode: ScriptMode,
    /// How many replies in a row were useless.
    strikes: u32,
    repetition: Repetition,
    /// A call of the last reply waited for something.
    has_waited: bool,
}

impl StallDetector {
    pub(super) fn new(script_mode: ScriptMode) -> Self {
        Self { script_mode, strikes: 0, repetition: Repetition::default(), has_waited: false }
    }

    /// Gives the agent a fresh start.
    pub(super) fn reset(&mut self) {
        self.strikes = 0;
        self.repetition = Repetition::default();
    }

    pub(super) fn note_reply(&mut self, reply: &Reply, tools: &[ToolSpec]) {
        let is_useless = match reply.calls().next() {
            Some(_) => reply.stop != Stop::Finished || reply.calls().all(|call| call.malformed),
            None => matches!(judge(reply, tools), Verdict::Unusable(_)),
        };
        self.strikes = if is_useless { self.strikes + 1 } else { 0 };
        self.has_waited = false;
    }

    /// Takes in the end of call `index` of the last exchange.
    pub(super) fn note_result(&mut self, exchange: &Exchange, index: usize, duration_ms: u64) {
        // A replay repeats what its author wrote.
        if self.script_mode == ScriptMode::Replay {
            return;
        }
        let call = exchange.reply.calls().nth(index);
        self.has_waited |= call.is_some_and(|call| is_wait(call, duration_ms));
        if self.has_waited {
            // To ask the same thing again after a pause is polling, which is honest work.
            self.repetition = Repetition::default();
        } else if exchange.answered().count() == exchange.slots.len() {
            self.repetition.note(exchange);
        }
    }

    pub(super) fn note_warning(&mut self) {
        self.repetition.note_warning();
    }

    /// Whether the model should be told that it repeats itself.
    pub(super) fn needs_warning(&self) -> bool {
        self.repetition.finding() == Some(Repeating::Warn)
    }

    /// Why the run must end, if the agent is stuck.
    pub(super) fn failure(&self, last: Option<&Exchange>) -> Option<Failure> {
        let is_cut_off = last.is_some_and(|last| last.reply.stop == Stop::CutOff);
        let stuck = |why| Failure::new(FailureKind::Stuck, why);
        if self.strikes >= MAX_STRIKES && is_cut_off {
            let why = "the model's replies keep being cut off by the output limit";
            let hint = Hint(|front| format!("raise {}", front.name(Control::MaxOutputTokens)));
            return Some(stuck(why).with_hint(hint));
        }
        if self.strikes >= MAX_STRIKES {
            let why = "the model's replies keep holding neither a usable tool call nor an answer";
            let hint = Hint(|front| format!("try another {}", front.name(Control::Model)));
            return Some(stuck(why).with_hint(hint));
        }
        if self.repetition.finding() == Some(Repeating::Stuck) {
            let why =
                "the agent kept making the same calls with the same results, even after a warning";
            return Some(stuck(why));
        }
        None
    }
}
