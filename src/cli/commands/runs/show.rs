//! `runs show`: a run's transcript.

use console::Style;
use serde::Serialize;

use super::list::ListedRun;
use super::stdout_renderer;
use crate::cli::Ended;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::ui::render::Renderer;
use crate::event::{EventKind, Place};
use crate::journal::{Purpose, Reader, Record, RunFolder};

#[derive(Serialize)]
struct ShownRun {
    #[serde(flatten)]
    run: ListedRun,
    transcript: Vec<TranscriptEntry>,
}

#[derive(Serialize)]
struct TranscriptEntry {
    #[serde(flatten)]
    content: Content,
    #[serde(flatten)]
    place: Place,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content {
    Message {
        purpose: Purpose,
        text: String,
    },
    #[serde(untagged)]
    Event(Box<EventKind>),
}

pub(super) fn show(invocation: &Invocation, folder: &RunFolder) -> Ended {
    let (header, records) = Reader::open(folder)?;
    let is_replay = header.options.is_replay;
    let run = ListedRun::of(folder, header);
    let json = invocation.global.json;
    if !json {
        let ListedRun { run_id, status, created, cwd, .. } = &run;
        output::line(&format!("run {run_id} · {status} · {created} · {}", cwd.display()));
    }

    let mut renderer = stdout_renderer(invocation);
    renderer.is_replay = is_replay;
    let mut transcript = Vec::new();
    let mut iteration = 0;
    let store = invocation.store()?;
    for record in records {
        let record = record?;
        iteration += record.iterations();
        if !json && matches!(record, Record::Resumed { .. }) {
            output::line("\n(resumed)");
        }
        let of_try = match &record {
            Record::TryStarted(which) => which.try_run_id.as_deref().map(|id| store.at(id)),
            _ => None,
        };
        let of_try = of_try.into_iter().flat_map(|run| entries_of_try(&run, iteration));
        for entry in entries_of(record, iteration).into_iter().chain(of_try) {
            // Text is printed as it is read, since a journal can be long.
            if json { transcript.push(entry) } else { print(&entry, &mut renderer, &folder.id) }
        }
    }
    if json {
        output::document(&ShownRun { run, transcript });
    }
    Ok(0)
}

/// Nothing if the try's run was pruned. `iteration` counts those of the tries before it.
fn entries_of_try(
    run: &RunFolder,
    mut iteration: u64,
) -> impl Iterator<Item = TranscriptEntry> + use<> {
    let records = Reader::open(run).into_iter().flat_map(|(_, it)| it.map_while(Result::ok));
    records.filter(|record| !matches!(record, Record::Finished(_))).flat_map(move |record| {
        iteration += record.iterations();
        entries_of(record, iteration)
    })
}

fn entries_of(record: Record, iteration: u64) -> Vec<TranscriptEntry> {
    let place = record.place();
    let contents = match record.into_inner() {
        Record::Message { purpose, text } => vec![Content::Message { purpose, text }],
        record => record.events(iteration).into_iter().map(Box::new).map(Content::Event).collect(),
    };
    contents.into_iter().map(|content| TranscriptEntry { content, place: place.clone() }).collect()
}

fn print(
    TranscriptEntry { content, place }: &TranscriptEntry,
    renderer: &mut Renderer,
    run_id: &str,
) {
    let lines = match content {
        Content::Message { purpose, text } if place.agent_id.is_some() => {
            let speaker = if *purpose == Purpose::Task { "task:" } else { "reckon:" };
            let line = output::labelled(speaker, Style::new(), text, renderer.fancy);
            renderer.indent(place, vec![line])
        }
        Content::Message { purpose, text } => {
            let speaker = if purpose.is_users() { "\nuser:" } else { "\nreckon:" };
            vec![output::labelled(speaker, Style::new(), text, renderer.fancy), String::new()]
        }
        Content::Event(event) => match &**event {
            EventKind::Text { text } if place.agent_id.is_none() && !renderer.is_replay => {
                return output::answer(text.trim());
            }
            event => renderer.lines(event, place, run_id),
        },
    };
    for line in lines {
        output::painted_line(&line);
    }
}
