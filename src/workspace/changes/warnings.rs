//! What a user is told about a snapshot, and about what a run did beyond its reach.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::compare::Comparison;
use super::opaque::OpaqueChange;
use super::presence::OtherRun;
use crate::text::{self, counted};
use crate::workspace::scan::{folders_above, key_in, shown};
use crate::workspace::snapshot::git_state::StateChange;
use crate::workspace::version::{Change, Listing};

fn listed(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let list = keys.into_iter().map(|key| shown(key.as_ref())).join(", ");
    if list.is_empty() { None } else { Some(text::abridge(&list, 500).into_owned()) }
}

pub(super) fn of_gaps(gaps: &[String]) -> Option<String> {
    let list = listed(gaps)?;
    Some(format!(
        "the snapshot has no copy of these, so undo cannot restore them: {list}. A file needs to \
         be readable and at most 64 MiB, with room for it on the disk and within snapshotBytes"
    ))
}

pub(super) fn of_eviction(runs: u64) -> Option<String> {
    let runs = if runs == 0 { None } else { Some(counted(runs, "earlier run")) }?;
    Some(format!("to stay within snapshotBytes, the snapshots of {runs} were removed"))
}

pub(super) fn of_other_runs(others: &[OtherRun]) -> Option<String> {
    let ids = listed(others.iter().map(|other| &other.id))?;
    Some(format!(
        "another run ({ids}) is writing to this workspace too. files_changed may include its \
         work, and undo spares the files that either may have changed"
    ))
}

/// `unseen` holds the ignored files that Write and Edit wrote, and that have no change.
pub(super) fn of_comparison(comparison: &Comparison, unseen: BTreeSet<String>) -> Vec<String> {
    let mut warnings = Vec::new();
    for change in &comparison.opaque_changes {
        if let OpaqueChange::GitState {
            folder, change: broken @ StateChange::BrokenIndex, ..
        } = change
        {
            warnings.push(format!("{}: {}", shown(&key_in(folder, ".git")), broken.advice()));
        }
    }
    if let Some(list) = listed(&comparison.lost_repositories) {
        warnings.push(format!("a git repository is gone, and undo restores no commits: {list}"));
    }
    if let Some(list) = listed(&comparison.unreadable) {
        warnings
            .push(format!("files_changed may lack what is in these unreadable folders: {list}"));
    }
    let is_ignored_file =
        |change: &Change| change.listing == Listing::Ignored && change.is_of_a_file();
    if let Some(list) = listed(keys_where(&comparison.changes, is_ignored_file)) {
        warnings.push(format!(
            "ignored files were changed or removed, which files_changed and the diff leave out \
             and undo restores: {list}"
        ));
    }
    let mut lost = unseen;
    lost.extend(comparison.lost_ignored.iter().cloned());
    let is_in_lost_folder = |key: &str| {
        folders_above(key.trim_end_matches('/')).any(|folder| lost.contains(&format!("{folder}/")))
    };
    if let Some(list) = listed(lost.iter().filter(|key| !is_in_lost_folder(key))) {
        warnings.push(format!(
            "ignored files were written or removed, which files_changed and undo do not cover: \
             {list}"
        ));
    }
    warnings
}

fn keys_where(changes: &BTreeMap<String, Change>, holds: impl Fn(&Change) -> bool) -> Vec<&String> {
    changes.iter().filter(|(_, change)| holds(change)).map(|(key, _)| key).collect()
}
