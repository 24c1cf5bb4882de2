//! What the mock agent delivers in each phase. It has a run of its own only for a story.

use crate::config::Kind;
use crate::items::backlog::save_text;
use crate::items::tools::Idea;
use crate::items::{Item, Review, Story};
use crate::run::RunRequest;
use crate::workflow::{FileError, RunGroup};

const NOTE: &str = "This is the mock agent: no model was called, and the task was not done.";

/// Whether `request` is for the mock. If so, the outcome will say that it had a hand in the work.
pub(super) fn stands_in(group: &mut RunGroup, request: &RunRequest) -> bool {
    let is_mock = request.settings().kind() == Kind::Mock;
    if is_mock {
        group.note_agent(Kind::Mock.to_string());
    }
    is_mock
}

pub(super) async fn idea(group: &RunGroup, notes: &str) -> Idea {
    let warning = "the mock agent calls no model, so the notes become one item";
    group.reporter.warn(warning.to_owned()).await;
    Idea { title: notes.to_owned(), description: notes.to_owned() }
}

pub(super) fn research(item: &Item) -> Result<(), FileError> {
    save_text(&item.folder.join("research.md"), &format!("{NOTE}\n"))
}

pub(super) fn plan(item: &Item) -> Result<Vec<Story>, FileError> {
    save_text(&item.folder.join("plan.md"), &format!("{NOTE}\n"))?;
    Ok(vec![Story {
        id: "S1".to_owned(),
        title: item.record.title.clone(),
        acceptance_criteria: vec![NOTE.to_owned()],
        ..Story::default()
    }])
}

pub(super) fn review() -> Review {
    Review { approved: true, reasons: vec![NOTE.to_owned()] }
}

pub(super) fn summary() -> String {
    NOTE.to_owned()
}
