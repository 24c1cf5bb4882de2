//! Takes back what a run is known to have changed. Whatever someone else may have had a hand in is
//! left alone, with the reason.

mod apply;
mod index;
mod opaque;
mod turn;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub(crate) use self::apply::{Applied, apply};
pub(crate) use self::turn::undo_turn;
use self::writer::Writer;
use super::changes::Changes;
use super::changes::opaque::OpaqueChange;
use super::copies::{Copies, digest_of};
use super::scan::{entries_below, folders_above, look_up, shown};
use super::snapshot::staged::IndexChange;
use super::storage::Storage;
use super::version::{Change, Content, Doubt, Listing, Version};
use crate::git::path_of;

/// What a folder's owner needs in order to change what is in it.
const OWNER_ALL: u32 = 0o700;
pub(crate) const EDITED: &str = "it was edited after the run";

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
    let state = &mut changes.state;
    let (opaque, of_index) = (&mut state.opaque_changes, &mut state.index_changes);
    let undone = take_back(&changes.storage, &mut state.changes, opaque, of_index, force).await;
    state.forget_what_is_undone();
    // If this fails, the next undo finds each file as it should be, and does nothing.
    let _ = changes.save();
    undone
}

/// The three lists keep what was refused.
async fn take_back(
    storage: &Storage,
    changes: &mut BTreeMap<String, Change>,
    opaque: &mut Vec<OpaqueChange>,
    of_index: &mut Vec<IndexChange>,
    force: bool,
) -> Undone {
    let Storage { root, copies, run, env, .. } = storage;
    let backup = run.baseline().join(format!("removed-{}", crate::event::now_ms()));
    let mut undo = Undo {
        writer: Writer { root, copies, backup: backup.clone() },
        force,
        results: BTreeMap::new(),
        folder_permissions: BTreeMap::new(),
    };
    let steps = undo.plan(changes);
    undo.perform(&steps);
    let left_in_place = undo.take_back_opaque(opaque, env).await;
    undo.finish_folders(&steps);
    let results = undo.results;

    let mut undone = report(&results, changes);
    undone.refused.extend(left_in_place);
    undone.removed_to = backup.exists().then_some(backup);
    changes.retain(|key, _| results.get(key).is_some_and(Result::is_err));
    *of_index = index::undo(storage, of_index, force, &mut undone).await;
    undone
}

struct Undo<'a> {
    writer: Writer<'a>,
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
                reason_to_refuse(change, now.as_ref(), self.force, self.writer.copies)
            {
                self.results.insert(key.clone(), Err(reason.to_owned()));
                continue;
            }
            for folder in folders_above(key).take(1).chain([key.as_str()]) {
                self.open_up(folder);
            }
            steps.push(Step { key, change, now });
        }
        steps
    }

    /// Lets its owner write in a folder, until `finish_folders`.
    fn open_up(&mut self, key: &str) {
        if let Ok(folder) = self.writer.root.join(path_of(key)).symlink_metadata()
            && folder.is_dir()
            && folder.mode() & OWNER_ALL != OWNER_ALL
            && look_up(self.writer.root, key).is_ok_and(|found| found.is_some())
            && self.writer.set_permissions(key, folder.mode() | OWNER_ALL).is_ok()
        {
            self.folder_permissions.insert(key.to_owned(), folder.mode());
        }
    }

    /// The path as it is now. A file is read only if it could equal a side of `change`.
    fn observe(&self, key: &str, change: &Change) -> io::Result<Option<Version>> {
        let Some(found) = look_up(self.writer.root, key)? else { return Ok(None) };
        let mut now = Version::of(found.stamp);
        let could_equal = |side: &Version| {
            side.digest().is_some()
                && (!side.stamp.is_whole() || side.stamp.size == found.stamp.size)
        };
        if !found.stamp.is_folder() && change.before.iter().chain(&change.after).any(could_equal) {
            let path = self.writer.root.join(path_of(key));
            if let Ok(digest) = digest_of(&path, &found.stamp, &CancellationToken::new()) {
                now.content = Content::Copy(digest);
            }
        }
        Ok(Some(now))
    }

    fn perform(&mut self, steps: &[Step]) {
        // From the inside out, since a folder must be empty to go.
        for step in steps.iter().rev() {
            self.clear(step);
        }
        for step in steps {
            if let Some(before) = &step.change.before
                && !self.results.contains_key(step.key)
            {
                let result = self.put_back(step, before).map_err(|error| error.to_string());
                self.results.insert(step.key.clone(), result);
            }
        }
    }

    /// Removes the new folders that were not empty until now, and sets the modes of the others.
    fn finish_folders(&mut self, steps: &[Step]) {
        for step in steps.iter().rev().filter(|step| step.change.before.is_none()) {
            if !self.results.contains_key(step.key) {
                self.clear(step);
            }
        }
        for (key, permissions) in self.folder_permissions.iter().rev() {
            if let Err(error) = self.writer.set_permissions(key, *permissions) {
                self.results.insert(key.clone(), Err(error.to_string()));
            }
        }
    }

    /// Removes what stands at the path, unless it can be replaced in one step.
    fn clear(&mut self, step: &Step) {
        let Some(now) = &step.now else { return };
        let Change { before, doubt, .. } = step.change;
        if before.as_ref().is_some_and(|it| it.stamp.is_folder() == now.stamp.is_folder()) {
            return;
        }
        let removed = if !now.stamp.is_folder() {
            self.writer.remove_file(step.key)
        } else if *doubt == Some(Doubt::MovedIn) {
            // What is in it has no changes of its own.
            self.writer.remove_whole_folder(step.key)
        } else {
            self.writer.remove_folder(step.key)
        };
        match removed {
            // What is still in it is ignored or the user's, or has a refusal of its own.
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            Err(error) => drop(self.results.insert(step.key.clone(), Err(error.to_string()))),
            Ok(()) => {
                self.folder_permissions.remove(step.key);
                if before.is_none() {
                    self.results.insert(step.key.clone(), Ok(()));
                }
            }
        }
    }

    fn put_back(&mut self, step: &Step, before: &Version) -> io::Result<()> {
        if !before.stamp.is_folder() {
            return self.writer.write(step.key, before, step.change.listing == Listing::Ignored);
        }
        if !step.now.as_ref().is_some_and(|now| now.stamp.is_folder()) {
            self.writer.create_folder(step.key)?;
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
        None => Some(EDITED),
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
