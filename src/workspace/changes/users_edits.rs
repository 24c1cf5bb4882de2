//! Takes what the user does between a run's parts out of the files that the run has changed too. So
//! a test that the user adds to such a file is one that the run must keep.

use std::collections::BTreeMap;
use std::io;

use similar::{MergeResolution, TextMerge};

use super::Changes;
use crate::files::{self, MIB};
use crate::workspace::scan::look_up;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::version::{Change, Content, Listing, Stamp, Version};

/// For a larger file, the run's work counts from the user's version.
const MAX_MERGED: u64 = 2 * MIB;

impl Changes {
    /// To be called with the `snapshot` that opens a part.
    pub(super) async fn set_users_edits_apart(&mut self, snapshot: &Snapshot) {
        let mut edited = BTreeMap::new();
        for (key, change) in self.state.own_changes() {
            let now = snapshot.paths.get(&key);
            let is_known = now.is_some() || matches!(look_up(&self.storage.root, &key), Ok(None));
            let mut sides = change.before.iter().chain(&change.after).chain(now);
            if is_known
                && change.listing == Listing::ByName
                && sides.all(|side| !side.stamp.is_folder())
                && !Version::same(change.after.as_ref(), now)
            {
                edited.insert(key, (change, now.cloned()));
            }
        }
        let borrowed = edited.values_mut().filter_map(|(_, now)| now.as_mut()).collect();
        // A version with no copy is passed over below.
        let _ = self.storage.borrowed.copy_all(borrowed, &self.storage.copies).await;
        for (key, (change, now)) in edited {
            let has_copy = now.as_ref().is_none_or(|now| now.digest().is_some());
            if has_copy && !Version::same(change.after.as_ref(), now.as_ref()) {
                // A file that was made or deleted has no lines to go back to.
                let before = self.without(&change, now.as_ref()).ok().or_else(|| now.clone());
                self.state.without_users_edits.insert(key, Change { before, after: now, ..change });
            }
        }
    }

    /// The user's version of a file, with the run's `change` taken out of it.
    fn without(&self, change: &Change, users: Option<&Version>) -> io::Result<Version> {
        let copies = &self.storage.copies;
        let read = |version: Option<&Version>| {
            let copy = version.and_then(|version| copies.path_of(version));
            files::read_regular(&copy.ok_or(io::ErrorKind::NotFound)?, MAX_MERGED)
        };
        let (left, start) = (read(change.after.as_ref())?, read(change.before.as_ref())?);
        let merged = take_out(&start, &left, &read(users)?);
        let size = merged.len() as u64;
        let mut room = copies.reserve_for([size].into_iter())?;
        let content = Content::Copy(copies.keep(&merged[..], &mut room, &|| false)?);
        let stamp = change.before.as_ref().map(|start| start.stamp).unwrap_or_default();
        Ok(Version { stamp: Stamp { size, ..stamp }, content })
    }
}

/// `users` without the step from `start` to `left`. Where both touch the same lines, those are the user's.
fn take_out(start: &[u8], left: &[u8], users: &[u8]) -> Vec<u8> {
    let merge = TextMerge::from_lines(left, users, start);
    let mut merged = Vec::new();
    for region in merge.regions() {
        if region.resolution() == MergeResolution::Theirs {
            merged
                .extend(region.theirs_range().filter_map(|line| merge.theirs_line(line)).flatten());
        } else {
            merged.extend(region.ours_range().filter_map(|line| merge.ours_line(line)).flatten());
        }
    }
    merged
}
