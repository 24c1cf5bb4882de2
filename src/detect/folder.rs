//! A folder that may hold a project, and what its automation runs there.

use std::path::Path;

use super::Use;
use super::automation::{self, Step};
use super::reading::text_of;
use crate::environment::Environment;
use crate::files;

pub(super) struct Folder<'a> {
    pub(super) path: &'a Path,
    pub(super) when: Use,
    /// Those of CI come first, and those of pre-commit last.
    pub(super) steps: Vec<Step>,
    env: &'a Environment,
}

impl<'a> Folder<'a> {
    pub(super) fn new(path: &'a Path, when: Use, env: &'a Environment) -> Self {
        Self { path, when, steps: automation::steps(path), env }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    pub(super) fn first_of<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| self.has(name))
    }

    pub(super) fn text(&self, name: impl AsRef<Path>) -> String {
        text_of(&self.path.join(name))
    }

    /// The steps that start with these words.
    pub(super) fn steps_of<'s>(
        &'s self,
        start: &[&str],
    ) -> impl Iterator<Item = &'s Step> + use<'s> {
        let start: Vec<_> = start.iter().map(|word| (*word).to_owned()).collect();
        self.steps.iter().filter(move |step| step.words.starts_with(&start))
    }

    /// The first step that has this word anywhere, even inside a command that is not understood.
    pub(super) fn mention_of(&self, word: &str) -> Option<&Step> {
        let is_part = |c: char| c.is_alphanumeric() || "-_".contains(c);
        self.steps.iter().find(|step| step.line.split(|c| !is_part(c)).any(|it| it == word))
    }

    pub(super) fn is_installed(&self, program: &str) -> bool {
        let path = self.env.get("PATH").unwrap_or_default();
        files::programs_on_path(program, path, self.path).next().is_some()
    }
}
