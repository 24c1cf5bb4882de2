//! Replaces the conversation with one fresh message. Nothing of the old one is kept as it was,
//! since a provider's signatures bind each reply to all that came before it.

use super::history::History;
use super::model_host::ends_the_run;
use super::state::{CompactionCause, RunState};
use super::{messages, transcript};
use crate::conversation::Stop;
use crate::conversation::history::{Exchange, HistoryEntry, bytes_in, text_weight, tokens_in};
use crate::event::Usage;
use crate::journal::Record;
use crate::model::{Client, ModelRequest, Unanswered};
use crate::runners::Host;
use crate::text;

/// Rather than get less than this of each result, the summariser does without the earliest steps.
const LEAST_PIECE: usize = 4000;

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
    // The parts below take five shares at most, apart from results that the model has yet to see.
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
        let notes =
            format!("{}{}", history.summary, transcript::steps(steps_of(history), share * 2, 160));
        transcript::excerpt(&notes, share * 2)
    });
    let (seen, unseen) = seen_and_unseen(history);
    let latest_steps = transcript::steps(seen, share, share / 2);
    let mut message = messages::compacted(&task, &summary, &files(history, share), &latest_steps);
    message += &guidance(history, unseen, bytes_in(room) / 4);
    if let Some(exchange) = unseen {
        // They may have caused the overflow themselves.
        let most = bytes_in(if cause == CompactionCause::Overflow { room / 4 } else { room / 2 });
        let for_new_work = bytes_in(meter.room_beside(0) / 8);
        let free = (bytes_in(room) + task.len()).saturating_sub(message.len() + for_new_work);
        message +=
            &messages::unseen_results(&transcript::results(exchange, most.min(free).max(share)));
    }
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
    let room = max_input / 8 * 5;
    let exchanges = history.entries.iter().filter_map(HistoryEntry::exchange);
    let sizes = exchanges.flat_map(transcript::result_sizes).collect();
    let piece =
        transcript::fair_share(sizes, room / 4 * 3).clamp(LEAST_PIECE, room.max(LEAST_PIECE));
    let request = messages::summary_request(
        &text::abridge(task, max_input / 8),
        &text::abridge(&history.summary, max_input / 4),
        &transcript::steps(steps_of(history), room, piece),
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

/// The entries after the first, which is the task or an earlier summary and is given apart.
fn steps_of(history: &History) -> &[HistoryEntry] {
    history.entries.get(1..).unwrap_or_default()
}

/// Parts the steps at the last reply, if it made calls: the model has yet to see their results.
fn seen_and_unseen(history: &History) -> (&[HistoryEntry], Option<&Exchange>) {
    let steps = steps_of(history);
    let mut replies = steps.iter().enumerate().filter_map(|(at, it)| Some((at, it.exchange()?)));
    match replies.next_back() {
        Some((at, last)) if !last.slots.is_empty() => (&steps[..at], Some(last)),
        _ => (steps, None),
    }
}

/// The skills and instructions that still hold, in `room` bytes. The longest are cut first.
fn guidance(history: &History, unseen: Option<&Exchange>, room: usize) -> String {
    let follows = |text: &str| {
        unseen.is_some_and(|it| it.answered().any(|(_, result)| result.own_text() == text))
    };
    let texts: Vec<_> = history.guidance.iter().filter(|text| !follows(text)).collect();
    let most = transcript::fair_share(texts.iter().map(|text| text.len()).collect(), room);
    texts
        .into_iter()
        .map(|text| messages::still_holds(text::head(text, most), text.len() > most))
        .collect()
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
