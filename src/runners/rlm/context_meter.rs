//! Estimates how much of the model's context window the next request will take. A *weight* is a
//! size in bytes.

use crate::advice::{Control, Hint};
use crate::conversation::history::{HistoryEntry, tokens_in};
use crate::event::{Failure, FailureKind};
use crate::journal::Context;

/// For text that the provider has not yet counted. It errs towards more tokens.
const BYTES_PER_NEW_TOKEN: u64 = 3;

pub(super) struct ContextMeter {
    window: u64,
    /// A request of more tokens than this is compacted first.
    threshold: u64,
    /// The weight of the system prompt and the tools.
    context_weight: usize,
    /// The weight of the whole next request.
    weight: usize,
    measurement: Option<Measurement>,
}

/// The provider's own count, and the weight that it stood for.
struct Measurement {
    tokens: u64,
    weight: usize,
}

impl ContextMeter {
    /// Keeps room in the window for a reply of `max_tokens`.
    pub(super) fn new(window: u64, max_tokens: u64) -> Self {
        let threshold = window - max_tokens.clamp(window / 5, window / 2);
        Self { window, threshold, context_weight: 0, weight: 0, measurement: None }
    }

    /// Starts afresh, after the context or the history has been replaced.
    pub(super) fn reset(&mut self, context: &Context, entries: &[HistoryEntry]) {
        let tools = serde_json::to_vec(&context.tools).map_or(0, |json| json.len());
        self.context_weight = context.system.len() + tools;
        self.weight = self.context_weight + entries.iter().map(HistoryEntry::weight).sum::<usize>();
        self.measurement = None;
    }

    pub(super) fn add(&mut self, weight: usize) {
        self.weight += weight;
    }

    /// Takes the provider's count of all that has been added so far.
    pub(super) fn calibrate(&mut self, tokens: u64) {
        self.measurement = Some(Measurement { tokens, weight: self.weight });
    }

    pub(super) fn window(&self) -> u64 {
        self.window
    }

    pub(super) fn context_weight(&self) -> usize {
        self.context_weight
    }

    /// The size of the next request.
    pub(super) fn tokens(&self) -> u64 {
        let estimate = tokens_in(self.weight);
        let Some(measured) = &self.measurement else { return estimate };
        let added = (self.weight - measured.weight) as u64 / BYTES_PER_NEW_TOKEN;
        estimate.max(measured.tokens.saturating_add(added))
    }

    pub(super) fn needs_compaction(&self) -> bool {
        self.tokens() > self.threshold
    }

    /// How many tokens are free before the next compaction, once `weight` bytes are used.
    pub(super) fn room_beside(&self, weight: usize) -> u64 {
        self.threshold.saturating_sub(tokens_in(weight))
    }

    /// Fails if the next request is larger than the whole window.
    pub(super) fn check_fit(&self) -> Result<(), Failure> {
        if self.tokens() > self.window { Err(self.does_not_fit()) } else { Ok(()) }
    }

    /// Fails if a compaction has left so little room that it would only be followed by another.
    pub(super) fn check_room(&self) -> Result<(), Failure> {
        let has_room = self.room_beside(self.weight) >= self.threshold / 20;
        if has_room { Ok(()) } else { Err(self.does_not_fit()) }
    }

    fn does_not_fit(&self) -> Failure {
        let message = format!(
            "the system prompt, tools and task take about {} tokens and leave no room to work in a \
             context window of {}, so compaction cannot help",
            self.tokens(),
            self.window
        );
        let hint = Hint(|front| {
            let window = front.name(Control::ContextWindow);
            format!("shorten the task, allow fewer tools, or raise {window}")
        });
        Failure::new(FailureKind::ContextOverflow, message).with_hint(hint)
    }
}
