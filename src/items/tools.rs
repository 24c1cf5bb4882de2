//! The built-in `mcp__reckon__*` tools, through which an agent hands in a phase's result.
//! The doc comments on their arguments' fields are what the model reads.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::prd::{Prd, Story, StoryStatus};
use super::{Item, Review};
use crate::config::parse_typed;
use crate::conversation::ToolSpec;
use crate::run::RunRequest;
use crate::text;
use crate::tools::{Tool, ToolOutput, advertised, coerce};

const MAX_IDEAS: usize = 100;
const MAX_REASONS: usize = 50;

type Accept<T> = dyn Fn(&mut T) -> Result<String, String> + Send + Sync;

/// A tool that keeps the last valid thing that it was given.
pub(super) struct Inbox<T> {
    spec: ToolSpec,
    accept: Box<Accept<T>>,
    received: Mutex<Option<T>>,
}

impl<T: DeserializeOwned + JsonSchema + Clone> Inbox<T> {
    fn new(
        name: &str,
        description: &str,
        accept: impl Fn(&mut T) -> Result<String, String> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let spec = ToolSpec::new(format!("mcp__reckon__{name}"), description, advertised::<T>());
        Arc::new(Self { spec, accept: Box::new(accept), received: Mutex::new(None) })
    }

    fn take_in(&self, mut arguments: Value) -> Result<String, String> {
        coerce(&mut arguments, &self.spec.parameters);
        let mut given: T = parse_typed(&arguments.to_string())?;
        let reply = (self.accept)(&mut given)?;
        *self.received.lock() = Some(given);
        Ok(reply)
    }

    pub(super) fn received(&self) -> Option<T> {
        self.received.lock().clone()
    }

    /// The run goes on until something has been received, and no longer. `closing` is then its answer.
    pub(super) fn demand_of(
        self: &Arc<Self>,
        request: &mut RunRequest,
        closing: fn(T) -> &'static str,
    ) where
        T: Send + 'static,
    {
        let (demanded, watched) = (Arc::clone(self), Arc::clone(self));
        request.require(move |answer| demanded.demand(answer));
        request.end_when(move || watched.received().map(|given| closing(given).to_owned()));
    }

    /// A plain command has no tools, so its answer may be the arguments.
    pub(super) fn demand(&self, answer: &str) -> Result<(), String> {
        if self.received().is_some() {
            return Ok(());
        }
        let starts = answer
            .match_indices('{')
            .map(|(at, _)| at)
            .filter(|at| *at == 0 || answer[..*at].ends_with('\n'));
        let objects = starts.filter_map(|at| {
            serde_json::Deserializer::from_str(&answer[at..]).into_iter::<Value>().next()?.ok()
        });
        match objects.take(100).last() {
            Some(arguments) => self
                .take_in(arguments)
                .map(drop)
                .map_err(|why| format!("{} got nothing valid: {why}", self.spec.name)),
            None => Err(format!("{} has not been called", self.spec.name)),
        }
    }
}

#[async_trait]
impl<T: DeserializeOwned + JsonSchema + Clone + Send> Tool for Inbox<T> {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, arguments: Value) -> ToolOutput {
        self.take_in(arguments).map_or_else(
            |why| ToolOutput::error(format!("nothing was saved: {why}")),
            ToolOutput::text,
        )
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct Ideas {
    /// The tasks
    pub(super) ideas: Vec<Idea>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct Idea {
    /// One imperative line
    pub(super) title: String,
    /// All that the notes say about it
    #[serde(default)]
    pub(super) description: String,
}

pub(super) fn save_ideas() -> Arc<Inbox<Ideas>> {
    Inbox::new(
        "save_ideas",
        "Save the tasks that the notes hold. A later call replaces an earlier one.",
        |Ideas { ideas }| {
            if !(1..=MAX_IDEAS).contains(&ideas.len()) {
                return Err(format!("`ideas` must hold 1 to {MAX_IDEAS} tasks"));
            }
            match ideas.iter().position(|idea| idea.title.trim().is_empty()) {
                Some(index) => Err(format!("`ideas[{index}].title` is empty")),
                None => Ok(format!("Saved {}.", text::counted(ideas.len(), "task"))),
            }
        },
    )
}

pub(super) fn save_prd(item: &Item) -> Arc<Inbox<Prd>> {
    let item = item.clone();
    Inbox::new(
        "save_prd",
        "Save all the stories, in the order of work, as prd.json. \
         A later call replaces an earlier one.",
        move |given: &mut Prd| {
            Prd::fresh(given.stories.clone())?.save(&item).map_err(|error| error.to_string())?;
            Ok(format!("Saved the plan's stories: {}.", given.stories.len()))
        },
    )
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoryReport {
    /// The story that you work on
    story_id: String,
    /// in_progress, done or blocked
    pub(super) status: StoryStatus,
    /// What later stories should know; if blocked, why
    #[serde(default)]
    pub(super) notes: String,
}

pub(super) fn update_story_status(item: &Item, story: &Story) -> Arc<Inbox<StoryReport>> {
    let item = item.clone();
    let id = story.id.clone();
    Inbox::new(
        "update_story_status",
        "Say where your story stands.",
        move |report: &mut StoryReport| {
            report.notes = text::abridge(report.notes.trim(), 2000).into_owned();
            let is_blocked = report.status == StoryStatus::Blocked;
            if report.story_id != id {
                return Err(format!("this run is for story {id} alone"));
            } else if is_blocked && report.notes.is_empty() {
                return Err("say in `notes` what blocks the story".to_owned());
            }
            // At once, so that it outlasts a kill. Only the checks make a story done.
            let status = if is_blocked { StoryStatus::Blocked } else { StoryStatus::InProgress };
            Prd::update(&item, &id, |story| {
                story.status = status;
                story.notes.clone_from(&report.notes);
            })
            .map_err(|error| error.to_string())?;
            Ok(if report.status == StoryStatus::Done {
                "Noted. The story is done once the checks pass, after your final answer."
            } else {
                "Noted."
            }
            .to_owned())
        },
    )
}

pub(super) fn submit_review() -> Arc<Inbox<Review>> {
    Inbox::new(
        "submit_review",
        "Approve the change, or reject it with reasons.",
        |review: &mut Review| {
            review.reasons.retain(|reason| !reason.trim().is_empty());
            match review.reasons.len() {
                0 if !review.approved => Err("a rejection needs `reasons`".to_owned()),
                ..=MAX_REASONS => {
                    Ok("The review is recorded. Now give your final answer.".to_owned())
                }
                _ => Err(format!("give at most {MAX_REASONS} reasons")),
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The types have other jobs too, so a change to them could reach the model unnoticed.
    #[test]
    fn parameters() {
        let all = json!({
            "save_ideas": advertised::<Ideas>(),
            "save_prd": advertised::<Prd>(),
            "update_story_status": advertised::<StoryReport>(),
            "submit_review": advertised::<Review>(),
        });
        insta::assert_snapshot!(format!("{all:#}"));
    }
}
