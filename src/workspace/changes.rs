//! What a run changed in the workspace, apart from what the user did before, between or after its
//! parts. Each part that writes opens with a snapshot, and closes by comparing with another.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::snapshot::{Manifest, Snapshots, Version};
use crate::environment::Environment;
use crate::files;
use crate::files::Stored;
use crate::git::path_of;
use crate::journal::RunFolder;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    /// `None` where the file did not exist.
    pub(crate) before: Option<Version>,
    pub(crate) after: Option<Version>,
    /// Someone else may have had a hand in it, so taking it back could lose their work.
    pub(crate) shared: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredChanges {
    changes: BTreeMap<String, Change>,
    open: Option<OpenPart>,
    /// Some part of the run wrote with no snapshot to compare with.
    unknown: bool,
    /// New files that checks made, and that the agent has not touched since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    left_by_checks: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct OpenPart {
    before: Manifest,
    /// Ignored when the part began. If that changes, these are still not the run's work.
    ignored: BTreeSet<String>,
    /// With the time of each one's last change by a check.
    #[serde(default)]
    made_by_checks: BTreeMap<String, Option<SystemTime>>,
    /// While checks run, the new files that were there before them.
    #[serde(default)]
    before_checks: Option<BTreeSet<String>>,
    /// When the run was last at work, if it stopped with this part still open.
    abandoned: Option<SystemTime>,
}

impl OpenPart {
    /// A file that a check made becomes the agent's work when the agent changes it.
    fn claim_touched(&mut self, workspace: &Path) {
        self.made_by_checks.retain(|key, time| changed_at(&workspace.join(path_of(key))) == *time);
    }
}

pub(crate) struct Changes {
    pub(crate) snapshots: Snapshots,
    stored: Stored,
    state: StoredChanges,
    pub(crate) last_active: SystemTime,
    pub(crate) folder: PathBuf,
}

impl Changes {
    /// To be called before this process writes to the run's journal.
    pub(crate) fn load(run: &RunFolder, workspace: &Path, env: &Environment) -> io::Result<Self> {
        let stored = Stored::at(run.baseline().join("changes.json"));
        let mut state: StoredChanges = stored.load()?.unwrap_or_default();
        let commands_ended = run.end_marker().metadata().and_then(|marker| marker.modified());
        let last_active = commands_ended.into_iter().fold(run.last_written(), Ord::max);
        if let Some(open) = state.open.as_mut().filter(|open| open.abandoned.is_none()) {
            open.abandoned = Some(last_active);
            stored.save(&state)?;
        }
        let folder = run.baseline();
        Ok(Self {
            snapshots: Snapshots::new(workspace, &folder, env),
            stored,
            state,
            last_active,
            folder,
        })
    }

    /// Takes out the changes that `is_undone` accepts.
    pub(crate) fn forget(&mut self, is_undone: impl Fn(&str) -> bool) -> io::Result<()> {
        self.state.changes.retain(|key, _| !is_undone(key));
        self.stored.save(&self.state)
    }

    /// Whether the run may have changed more than is recorded here.
    pub(crate) fn is_unknown(&self) -> bool {
        self.state.unknown
    }

    pub(crate) fn all(&self) -> &BTreeMap<String, Change> {
        &self.state.changes
    }

    /// Notes files that checks or set-up commands made before this run. They are not its work.
    pub(crate) fn mark_generated(&mut self, generated_files: BTreeSet<String>) {
        let untouched =
            generated_files.into_iter().filter(|key| !self.state.changes.contains_key(key));
        self.state.left_by_checks.extend(untouched);
    }

    pub(crate) fn includes(&self, key: &str) -> bool {
        self.all().contains_key(key)
    }

    pub(crate) fn left_by_checks(&self) -> &BTreeSet<String> {
        &self.state.left_by_checks
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.all().keys().map(|key| path_of(key).to_string_lossy().into_owned()).collect()
    }

    /// Closes the part that a crash left open, if there is one.
    pub(crate) async fn settle(&mut self) -> io::Result<()> {
        self.close(&BTreeSet::new()).await.map(drop)
    }

    /// Outside git there is no snapshot, and that is no error.
    pub(crate) async fn open(&mut self) -> io::Result<()> {
        let in_git = files::git_root(&self.snapshots.workspace).is_some();
        let taken = if in_git { self.take_snapshot().await } else { Ok(()) };
        self.state.unknown |= !in_git || taken.is_err();
        self.stored.save(&self.state).and(taken)
    }

    async fn take_snapshot(&mut self) -> io::Result<()> {
        self.settle().await?;
        self.snapshots.prepare().await?;
        let (mut listed, ignored) =
            tokio::try_join!(self.snapshots.list(), self.snapshots.ignored())?;
        let left = self.state.left_by_checks.iter().filter(|key| listed.remove(*key));
        let made_by_checks = left
            .map(|key| (key.clone(), changed_at(&self.snapshots.workspace.join(path_of(key)))))
            .collect();
        let before = self.snapshots.take(&listed).await?;
        self.state.open = Some(OpenPart {
            before,
            ignored,
            made_by_checks,
            before_checks: None,
            abandoned: None,
        });
        Ok(())
    }

