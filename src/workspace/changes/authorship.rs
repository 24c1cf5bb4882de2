//! Whether a change is known to be the run's own. Reads no file and no clock.

use std::collections::{BTreeMap, BTreeSet};

use crate::workspace::scan::{Found, folders_above};
use crate::workspace::version::{Doubt, Nanos, Version};

/// When others than the run may have been writing.
#[derive(Default)]
pub(super) struct OtherWriters {
    /// The run's last sign of life, if it stopped without comparing.
    pub(super) killed_at: Option<Nanos>,
    pub(super) other_run_since: Option<Nanos>,
    /// Files that this run's Write and Edit wrote, and no other run's did.
    pub(super) written_alone: BTreeSet<String>,
}

impl OtherWriters {
    pub(super) fn doubt_at(&self, time: Nanos) -> Option<Doubt> {
        if self.killed_at.is_some_and(|killed| time > killed) {
            Some(Doubt::AfterKill)
        } else if self.other_run_since.is_some_and(|since| time >= since) {
            Some(Doubt::OtherRun)
        } else {
            None
        }
    }

    pub(super) fn doubt_about(
        &self,
        key: &str,
        before: &BTreeMap<String, Version>,
        now: &BTreeMap<String, Found>,
    ) -> Option<Doubt> {
        let doubt = self.doubt_at(last_touched(key, before, now))?;
        let is_vouched_for = doubt == Doubt::OtherRun && self.written_alone.contains(key);
        if is_vouched_for { None } else { Some(doubt) }
    }
}

/// The latest time at which `key` can have become what it is `now`.
fn last_touched(
    key: &str,
    before: &BTreeMap<String, Version>,
    now: &BTreeMap<String, Found>,
) -> Nanos {
    // A removal shows only in the time of the nearest folder that is left.
    let nearest = [key].into_iter().chain(folders_above(key)).find_map(|key| now.get(key));
    let mut latest = nearest.map_or(Nanos::MAX, |found| found.stamp.changed);
    // To move a folder changes its own time, and not that of anything in it.
    for folder in folders_above(key).filter(|folder| !folder.is_empty()) {
        let Some(found) = now.get(folder) else { continue };
        if before.get(folder).is_none_or(|then| then.stamp.inode != found.stamp.inode) {
            latest = latest.max(found.stamp.changed);
        }
    }
    latest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::version::Stamp;

    #[test]
    fn a_path_was_last_touched_when_it_or_a_new_folder_above_it_was() {
        let stamp = |inode, changed| Stamp { inode, changed, ..Stamp::default() };
        let before = [("", 1), ("old", 2), ("swapped", 3)];
        let before = before.map(|(key, inode)| (key.to_owned(), Version::of(stamp(inode, 0))));
        let now = [
            ("", 1, 90),
            ("old", 2, 80),
            ("old/a", 4, 10),
            ("swapped", 5, 70),
            ("swapped/a", 6, 10),
            ("new", 7, 60),
            ("new/a", 8, 10),
            ("new/b", 9, 65),
        ];
        let now = now.map(|(key, inode, changed)| {
            (key.to_owned(), Found { stamp: stamp(inode, changed), born: None })
        });
        let (before, now) = (before.into(), now.into());
        for (key, expected) in [
            ("old/a", 10),
            ("swapped/a", 70),
            ("new/a", 60),
            ("new/b", 65),
            ("old/removed", 80),
            ("removed/deep/a", 90),
        ] {
            assert_eq!(last_touched(key, &before, &now), expected, "{key}");
        }
    }
}
