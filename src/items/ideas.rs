//! The `idea` phase: notes become items.

use std::path::Path;
use std::sync::Arc;

use super::prompt::{Brief, PromptSection};
use super::work::request_for;
use super::{Backlog, Item, tools};
use crate::config::Kind;
use crate::event::Failure;
use crate::run::{RunStart, StartError};
use crate::sandbox::Writes;
use crate::workflow::commit_text::title;
use crate::workflow::{GeneratedFiles, RunGroup};

/// No item is added unless the phase ends well.
pub(crate) async fn split_notes(
    group: &mut RunGroup,
    project_dir: &Path,
    notes: &str,
) -> Result<Vec<Item>, Failure> {
    let backlog = Backlog::of(project_dir);
    let mut request = request_for(group, Brief::Idea, project_dir, project_dir)?;
    let kind = request.settings().kind();
    if kind == Kind::Mock {
        group.note_agent(kind.to_string());
        group
            .reporter
            .warn("the mock agent calls no model, so the notes become one item".to_owned())
            .await;
        return Ok(vec![backlog.add(&title(notes), notes)?]);
    }
    let inbox = tools::save_ideas();
    request.offer_tool(inbox.clone())?;
    request.limit_writes(Writes::Nothing);
    let demanded = Arc::clone(&inbox);
    request.require(move |answer| demanded.demand(answer));

    let (instructions, warning) = Brief::Idea
        .instructions(project_dir, group.template.input.trusts_project)
        .map_err(StartError::from)?;
    if let Some(warning) = warning {
        request.warn(warning);
    }
    let known: Vec<_> = backlog
        .folders()
        .iter()
        .filter_map(|folder| Some(Item::open(folder).ok()?.record.title))
        .collect();
    let sections = [
        PromptSection::whole("notes", notes.to_owned()),
        PromptSection::cut("in_the_backlog_already", &known.join("\n")),
    ];
    let started_run = group
        .start(
            request,
            RunStart::New { prompt: Brief::Idea.prompt(&instructions, None, kind, &sections) },
        )
        .await?;
    group.finish(started_run, &mut GeneratedFiles::new()).await.error.map_or(Ok(()), Err)?;

    let ideas = inbox.received().map(|given| given.ideas).unwrap_or_default();
    let secrets = &group.reporter.secrets;
    Ok(ideas
        .iter()
        .map(|idea| {
            backlog.add(&title(&secrets.mask(&idea.title)), &secrets.mask(&idea.description))
        })
        .collect::<Result<_, _>>()?)
}
