//! Estimates how much of the model's context window the next request will take. A *weight* is a
//! size in bytes.

use crate::advice::{Control, Hint};
use crate::conversation::history::{HistoryEntry, tokens_in};
use crate::event::{Failure, FailureKind};
use crate::journal::Context;
use crate::model::ModelSetup;

/// For text that the provider has not yet counted. It errs towards more tokens.
const BYTES_PER_NEW_TOKEN: u64 = 3;

/// In tokens.
#[derive(Clone, Copy)]
pub(super) struct Window {
    whole: u64,
    /// A request of more than this is compacted first, to keep room for the reply.
    threshold: u64,
    /// So is one of more than this, to stay below a price tier.
    cheap: Option<u64>,
}

impl Window {
    pub(super) fn new(whole: u64, max_tokens: u64) -> Self {
        Self { whole, threshold: whole - max_tokens.clamp(whole / 5, whole / 2), cheap: None }
    }
}

impl From<&ModelSetup> for Window {
    fn from(setup: &ModelSetup) -> Self {
        let cheap = setup.cheap_window.map(|tier| tier - tier / 20);
        Self { cheap, ..Self::new(setup.window, setup.max_tokens) }
    }
}

pub(super) struct ContextMeter {
    window: Window,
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
    pub(super) fn new(window: Window) -> Self {
        Self { window, context_weight: 0, weight: 0, measurement: None }
    }

    /// For another model.
    pub(super) fn resize(&mut self, window: Window) {
        self.window = window;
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
        self.window.whole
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

    /// A request of more tokens is compacted first. That keeps the context, and instructions of
    /// `kept_weight`. If these take much of the cheap window, it would save little.
    pub(super) fn threshold(&self, kept_weight: usize) -> u64 {
        let kept = tokens_in(self.context_weight + kept_weight);
        let cheap = self.window.cheap.filter(|cheap| kept < cheap / 3);
        self.window.threshold.min(cheap.unwrap_or(u64::MAX))
    }

    /// How many tokens are free before the next compaction, once `weight` bytes are used.
    pub(super) fn room_beside(&self, weight: usize) -> u64 {
        self.window.threshold.saturating_sub(tokens_in(weight))
    }

    /// Fails if the next request is larger than the whole window.
    pub(super) fn check_fit(&self) -> Result<(), Failure> {
        if self.tokens() > self.window.whole { Err(self.does_not_fit()) } else { Ok(()) }
    }

    /// Fails if a compaction has left so little room that it would only be followed by another.
    pub(super) fn check_room(&self) -> Result<(), Failure> {
        let has_room = self.room_beside(self.weight) >= self.window.threshold / 20;
        if has_room { Ok(()) } else { Err(self.does_not_fit()) }
    }

    fn does_not_fit(&self) -> Failure {
        let message = format!(
            "the system prompt, tools and task take about {} tokens and leave no room to work in a \
             context window of {}, so compaction cannot help",
            self.tokens(),
            self.window.whole
        );
        let hint = Hint(|front| {
            let window = front.name(Control::ContextWindow);
            format!("shorten the task, allow fewer tools, or raise {window}")
        });
        Failure::new(FailureKind::ContextOverflow, message).with_hint(hint)
    }
}
