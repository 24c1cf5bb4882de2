//! Compares the workspace with a snapshot. Stamps say which paths may have changed, and only those
//! are read.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::authorship::OtherWriters;
use super::opaque::{OpaqueChange, RenamedFolders, Repositories};
use crate::files::MIB;
use crate::git::{WorkTree, path_of};
use crate::workspace::copies::{Wanted, digest_of};
use crate::workspace::off_thread::{drop_off_thread, off_thread};
use crate::workspace::scan::ignore_rules::RuleSource;
use crate::workspace::scan::ignored_files::CACHE_TAG;
use crate::workspace::scan::in_order::InOrder;
use crate::workspace::scan::{
    Found, KnownInodes, Scan, entries_below, folders_above, key_in, look_up,
};
use crate::workspace::snapshot::Snapshot;
use crate::workspace::snapshot::staged::IndexChange;
use crate::workspace::storage::Storage;
use crate::workspace::version::{CLOCK_TICK, Change, Content, Doubt, Listing, Nanos, Version};

/// What a run wrote is copied only for its diff, so not much time is spent on it.
const MAX_NEW_CONTENT: u64 = 128 * MIB;
/// A new folder that the run's own rules ignore is listed by one name if it has more paths.
const MAX_HIDDEN_PATHS: usize = 100;

pub(super) struct Comparer<'a> {
    pub(super) storage: &'a Storage,
    pub(super) snapshot: &'a Snapshot,
    pub(super) rules: RuleSource,
    /// The ctime of each path as a check left it.
    pub(super) made_by_checks: &'a BTreeMap<String, Nanos>,
    pub(super) others: &'a OtherWriters,
    /// Once this is cancelled, no more content is read.
    pub(super) hurry: &'a CancellationToken,
}

#[derive(Default)]
pub(super) struct Comparison {
    pub(super) changes: BTreeMap<String, Change>,
    pub(super) index_changes: Vec<IndexChange>,
    /// Ignored paths that were changed or removed, and have no copy.
    pub(super) lost_ignored: BTreeSet<String>,
    /// Ignored files that are new, outside ignored folders. They are no part of `changes`.
    pub(super) new_ignored: Vec<String>,
    /// Folders that the run left so that they cannot be listed.
    pub(super) unreadable: Vec<String>,
    pub(super) opaque_changes: Vec<OpaqueChange>,
    pub(super) lost_repositories: Vec<String>,
}

/// Lists the workspace as the snapshot of these folders would have seen it.
pub(super) async fn scan_again(
    storage: &Storage,
    known_folders: Arc<KnownInodes>,
    rules: RuleSource,
) -> io::Result<Scan> {
    let mut scanner = storage.scanner(rules);
    scanner.known_folders = Some(known_folders);
    scanner.scan().await
}

pub(super) fn known_folders(snapshot: &Snapshot) -> Arc<KnownInodes> {
    Arc::new(known_inodes(snapshot, |version| version.stamp.is_folder()))
}

fn known_inodes(snapshot: &Snapshot, counts: impl Fn(&Version) -> bool) -> KnownInodes {
    let paths = snapshot.paths.iter().filter(|(_, version)| counts(version));
    let keys = paths.map(|(key, version)| (version.stamp.inode, key.clone())).collect();
    KnownInodes { since: snapshot.began - CLOCK_TICK, keys }
}

