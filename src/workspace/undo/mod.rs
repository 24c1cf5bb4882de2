//! Takes back what a run is known to have changed. Whatever someone else may have had a hand in is
//! left alone, with the reason.

mod restore;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use self::restore::Restorer;
use super::changes::Changes;
use super::copies::{Copies, digest_of};
use super::scan::{entries_below, key_in, look_up, shown};
use super::snapshot::staged::{IndexChange, restage};
use super::storage::Storage;
use super::version::{Change, Content, Listing, Version};
use crate::git::{WorkTree, path_of};

/// What a folder's owner needs in order to change what is in it.
const OWNER_ALL: u32 = 0o700;

#[derive(Default, Serialize)]
pub(crate) struct Undone {
    /// A folder ends in a slash, and is named only if nothing in it is.
    pub(crate) restored: Vec<String>,
    /// The paths whose entries in git's index are as they were again.
    pub(crate) restaged: Vec<String>,
    pub(crate) refused: Vec<Refused>,
    /// Where the files that were removed or replaced now are.
    pub(crate) removed_to: Option<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Refused {
    pub(crate) path: String,
    pub(crate) reason: String,
}

/// With `force`, files that others may have edited are taken back too.
pub(crate) async fn undo(changes: &mut Changes, force: bool) -> Undone {
    let Storage { root, copies, run, .. } = &changes.storage;
    let backup = run.baseline().join(format!("removed-{}", crate::event::now_ms()));
    let mut undo = Undo {
        restorer: Restorer { root, copies, backup: backup.clone() },
        force,
        results: BTreeMap::new(),
        folder_permissions: BTreeMap::new(),
    };
    let steps = undo.plan(&changes.state.changes);
    undo.perform(&steps);
    let left_in_place = undo.move_repositories_back(&mut changes.state.moved_repositories, &steps);
    let results = undo.results;

    let mut undone = report(&results, &changes.state.changes);
    undone.refused.extend(left_in_place);
    undone.removed_to = backup.exists().then_some(backup);
    changes.state.changes.retain(|key, _| results.get(key).is_some_and(Result::is_err));
    let left = undo_staging(&changes.storage, &changes.state.index_changes, force, &mut undone);
    changes.state.index_changes = left.await;
    // If this fails, the next undo finds each file as it should be, and does nothing.
    let _ = changes.save();
    undone
}

struct Undo<'a> {
    restorer: Restorer<'a>,
    force: bool,
    /// For each key that was not as it should be: nothing, or why it was left.
    results: BTreeMap<String, Result<(), String>>,
    /// To be set last, since they may forbid writing.
    folder_permissions: BTreeMap<String, u32>,
}

struct Step<'a> {
    key: &'a String,
    change: &'a Change,
    now: Option<Version>,
}

impl Undo<'_> {
    /// A folder comes before what is in it.
    fn plan<'c>(&mut self, changes: &'c BTreeMap<String, Change>) -> Vec<Step<'c>> {
        let mut steps = Vec::new();
        for (key, change) in changes {
            let now = match self.observe(key, change) {
                Ok(now) if Version::same(now.as_ref(), change.before.as_ref()) => continue,
                Ok(now) => now,
                Err(error) => {
                    self.results.insert(key.clone(), Err(error.to_string()));
                    continue;
                }
            };
            if let Some(reason) =
                reason_to_refuse(change, now.as_ref(), self.force, self.restorer.copies)
            {
                self.results.insert(key.clone(), Err(reason.to_owned()));
                continue;
            }
            if let Some(folder) = now.as_ref().map(|now| now.stamp).filter(|now| now.is_folder())
                && folder.permissions() & OWNER_ALL != OWNER_ALL
            {
                let _ = self.restorer.set_permissions(key, folder.permissions() | OWNER_ALL);
                self.folder_permissions.insert(key.clone(), folder.permissions());
            }
            steps.push(Step { key, change, now });
        }
        steps
    }

    /// The path as it is now. A file is read only if it could equal a side of `change`.
    fn observe(&self, key: &str, change: &Change) -> io::Result<Option<Version>> {
        let Some(found) = look_up(self.restorer.root, key)? else { return Ok(None) };
        let mut now = Version::of(found.stamp);
        let could_equal = |side: &Version| {
            side.digest().is_some()
                && (!side.stamp.is_whole() || side.stamp.size == found.stamp.size)
        };
        if !found.stamp.is_folder() && change.before.iter().chain(&change.after).any(could_equal) {
            let path = self.restorer.root.join(path_of(key));
            if let Ok(digest) = digest_of(&path, &found.stamp, &CancellationToken::new()) {
                now.content = Content::Copy(digest);
            }
        }
        Ok(Some(now))
    }

    fn perform(&mut self, steps: &[Step]) {
        // From the inside out, since a folder must be empty to go.
        for step in steps.iter().rev() {
            if let Err(error) = self.clear(step) {
                self.results.insert(step.key.clone(), Err(error.to_string()));
            }
        }
        for step in steps {
            if let Some(before) = &step.change.before
                && !self.results.contains_key(step.key)
            {
                let result = self.put_back(step, before).map_err(|error| error.to_string());
                self.results.insert(step.key.clone(), result);
            }
        }
        for (key, permissions) in self.folder_permissions.iter().rev() {
            if let Err(error) = self.restorer.set_permissions(key, *permissions) {
                self.results.insert(key.clone(), Err(error.to_string()));
            }
        }
    }

    /// A repository follows its files, if they all went back. `moves` keeps those that stay.
    fn move_repositories_back(
        &mut self,
        moves: &mut BTreeMap<String, String>,
        steps: &[Step],
    ) -> Vec<Refused> {
        let mut refused = Vec::new();
        let count = moves.len();
        moves.retain(|then, now| {
            let of_files = entries_below(&self.results, now).map(|(_, result)| result);
            let result = if of_files.chain(self.results.get(now)).any(Result::is_err) {
                Err(io::Error::other("some of its files stay there"))
            } else {
                self.restorer.move_repository(now, then)
            };
            let Err(why) = result else { return false };
            refused.push(Refused { path: shown(&key_in(now, ".git")), reason: why.to_string() });
            true
        });
        if moves.len() < count {
            // The folders that held them are empty only now.
            for step in steps.iter().rev().filter(|step| step.change.before.is_none()) {
                if !self.results.contains_key(step.key) {
                    let _ = self.clear(step);
                }
            }
        }
        refused
    }

    /// Removes what stands at the path, unless it can be replaced in one step.
    fn clear(&mut self, step: &Step) -> io::Result<()> {
        let Some(now) = &step.now else { return Ok(()) };
        let before = step.change.before.as_ref();
        if before.is_some_and(|before| before.stamp.is_folder() == now.stamp.is_folder()) {
            return Ok(());
        }
        if now.stamp.is_folder() {
            match self.restorer.remove_folder(step.key) {
                // What is still in it is ignored or the user's, or has a refusal of its own.
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => return Ok(()),
                removed => removed?,
            }
            self.folder_permissions.remove(step.key);
        } else {
            self.restorer.remove_file(step.key)?;
        }
        if before.is_none() {
            self.results.insert(step.key.clone(), Ok(()));
        }
        Ok(())
    }

    fn put_back(&mut self, step: &Step, before: &Version) -> io::Result<()> {
        if !before.stamp.is_folder() {
            return self.restorer.write(step.key, before, step.change.listing == Listing::Ignored);
        }
        if !step.now.as_ref().is_some_and(|now| now.stamp.is_folder()) {
            self.restorer.create_folder(step.key)?;
        }
        self.folder_permissions.insert(step.key.clone(), before.stamp.permissions());
        Ok(())
    }
}

