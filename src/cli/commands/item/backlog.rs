//! `item add`, `list` and `show`.

use std::path::Path;

use serde_json::{Value, json};

use crate::cli::flags::{DeliveryFlags, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::ui::render::{one_line, spending};
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, signals};
use crate::config::{ConfigError, RunContext};
use crate::event::Status;
use crate::items::{Backlog, Item, Prd, StoryStatus};
use crate::run::{MAX_PROMPT, StartError, check_message};
use crate::workflow::commit_text::title;
use crate::workflow::{Reporter, RunGroup};
use crate::{files, items, text};

fn as_json(item: &Item, prd: Option<&Prd>) -> Value {
    let record = &item.record;
    let stories = prd.iter().flat_map(|prd| &prd.stories).map(|story| {
        json!({ "id": story.id, "title": story.title, "description": story.description, "acceptance_criteria": story.acceptance_criteria, "status": story.status, "commit": story.commit, "notes": story.notes })
    });
    json!({
        "id": item.id, "title": record.title, "task": record.task, "phase": record.phase, "folder": item.folder,
        "branch": item.branch(), "base": record.base, "stories": stories.collect::<Vec<_>>(), "reviews": record.reviews,
        "iterations": record.iterations, "usage": record.usage, "mock": record.mock, "pr_url": record.pr_url,
    })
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
    let (template, project_dir) = (
        invocation.template(flags, &DeliveryFlags::default(), RunContext::Item)?,
        invocation.workspace().to_owned(),
    );
    template.preflight(Some(&project_dir), &project_dir, &[Some(items::IDEA_PHASE)])?;
    let settings = template.config(Some(&project_dir), None)?.settings;
    let (reporter, events) = Reporter::new(template.secrets(&settings));
    let mut group = RunGroup::new(
        template,
        &settings,
        reporter,
        signals::cancel_on_signals(signals::TO_STOP),
        "",
    );
    let work = tokio::spawn(async move {
        let added = items::split_notes(&mut group, &project_dir, &notes).await;
        let outcome =
            group.conclude(added.as_ref().map(|_| Status::Completed).map_err(Clone::clone)).outcome;
        (added.unwrap_or_default(), outcome)
    });
    task_progress::follow(&invocation.global, events).await;
    let Ok((added, outcome)) = work.await else { return Ok(FAILED) };
    if invocation.global.json {
        let items: Vec<_> = added.iter().map(|item| as_json(item, None)).collect();
        output::json_line(
            &json!({ "type": "items_added", "run_id": null, "ts": crate::event::now_ms(), "status": outcome.status, "exit_code": outcome.exit_code, "error": outcome.error, "items": items }),
        );
    } else {
        added.iter().for_each(announce);
        outcome.error.iter().for_each(|failure| output::error(&failure.message));
    }
    Ok(outcome.exit_code)
}

/// An item that cannot be read hides none of the others.
pub(crate) fn list(invocation: &Invocation) -> u8 {
    let (mut listed, mut code) = (Vec::new(), 0);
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
    let (prd, record) = (Prd::if_any(&item)?, &item.record);
    if invocation.global.json {
        output::document(&as_json(&item, prd.as_ref()));
        return Ok(0);
    }
    announce(&item);
    let rows = [
        Some(("phase", standing(&item))),
        Some(("folder", item.folder.display().to_string())),
        record.base.as_ref().map(|base| {
            (
                "branch",
                format!("{}, from {}", item.branch(), base.branch.as_ref().unwrap_or(&base.commit)),
            )
        }),
        record.pr_url.clone().map(|url| ("pull request", url)),
        (record.iterations > 0).then(|| ("spent", spending(record.usage))),
    ];
    output::table(
        &rows
            .into_iter()
            .flatten()
            .map(|(name, value)| [name.to_owned(), value])
            .collect::<Vec<_>>(),
    );
    output::line(&format!("\n{}", record.task));
    for story in prd.iter().flat_map(|prd| &prd.stories) {
        let commit = story
            .commit
            .as_ref()
            .map(|commit| format!(", {}", text::head(commit, 10)))
            .unwrap_or_default();
        output::line(&format!("\n{} ({}{commit}): {}", story.id, story.status, story.title));
        story
            .acceptance_criteria
            .iter()
            .for_each(|criterion| output::line(&format!("  - {criterion}")));
        if !story.notes.is_empty() {
            output::line(&format!("  notes: {}", story.notes));
        }
    }
    for (number, review) in (1..).zip(&record.reviews) {
        output::line(&format!(
            "\nreview {number}: {}",
            if review.approved { "approved" } else { "rejected" }
        ));
        review.reasons.iter().for_each(|reason| output::line(&format!("  - {reason}")));
    }
    Ok(0)
}
