//! The workspace as it is before a run writes: a stamp for each path, and for each file a copy or
//! the commit's blob.

mod committed;
pub(super) mod git_state;
pub(crate) mod staged;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use self::committed::Index;
use self::staged::StagedWork;
use super::copies::Wanted;
use super::off_thread::{drop_off_thread, off_thread};
use super::scan::ignore_rules::{IgnoreRules, RuleSource};
use super::scan::ignored_files::IgnoredFiles;
use super::scan::in_order::InOrder;
use super::scan::{Scan, folders_above, key_in, look_up};
use super::storage::Storage;
use super::version::{Change, Content, Nanos, Version, nanos};
use crate::files::{self, MIB};
use crate::git::{FileSettings, WorkTree, key_of, path_of};

const MAX_IGNORED_FILE: u64 = MIB;
const MAX_ALL_IGNORED: u64 = 32 * MIB;
const MAX_REPOSITORIES: usize = 1000;
const REPOSITORIES_AT_ONCE: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) began: Nanos,
    /// Files, links and folders, by their keys.
    pub(crate) paths: BTreeMap<String, Version>,
    /// Those of `paths` that git ignores.
    pub(crate) ignored: BTreeSet<String>,
    /// Ignored paths of which only a removal is noticed. A folder ends in a slash.
    pub(crate) unwatched: BTreeSet<String>,
    pub(crate) unreadable: BTreeSet<String>,
    pub(crate) repositories: Vec<String>,
    /// The text of each `.git` that is a file, as in a submodule, by the key of its folder.
    pub(crate) git_files: BTreeMap<String, String>,
    pub(crate) staged: Vec<StagedWork>,
}

/// What the run's earlier parts left.
pub(crate) struct Earlier<'a> {
    pub(crate) rules: Option<Arc<IgnoreRules>>,
    pub(crate) changes: &'a BTreeMap<String, Change>,
    /// Files that checks made. They are left out.
    pub(crate) generated: &'a BTreeSet<String>,
}

pub(crate) struct Taken {
    pub(crate) snapshot: Snapshot,
    pub(crate) rules: IgnoreRules,
    /// The ctime of each generated file that is still there.
    pub(crate) generated: BTreeMap<String, Nanos>,
    /// The user's files and folders that could not be restored.
    pub(crate) gaps: Vec<String>,
}

pub(crate) async fn take(storage: &Storage, earlier: Earlier<'_>) -> io::Result<Taken> {
    let began = nanos(SystemTime::now());
    let list = async {
        let settings = WorkTree::at(&storage.root, &storage.env).settings().await;
        let rules = earlier.rules.map_or_else(|| RuleSource::live(&settings), RuleSource::Frozen);
        (storage.scanner(rules).scan().await, settings)
    };
    let ((scan, settings), top) = tokio::join!(list, Index::read(&storage.root, "", &storage.env));
    let Scan { found, ignored, unreadable, rules, repositories } = scan?;
    // Of a repository that git cannot read, every file is copied.
    let mut indexes = Vec::from_iter(top);
    indexes.extend(nested_indexes(storage, &repositories).await);

    let paths = found.into_iter().map(|(key, found)| (key, Version::of(found.stamp))).collect();
    let unreadable = unreadable.into_iter().collect();
    let mut snapshot = Snapshot { began, paths, unreadable, repositories, ..Snapshot::default() };
    snapshot.add_git_files(storage);
    snapshot.add_tracked(storage, &indexes);
    let mut generated = BTreeMap::new();
    for key in earlier.generated {
        generated.extend(snapshot.paths.remove(key).map(|left| (key.clone(), left.stamp.changed)));
    }
    snapshot.add_ignored(storage, ignored).await?;
    snapshot.borrow_committed(storage, indexes, &settings).await?;
    let gaps = snapshot.copy_the_rest(storage, earlier.changes).await?;
    Ok(Taken { snapshot, rules, generated, gaps })
}

async fn nested_indexes(storage: &Storage, repositories: &[String]) -> Vec<Index> {
    let mut reads = Vec::new();
    for folder in repositories.iter().filter(|folder| !folder.is_empty()).take(MAX_REPOSITORIES) {
        reads.push(Index::read(&storage.root, folder, &storage.env));
    }
    let read: Vec<_> = futures::stream::iter(reads).buffered(REPOSITORIES_AT_ONCE).collect().await;
    read.into_iter().flatten().collect()
}

impl Snapshot {
    fn add_git_files(&mut self, storage: &Storage) {
        for folder in &self.repositories {
            let path = storage.root.join(path_of(folder)).join(".git");
            if let Ok(text) = files::read_regular(&path, MAX_IGNORED_FILE) {
                self.git_files.insert(folder.clone(), key_of(&text));
            }
        }
    }

