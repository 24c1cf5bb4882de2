//! What a run did to things whose content no snapshot holds: repositories, and what is ignored and
//! large, such as `node_modules`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::workspace::scan::{Found, KnownInodes, folders_above, key_in, look_up};
use crate::workspace::snapshot::Snapshot;
use crate::workspace::snapshot::git_state::StateChange;
use crate::workspace::version::Nanos;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OpaqueChange {
    /// It went along when its folder was renamed.
    Moved {
        from: String,
        to: String,
    },
    /// `changed` is the ctime of its `.git` as the run left it.
    NewRepository {
        folder: String,
        changed: Nanos,
    },
    /// The file that leads from a submodule or a linked worktree to its repository is gone.
    GitFileRemoved {
        folder: String,
        text: String,
    },
    GitState {
        folder: String,
        git_dir: String,
        change: StateChange,
    },
}

/// From the key at which a folder was, to the one at which it is.
pub(super) struct RenamedFolders(BTreeMap<String, String>);

impl RenamedFolders {
    pub(super) fn among(now: &BTreeMap<String, Found>, known_folders: &KnownInodes) -> Self {
        let mut renamed = BTreeMap::new();
        for (key, found) in now.iter().filter(|(_, found)| found.stamp.is_folder()) {
            if let Some(earlier) = known_folders.earlier_key(found).filter(|then| *then != key) {
                renamed.insert(earlier.clone(), key.clone());
            }
        }
        Self(renamed)
    }

    /// Where what was at `key` is now, if it went along with a folder.
    pub(super) fn follow(&self, key: &str, root: &Path) -> Option<(String, Found)> {
        let (then, now) = folders_above(key).find_map(|folder| self.0.get_key_value(folder))?;
        let new_key = [now, &key[then.len()..]].concat();
        let found = look_up(root, &new_key).ok()??;
        Some((new_key, found))
    }
}

#[derive(Default)]
pub(super) struct Repositories {
    pub(super) changes: Vec<OpaqueChange>,
    /// The keys of each `.git` folder that was removed, or made anew.
    pub(super) lost: Vec<String>,
}

impl Repositories {
    /// `now` holds the top folders of the repositories that there are now.
    pub(super) fn compare(
        snapshot: &Snapshot,
        root: &Path,
        now: &[String],
        renamed: &RenamedFolders,
    ) -> Self {
        let find = |key: &str| look_up(root, key).ok().flatten();
        let is_new = |git: &Found| git.born.is_some_and(|born| born > snapshot.began);
        let mut compared = Self::default();
        for folder in &snapshot.repositories {
            let git = key_in(folder, ".git");
            let is_made_anew = |found: &Found| found.stamp.is_folder() && is_new(found);
            if find(&git).is_some_and(|found| !is_made_anew(&found)) {
                continue;
            }
            if let Some(text) = snapshot.git_files.get(folder).cloned() {
                compared
                    .changes
                    .push(OpaqueChange::GitFileRemoved { folder: folder.clone(), text });
            } else if let Some((to, _)) = renamed.follow(&git, root).filter(|(_, it)| !is_new(it)) {
                compared.changes.push(OpaqueChange::Moved { from: git, to });
            } else {
                compared.lost.push(git);
            }
        }
        let earlier: BTreeSet<_> = snapshot.repositories.iter().collect();
        for folder in now.iter().filter(|folder| !earlier.contains(folder)) {
            if let Some(git) = find(&key_in(folder, ".git"))
                && (git.stamp.is_file() || is_new(&git))
            {
                let changed = git.stamp.changed;
                compared
                    .changes
                    .push(OpaqueChange::NewRepository { folder: folder.clone(), changed });
            }
        }
        compared
    }
}
