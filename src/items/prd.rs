//! `prd.json`: an item's stories.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Item;
use super::backlog::{ItemError, VERSION, current_version, load_versioned, save_json};
use crate::config::{ConfigError, keywords};
use crate::workflow::FileError;

pub(super) const PRD: &str = "prd.json";
const MAX_STORIES: usize = 200;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Prd {
    #[serde(default = "current_version")]
    version: u32,
    /// In the order of work
    pub(crate) stories: Vec<Story>,
}

// The planning agent is asked for the fields that have a doc comment, and reads that comment.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Story {
    /// Such as S1
    pub(crate) id: String,
    /// One imperative line, fit for a commit
    pub(crate) title: String,
    /// What to change, and where
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) description: String,
    /// Facts that can be checked when the story is done
    pub(crate) acceptance_criteria: Vec<String>,
    #[serde(default)]
    pub(crate) status: StoryStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) commit: Option<String>,
    // From its agent, for the stories after it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) notes: String,
}

keywords! {
    #[derive(Default)]
    pub(crate) enum StoryStatus {
        #[default]
        Pending = "pending",
        InProgress = "in_progress",
        Blocked = "blocked" | "failed",
        Done = "done" | "completed",
    }
}

impl Prd {
    /// A plan, of which nothing is done yet.
    pub(super) fn fresh(stories: Vec<Story>) -> Result<Self, String> {
        let reset = |story| Story { status: StoryStatus::Pending, commit: None, ..story };
        let prd = Self { version: VERSION, stories: stories.into_iter().map(reset).collect() };
        prd.check().map(|()| prd)
    }

    pub(crate) fn of(item: &Item) -> Result<Self, ConfigError> {
        let path = item.folder.join(PRD);
        let prd: Self = load_versioned(&path)?;
        prd.check().map_err(|why| ConfigError::invalid(format!("{}: {why}", path.display())))?;
        Ok(prd)
    }

    /// `None` before the plan.
    pub(crate) fn if_any(item: &Item) -> Result<Option<Self>, ConfigError> {
        item.folder.join(PRD).exists().then(|| Self::of(item)).transpose()
    }

    pub(super) fn save(&self, item: &Item) -> Result<(), FileError> {
        save_json(&item.folder.join(PRD), self)
    }

    /// Reads the file again first, since a person may edit the later stories meanwhile.
    pub(super) fn update(
        item: &Item,
        id: &str,
        change: impl FnOnce(&mut Story),
    ) -> Result<(), ItemError> {
        let mut prd = Self::of(item)?;
        if let Some(story) = prd.stories.iter_mut().find(|story| story.id == id) {
            change(story);
        }
        Ok(prd.save(item)?)
    }

    /// The first id that is `letter` and a number, and that no story has.
    pub(super) fn free_id(&self, letter: char) -> String {
        let mut ids = (1..).map(|number| format!("{letter}{number}"));
        ids.find(|id| self.stories.iter().all(|story| story.id != *id)).unwrap_or_default()
    }

    pub(super) fn next_story(&self) -> Option<&Story> {
        self.stories.iter().find(|story| story.status != StoryStatus::Done)
    }

    fn check(&self) -> Result<(), String> {
        if !(1..=MAX_STORIES).contains(&self.stories.len()) {
            return Err(format!("`stories` must hold 1 to {MAX_STORIES} stories"));
        }
        let mut ids = BTreeSet::new();
        for Story { id, title, acceptance_criteria, .. } in &self.stories {
            let is_blank = |text: &String| text.trim().is_empty();
            if !(1..=40).contains(&id.len())
                || !id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            {
                return Err(format!(
                    "the story id {:?} must be 1 to 40 of A-Z a-z 0-9 - _ .",
                    crate::text::abridge(id, 60)
                ));
            } else if !ids.insert(id) {
                return Err(format!("two stories have the id {id}; give each its own"));
            } else if is_blank(title) {
                return Err(format!("story {id} needs a title"));
            } else if acceptance_criteria.is_empty() || acceptance_criteria.iter().any(is_blank) {
                return Err(format!(
                    "story {id} needs acceptanceCriteria: at least one, and none empty"
                ));
            }
        }
        Ok(())
    }
}
