//! The conversation as plain text, within a size in bytes, for a compaction.

use std::fmt::Write as _;

use super::messages;
use crate::conversation::history::{Exchange, HistoryEntry, arguments_text};
use crate::conversation::{Call, CallResult};
use crate::text;

/// How much of a call's arguments stands before a result that is given whole.
const ARGUMENTS_SHOWN: usize = 200;
/// A cut moves at most so far to spare a line or a word.
const MAX_SHIFT: usize = 100;

/// As many of the last `entries` as fit in `room`, with each piece cut to `piece`.
pub(super) fn steps(entries: &[HistoryEntry], room: usize, piece: usize) -> String {
    let mut steps = Vec::new();
    let mut used = 0;
    for entry in entries.iter().rev() {
        let step = excerpt(&describe(entry, piece), room);
        used += step.len();
        if used > room {
            steps.push(messages::STEPS_LEFT_OUT.to_owned());
            break;
        }
        steps.push(step);
    }
    steps.into_iter().rev().collect()
}

/// The results of one reply, whole if they fit in `room`. If not, the largest are cut, and say so.
pub(super) fn results(exchange: &Exchange, room: usize) -> String {
    let wrapping = exchange.slots.len() * (ARGUMENTS_SHOWN + messages::CUT_FOR_ROOM.len()) / 2;
    let piece = fair_share(result_sizes(exchange).collect(), room.saturating_sub(wrapping));
    let mut lines = String::new();
    for (call, result) in exchange.answered() {
        let whole = result.sent_text();
        let mut shown = excerpt(&whole, piece);
        if shown.len() < whole.len() {
            shown += messages::CUT_FOR_ROOM;
        }
        lines += &describe_call(call, ARGUMENTS_SHOWN, result, shown.trim_end());
    }
    excerpt(&lines, room)
}

pub(super) fn result_sizes(exchange: &Exchange) -> impl Iterator<Item = usize> {
    exchange.answered().map(|(_, result)| result.sent_text().len())
}

/// The largest size to which `sizes` can be cut, so that together they fit in `room`.
pub(super) fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

fn describe(entry: &HistoryEntry, piece: usize) -> String {
    let cut = |text: &str| excerpt(text.trim(), piece);
    let exchange = match entry {
        HistoryEntry::User(text) => return format!("User: {}\n", cut(text)),
        HistoryEntry::Images(_) => return format!("User: {}", messages::IMAGES_GONE),
        HistoryEntry::Exchange(exchange) => exchange,
    };
    let mut lines = String::new();
    let said = exchange.reply.text();
    if !said.is_empty() {
        let _ = writeln!(lines, "Agent: {}", cut(&said));
    }
    for (call, result) in exchange.answered() {
        lines += &describe_call(call, piece, result, &cut(&result.sent_text()));
    }
    lines
}

fn describe_call(call: &Call, max_arguments: usize, result: &CallResult, shown: &str) -> String {
    let arguments = excerpt(&arguments_text(call), max_arguments);
    let has_images = result.images_dropped || !result.images.is_empty();
    let images = if has_images { messages::IMAGES_GONE } else { "" };
    format!("{} {arguments}\n=> {shown}\n{images}", call.tool)
}

/// `whole` in at most `max`, with a cut in the middle that falls between lines, or else between words.
pub(super) fn excerpt(whole: &str, max: usize) -> String {
    const CUT: &str = "[…]";
    if whole.len() <= max || max < CUT.len() {
        return text::head(whole, max).to_owned();
    }
    let half = (max - CUT.len()) / 2;
    let (head, tail) = (text::head(whole, half), text::tail(whole, half));
    let end_at = |gap| head.rfind(gap).filter(|at| head.len() - at <= MAX_SHIFT).map(|at| at + 1);
    let start_at = |gap| tail.find(gap).filter(|at| *at <= MAX_SHIFT);
    let end = end_at('\n').or(end_at(' ')).unwrap_or(head.len());
    let start = start_at('\n').or(start_at(' ')).unwrap_or(0);
    [&head[..end], CUT, &tail[start..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_spares_lines_and_words() {
        for (whole, max, expected) in [
            ("one two\nthree four\nfive six\n", 27, "one two\n[…]\nfive six\n"),
            ("alpha beta gamma delta", 21, "alpha […] delta"),
            ("éééééééé", 11, "é[…]é"),
            ("short", 5, "short"),
            ("short", 2, "sh"),
        ] {
            assert_eq!(excerpt(whole, max), expected);
        }
    }

    #[test]
    fn small_results_leave_their_room_to_large_ones() {
        assert_eq!(fair_share(vec![900, 10, 500], 410), 200);
        assert_eq!(fair_share(vec![10, 400], 410), usize::MAX);
    }
}
