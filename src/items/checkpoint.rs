//! What an item needs to go on where it stopped, and that is of use on this machine alone.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Phase;
use crate::config::Check;
use crate::event::{CheckResult, Usage};
use crate::files::Stored;
use crate::run::Spent;
use crate::workflow::GeneratedFiles;

/// Every later release must read it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Checkpoint {
    /// The commit that the checkout was last made or found to hold.
    #[serde(rename = "site_at")]
    pub(super) checkout_at: Option<String>,
    #[serde(rename = "leftovers")]
    pub(super) generated_files: GeneratedFiles,
    pub(super) active: Option<ActiveRun>,
    /// The detected checks so far. A story can add one, and cannot take one away.
    pub(super) checks: Vec<Check>,
    pub(super) verified: Option<Verified>,
    pub(super) agents: Vec<String>,
    /// Spent on replies that broke off. It counts against the budget, and is in no public record.
    pub(super) wasted: Usage,
}

/// A run whose phase or story has not ended.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ActiveRun {
    pub(super) id: String,
    pub(super) phase: Phase,
    /// Of its prompt and its kind of agent. If those change, it cannot be resumed.
    pub(super) digest: String,
    /// False until reckon has seen it end.
    pub(super) has_ended: bool,
    pub(super) usage_before: Usage,
    #[serde(default)]
    pub(super) wasted_before: Usage,
    pub(super) iterations_before: u64,
}

impl ActiveRun {
    /// What the item's other runs have spent.
    pub(super) fn spent_before(&self) -> Spent {
        Spent {
            usage: self.usage_before,
            wasted: self.wasted_before,
            iterations: self.iterations_before,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Verified {
    pub(super) commit: String,
    pub(super) checks: Vec<CheckResult>,
}

impl Checkpoint {
    fn stored(folder: &Path) -> Stored {
        Stored::at(folder.join("checkpoint.json"))
    }

    pub(super) fn load(folder: &Path) -> io::Result<Self> {
        Ok(Self::stored(folder).load()?.unwrap_or_default())
    }

    pub(super) fn save(&self, folder: &Path) -> io::Result<()> {
        Self::stored(folder).save(self)
    }
}
