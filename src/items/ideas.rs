//! The `idea` phase: notes become items.

use std::path::Path;
use std::sync::Arc;

use super::prompt::{Brief, Material};
use super::work::{offer, request_for};
use super::{Backlog, Item, tools};
use crate::config::Kind;
use crate::event::Failure;
use crate::run::{Origin, StartError};
use crate::sandbox::Writes;
use crate::workflow::commit_text::title;
use crate::workflow::{Leftovers, Series};

/// No item is added unless the phase ends well.
pub(crate) async fn split_notes(
    series: &mut Series,
    checkout: &Path,
    notes: &str,
) -> Result<Vec<Item>, Failure> {
    let backlog = Backlog::of(checkout);
    let mut request = request_for(series, Brief::Idea, checkout, checkout)?;
    let kind = request.options.settings.kind();
    if kind == Kind::Mock {
        series.note_agent(kind.to_string());
        series
            .reporter
            .warn("the mock agent calls no model, so the notes become one item".to_owned())
            .await;
        return Ok(vec![backlog.add(&title(notes), notes)?]);
    }
    let inbox = tools::save_ideas();
    offer(&mut request, &[], Some(inbox.clone()))?;
    request.isolation.writes = Writes::Nothing;
    let demanded = Arc::clone(&inbox);
    request.gate = Some(Arc::new(move |answer| demanded.demand(answer)));

    let (instructions, warning) =
        Brief::Idea.instructions(checkout, series.recipe.trust).map_err(StartError::from)?;
    request.warnings.extend(warning);
    let known: Vec<_> = backlog
        .folders()
        .iter()
        .filter_map(|folder| Some(Item::open(folder).ok()?.record.title))
        .collect();
    let material = [
        Material::whole("notes", notes.to_owned()),
        Material::cut("in_the_backlog_already", &known.join("\n")),
    ];
    let step = series
        .start(request, Origin::New(Brief::Idea.prompt(&instructions, None, kind, &material)))
        .await?;
    series.finish(step, &mut Leftovers::new()).await.error.map_or(Ok(()), Err)?;

    let ideas = inbox.received().map(|given| given.ideas).unwrap_or_default();
    let secrets = &series.reporter.secrets;
    Ok(ideas
        .iter()
        .map(|idea| {
            backlog.add(&title(&secrets.mask(&idea.title)), &secrets.mask(&idea.description))
        })
        .collect::<Result<_, _>>()?)
}
