//! Notices when the same calls get the same results, round and round.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::conversation::history::{Exchange, arguments_text};

const LONGEST_CYCLE: usize = 4;
/// So many rounds earn a warning; a single step is allowed one more.
const ROUNDS_TO_WARN: usize = 3;
const ROUNDS_AFTER_WARNING: usize = 2;
const REMEMBERED: usize = LONGEST_CYCLE * (ROUNDS_TO_WARN + ROUNDS_AFTER_WARNING + 1);

#[derive(Default)]
pub(super) struct Repetition {
    /// A hash of each reply's calls and results, with the latest first.
    steps: VecDeque<u64>,
    warned: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Repeating {
    Warn,
    Stuck,
}

impl Repetition {
    pub(super) fn note(&mut self, exchange: &Exchange) {
        let mut step = DefaultHasher::new();
        for (call, result) in exchange.answered() {
            (&call.tool, arguments_text(call), &result.text).hash(&mut step);
            for image in &result.images {
                image.base64.hash(&mut step);
            }
        }
        self.steps.push_front(step.finish());
        self.steps.truncate(REMEMBERED);
        self.warned &= self.rounds_past_warning().is_some();
    }

    pub(super) fn note_warning(&mut self) {
        self.warned = true;
    }

    pub(super) fn finding(&self) -> Option<Repeating> {
        match self.rounds_past_warning()? {
            _ if !self.warned => Some(Repeating::Warn),
            ROUNDS_AFTER_WARNING.. => Some(Repeating::Stuck),
            _ => None,
        }
    }

    /// How many rounds a cycle has made since it earned a warning. `None` if none has earned one.
    fn rounds_past_warning(&self) -> Option<usize> {
        (1..=LONGEST_CYCLE).find_map(|length| {
            let pairs = self.steps.iter().zip(self.steps.iter().skip(length));
            let rounds = 1 + pairs.take_while(|(later, earlier)| later == earlier).count() / length;
            rounds.checked_sub(ROUNDS_TO_WARN + usize::from(length == 1))
        })
    }
}
