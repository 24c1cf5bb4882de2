//! What a run did to the `.git` folders in the workspace, whose content no snapshot holds.

use std::collections::BTreeMap;
use std::path::Path;

use crate::files;
use crate::git::path_of;
use crate::workspace::scan::{Found, key_in, look_up};
use crate::workspace::snapshot::Snapshot;

/// Each repository is named by the key of its top folder.
#[derive(Default)]
pub(super) struct RepositoryChanges {
    /// Also those that were made anew.
    pub(super) removed: Vec<String>,
    /// From where each was, to where it is.
    pub(super) moved: BTreeMap<String, String>,
}

impl RepositoryChanges {
    /// `found` and `repositories` are those of a scan of the workspace as it is now.
    pub(super) fn since(
        snapshot: &Snapshot,
        root: &Path,
        found: &BTreeMap<String, Found>,
        repositories: &[String],
    ) -> Self {
        let git_folder = |folder: &str| {
            let git = look_up(root, &key_in(folder, ".git")).ok().flatten();
            git.filter(|git| git.stamp.is_folder())
        };
        let is_new = |git: Found| git.born.is_some_and(|born| born > snapshot.began);
        let mut changes = Self::default();
        for folder in &snapshot.repositories {
            let path = root.join(path_of(folder));
            if files::git_root(&path) == Some(&path) && !git_folder(folder).is_some_and(is_new) {
                continue;
            }
            let inode = snapshot.paths.get(folder).map(|then| then.stamp.inode);
            let is_its_new_place = |other: &&String| {
                found.get(*other).map(|now| now.stamp.inode) == inode
                    && git_folder(other).is_some_and(|git| !is_new(git))
            };
            match repositories.iter().find(is_its_new_place) {
                Some(other) => drop(changes.moved.insert(folder.clone(), other.clone())),
                None => changes.removed.push(folder.clone()),
            }
        }
        changes
    }
}
