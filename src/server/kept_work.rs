//! What is kept of the work of a task's attempts. These JSON forms are public, and are stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::workflow::TaskOutcome;

const MAX_SIDE_PATCHES: usize = 200;
const MAX_DROPPED_FILES: usize = 100;

/// What an attempt left, besides its patch.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct OtherWork {
    /// Work that the agent left on other branches, in stashes or in commits on no branch.
    pub(crate) side_patches: Vec<KeptSidePatch>,
    /// A folder with work that is in no patch, on the worker or else on the server.
    pub(crate) rescued_files: Option<String>,
    /// The largest of the files that were deleted to free a full disk.
    pub(crate) dropped_files: Vec<String>,
    /// For an attempt that has ended without a patch.
    pub(crate) why_no_patch: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct KeptSidePatch {
    /// For the parameter `side` of the route to the patch.
    pub(crate) name: String,
    /// Where the work was, such as "a stash".
    pub(crate) source: String,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct EarlierAttempt {
    pub(crate) attempt: u32,
    /// How it ended, in words.
    pub(crate) message: String,
    pub(crate) worker: Option<String>,
    pub(crate) has_patch: bool,
    #[serde(flatten)]
    pub(crate) other_work: OtherWork,
    /// Its events are those after this id, up to `last_event`.
    pub(crate) after_event: i64,
    pub(crate) last_event: i64,
}

pub(super) const UNHEARD: &str =
    "it ended before it could send one; if its worker comes back, that sends what it has";

impl OtherWork {
    /// `has_worked` says whether the attempt got as far as its agent.
    pub(super) fn of(task_outcome: &TaskOutcome, has_patch: bool, has_worked: bool) -> Self {
        let mut work = Self::default();
        for side in task_outcome.side_patches.iter().take(MAX_SIDE_PATCHES) {
            let kept = KeptSidePatch { name: side.name.clone(), source: side.source.clone() };
            work.side_patches.push(kept);
        }
        work.rescued_files =
            task_outcome.rescued_files.as_ref().map(|folder| folder.display().to_string());
        work.dropped_files =
            task_outcome.dropped_files.iter().take(MAX_DROPPED_FILES).cloned().collect();
        if !has_patch {
            work.why_no_patch = Some(work.explain_no_patch(task_outcome, has_worked));
        }
        work
    }

    fn explain_no_patch(&self, task_outcome: &TaskOutcome, has_worked: bool) -> String {
        if let Some(folder) = &self.rescued_files {
            return format!("its work is kept in {folder}, on the machine that ran it");
        }
        // Only an outcome that a job itself gave names a branch.
        let why = if has_worked && task_outcome.branch.is_empty() {
            UNHEARD
        } else if !task_outcome.outcome.files_changed.is_empty() {
            "it was too large to keep, or was lost; the task's log says which"
        } else if !self.dropped_files.is_empty() {
            "what it wrote was dropped, to free a full disk"
        } else if !self.side_patches.is_empty() {
            "it left its files as they were, and its work is in its `side_patches`"
        } else {
            "it changed nothing"
        };
        why.to_owned()
    }
}
