//! Reads the first format of `changes.json`. Its content lies in the run's bare repository, and it
//! kept no stamps, folders or ignore rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;

use super::state::{OpenPart, State};
use crate::git::BlobId;
use crate::workspace::scan::{Found, folders_above, look_up};
use crate::workspace::snapshot::Snapshot;
use crate::workspace::version::{Change, Content, Doubt, Listing, Stamp, Version, nanos};

const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;

#[derive(Deserialize)]
pub(super) struct OldState {
    changes: BTreeMap<String, OldChange>,
    open: Option<OldOpenPart>,
    /// Some part of the run wrote with no snapshot.
    pub(super) unknown: bool,
    #[serde(default)]
    left_by_checks: BTreeSet<String>,
}

#[derive(Deserialize)]
struct OldChange {
    before: Option<OldVersion>,
    after: Option<OldVersion>,
    shared: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldVersion {
    Copied { mode: String, object: BlobId, permissions: u32 },
    Noted { size: u64, modified: i64, modified_ns: i64 },
}

#[derive(Deserialize)]
struct OldOpenPart {
    before: BTreeMap<String, OldVersion>,
    ignored: BTreeSet<String>,
    #[serde(default)]
    made_by_checks: BTreeMap<String, Option<SystemTime>>,
    #[serde(default)]
    before_checks: Option<BTreeSet<String>>,
    abandoned: Option<SystemTime>,
}

impl From<OldVersion> for Version {
    fn from(old: OldVersion) -> Self {
        match old {
            OldVersion::Copied { mode, object, permissions } => {
                let kind = if mode == "120000" { LINK } else { FILE };
                let stamp = Stamp { mode: kind | permissions, ..Stamp::default() };
                Self { stamp, content: Content::Git(object) }
            }
            OldVersion::Noted { size, modified, modified_ns } => {
                let modified = Stamp::time(modified, modified_ns);
                Self::of(Stamp { mode: FILE, size, modified, ..Stamp::default() })
            }
        }
    }
}

impl OldState {
    /// The state, and the snapshot of a part that is still open.
    pub(super) fn upgrade(self) -> (State, Option<Snapshot>) {
        let mut state = State { left_by_checks: self.left_by_checks, ..State::default() };
        for (key, old) in self.changes {
            let change = Change {
                before: old.before.map(Version::from),
                after: old.after.map(Version::from),
                doubt: old.shared.then_some(Doubt::EditedBetween),
                listing: Listing::ByName,
            };
            state.changes.insert(key, change);
        }
        let Some(open) = self.open else { return (state, None) };
        let times = open.made_by_checks.into_iter();
        state.open = Some(OpenPart {
            made_by_checks: times.map(|(key, time)| (key, time.map_or(0, nanos))).collect(),
            before_checks: open.before_checks,
            killed_at: open.abandoned.map(nanos),
        });
        let paths = open.before.into_iter().map(|(key, old)| (key, old.into())).collect();
        (state, Some(Snapshot { paths, unwatched: open.ignored, ..Snapshot::default() }))
    }
}

/// Takes the folders that hold the snapshot's files to have been as they are now.
pub(super) fn add_folders(snapshot: &mut Snapshot, root: &Path) {
    for (key, found) in folders_that_hold(snapshot.paths.keys(), root) {
        snapshot.paths.insert(key, Version::of(found.stamp));
    }
}

/// Takes a folder to be the run's if it holds one of the run's new files, and is younger than the run.
pub(super) fn add_new_folders(state: &mut State, root: &Path, run_created_ms: u64) {
    let began = nanos(UNIX_EPOCH + Duration::from_millis(run_created_ms));
    let new_files = state.changes.iter().filter(|(_, change)| change.before.is_none());
    for (key, found) in folders_that_hold(new_files.map(|(key, _)| key), root) {
        if !key.is_empty() && found.born.is_some_and(|born| born >= began) {
            let after = Some(Version::of(found.stamp));
            let change = Change { before: None, after, doubt: None, listing: Listing::ByName };
            state.changes.entry(key).or_insert(change);
        }
    }
}

fn folders_that_hold<'a>(
    files: impl Iterator<Item = &'a String>,
    root: &Path,
) -> Vec<(String, Found)> {
    let keys: BTreeSet<_> = files.flat_map(|key| folders_above(key)).collect();
    let mut folders = Vec::new();
    for key in keys {
        if let Ok(Some(found)) = look_up(root, key)
            && found.stamp.is_folder()
        {
            folders.push((key.to_owned(), found));
        }
    }
    folders
}
