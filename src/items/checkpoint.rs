//! What an item needs to go on where it stopped, and that is of use on this machine alone.

use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Phase;
use crate::config::{Check, VerifySettings};
use crate::event::{CheckResult, Failure, FailureKind, Outcome, Usage};
use crate::evidence::Evidence;
use crate::files::Stored;
use crate::git::CommitId;
use crate::run::Spent;
use crate::text;
use crate::workflow::{FileError, GeneratedFiles};

const FILE: &str = "checkpoint.json";

/// Every later release must read it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Checkpoint {
    /// The commit that the checkout was last made or found to hold.
    #[serde(rename = "site_at")]
    pub(super) checkout_at: Option<CommitId>,
    #[serde(rename = "leftovers")]
    pub(super) generated_files: GeneratedFiles,
    pub(super) active: Option<ActiveRun>,
    /// A story has worked in the checkout, and has not ended. Unlike `active`, this outlasts a
    /// person's change of the item's phase.
    pub(super) has_unfinished_story: bool,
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
    /// It must not be resumed, even if its digest still fits.
    #[serde(default)]
    pub(super) must_restart: bool,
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

/// The last commit that the checks accepted.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Verified {
    pub(super) commit: CommitId,
    pub(super) checks: Vec<CheckResult>,
    /// For the whole change, from the item's base to `commit`.
    #[serde(default)]
    pub(super) evidence: Option<Evidence>,
    /// A digest of the settings that the evidence rests on. `None` if it is not the last word.
    #[serde(default)]
    judged_under: Option<String>,
}

impl Verified {
    /// For work that more work follows, or that changed after it was judged.
    pub(super) fn for_now(commit: CommitId, outcome: Outcome) -> Self {
        Self { commit, checks: outcome.checks, evidence: outcome.evidence, judged_under: None }
    }

    pub(super) fn under(rules: &VerifySettings, commit: CommitId, outcome: Outcome) -> Self {
        Self { judged_under: Some(digest_of(rules)), ..Self::for_now(commit, outcome) }
    }

    /// Whether `tip` need not be judged again under `rules`.
    pub(super) fn settles(&self, tip: &CommitId, rules: &VerifySettings) -> bool {
        let Some(evidence) = &self.evidence else { return false };
        self.commit == *tip
            && self.judged_under == Some(digest_of(rules))
            && rules.require.is_none_or(|required| required.is_met_by(evidence.level))
    }
}

fn digest_of(rules: &VerifySettings) -> String {
    let changeable = rules.allow_test_changes.as_deref().unwrap_or_default().join("\0");
    let allows_known_failures = rules.allow_known_failures == Some(true);
    let makes_extra_runs = rules.evidence != Some(false);
    text::digest(format!("{allows_known_failures} {makes_extra_runs} {changeable}"))
}

impl Checkpoint {
    pub(super) fn load(folder: &Path) -> Result<Self, Failure> {
        let path = folder.join(FILE);
        let error = match Stored::at(path.clone()).load() {
            Ok(Some(checkpoint)) => return Ok(checkpoint),
            // If there is a checkout all the same, nothing says that its files are committed.
            Ok(None) => return Ok(Self { has_unfinished_story: true, ..Self::default() }),
            Err(error) => error,
        };
        if !matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) {
            return Err(FileError::on("read", &path)(error).into());
        }
        let message = format!(
            "the item's checkpoint {} is damaged; delete that file, and run the item again. \
             Its commits stay, and the work of a story that was stopped is kept as a patch",
            path.display()
        );
        Err(Failure::new(FailureKind::Io, message))
    }

    pub(super) fn save(&self, folder: &Path) -> Result<(), FileError> {
        let path = folder.join(FILE);
        Stored::at(path.clone()).save(self).map_err(FileError::on("write", &path))
    }

    /// Whether a run of `phase` has started, and that phase or story has not ended.
    pub(super) fn is_in_the_middle_of(&self, phase: Phase) -> bool {
        self.active.as_ref().is_some_and(|active| active.phase == phase)
    }

    pub(super) fn may_hold_uncommitted_work(&self) -> bool {
        self.has_unfinished_story || self.is_in_the_middle_of(Phase::Implement)
    }

    /// For a checkout that is gone or about to be replaced, so that no run can go on in it.
    pub(super) fn forget_checkout(&mut self) {
        self.checkout_at = None;
        self.active = None;
        self.has_unfinished_story = false;
    }
}
