//! The state of a repository that undo cannot put back, and so must tell of.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::workspace::version::Stamp;

/// A git command that has stopped half way.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operation {
    Rebase,
    Merge,
    CherryPick,
    Revert,
}

impl Operation {
    pub(crate) fn open_in(git_dir: &Path) -> Option<Self> {
        let marks = [
            ("rebase-merge", Self::Rebase),
            ("rebase-apply", Self::Rebase),
            ("MERGE_HEAD", Self::Merge),
            ("CHERRY_PICK_HEAD", Self::CherryPick),
            ("REVERT_HEAD", Self::Revert),
        ];
        marks.into_iter().find(|(mark, _)| git_dir.join(mark).exists()).map(|(_, found)| found)
    }

    fn command(self) -> &'static str {
        match self {
            Self::Rebase => "rebase",
            Self::Merge => "merge",
            Self::CherryPick => "cherry-pick",
            Self::Revert => "revert",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GitState {
    operation: Option<Operation>,
    sparse_patterns: Option<Stamp>,
}

impl GitState {
    pub(crate) fn of(git_dir: &Path) -> Self {
        let sparse_patterns = git_dir.join("info/sparse-checkout").metadata().ok();
        Self {
            operation: Operation::open_in(git_dir),
            sparse_patterns: sparse_patterns.as_ref().map(Stamp::of),
        }
    }

    pub(crate) fn changes_to(&self, now: &Self) -> Vec<StateChange> {
        let mut changes = Vec::new();
        if self.operation != now.operation {
            changes.extend(self.operation.map(StateChange::Ended));
            changes.extend(now.operation.map(StateChange::Began));
        }
        if self.sparse_patterns != now.sparse_patterns {
            changes.push(StateChange::SparsePatterns);
        }
        changes
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StateChange {
    Began(Operation),
    Ended(Operation),
    SparsePatterns,
    BrokenIndex,
}

impl StateChange {
    pub(crate) fn advice(self) -> String {
        match self {
            Self::Began(operation) => {
                let command = operation.command();
                format!(
                    "a {command} is still open; `git {command} --quit` ends it, and keeps the files"
                )
            }
            Self::Ended(operation) => {
                format!("the {} that was open before the run is over", operation.command())
            }
            Self::SparsePatterns => {
                "its sparse checkout was changed; `git sparse-checkout set` changes it back".into()
            }
            Self::BrokenIndex => {
                "git cannot read its index; remove that file, and `git reset` makes a new one"
                    .into()
            }
        }
    }
}
