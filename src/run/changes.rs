//! What a run changed in the workspace, apart from what the user did before, between or after its
//! parts. Each part that writes opens with a snapshot, and closes by comparing with another.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::snapshot::{Manifest, Snapshots, Version, path_of};
use crate::environment::Environment;
use crate::files;
use crate::journal::RunFolder;

/// A versioned JSON file in a run's folder.
pub(super) struct Stored(PathBuf);

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

impl Stored {
    const VERSION: u32 = 1;

    pub(super) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(super) fn load<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        let bytes = match std::fs::read(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        if serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(&bytes)?.version
            > Self::VERSION
        {
            return Err(io::Error::other(format!(
                "{} was written by a later reckon; upgrade",
                self.0.display()
            )));
        }
        Ok(Some(serde_json::from_slice::<Versioned<T>>(&bytes)?.content))
    }

    pub(super) fn save(&self, content: &impl Serialize) -> io::Result<()> {
        files::write_private(
            &self.0,
            &serde_json::to_vec(&Versioned { version: Self::VERSION, content })?,
        )
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        std::fs::remove_file(&self.0)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Change {
    /// `None` where the file did not exist.
    pub(super) before: Option<Version>,
    pub(super) after: Option<Version>,
    /// Someone else may have had a hand in it, so taking it back could lose their work.
    pub(super) shared: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    changes: BTreeMap<String, Change>,
    open: Option<OpenPart>,
    /// Some part of the run wrote with no snapshot to compare with.
    unknown: bool,
}

#[derive(Serialize, Deserialize)]
struct OpenPart {
    before: Manifest,
    /// Ignored when the part began. If that changes, these are still not the run's work.
    ignored: BTreeSet<String>,
    /// With the time of each one's last change by a check.
    #[serde(skip)]
    made_by_checks: BTreeMap<String, Option<SystemTime>>,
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
    pub(super) snapshots: Snapshots,
    stored: Stored,
    state: State,
    pub(super) last_active: SystemTime,
    pub(super) folder: PathBuf,
}

impl Changes {
    /// To be called before this process writes to the run's journal.
    pub(crate) fn load(run: &RunFolder, workspace: &Path, env: &Environment) -> io::Result<Self> {
        let stored = Stored::at(run.baseline().join("changes.json"));
        let mut state: State = stored.load()?.unwrap_or_default();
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
    pub(super) fn forget(&mut self, is_undone: impl Fn(&str) -> bool) -> io::Result<()> {
        self.state.changes.retain(|key, _| !is_undone(key));
        self.stored.save(&self.state)
    }

    /// Whether the run may have changed more than is recorded here.
    pub(crate) fn is_unknown(&self) -> bool {
        self.state.unknown
    }

    pub(super) fn all(&self) -> &BTreeMap<String, Change> {
        &self.state.changes
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.all().keys().map(|key| path_of(key).to_string_lossy().into_owned()).collect()
    }

    /// Closes the part that a crash left open, if there is one.
    pub(crate) async fn settle(&mut self) -> io::Result<()> {
        self.close(&BTreeSet::new()).await.map(drop)
    }

    /// Outside git there is no snapshot, and that is no error.
    pub(super) async fn open(&mut self) -> io::Result<()> {
        let in_git = files::git_root(&self.snapshots.workspace).is_some();
        let taken = if in_git { self.take_snapshot().await } else { Ok(()) };
        self.state.unknown |= !in_git || taken.is_err();
        self.stored.save(&self.state).and(taken)
    }

    async fn take_snapshot(&mut self) -> io::Result<()> {
        self.settle().await?;
        self.snapshots.prepare().await?;
        let (listed, ignored) = tokio::try_join!(self.snapshots.list(), self.snapshots.ignored())?;
        let before = self.snapshots.take(&listed).await?;
        self.state.open =
            Some(OpenPart { before, ignored, made_by_checks: BTreeMap::new(), abandoned: None });
        Ok(())
    }

    /// The files that exist now, to be handed to [`Self::after_checks`].
    pub(super) async fn before_checks(&mut self) -> Option<BTreeSet<String>> {
        self.state.open.as_mut()?.claim_touched(&self.snapshots.workspace);
        self.snapshots.list().await.ok()
    }

    /// What a check leaves behind, such as a cache, is not the agent's work.
    pub(super) async fn after_checks(&mut self, earlier: &BTreeSet<String>) {
        if let (Some(open), Ok(now)) = (&mut self.state.open, self.snapshots.list().await) {
            open.made_by_checks.extend(now.difference(earlier).map(|key| (key.clone(), None)));
            for (key, time) in &mut open.made_by_checks {
                *time = changed_at(&self.snapshots.workspace.join(path_of(key)));
            }
        }
    }

    /// `written` holds the paths that the file tools wrote. Returns the ignored paths that are
    /// known to have been written or removed.
    pub(super) async fn close(&mut self, written: &BTreeSet<String>) -> io::Result<Vec<String>> {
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
            let (before, after) = (open.before.get(key).cloned(), after.get(key).cloned());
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
            git.line(&["write-tree"]).await
        };
        let (before, after) =
            (tree(|change| &change.before).await?, tree(|change| &change.after).await?);
        self.snapshots
            .git
            .run(&[
                "diff-tree",
                "--patch",
                "--binary",
                "--no-ext-diff",
                "--no-textconv",
                &before,
                &after,
            ])
            .await
    }
}

pub(super) fn changed_at(path: &Path) -> Option<SystemTime> {
    let found = path.symlink_metadata().ok()?;
    Some(
        SystemTime::UNIX_EPOCH
            + Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?),
    )
}
