//! Takes old results out of the conversation. That changes the start of every later request, which
//! the provider must then cache anew, so it is done seldom and in large batches.

use super::context_meter::ContextMeter;
use super::history::{History, Position};
use super::messages;
use crate::config::{BuiltInTool, LoopTool, Prices};
use crate::conversation::history::{HistoryEntry, tokens_in};
use crate::conversation::{Call, CallResult};
use crate::journal::{ClearedResult, Record};
use crate::process::OutputLimit;
use crate::text;

/// A smaller result is not worth its note.
const LEAST_RESULT_BYTES: usize = 1000;
/// About the size of a note.
const NOTE_BYTES: usize = 300;
const END_BYTES: usize = 160;
const LEAST_BATCH_TOKENS: u64 = 16_000;
/// A result stays for so many replies.
const KEPT_FOR: usize = 3;
/// A file or a sub-agent's report is worked from for longer, and stays while there is room.
const SOURCES_KEPT_FOR: usize = 25;

/// What a token costs when it is read from the cache, and when it is written there.
#[derive(Clone, Copy)]
pub(super) struct CacheRates {
    read: f64,
    write: f64,
}

impl CacheRates {
    /// With no known price, the usual ratio stands for the time that a local server would take.
    pub(super) fn of(prices: Option<Prices>) -> Self {
        match prices.filter(|prices| prices.input > 0.0) {
            Some(Prices { input, cache_read, cache_write, .. }) => Self {
                read: cache_read.unwrap_or(input),
                write: cache_write.unwrap_or(input).max(input),
            },
            None => Self { read: 0.1, write: 1.25 },
        }
    }
}

/// The results to clear now, if any. `threshold` is the size at which a compaction is due.
pub(super) fn due(
    history: &History,
    meter: &ContextMeter,
    threshold: u64,
    rates: CacheRates,
    iterations_left: u64,
) -> Option<Vec<Position>> {
    let tokens = meter.tokens();
    let is_full = tokens > threshold;
    if !is_full && tokens < LEAST_BATCH_TOKENS {
        return None;
    }
    let old = old_results(history, if is_full { KEPT_FOR } else { SOURCES_KEPT_FOR });
    let saved = tokens_in(old.iter().map(|(_, bytes)| bytes - NOTE_BYTES).sum());
    let left = tokens.saturating_sub(saved);
    let pays = if is_full {
        // A compaction would lose the cache too. This must leave room enough to put it off for long.
        left <= threshold / 3 * 2
    } else {
        // A task is taken to go on for as long as it has so far.
        let requests = history.replies.min(iterations_left) as f64;
        let cached_anew = left.saturating_sub(tokens_in(meter.context_weight())) as f64;
        let gain = saved as f64 * rates.read * requests;
        saved >= LEAST_BATCH_TOKENS && gain > cached_anew * (rates.write - rates.read)
    };
    (pays && !old.is_empty()).then(|| old.into_iter().map(|(position, _)| position).collect())
}

/// Each with its size in bytes.
fn old_results(history: &History, sources_kept_for: usize) -> Vec<(Position, usize)> {
    let entries = history.entries.iter().enumerate().rev();
    let exchanges = entries.filter_map(|(entry, it)| Some((entry, HistoryEntry::exchange(it)?)));
    let mut old = Vec::new();
    for (age, (entry, exchange)) in exchanges.enumerate().skip(KEPT_FOR) {
        for (index, (call, result)) in exchange.answered().enumerate() {
            let position = Position { entry, index };
            let is_kept = (is_source(call) && age < sources_kept_for)
                || !result.images.is_empty()
                || result.is_guidance;
            if is_kept || result.text.len() < LEAST_RESULT_BYTES || history.is_cleared(position) {
                continue;
            }
            let bytes = result.sent_text().len();
            if bytes >= LEAST_RESULT_BYTES {
                old.push((position, bytes));
            }
        }
    }
    old.reverse();
    old
}

fn is_source(call: &Call) -> bool {
    call.tool == "Read" || call.tool == LoopTool::Agent.name()
}

/// The record that clears these. What no call could safely give again is first saved to a file.
pub(super) fn clear(
    positions: Vec<Position>,
    history: &History,
    meter: &ContextMeter,
    limit: &OutputLimit,
) -> Record {
    let mut results = Vec::new();
    let mut saved_bytes = 0;
    for position in positions {
        let Some((call, result)) = history.answered_at(position) else { continue };
        let note = note_for(call, result, limit);
        saved_bytes += result.sent_text().len().saturating_sub(note.len());
        results.push(ClearedResult { entry: position.entry, index: position.index, note });
    }
    let tokens_before = meter.tokens();
    let tokens_after = tokens_before.saturating_sub(tokens_in(saved_bytes));
    Record::Cleared { results, tokens_before, tokens_after }
}

fn note_for(call: &Call, result: &CallResult, limit: &OutputLimit) -> String {
    if BuiltInTool::named(&call.tool).is_some_and(BuiltInTool::is_read_only) {
        return messages::CLEARED_READ.to_owned();
    }
    let whole = result.sent_text();
    let end = text::tail(whole.trim_end(), END_BYTES);
    let end = end.split_once('\n').map_or(end, |(_, whole_lines)| whole_lines);
    match limit.save(&whole) {
        Ok(file) => messages::cleared(&file, end),
        Err(_) => messages::CLEARED_READ.to_owned(),
    }
}
