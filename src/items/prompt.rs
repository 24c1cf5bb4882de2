//! What each phase's agent is asked: the instructions, which a project may replace, then what the
//! phase must deliver, and then the sections that it works from.

use std::fmt;
use std::path::Path;

use itertools::Itertools;

use super::checkpoint::Verified;
use super::prd::{Prd, Story};
use super::{Item, Phase};
use crate::advice::{Hint, Notice};
use crate::config::{ConfigError, Kind, PROJECT_FOLDER};
use crate::run::RunRequest;
use crate::{files, text};

/// Of one section. The rest can be read from its file.
const MAX_SECTION: usize = 60_000;
const MAX_TESTS_NAMED: usize = 20;

/// The parts of a prompt that are a phase's own.
pub(super) struct PromptTemplate {
    /// The phase's name. A project's own instructions are in a file of that name.
    pub(super) phase: &'static str,
    pub(super) built_in: &'static str,
    /// Says what the phase must deliver, given the item's folder and the kind of agent.
    pub(super) contract: fn(&str, Kind) -> String,
}

impl PromptTemplate {
    /// The whole prompt for `request`, which gains any warning about the project's instructions.
    pub(super) fn render(
        &self,
        request: &mut RunRequest,
        project_dir: &Path,
        is_trusted: bool,
        item: Option<&Item>,
        sections: &[PromptSection],
    ) -> Result<String, ConfigError> {
        let own = self.own_instructions(request, project_dir, is_trusted)?;
        let instructions = own.as_deref().unwrap_or(self.built_in).trim();
        let folder =
            item.map(|item| format!("{PROJECT_FOLDER}/items/{}", item.name)).unwrap_or_default();
        let instructions = match item {
            Some(item) => fill_in(instructions, item, &folder),
            None => instructions.to_owned(),
        };
        let contract = (self.contract)(&folder, request.settings().kind());
        let task = item.map(|item| PromptSection::whole("task", task_of(item)));
        let tagged = task
            .iter()
            .chain(sections)
            .filter(|section| !section.text.is_empty())
            .map(PromptSection::to_string);
        let opening = [instructions, contract].into_iter().filter(|part| !part.is_empty());
        Ok(opening.chain(tagged).join("\n\n"))
    }

    fn own_instructions(
        &self,
        request: &mut RunRequest,
        project_dir: &Path,
        is_trusted: bool,
    ) -> Result<Option<String>, ConfigError> {
        let path =
            project_dir.join(PROJECT_FOLDER).join("prompts").join(format!("{}.md", self.phase));
        let Ok(real) = path.canonicalize() else { return Ok(None) };
        let path = path.display();
        let is_outside =
            !real.starts_with(project_dir) || real.starts_with(project_dir.join(".git"));
        if is_outside && !is_trusted {
            let why = format!("{path} is a link that leaves the repository, and is not followed");
            request.warn(Notice::new(why, Hint::TRUST_ONCE));
            return Ok(None);
        }
        let bytes = files::read_regular(&real, files::MIB)
            .map_err(|error| ConfigError::invalid(format!("cannot read {path}: {error}")))?;
        let instructions = text::decode(&bytes).replace("\r\n", "\n");
        if instructions.trim().is_empty() {
            request.warn(format!("{path} is empty, so the built-in prompt is used"));
            return Ok(None);
        }
        Ok(Some(instructions))
    }
}

/// Replaces `{{id}}`, `{{title}}`, `{{task}}` and `{{folder}}`. Any other braces stay.
fn fill_in(instructions: &str, item: &Item, folder: &str) -> String {
    let value = |name: &str| match name.trim() {
        "id" => Some(item.id.as_str()),
        "title" => Some(item.record.title.as_str()),
        "task" => Some(item.record.task.as_str()),
        "folder" => Some(folder),
        _ => None,
    };
    let mut pieces = instructions.split("{{");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once("}}").and_then(|(name, rest)| Some((value(name)?, rest))) {
            Some((value, rest)) => filled.extend([value, rest]),
            None => filled.extend(["{{", piece]),
        }
    }
    filled
}

/// How `agent` is to hand in a result: with `tool`, or if it has no tools, as JSON like `example`.
pub(super) fn hand_in(agent: Kind, tool: &str, example: &str) -> String {
    match agent {
        Kind::Process => format!("end your output with a line of JSON such as {example}"),
        _ => format!("call mcp__reckon__{tool}"),
    }
}

/// What of a prompt must stay the same for its run to be resumed. A person may edit the other
/// stories while one is stopped, and the runs of earlier releases had no checks and, for a story, no
/// research.
pub(super) fn lasting_part(prompt: &str, phase: Phase) -> String {
    let without = |prompt: &str, tag: &str| {
        let (before, rest) = prompt.rsplit_once(&format!("\n\n<{tag}>\n"))?;
        let (_, after) = rest.split_once(&format!("\n</{tag}>"))?;
        Some([before, after].concat())
    };
    let tags: &[_] = match phase {
        Phase::Implement => &["other_stories", "research"],
        Phase::Review => &["checks"],
        _ => &[],
    };
    tags.iter().fold(prompt.to_owned(), |prompt, tag| without(&prompt, tag).unwrap_or(prompt))
}

/// The item's task with its title, unless that is only the task's own start.
pub(crate) fn task_of(item: &Item) -> String {
    let title = &item.record.title;
    let task = &item.record.task;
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

impl fmt::Display for PromptSection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{0}>\n{1}\n</{0}>", self.tag, self.text)
    }
}

impl PromptSection {
    pub(super) fn whole(tag: &'static str, text: String) -> Self {
        Self { tag, text }
    }

    pub(super) fn cut(tag: &'static str, text: &str) -> Self {
        Self::whole(tag, text::abridge(text.trim(), MAX_SECTION).into_owned())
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
            head.into_iter().filter(|line| !line.is_empty()).chain(criteria).join("\n")
        };
        Self::cut(tag, &stories.into_iter().map(describe).join("\n\n"))
    }

    /// What the checks have shown of the branch, which a reviewer cannot run.
    pub(super) fn checks(Verified { checks, evidence, .. }: &Verified) -> Self {
        let mut lines: Vec<_> = checks
            .iter()
            .map(|it| format!("`{}` {}.", it.command, if it.passed { "passed" } else { "failed" }))
            .collect();
        if lines.is_empty() {
            lines.push("No check was run.".to_owned());
        }
        if let Some(evidence) = evidence {
            lines.push(format!("The evidence is `{}`.", evidence.level.as_str()));
            if !evidence.fixed.is_empty() {
                let tests = evidence.fixed.iter().take(MAX_TESTS_NAMED).join(", ");
                lines.push(format!("Fails without the change, and passes with it: {tests}"));
            }
            lines.extend(evidence.reasons.iter().cloned());
        }
        Self::cut("checks", &lines.join("\n"))
    }

    /// The other stories in a line each, with the notes of those that are done.
    pub(super) fn other_stories(story: &Story, prd: &Prd) -> Self {
        let others = prd.stories.iter().filter(|other| other.id != story.id);
        let mut lines = others.map(|other| {
            format!("{} ({}): {}. {}", other.id, other.status, other.title, other.notes)
        });
        Self::cut("other_stories", &lines.join("\n"))
    }
}
