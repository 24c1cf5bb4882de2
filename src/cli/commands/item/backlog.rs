//! `item add`, `list` and `show`.

use std::path::Path;

use serde::Serialize;

use crate::advice::Front;
use crate::cli::flags::{DeliveryFlags, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::ui::render::{one_line, spending};
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, signals};
use crate::config::{ConfigError, RunContext};
use crate::event::{Failure, Status, Usage, now_ms};
use crate::items::{Backlog, Base, Item, Phase, Prd, Review, Story, StoryStatus};
use crate::run::{MAX_PROMPT, StartError, check_message};
use crate::workflow::commit_text::title;
use crate::{files, items, text};

/// An item, as `--json` shows it. This is a public format.
#[derive(Serialize)]
struct ItemJson<'a> {
    id: &'a str,
    title: &'a str,
    task: &'a str,
    phase: Phase,
    folder: &'a Path,
    branch: String,
    base: Option<&'a Base>,
    stories: Vec<StoryJson<'a>>,
    reviews: &'a [Review],
    iterations: u64,
    usage: Usage,
    mock: bool,
    pr_url: Option<&'a str>,
}

#[derive(Serialize)]
struct StoryJson<'a> {
    id: &'a str,
    title: &'a str,
    description: &'a str,
    acceptance_criteria: &'a [String],
    status: StoryStatus,
    commit: Option<&'a str>,
    notes: &'a str,
}

/// The last event of `item add --from --json`.
#[derive(Serialize)]
#[serde(tag = "type", rename = "items_added")]
struct ItemsAdded<'a> {
    /// Always null, as in every event between runs.
    run_id: (),
    ts: u64,
    status: Status,
    exit_code: u8,
    error: Option<&'a Failure>,
    items: Vec<ItemJson<'a>>,
}

fn as_json<'a>(item: &'a Item, prd: Option<&'a Prd>) -> ItemJson<'a> {
    let record = &item.record;
    let story_as_json = |story: &'a Story| StoryJson {
        id: &story.id,
        title: &story.title,
        description: &story.description,
        acceptance_criteria: &story.acceptance_criteria,
        status: story.status,
        commit: story.commit.as_deref(),
        notes: &story.notes,
    };
    ItemJson {
        id: &item.id,
        title: &record.title,
        task: &record.task,
        phase: record.phase,
        folder: &item.folder,
        branch: item.branch(),
        base: record.base.as_ref(),
        stories: prd.into_iter().flat_map(|prd| &prd.stories).map(story_as_json).collect(),
        reviews: &record.reviews,
        iterations: record.iterations,
        usage: record.usage,
        mock: record.mock,
        pr_url: record.pr_url.as_deref(),
    }
}

fn standing(item: &Item) -> String {
    format!("{}{}", item.record.phase, if item.record.mock { " (mock)" } else { "" })
}

fn announce(item: &Item) {
    output::line(&format!("{}  {}", item.id, item.record.title));
}

pub(crate) fn add(invocation: &Invocation, text: String) -> Ended {
    let task = message_from(text)?;
    check_message(&task)?;
    let item = Backlog::of(invocation.workspace()).add(&title(&task), &task)?;
    if invocation.global.json {
        output::document(&as_json(&item, None))
    } else {
        announce(&item)
    }
    Ok(0)
}

