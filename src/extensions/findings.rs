//! The account of what was found, so that nothing is ignored in silence.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::config::keywords;
use crate::text;

const MAX_WARNINGS: usize = 50;

keywords! {
    pub(crate) enum Topic {
        Instructions = "instructions",
        Skill = "skill",
        Command = "command",
        Agent = "sub-agent",
        Rule = "rule",
        Hook = "hook",
        Setting = "setting",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) kind: Topic,
    /// Empty if it is the file as a whole.
    pub(crate) name: String,
    pub(crate) file: String,
    pub(crate) used: bool,
    /// Why it is not used, or what of it is not.
    pub(crate) note: Option<String>,
    /// Whoever wrote it would be surprised, so each run says it.
    pub(crate) is_warning: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Findings(pub(crate) Vec<Finding>);

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => f.write_str(&self.file)?,
            name => write!(f, "`{}` in {}", text::abridge(name, 200), self.file)?,
        }
        if !self.used {
            f.write_str(" is not used")?;
        }
        self.note.iter().try_for_each(|note| write!(f, ": {note}"))
    }
}

impl Finding {
    fn new(kind: Topic, name: &str, file: &Path, note: String) -> Self {
        let (name, file) = (name.to_owned(), file.display().to_string());
        let note = Some(note).filter(|note| !note.is_empty());
        Self { kind, name, file, used: false, note, is_warning: false }
    }

    /// Its file, or the folder that holds its like.
    fn place(&self) -> PathBuf {
        let steps_up = match self.kind {
            _ if self.name.is_empty() => 0,
            Topic::Skill => 2,
            Topic::Command | Topic::Agent => 1,
            _ => 0,
        };
        Path::new(&self.file).ancestors().nth(steps_up).map(Path::to_owned).unwrap_or_default()
    }

    /// It is not used after all.
    pub(crate) fn withdraw(&mut self, why: &str) {
        self.used = false;
        self.note = Some(why.to_owned());
    }

    pub(crate) fn add_note(&mut self, note: &str) {
        let notes = self.note.iter().map(String::as_str).chain([note]).join("; ");
        self.note = Some(notes);
    }
}

impl Findings {
    /// `notes` say what of it is passed over.
    pub(crate) fn used(&mut self, kind: Topic, name: &str, file: &Path, notes: &[String]) {
        self.0.push(Finding { used: true, ..Finding::new(kind, name, file, notes.join("; ")) });
    }

    /// For what is left out as a matter of course.
    pub(super) fn unused(&mut self, kind: Topic, name: &str, file: &Path, why: impl Into<String>) {
        self.0.push(Finding::new(kind, name, file, why.into()));
    }

    pub(super) fn warn(&mut self, kind: Topic, name: &str, file: &Path, why: impl Into<String>) {
        self.0.push(Finding { is_warning: true, ..Finding::new(kind, name, file, why.into()) });
    }

    /// For what loads, but not whole.
    pub(super) fn warn_of_part(&mut self, kind: Topic, file: &Path, why: String) {
        self.0.push(Finding { used: true, is_warning: true, ..Finding::new(kind, "", file, why) });
    }

    pub(crate) fn in_use(&mut self, kind: Topic) -> impl Iterator<Item = &mut Finding> {
        self.0.iter_mut().filter(move |finding| finding.used && finding.kind == kind)
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let all = self.0.iter().filter(|finding| finding.is_warning);
        let mut warnings: Vec<_> = all.map(Finding::to_string).unique().collect();
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.drain(MAX_WARNINGS..).count();
            warnings.push(format!("{more} more are like these; a dry run's JSON lists all"));
        }
        warnings
    }

    /// All but the warnings, for a person. Those of one kind, place and note share a row.
    pub(crate) fn rows(&self) -> Vec<(Topic, String)> {
        let calm = self.0.iter().filter(|finding| !finding.is_warning);
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for finding in calm {
            let name = text::abridge(&finding.name, 200).split_whitespace().join(" ");
            // A hook's name is a whole command.
            let own_row = (finding.kind == Topic::Hook && finding.used).then(|| name.clone());
            let key = (finding.kind, !finding.used, finding.place(), &finding.note, own_row);
            groups.entry(key).or_default().push(name);
        }
        let mut rows = Vec::new();
        for ((kind, is_unused, place, note, _), names) in groups {
            let names = names.iter().filter(|name| !name.is_empty()).join(", ");
            let from = if names.is_empty() { "" } else { ", from " };
            let unused = if is_unused { "not used: " } else { "" };
            let note = note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            rows.push((kind, format!("{unused}{names}{from}{}{note}", place.display())));
        }
        rows
    }
}