impl Comparer<'_> {
    pub(super) async fn compare(&self) -> io::Result<Comparison> {
        let Self { storage, snapshot, .. } = self;
        let mut comparison = Comparison::default();
        let known_folders = known_folders(snapshot);
        let Scan { found, ignored, unreadable, repositories, .. } =
            scan_again(storage, Arc::clone(&known_folders), self.rules.clone()).await?;
        let mut now = BTreeMap::from_iter(found);
        for work in &snapshot.staged {
            let doubt_at = |time| self.others.doubt_at(time);
            let compared = work.compare(&storage.root, &storage.env, doubt_at);
            let Some(compared) = self.hurry.run_until_cancelled(compared).await else { break };
            comparison.index_changes.extend(compared.changes);
            for change in compared.state_changes {
                let (folder, git_dir) = (work.folder.clone(), work.git_dir.clone());
                comparison.opaque_changes.push(OpaqueChange::GitState { folder, git_dir, change });
            }
            self.add_forced(compared.added, &mut now);
        }
        let renamed = RenamedFolders::among(&now, &known_folders);
        let still_ignored = self.add_renamed_ignored(&renamed, &mut now);

        let mut changes = self.of_known_paths(&mut now);
        changes.extend(self.of_new_paths(&now));
        self.doubt_what_was_moved_in(&mut changes, &now);
        for (key, change) in &mut changes {
            if still_ignored.contains(key) {
                change.listing = Listing::Ignored;
            }
            change.doubt = change.doubt.or(self.others.doubt_about(key, &snapshot.paths, &now));
        }
        drop_off_thread(now);
        // Without the rest, each of these paths is taken for changed and has no copy.
        let details = async {
            self.drop_unchanged(&mut changes).await;
            let before = changes.values_mut().flat_map(|change| &mut change.before).collect();
            let _ = storage.borrowed.copy_all(before, &storage.copies).await;
            let _ = self.fold_hidden_folders(&mut changes).await;
        };
        self.hurry.run_until_cancelled(details).await;
        let _ = self.copy_new_content(&mut changes).await;

        changes.retain(|key, change| {
            let is_lost = is_lost_ignored_file(change);
            if is_lost {
                comparison.lost_ignored.insert(key.clone());
            }
            !is_lost && !change.changes_nothing()
        });
        comparison.changes = changes;
        comparison.lost_ignored.extend(self.removed_unwatched());
        comparison.new_ignored = ignored;
        comparison.new_ignored.retain(|key| {
            !key.ends_with('/')
                && !snapshot.paths.contains_key(key)
                && !snapshot.unwatched.contains(key)
        });
        comparison.unreadable = unreadable;
        comparison.unreadable.retain(|folder| !snapshot.unreadable.contains(folder));
        self.add_opaque_changes(&mut comparison, &renamed, &repositories);
        Ok(comparison)
    }

    /// Adds to `now` the ignored paths with a copy that went along with a folder. Returns their keys.
    fn add_renamed_ignored(
        &self,
        renamed: &RenamedFolders,
        now: &mut BTreeMap<String, Found>,
    ) -> BTreeSet<String> {
        let mut added = BTreeSet::new();
        for key in &self.snapshot.ignored {
            if self.snapshot.paths.get(key).is_some_and(Version::can_be_restored)
                && let Some((new_key, found)) = renamed.follow(key, &self.storage.root)
                && now.insert(new_key.clone(), found).is_none()
            {
                added.insert(new_key);
            }
        }
        added
    }

    fn add_opaque_changes(
        &self,
        comparison: &mut Comparison,
        renamed: &RenamedFolders,
        repositories: &[String],
    ) {
        let root = &self.storage.root;
        let Comparison { changes, lost_ignored, opaque_changes, .. } = comparison;
        lost_ignored.retain(|key| {
            let from = key.trim_end_matches('/').to_owned();
            let to = renamed.follow(&from, root).map(|(to, _)| to);
            let Some(to) = to.filter(|to| !changes.contains_key(to)) else { return true };
            opaque_changes.push(OpaqueChange::Moved { from, to });
            false
        });
        let compared = Repositories::compare(self.snapshot, root, repositories, renamed);
        for change in compared.changes {
            // A check or the user may have made it.
            if let OpaqueChange::NewRepository { folder, changed } = &change
                && (self.others.doubt_at(*changed).is_some()
                    || self.made_by_checks.contains_key(folder))
            {
                continue;
            }
            opaque_changes.push(change);
        }
        comparison.lost_repositories = compared.lost;
    }

    fn path(&self, key: &str) -> PathBuf {
        self.storage.root.join(path_of(key))
    }

    /// Adds the ignored files that the run wrote and then put into the index.
    fn add_forced(&self, in_index: Vec<String>, now: &mut BTreeMap<String, Found>) {
        for key in in_index {
            if !now.contains_key(&key)
                && let Ok(Some(found)) = look_up(&self.storage.root, &key)
                && found.stamp.changed >= self.snapshot.began - CLOCK_TICK
            {
                now.insert(key, found);
            }
        }
    }

    /// The paths of the snapshot whose stamps do not vouch for them. Adds to `now` those that the
    /// scan passed over.
    fn of_known_paths(&self, now: &mut BTreeMap<String, Found>) -> BTreeMap<String, Change> {
        let mut changes = BTreeMap::new();
        let mut scanned = InOrder::of(now);
        let mut passed_over = Vec::new();
        for (key, before) in &self.snapshot.paths {
            let mut doubt = None;
            let mut found = scanned.get(key).copied();
            if found.is_none() {
                match look_up(&self.storage.root, key) {
                    Ok(beside) => found = beside,
                    Err(_) => doubt = Some(Doubt::Unreadable),
                }
                passed_over.extend(found.map(|found| (key.clone(), found)));
            }
            if found.is_some_and(|found| self.is_untouched(before, &found)) {
                continue;
            }
            let is_ignored = self.snapshot.ignored.contains(key);
            let change = Change {
                before: Some(before.clone()),
                after: found.map(|found| Version::of(found.stamp)),
                doubt,
                listing: if is_ignored { Listing::Ignored } else { Listing::ByName },
            };
            changes.insert(key.clone(), change);
        }
        now.extend(passed_over);
        changes
    }

    fn is_untouched(&self, before: &Version, found: &Found) -> bool {
        if before.stamp.is_folder() {
            return before.stamp.mode == found.stamp.mode;
        }
        let can_be_read_again = before.content != Content::Unknown;
        before.stamp == found.stamp
            && !(can_be_read_again && before.stamp.is_too_fresh_at(self.snapshot.began))
    }

    fn of_new_paths(&self, now: &BTreeMap<String, Found>) -> BTreeMap<String, Change> {
        let mut changes = BTreeMap::new();
        let mut known = InOrder::of(&self.snapshot.paths);
        for (key, found) in now {
            if known.get(key).is_none()
                && self.made_by_checks.get(key) != Some(&found.stamp.changed)
                && !self.was_unwatched(key)
            {
                let after = Some(Version::of(found.stamp));
                let change = Change { before: None, after, doubt: None, listing: Listing::ByName };
                changes.insert(key.clone(), change);
            }
        }
        changes
    }

    fn doubt_what_was_moved_in(
        &self,
        changes: &mut BTreeMap<String, Change>,
        now: &BTreeMap<String, Found>,
    ) {
        let restorable = LazyCell::new(|| known_inodes(self.snapshot, Version::can_be_restored));
        for (key, change) in changes {
            let earlier_inode = change.before.as_ref().map(|before| before.stamp.inode);
            if let Some(found) = now.get(key)
                && earlier_inode != Some(found.stamp.inode)
                && restorable.was_moved_in(found)
            {
                change.doubt = Some(Doubt::MovedIn);
                // The scan did not enter it.
                if found.stamp.is_folder() && change.before.is_none() {
                    change.listing = Listing::Within(key.clone());
                }
            }
        }
    }

    /// Only a snapshot of the first format, which kept no rules, can come to see such a path.
    fn was_unwatched(&self, key: &str) -> bool {
        let is_unwatched = |key: &str| self.snapshot.unwatched.contains(key);
        matches!(self.rules, RuleSource::Live { .. })
            && (is_unwatched(key)
                || [key]
                    .into_iter()
                    .chain(folders_above(key))
                    .any(|folder| is_unwatched(&format!("{folder}/"))))
    }

    /// Drops the files that were only touched, as by `chown` or by a checkout and back.
    async fn drop_unchanged(&self, changes: &mut BTreeMap<String, Change>) {
        let mut copied = Vec::new();
        let mut committed = Vec::new();
        for (key, change) in changes.iter() {
            let (Some(before), Some(after)) = (&change.before, &change.after) else { continue };
            if (before.stamp.mode, before.stamp.size) != (after.stamp.mode, after.stamp.size) {
                continue;
            }
            match &before.content {
                Content::Copy(digest) => copied.push((key.clone(), after.stamp, digest.clone())),
                Content::Git(blob) if after.stamp.is_file() => {
                    committed.push((key.clone(), blob.clone()))
                }
                _ => {}
            }
        }
        let paths: Vec<_> = committed.iter().map(|(key, _)| self.path(key)).collect();
        let blobs = self.storage.borrowed.git().name_blobs(&paths).await.unwrap_or_default();
        for ((key, before), now) in committed.into_iter().zip(blobs) {
            if before == now {
                changes.remove(&key);
            }
        }
        if copied.is_empty() {
            return;
        }
        let root = self.storage.root.clone();
        let unchanged = off_thread(move |stop| {
            copied.retain(|(key, stamp, before)| {
                digest_of(&root.join(path_of(key)), stamp, stop).is_ok_and(|now| now == *before)
            });
            Ok(copied)
        });
        for (key, ..) in unchanged.await.unwrap_or_default() {
            changes.remove(&key);
        }
    }

    /// A run may install packages into a new folder, and add a rule that ignores it. Such a folder
    /// is still undone file by file, but it is named once and not copied.
    async fn fold_hidden_folders(&self, changes: &mut BTreeMap<String, Change>) -> io::Result<()> {
        let mut large = Vec::new();
        for (key, change) in changes.iter() {
            if change.before.is_none()
                && !change.is_of_a_file()
                && (changes.contains_key(&key_in(key, CACHE_TAG))
                    || entries_below(changes, key).nth(MAX_HIDDEN_PATHS).is_some())
            {
                large.push(key.clone());
            }
        }
        if large.is_empty() {
            return Ok(());
        }
        let settings = WorkTree::at(&self.storage.root, &self.storage.env).settings().await;
        let scan = self.storage.scanner(RuleSource::live(&settings)).scan().await?;
        let visible = BTreeMap::from_iter(scan.found);
        for folder in large {
            let is_hidden =
                entries_below(&visible, &folder).all(|(_, found)| found.stamp.is_folder());
            if !is_hidden || changes[&folder].listing != Listing::ByName {
                continue;
            }
            let inside: Vec<_> =
                entries_below(changes, &folder).map(|(key, _)| key.clone()).collect();
            for key in inside.iter().chain([&folder]) {
                if let Some(change) = changes.get_mut(key) {
                    change.listing = Listing::Within(folder.clone());
                }
            }
        }
        Ok(())
    }

    async fn copy_new_content(&self, changes: &mut BTreeMap<String, Change>) -> io::Result<()> {
        let mut wanted = Wanted::new();
        for (key, change) in changes.iter() {
            let is_shown = !matches!(change.listing, Listing::Within(_));
            if let Some(after) = &change.after
                && is_shown
                && !is_lost_ignored_file(change)
                && !after.stamp.is_folder()
            {
                wanted.push((key.clone(), after.clone()));
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let Storage { root, copies, .. } = self.storage.clone();
        let hurry = self.hurry.clone();
        let copied = off_thread(move |stop| {
            let is_over = || stop.is_cancelled() || hurry.is_cancelled();
            copies.copy_files(&root, &mut wanted, MAX_NEW_CONTENT, &is_over)?;
            Ok(wanted)
        });
        for (key, after) in copied.await? {
            if let Some(change) = changes.get_mut(&key) {
                change.after = Some(after);
            }
        }
        Ok(())
    }

    fn removed_unwatched(&self) -> Vec<String> {
        let is_removed = |key: &&String| self.path(key).symlink_metadata().is_err();
        self.snapshot.unwatched.iter().filter(is_removed).cloned().collect()
    }
}

fn is_lost_ignored_file(change: &Change) -> bool {
    let has_no_copy = |file: &Version| !file.stamp.is_folder() && file.content == Content::Unknown;
    change.listing == Listing::Ignored && change.before.as_ref().is_some_and(has_no_copy)
}
