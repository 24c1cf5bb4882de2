//! Reads the first format of `changes.json`. Its content lies in the run's bare repository, and it
//! kept no stamps, folders or ignore rules.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::Deserialize;

use super::state::{OpenPart, State};
use crate::git::BlobId;
use crate::workspace::scan::folders_above;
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

/// Takes the folders that hold the snapshot's files to be as `stamp_of` finds them now.
pub(super) fn add_folders(snapshot: &mut Snapshot, stamp_of: impl Fn(&str) -> Option<Stamp>) {
    let mut folders = BTreeSet::from([String::new()]);
    for key in snapshot.paths.keys() {
        folders.extend(folders_above(key).map(str::to_owned));
    }
    for folder in folders {
        if let Some(stamp) = stamp_of(&folder).filter(Stamp::is_folder) {
            snapshot.paths.insert(folder, Version::of(stamp));
        }
    }
}
