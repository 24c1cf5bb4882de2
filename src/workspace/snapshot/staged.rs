//! What was staged before a run, and what the run did to the index.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::committed::Index;
use super::git_state::{GitState, StateChange};
use crate::environment::Environment;
use crate::git::{Difference, GitError, Staged, TreeId, WorkTree, key_of, path_of};
use crate::workspace::scan::key_in;
use crate::workspace::version::{Content, Doubt, Nanos, Stamp, Version};

/// A run may leave the repository so that git waits for ever.
const PATIENCE: Duration = Duration::from_secs(10);

/// One repository's index, by how it differs from the last commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct StagedWork {
    pub(crate) folder: String,
    /// An absolute path, as a key.
    pub(crate) git_dir: String,
    head: TreeId,
    state: GitState,
    index_stamp: Option<Stamp>,
    differences: BTreeMap<String, Difference>,
    /// The staged content, which no commit holds.
    pub(crate) contents: BTreeMap<String, Version>,
}

/// One path of one repository's index.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IndexChange {
    pub(crate) folder: String,
    pub(crate) key: String,
    pub(crate) before: Staged,
    pub(crate) after: Staged,
    /// Whether `before` is the user's own staging, and not just what was committed.
    pub(crate) was_staged: bool,
    /// The content of `before`, if that was a staged file.
    pub(crate) content: Option<Version>,
    pub(crate) doubt: Option<Doubt>,
}

#[derive(Default)]
pub(crate) struct IndexComparison {
    pub(crate) changes: Vec<IndexChange>,
    /// Keys from the top of the workspace. They include all that the run added to the index.
    pub(crate) added: Vec<String>,
    pub(crate) state_changes: Vec<StateChange>,
}

enum IndexNow {
    /// On the snapshot's commit, and by how it differs from that.
    SameCommit(BTreeMap<String, Difference>),
    /// Whole, since the snapshot's commit may be gone.
    OtherCommit(BTreeMap<String, Staged>),
}

impl StagedWork {
    /// The contents are still borrowed.
    pub(crate) fn of(index: Index) -> Self {
        let mut contents = BTreeMap::new();
        for (key, difference) in &index.staged {
            if let Staged::One(_) = difference.in_index
                && let Some(blob) = difference.in_index.blobs().pop()
            {
                let content = Content::Git(blob.clone());
                contents.insert(key.clone(), Version { stamp: Stamp::default(), content });
            }
        }
        let git_dir = index.layout.index.parent().unwrap_or(&index.layout.index);
        Self {
            folder: index.folder,
            git_dir: key_of(git_dir.as_os_str().as_encoded_bytes()),
            head: index.head,
            state: GitState::of(git_dir),
            index_stamp: index.stamp,
            differences: index.staged,
            contents,
        }
    }

    /// `doubt_at` says whether a change at some time may be another's.
    pub(crate) async fn compare(
        &self,
        root: &Path,
        env: &Environment,
        doubt_at: impl Fn(Nanos) -> Option<Doubt>,
    ) -> IndexComparison {
        let git_dir = path_of(&self.git_dir);
        let mut comparison = IndexComparison::default();
        if git_dir.exists() {
            comparison.state_changes = self.state.changes_to(&GitState::of(&git_dir));
        }
        let stamp = git_dir.join("index").metadata().ok().map(|index| Stamp::of(&index));
        if stamp == self.index_stamp {
            return comparison;
        }
        let top = root.join(path_of(&self.folder));
        let now = match timeout(PATIENCE, self.read_again(&WorkTree::at(&top, env))).await {
            Ok(Ok(now)) => now,
            failed => {
                if failed.is_ok() && stamp.is_some() && top.join(".git").exists() {
                    comparison.state_changes.push(StateChange::BrokenIndex);
                }
                IndexNow::OtherCommit(BTreeMap::new())
            }
        };
        // A conflict means nothing once its merge is over.
        let is_ending = |change: &StateChange| matches!(change, StateChange::Ended(_));
        let has_merge_ended = comparison.state_changes.iter().any(is_ending);
        comparison.changes = self.changes_to(&now, stamp.and_then(|stamp| doubt_at(stamp.changed)));
        if has_merge_ended {
            comparison.changes.retain(|change| !matches!(change.before, Staged::Conflict(_)));
        }
        let added: Vec<_> = match &now {
            IndexNow::SameCommit(differences) => differences.keys().collect(),
            IndexNow::OtherCommit(index) => index.keys().collect(),
        };
        comparison.added = added.into_iter().map(|key| key_in(&self.folder, key)).collect();
        comparison
    }

    async fn read_again(&self, tree: &WorkTree) -> Result<IndexNow, GitError> {
        if tree.head_tree().await? == self.head {
            tree.git().differences_from(&self.head).await.map(IndexNow::SameCommit)
        } else {
            tree.git().staged().await.map(IndexNow::OtherCommit)
        }
    }

    fn changes_to(&self, now: &IndexNow, doubt: Option<Doubt>) -> Vec<IndexChange> {
        let mut changes = Vec::new();
        let mut add = |key: &String, before: &Staged, after: &Staged| {
            if before != after {
                changes.push(IndexChange {
                    folder: self.folder.clone(),
                    key: key.clone(),
                    before: before.clone(),
                    after: after.clone(),
                    was_staged: self.differences.contains_key(key),
                    content: self.contents.get(key).cloned(),
                    doubt,
                });
            }
        };
        for (key, then) in &self.differences {
            let after = match now {
                IndexNow::SameCommit(now) => now.get(key).map_or(&then.in_tree, |it| &it.in_index),
                IndexNow::OtherCommit(index) => index.get(key).unwrap_or(&Staged::Nothing),
            };
            add(key, &then.in_index, after);
        }
        // Commits are not taken back, so after one the run's own staging is not either.
        if let IndexNow::SameCommit(differences) = now
            && doubt.is_none()
        {
            for (key, now) in differences {
                if !self.differences.contains_key(key) {
                    add(key, &now.in_tree, &now.in_index);
                }
            }
        }
        changes
    }
}