    /// Notes which files are new so far. The note is stored, as a run may end during its checks.
    pub(crate) async fn before_checks(&mut self) {
        self.after_checks().await;
        let Some(open) = &mut self.state.open else { return };
        open.claim_touched(&self.snapshots.workspace);
        if let Ok(mut listed) = self.snapshots.list().await {
            listed.retain(|key| !open.before.contains_key(key));
            open.before_checks = Some(listed);
            let _ = self.stored.save(&self.state);
        }
    }

    /// While checks run, when each of the files that were there before them last changed.
    pub(crate) fn times(&self) -> Vec<Option<SystemTime>> {
        let keys = self.state.open.iter().flat_map(|open| {
            let new = open
                .before_checks
                .iter()
                .flatten()
                .filter(|key| !open.made_by_checks.contains_key(*key));
            open.before.keys().chain(new)
        });
        keys.map(|key| changed_at(&self.snapshots.workspace.join(path_of(key)))).collect()
    }

    /// What a check leaves behind, such as a cache, is not the agent's work.
    pub(crate) async fn after_checks(&mut self) {
        let Some(open) = self.state.open.as_mut().filter(|open| open.before_checks.is_some())
        else {
            return;
        };
        let now = self.snapshots.list().await.unwrap_or_default();
        let earlier = open.before_checks.take().unwrap_or_default();
        let made = now.difference(&earlier).filter(|key| !open.before.contains_key(*key));
        open.made_by_checks.extend(made.map(|key| (key.clone(), None)));
        for (key, time) in &mut open.made_by_checks {
            *time = changed_at(&self.snapshots.workspace.join(path_of(key)));
        }
        let _ = self.stored.save(&self.state);
    }

    /// `written` holds the paths that the file tools wrote. Returns the ignored paths that are
    /// known to have been written or removed.
    pub(crate) async fn close(&mut self, written: &BTreeSet<String>) -> io::Result<Vec<String>> {
        self.after_checks().await;
        let Some(open) = &mut self.state.open else { return Ok(Vec::new()) };
        open.claim_touched(&self.snapshots.workspace);
        self.snapshots.prepare().await?;
        let was_ignored = |key: &str| {
            open.ignored.contains(key)
                || key.match_indices('/').any(|(at, _)| open.ignored.contains(&key[..=at]))
        };
        // The agent may have broken the repository. What was there before can still be compared.
        let mut paths = self.snapshots.list().await.unwrap_or_else(|_| written.clone());
        paths.retain(|key| !was_ignored(key) && !open.made_by_checks.contains_key(key));
        paths.extend(open.before.keys().cloned());
        let after = self.snapshots.take(&paths).await?;

        for key in paths.iter().filter(|key| open.before.get(*key) != after.get(*key)) {
            let before = open.before.get(key).cloned();
            let after = after.get(key).cloned();
            let touched_later = open.abandoned.is_some_and(|then| {
                changed_at(&self.snapshots.workspace.join(path_of(key))) > Some(then)
            });
            let change = match self.state.changes.remove(key) {
                Some(earlier) => Change {
                    shared: earlier.shared || touched_later || earlier.after != before,
                    before: earlier.before,
                    after,
                },
                None => Change { before, after, shared: touched_later },
            };
            if change.before != change.after {
                self.state.changes.insert(key.clone(), change);
            }
        }
        let exists =
            |key: &&String| self.snapshots.workspace.join(path_of(key)).symlink_metadata().is_ok();
        let removed = open.ignored.iter().filter(|key| !exists(key));
        let unseen = written.difference(&paths).filter(exists).chain(removed).cloned().collect();
        self.state.left_by_checks.extend(open.made_by_checks.keys().cloned());
        self.state.left_by_checks.retain(|key| !self.state.changes.contains_key(key));
        self.state.open = None;
        self.stored.save(&self.state).map(|()| unseen)
    }

    /// The changes as a patch that `git apply` takes.
    pub(crate) async fn patch(&self) -> io::Result<Vec<u8>> {
        if self.all().is_empty() {
            return Ok(Vec::new());
        }
        self.snapshots.prepare().await?;
        let copied = |version: &Option<Version>| !matches!(version, Some(Version::Noted { .. }));
        let changes = || {
            self.all().iter().filter(|(_, change)| copied(&change.before) && copied(&change.after))
        };
        let tree = async |side: fn(&Change) -> &Option<Version>| {
            let versions =
                changes().filter_map(|(key, change)| Some((key, side(change).as_ref()?)));
            let (git, _index) = self.snapshots.staged(versions).await?;
            io::Result::Ok(git.line(&["write-tree"]).await?)
        };
        let before = tree(|change| &change.before).await?;
        let after = tree(|change| &change.after).await?;
        let args =
            ["diff-tree", "--patch", "--binary", "--no-ext-diff", "--no-textconv", &before, &after];
        Ok(self.snapshots.git.run(&args).await?)
    }
}

pub(crate) fn changed_at(path: &Path) -> Option<SystemTime> {
    let found = path.symlink_metadata().ok()?;
    Some(
        SystemTime::UNIX_EPOCH
            + Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?),
    )
}