/// Why a change is not taken back, when its path is as in `now`.
fn reason_to_refuse(
    change: &Change,
    now: Option<&Version>,
    force: bool,
    copies: &Copies,
) -> Option<&'static str> {
    let file = change.before.as_ref().filter(|before| !before.stamp.is_folder());
    if let Some(file) = file.filter(|file| copies.path_of(file).is_none()) {
        return Some(match file.content {
            Content::Copy(_) => "its copy was removed, to stay within snapshotBytes",
            Content::Git(_) => "it was committed, and could not be copied out of the repository",
            Content::Unknown => "no copy was kept, as it was too large or not readable",
        });
    }
    match change.doubt {
        _ if force => None,
        Some(doubt) => Some(doubt.reason()),
        None if Version::same(now, change.after.as_ref()) => None,
        None => Some("it was edited after the run"),
    }
}

fn report(
    results: &BTreeMap<String, Result<(), String>>,
    changes: &BTreeMap<String, Change>,
) -> Undone {
    let mut restored = BTreeSet::new();
    let mut undone = Undone::default();
    for (key, result) in results {
        let change = &changes[key];
        let mut path = shown(key);
        if !change.is_of_a_file() {
            if entries_below(results, key).any(|(_, inner)| inner.is_ok() == result.is_ok()) {
                continue;
            }
            path = if key.is_empty() { "./".to_owned() } else { path + "/" };
        }
        match (result, &change.listing) {
            (Err(reason), _) => undone.refused.push(Refused { path, reason: reason.clone() }),
            (Ok(()), Listing::Within(folder)) => drop(restored.insert(shown(folder) + "/")),
            (Ok(()), _) => drop(restored.insert(path)),
        }
    }
    undone.restored = restored.into_iter().collect();
    undone
}

/// Returns the changes that are left.
async fn undo_staging(
    storage: &Storage,
    changes: &[IndexChange],
    force: bool,
    undone: &mut Undone,
) -> Vec<IndexChange> {
    let mut left = Vec::new();
    let by_folder = changes.iter().into_group_map_by(|change| &change.folder);
    for (folder, changes) in BTreeMap::from_iter(by_folder) {
        let tree = WorkTree::at(&storage.root.join(path_of(folder)), &storage.env);
        for (change, result) in restage(&changes, &tree, &storage.copies, force).await {
            let path = shown(&change.key_in_workspace());
            let Err(why) = result else {
                undone.restaged.push(path);
                continue;
            };
            let mut reason = format!("it was not staged as before: {}", why.trim_end_matches('.'));
            if let Some(copy) =
                change.content.as_ref().and_then(|staged| storage.copies.path_of(staged))
            {
                reason += &format!(". What was staged is in {}", copy.display());
            }
            undone.refused.push(Refused { path, reason });
            left.push(change.clone());
        }
    }
    left
}
