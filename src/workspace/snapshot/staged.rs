//! What was staged before a run, what the run did to the index, and how to take that back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::committed::Index;
use crate::environment::Environment;
use crate::git::{Difference, GitError, Slot, TreeId, WorkTree, path_of};
use crate::workspace::copies::Copies;
use crate::workspace::scan::key_in;
use crate::workspace::version::{Content, Doubt, Nanos, Stamp, Version};

/// A run may leave the repository so that git waits for ever.
const PATIENCE: Duration = Duration::from_secs(10);

/// One repository's index, by how it differs from the last commit.
#[derive(Serialize, Deserialize)]
pub(crate) struct StagedWork {
    pub(crate) folder: String,
    head: TreeId,
    index_file: String,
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
    pub(crate) before: Option<Slot>,
    pub(crate) after: Option<Slot>,
    /// The content of `before`, if that was staged work.
    pub(crate) content: Option<Version>,
    pub(crate) doubt: Option<Doubt>,
}

impl IndexChange {
    pub(crate) fn key_in_workspace(&self) -> String {
        key_in(&self.folder, &self.key)
    }
}

impl StagedWork {
    /// The contents are still borrowed.
    pub(crate) fn of(index: Index) -> Self {
        let mut contents = BTreeMap::new();
        for (key, difference) in &index.staged {
            if let Some(slot) = &difference.in_index {
                let content = Content::Git(slot.blob.clone());
                contents.insert(key.clone(), Version { stamp: Stamp::default(), content });
            }
        }
        Self {
            folder: index.folder,
            head: index.head,
            index_stamp: index.stamp,
            index_file: crate::git::key_of(index.layout.index.as_os_str().as_encoded_bytes()),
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
        let stamp = path_of(&self.index_file).metadata().ok().map(|index| Stamp::of(&index));
        if stamp == self.index_stamp {
            return IndexComparison::default();
        }
        let doubt = stamp.and_then(|stamp| doubt_at(stamp.changed));
        let tree = WorkTree::at(&root.join(path_of(&self.folder)), env);
        // An index that cannot be read holds nothing.
        let now = timeout(PATIENCE, self.read_again(&tree)).await.ok().and_then(Result::ok);
        let IndexNow { has_same_head, differences } = now.unwrap_or_default();

        let mut keys: BTreeSet<_> = self.differences.keys().collect();
        // Commits are not taken back, so after one the run's own staging is not either.
        if has_same_head && doubt.is_none() {
            keys.extend(differences.keys());
        }
        let mut comparison = IndexComparison::default();
        for key in keys {
            let (then, now) = (self.differences.get(key), differences.get(key));
            let committed = then.or(now).and_then(|difference| difference.in_tree.clone());
            let unstaged = if has_same_head { committed.clone() } else { None };
            let before = then.map_or(committed, |then| then.in_index.clone());
            let after = now.map_or(unstaged, |now| now.in_index.clone());
            if before != after {
                let content = self.contents.get(key).cloned();
                let (folder, key) = (self.folder.clone(), key.clone());
                comparison.changes.push(IndexChange { folder, key, before, after, content, doubt });
            }
        }
        let added = differences.iter().filter(|(_, now)| now.in_tree.is_none());
        comparison.added = added.map(|(key, _)| key_in(&self.folder, key)).collect();
        comparison
    }

    async fn read_again(&self, tree: &WorkTree) -> Result<IndexNow, GitError> {
        let has_same_head = tree.head_tree().await? == self.head;
        // The earlier commit may be gone.
        let base = if has_same_head { self.head.clone() } else { tree.empty_tree().await? };
        Ok(IndexNow { has_same_head, differences: tree.differences_from(&base).await? })
    }
}

#[derive(Default)]
struct IndexNow {
    has_same_head: bool,
    /// From the last commit if that is the same, and else from nothing.
    differences: BTreeMap<String, Difference>,
}

#[derive(Default)]
pub(crate) struct IndexComparison {
    pub(crate) changes: Vec<IndexChange>,
    /// Keys from the top of the workspace. They include all that the run added to the index.
    pub(crate) added: Vec<String>,
}

/// Puts back these changes of one repository, if the index is still as the run left it. Returns,
/// for each that needed it, nothing or the reason why it was left.
pub(crate) async fn restage<'a>(
    changes: &[&'a IndexChange],
    tree: &WorkTree,
    copies: &Copies,
    force: bool,
) -> Vec<(&'a IndexChange, Result<(), String>)> {
    let now = tree.git().slots().await.unwrap_or_default();
    let mut results = Vec::new();
    let mut accepted = Vec::new();
    for &change in changes {
        let now = now.get(&change.key);
        let doubt = change.doubt.map(Doubt::reason);
        let staged_since = (now != change.after.as_ref()).then_some("it was staged anew since");
        match staged_since.or(doubt).filter(|_| !force) {
            _ if now == change.before.as_ref() => {}
            None => accepted.push(change),
            // Nothing of the user's is lost while the run's own staging stays.
            Some(_) if change.content.is_none() => {}
            Some(reason) => results.push((change, Err(reason.to_owned()))),
        }
    }
    if accepted.is_empty() {
        return results;
    }
    let staged = stage(&accepted, tree, copies).await;
    for change in &accepted {
        let result = match &staged {
            Ok(keys) if keys.contains(&change.key) => Ok(()),
            Ok(_) => Err("no copy of it is left".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        results.push((*change, result));
    }
    results
}

/// Returns the keys that were set. An entry without its content would break the next commit.
async fn stage<'a>(
    changes: &[&'a IndexChange],
    tree: &WorkTree,
    copies: &Copies,
) -> Result<BTreeSet<&'a String>, GitError> {
    let mut contents = Vec::new();
    let mut blobs = Vec::new();
    for change in changes {
        contents.extend(change.content.as_ref().and_then(|content| copies.path_of(content)));
        blobs.extend(change.before.as_ref().map(|slot| &slot.blob));
    }
    tree.git().write_blobs(&contents).await?;
    let mut sizes = tree.git().blob_sizes(&blobs).await?.into_iter();
    let mut slots = Vec::new();
    for &change in changes {
        if change.before.is_none() || sizes.next().flatten().is_some() {
            slots.push((&change.key, change.before.as_ref()));
        }
    }
    tree.git().set_slots(slots.clone()).await?;
    Ok(slots.into_iter().map(|(key, _)| key).collect())
}