    /// No ignore rule hides a file that git tracks.
    fn add_tracked(&mut self, storage: &Storage, indexes: &[Index]) {
        for index in indexes {
            let mut scanned = InOrder::of(&self.paths);
            let keys = index.tracked.iter().map(|file| index.key_of(file));
            let missing: Vec<_> = keys.filter(|key| scanned.get(key).is_none()).collect();
            for key in missing {
                for key in [&*key].into_iter().chain(folders_above(&key)) {
                    if self.paths.contains_key(key) {
                        break;
                    }
                    let Ok(Some(found)) = look_up(&storage.root, key) else { break };
                    self.paths.insert(key.to_owned(), Version::of(found.stamp));
                }
            }
        }
    }

    async fn add_ignored(&mut self, storage: &Storage, ignored: Vec<String>) -> io::Result<()> {
        if ignored.is_empty() {
            return Ok(());
        }
        let root = storage.root.clone();
        let left_out = storage.own_folder();
        let pick = move |_: &_| Ok(IgnoredFiles::among(&ignored, &root, left_out.as_deref()));
        let IgnoredFiles { watched, mut unwatched } = off_thread(pick).await?;
        unwatched.retain(|key| !self.paths.contains_key(key));
        self.unwatched = unwatched;
        for (key, stamp) in watched {
            if !self.paths.contains_key(&key) {
                self.paths.insert(key.clone(), Version::of(stamp));
                self.ignored.insert(key);
            }
        }
        Ok(())
    }

    /// Also copies what is staged.
    async fn borrow_committed(
        &mut self,
        storage: &Storage,
        indexes: Vec<Index>,
        settings: &FileSettings,
    ) -> io::Result<()> {
        let mut lenders = Vec::new();
        let mut listed = Vec::new();
        for mut index in indexes {
            // What git cannot vouch for is copied.
            let _ = index.mark_committed(&storage.root, &mut self.paths, settings).await;
            if index.layout.uses_sha1 {
                lenders.push(index.layout.objects.clone());
            }
            listed.push(std::mem::take(&mut index.tracked));
            self.staged.push(StagedWork::of(index));
        }
        drop_off_thread(listed);
        storage.borrowed.borrow(&lenders, &self.paths)?;
        let mut staged = Vec::new();
        for work in &mut self.staged {
            staged.extend(work.contents.values_mut());
        }
        // What cannot be copied stays borrowed.
        let _ = storage.borrowed.copy_all(staged, &storage.copies).await;
        Ok(())
    }

    /// Returns the paths that are left without a copy, other than ignored ones.
    async fn copy_the_rest(
        &mut self,
        storage: &Storage,
        earlier: &BTreeMap<String, Change>,
    ) -> io::Result<Vec<String>> {
        let mut visible = Wanted::new();
        let mut ignored = Wanted::new();
        for (key, version) in &mut self.paths {
            if version.stamp.is_folder() || version.content != Content::Unknown {
                continue;
            }
            let left = earlier.get(key).and_then(|change| change.after.as_ref());
            let left = left.filter(|left| left.stamp == version.stamp);
            if let Some(left) = left.filter(|left| !left.stamp.is_too_fresh_at(self.began)) {
                version.content = left.content.clone();
            } else if !self.ignored.contains(key) {
                visible.push((key.clone(), version.clone()));
            } else if version.stamp.size <= MAX_IGNORED_FILE {
                ignored.push((key.clone(), version.clone()));
            }
        }

        let Storage { root, copies, .. } = storage.clone();
        let (visible, ignored) = off_thread(move |stop| {
            copies.copy_files(&root, &mut visible, u64::MAX, &|| stop.is_cancelled())?;
            copies.copy_files(&root, &mut ignored, MAX_ALL_IGNORED, &|| stop.is_cancelled())?;
            Ok((visible, ignored))
        })
        .await?;

        let uncopied = visible.iter().filter(|(_, version)| version.content == Content::Unknown);
        let mut gaps: BTreeSet<_> = uncopied.map(|(key, _)| key.clone()).collect();
        gaps.extend(self.unreadable.iter().map(|folder| format!("{folder}/")));
        for work in &self.staged {
            let uncopied = work.contents.iter().filter(|(_, staged)| staged.digest().is_none());
            gaps.extend(uncopied.map(|(key, _)| key_in(&work.folder, key) + " (as staged)"));
        }
        self.paths.extend(visible.into_iter().chain(ignored));
        Ok(gaps.into_iter().collect())
    }
}