pub(crate) async fn add_from(invocation: &Invocation, file: &Path, flags: &RunFlags) -> Ended {
    flags.refuse_those_of_one_run()?;
    let notes = if file == Path::new("-") {
        message_from("-".to_owned())?
    } else {
        let path = invocation.env.locate(&invocation.cwd, file);
        let cannot = |why: &dyn std::fmt::Display| {
            StartError::usage(format!("cannot read {}: {why}", path.display()))
        };
        let bytes =
            std::fs::File::open(&path).and_then(|file| files::read_bounded(file, MAX_PROMPT));
        text::from_person(&bytes.map_err(|error| cannot(&error))?).map_err(|why| cannot(&why))?
    };
    if notes.trim().is_empty() {
        return Err(StartError::usage("the notes are empty; write the tasks into them"));
    }
    let template = invocation.template(flags, &DeliveryFlags::default(), RunContext::Item)?;
    let canceller = signals::cancel_on_signals(signals::TO_STOP);
    let splitting =
        items::start_splitting(template, invocation.workspace().to_owned(), notes, canceller)?;
    task_progress::follow(&invocation.global, Front::Item, splitting.events).await;
    let Ok(added) = splitting.result.await else { return Ok(FAILED) };
    let outcome = &added.outcome;
    if invocation.global.json {
        output::json_line(&ItemsAdded {
            run_id: (),
            ts: now_ms(),
            status: outcome.status,
            exit_code: outcome.exit_code,
            error: outcome.error.as_ref(),
            items: added.items.iter().map(|item| as_json(item, None)).collect(),
        });
    } else {
        for item in &added.items {
            announce(item);
        }
        if let Some(failure) = &outcome.error {
            output::error(&failure.message);
        }
    }
    Ok(outcome.exit_code)
}

/// An item that cannot be read hides none of the others.
pub(crate) fn list(invocation: &Invocation) -> u8 {
    let mut listed = Vec::new();
    let mut code = 0;
    let mut report = |error: ConfigError| {
        output::error(&error.to_string());
        code = FAILED;
    };
    for folder in Backlog::of(invocation.workspace()).folders() {
        if let Ok(item) = Item::open(&folder).map_err(&mut report) {
            listed.push((Prd::if_any(&item).map_err(&mut report).unwrap_or_default(), item));
        }
    }
    if invocation.global.json {
        output::document(
            &listed.iter().map(|(prd, item)| as_json(item, prd.as_ref())).collect::<Vec<_>>(),
        );
        return code;
    }
    if listed.is_empty() && code == 0 {
        output::note("The backlog is empty; add to it with `reckon item add \"a task\"`.");
    }
    let rows = listed.iter().map(|(prd, item)| {
        let done = |prd: &Prd| {
            format!(
                "{}/{} stories",
                prd.stories.iter().filter(|story| story.status == StoryStatus::Done).count(),
                prd.stories.len()
            )
        };
        [
            item.id.clone(),
            standing(item),
            prd.as_ref().map_or("-".to_owned(), done),
            one_line(&item.record.title),
            item.record.pr_url.clone().unwrap_or_default(),
        ]
    });
    output::table(&rows.collect::<Vec<_>>());
    code
}

pub(crate) fn show(invocation: &Invocation, id: &str) -> Ended {
    let item = Backlog::of(invocation.workspace()).find(id)?;
    let prd = Prd::if_any(&item)?;
    let record = &item.record;
    if invocation.global.json {
        output::document(&as_json(&item, prd.as_ref()));
        return Ok(0);
    }
    announce(&item);
    let mut rows = Vec::new();
    let mut row = |name: &str, value: String| rows.push([name.to_owned(), value]);
    row("phase", standing(&item));
    row("folder", item.folder.display().to_string());
    if let Some(base) = &record.base {
        let from = base.branch.as_ref().unwrap_or(&base.commit);
        row("branch", format!("{}, from {from}", item.branch()));
    }
    if let Some(url) = &record.pr_url {
        row("pull request", url.clone());
    }
    if record.iterations > 0 {
        row("spent", spending(record.usage));
    }
    output::table(&rows);
    output::line(&format!("\n{}", record.task));
    for story in prd.iter().flat_map(|prd| &prd.stories) {
        let commit = story
            .commit
            .as_ref()
            .map(|commit| format!(", {}", text::head(commit, 10)))
            .unwrap_or_default();
        output::line(&format!("\n{} ({}{commit}): {}", story.id, story.status, story.title));
        for criterion in &story.acceptance_criteria {
            output::line(&format!("  - {criterion}"));
        }
        if !story.notes.is_empty() {
            output::line(&format!("  notes: {}", story.notes));
        }
    }
    for (number, review) in (1..).zip(&record.reviews) {
        output::line(&format!(
            "\nreview {number}: {}",
            if review.approved { "approved" } else { "rejected" }
        ));
        for reason in &review.reasons {
            output::line(&format!("  - {reason}"));
        }
    }
    Ok(0)
}
