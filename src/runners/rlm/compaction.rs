//! Replaces the conversation with one fresh message. Nothing of the old one is kept as it was,
//! since a provider's signatures bind each reply to all that came before it.

use std::fmt::Write as _;

use super::history::History;
use super::messages;
use super::state::{CompactionCause, RunState};
use crate::conversation::Stop;
use crate::conversation::history::{
    HistoryEntry, arguments_text, bytes_in, text_weight, tokens_in,
};
use crate::event::{Failure, FailureKind, Usage};
use crate::journal::Record;
use crate::model::{Client, ModelRequest, Unanswered};
use crate::runners::Host;
use crate::text;

/// What came of asking the model for a summary.
#[derive(Default)]
struct Summarised {
    /// Absent if it gave none that can be used.
    summary: Option<String>,
    usage: Option<Usage>,
}

/// With `has_fallback`, an outage is a failure, so that the next model can write the summary.
pub(super) async fn compact(
    state: &RunState,
    cause: CompactionCause,
    client: &Client,
    has_fallback: bool,
    host: &dyn Host,
) -> Result<Record, Unanswered> {
    let RunState { history, meter, .. } = state;
    let tokens_before = meter.tokens();
    let task = history.instructions.join(messages::BEFORE_FOLLOW_UP);
    let fixed_weight = meter.context_weight() + task.len();
    let mut window = meter.window();
    let mut room = meter.room_beside(fixed_weight);
    if cause == CompactionCause::Overflow {
        // The real window is smaller than the request that was refused.
        window = window.min(tokens_before);
        room = room.min(tokens_before.saturating_sub(tokens_in(fixed_weight)));
    }
    // The parts below take five shares at most, which leaves most of the room for new work.
    let share = (bytes_in(room) / 16).clamp(200, 12_000);

    let asked = summarise(history, &task, bytes_in(window) / 2, share * 2, client, host).await;
    let Summarised { summary, usage } = match asked {
        Ok(summarised) => summarised,
        Err(it) if ends_the_run(&it.failure) || (has_fallback && it.cause.is_outage()) => {
            return Err(it);
        }
        Err(Unanswered { failure, .. }) => {
            let message = format!("compacting without a summary from the model: {failure}");
            host.record(Record::Warning { message })?;
            Summarised::default()
        }
    };
    let summary = summary.unwrap_or_else(|| {
        let notes = format!("{}{}", history.summary, transcript(history, share * 2, 160));
        text::abridge(&notes, share * 2).into_owned()
    });
    let latest_steps = transcript(history, share, share / 2);
    let mut message = messages::compacted(&task, &summary, &files(history, share), &latest_steps);
    if !history.unanswered.is_empty() {
        message += "\n\n";
        message += &text::abridge(&history.unanswered.join("\n\n"), share.max(1000));
    }
    let tokens_after = tokens_in(meter.context_weight() + text_weight(&message));
    Ok(Record::Compacted { message, summary, usage, tokens_before, tokens_after })
}

/// `max_input` and `max_summary` are in bytes.
async fn summarise(
    history: &History,
    task: &str,
    max_input: usize,
    max_summary: usize,
    client: &Client,
    host: &dyn Host,
) -> Result<Summarised, Unanswered> {
    if client.is_scripted() {
        return Ok(Summarised::default());
    }
    let request = messages::summary_request(
        &text::abridge(task, max_input / 8),
        &text::abridge(&history.summary, max_input / 4),
        &transcript(history, max_input / 8 * 5, 4000),
        max_summary / 8,
    );
    let request = ModelRequest {
        system: messages::SUMMARISER,
        tools: &[],
        history: &[HistoryEntry::User(request)],
        generation: None,
        shows_deltas: false,
        is_retried: true,
        script_position: None,
    };
    let (reply, usage) = client.ask(&request, &host).await?;
    let summary = text::abridge(reply.text().trim(), max_summary).into_owned();
    let usable = !summary.is_empty() && !matches!(reply.stop, Stop::Refused(_));
    Ok(Summarised { summary: usable.then_some(summary), usage: Some(usage) })
}

/// Whether the run could not go on after this failure, even without a summary.
fn ends_the_run(failure: &Failure) -> bool {
    matches!(
        failure.kind,
        FailureKind::Authentication | FailureKind::Refusal | FailureKind::Budget | FailureKind::Io
    )
}

/// As many of the latest steps as fit in `room` bytes, with each piece cut to `piece` bytes.
fn transcript(history: &History, room: usize, piece: usize) -> String {
    let mut steps = Vec::new();
    let mut used = 0;
    // The first entry is the task or an earlier summary, which are given apart.
    for entry in history.entries.iter().skip(1).rev() {
        let step = text::abridge(&describe(entry, piece), room).into_owned();
        used += step.len();
        if used > room {
            steps.push(messages::STEPS_LEFT_OUT.to_owned());
            break;
        }
        steps.push(step);
    }
    steps.into_iter().rev().collect()
}

fn describe(entry: &HistoryEntry, piece: usize) -> String {
    let cut = |text: &str| text::abridge(text.trim(), piece).into_owned();
    let exchange = match entry {
        HistoryEntry::User(text) => return format!("User: {}\n", cut(text)),
        HistoryEntry::Exchange(exchange) => exchange,
    };
    let mut lines = String::new();
    let said = exchange.reply.text();
    if !said.is_empty() {
        let _ = writeln!(lines, "Agent: {}", cut(&said));
    }
    for (call, result) in exchange.answered() {
        let arguments = cut(&arguments_text(call));
        let _ = writeln!(lines, "{} {arguments}\n=> {}", call.tool, cut(&result.text));
        if result.images_dropped || !result.images.is_empty() {
            lines += messages::IMAGES_GONE;
        }
    }
    lines
}

/// As many of the touched files as fit in `room` bytes. Written files come first.
fn files(history: &History, room: usize) -> String {
    let mut files: Vec<_> = history.files.iter().collect();
    files.sort_by_key(|(_, written)| !**written);
    let mut list = String::new();
    for (shown, (path, written)) in files.into_iter().enumerate() {
        let line = format!("{} {path}\n", if *written { "changed" } else { "read" });
        if list.len() + line.len() > room {
            return format!("{list}and {} more\n", history.files.len() - shown);
        }
        list += &line;
    }
    list
}
