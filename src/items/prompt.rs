//! What each phase's agent is asked: the instructions, which a project may replace, then what the
//! phase must deliver, and then its material.

use std::path::Path;

use super::Item;
use super::prd::{Prd, Story};
use crate::config::{ConfigError, Kind, PROJECT_FOLDER};
use crate::{files, text};

/// Of one piece of material. The rest can be read from its file.
const MAX_MATERIAL: usize = 60_000;

#[derive(Clone, Copy)]
pub(super) enum Brief {
    Idea,
    Research,
    Plan,
    Implement,
    Review,
    Pr,
}

impl Brief {
    pub(super) fn phase(self) -> &'static str {
        ["idea", "research", "plan", "implement", "review", "pr"][self as usize]
    }

    fn built_in(self) -> &'static str {
        match self {
            Self::Idea => include_str!("prompts/idea.md"),
            Self::Research => include_str!("prompts/research.md"),
            Self::Plan => include_str!("prompts/plan.md"),
            Self::Implement => include_str!("prompts/implement.md"),
            Self::Review => include_str!("prompts/review.md"),
            Self::Pr => include_str!("prompts/pr.md"),
        }
    }

    /// The project's own instructions, if it has any. The second value is a warning.
    pub(super) fn instructions(
        self,
        project_dir: &Path,
        trusted: bool,
    ) -> Result<(String, Option<String>), ConfigError> {
        let path =
            project_dir.join(PROJECT_FOLDER).join("prompts").join(format!("{}.md", self.phase()));
        let built_in = |warning| Ok((self.built_in().to_owned(), warning));
        let Ok(real) = path.canonicalize() else { return built_in(None) };
        if !trusted
            && (!real.starts_with(project_dir) || real.starts_with(project_dir.join(".git")))
        {
            return built_in(Some(format!(
                "{} is a link that leaves the repository, and is not followed; pass --trust",
                path.display()
            )));
        }
        let bytes = files::read_regular(&real, files::MIB);
        let bytes = bytes.map_err(|error| {
            ConfigError::invalid(format!("cannot read {}: {error}", path.display()))
        })?;
        match text::decode(&bytes).replace("\r\n", "\n") {
            own if own.trim().is_empty() => built_in(Some(format!(
                "{} is empty, so the built-in prompt is used",
                path.display()
            ))),
            own => Ok((own, None)),
        }
    }

    fn contract(self, folder: &str, agent: Kind) -> String {
        let hand_in = |tool: &str, example: &str| match agent {
            Kind::Process => format!("end your output with a line of JSON such as {example}"),
            _ => format!("call mcp__reckon__{tool}"),
        };
        match self {
            Self::Idea => format!("To finish, {}.", hand_in("save_ideas", r#"{"ideas": [{"title": "...", "description": "..."}]}"#)),
            Self::Research => format!("To finish, write {folder}/research.md. You can write in that folder only."),
            Self::Plan => format!(
                "To finish, write {folder}/plan.md, and {}. You can write in that folder only.",
                hand_in("save_prd", r#"{"stories": [{"id": "S1", "title": "...", "acceptanceCriteria": ["..."]}]}"#)
            ),
            Self::Implement if agent == Kind::Process => String::new(),
            Self::Implement => "With mcp__reckon__update_story_status you can leave notes for later stories, or say that this one is blocked.".to_owned(),
            Self::Review => format!("To finish, {}.", hand_in("submit_review", r#"{"approved": false, "reasons": ["..."]}"#)),
            Self::Pr => "Your final answer is the summary, and nothing else.".to_owned(),
        }
    }

    pub(super) fn prompt(
        self,
        instructions: &str,
        item: Option<&Item>,
        agent: Kind,
        sections: &[PromptSection],
    ) -> String {
        let folder =
            item.map(|item| format!("{PROJECT_FOLDER}/items/{}", item.name)).unwrap_or_default();
        let value = |name: &str| match (name.trim(), item) {
            ("id", Some(item)) => Some(&item.id),
            ("title", Some(item)) => Some(&item.record.title),
            ("task", Some(item)) => Some(&item.record.task),
            ("folder", Some(_)) => Some(&folder),
            _ => None,
        };
        let mut pieces = instructions.trim().split("{{");
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once("}}").and_then(|(name, rest)| Some((value(name)?, rest))) {
                Some((value, rest)) => filled.extend([value, rest]),
                None => filled.extend(["{{", piece]),
            }
        }
        let task = item.map(|item| PromptSection::whole("task", task_of(item)));
        let tagged = task
            .iter()
            .chain(sections)
            .filter(|piece| !piece.text.is_empty())
            .map(|PromptSection { tag, text }| format!("<{tag}>\n{text}\n</{tag}>"));
        let parts =
            [filled, self.contract(&folder, agent)].into_iter().filter(|part| !part.is_empty());
        parts.chain(tagged).collect::<Vec<_>>().join("\n\n")
    }
}

/// A person may edit those while a story is stopped, and its run can go on all the same.
pub(super) fn without_other_stories(prompt: &str) -> String {
    let around = prompt
        .rsplit_once("<other_stories>\n")
        .and_then(|(before, rest)| Some((before, rest.split_once("\n</other_stories>\n\n")?.1)));
    around.map_or_else(|| prompt.to_owned(), |(before, after)| [before, after].concat())
}

/// With its title, unless that is only the task's own start.
pub(crate) fn task_of(item: &Item) -> String {
    let (title, task) = (&item.record.title, &item.record.task);
    if crate::workflow::commit_text::title(task) == *title {
        task.clone()
    } else {
        format!("{title}\n\n{task}")
    }
}

pub(super) struct PromptSection {
    tag: &'static str,
    text: String,
}

impl PromptSection {
    pub(super) fn whole(tag: &'static str, text: String) -> Self {
        Self { tag, text }
    }

    pub(super) fn cut(tag: &'static str, text: &str) -> Self {
        Self::whole(tag, text::abridge(text.trim(), MAX_MATERIAL).into_owned())
    }

    /// Left out if the item has no such file.
    pub(super) fn document(tag: &'static str, item: &Item) -> Self {
        Self::cut(tag, &item.document(&format!("{tag}.md")).unwrap_or_default())
    }

    pub(super) fn stories<'a>(
        tag: &'static str,
        stories: impl IntoIterator<Item = &'a Story>,
    ) -> Self {
        let describe = |story: &Story| {
            let criteria =
                story.acceptance_criteria.iter().map(|criterion| format!("- {criterion}"));
            let head = [format!("{}: {}", story.id, story.title), story.description.clone()];
            head.into_iter()
                .filter(|line| !line.is_empty())
                .chain(criteria)
                .collect::<Vec<_>>()
                .join("\n")
        };
        Self::cut(tag, &stories.into_iter().map(describe).collect::<Vec<_>>().join("\n\n"))
    }

    /// The other stories in a line each, with the notes of those that are done.
    pub(super) fn beside(story: &Story, prd: &Prd) -> Self {
        let others = prd.stories.iter().filter(|other| other.id != story.id);
        let lines = others.map(|other| {
            format!("{} ({}): {}. {}", other.id, other.status, other.title, other.notes)
        });
        Self::cut("other_stories", &lines.collect::<Vec<_>>().join("\n"))
    }
}
