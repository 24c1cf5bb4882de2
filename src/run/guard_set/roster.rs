//! The runs whose guards are armed, so that each can find those that guard the same files.
//!
//! Each has a small file in `RECKON_HOME/guards/`, which it keeps locked. So a file that can be
//! locked is that of a run that was killed, or whose guards failed.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::files::{self, MIB};
use crate::journal::{RunFolder, Store};
use crate::workspace::file_backup::PathKey;

const VERSION: u32 = 1;
const POLL: Duration = Duration::from_millis(2);
/// How long a killed run's supervisor may need to end its commands.
const COMMANDS_END: Duration = Duration::from_secs(1);

/// What a run guards.
#[derive(Serialize, Deserialize)]
pub(super) struct Territory {
    version: u32,
    pub(super) workspace: PathKey,
    /// The files and folders outside the workspace.
    others: Vec<PathKey>,
}

impl Territory {
    pub(super) fn new(workspace: &Path, mut others: Vec<PathKey>) -> Self {
        others.retain(|path| !path.starts_with(workspace));
        Self { version: VERSION, workspace: workspace.into(), others }
    }

    fn roots(&self) -> impl Iterator<Item = &Path> {
        self.others.iter().chain([&self.workspace]).map(|root| &**root)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.roots().any(|own| other.roots().any(|it| own.starts_with(it) || it.starts_with(own)))
    }
}

/// A run's place on the roster. Dropping it leaves the entry for a later run to act on.
pub(super) struct Entry {
    path: PathBuf,
    lock: File,
}

impl Entry {
    pub(super) fn remove(self) {
        let _ = std::fs::remove_file(self.path);
    }
}

/// A run that guards some of the same files.
pub(super) struct Neighbour {
    pub(super) run: RunFolder,
    pub(super) territory: Territory,
    /// Its entry, which is ours now, if the run is over.
    pub(super) abandoned: Option<Entry>,
}

impl Neighbour {
    /// When a run that is over could last change a file.
    pub(super) async fn last_active(&self) -> SystemTime {
        let entry = self.abandoned.as_ref().map(|entry| entry.lock.metadata());
        let armed = entry.and_then(|found| found.ok()?.modified().ok());
        let ended = || self.run.end_marker().metadata().and_then(|it| it.modified()).ok();
        let deadline = Instant::now() + COMMANDS_END;
        while ended() < armed && Instant::now() < deadline {
            sleep(POLL).await;
        }
        ended().into_iter().fold(self.run.last_written(), Ord::max)
    }
}

pub(super) struct Roster {
    folder: PathBuf,
    runs: Store,
}

impl Roster {
    pub(super) fn new(reckon_home: &Path, runs: Store) -> Self {
        Self { folder: reckon_home.join("guards"), runs }
    }

    /// Keeps other runs from arming or restoring while the result lives. A run that is suspended
    /// must not hold up the rest, so after `patience` the caller goes on without.
    pub(super) async fn take_turn(&self, patience: Duration) -> Option<File> {
        let deadline = Instant::now() + patience;
        loop {
            match files::lock_folder(&self.folder) {
                Err(error)
                    if error.kind() == io::ErrorKind::WouldBlock && Instant::now() < deadline =>
                {
                    sleep(POLL).await;
                }
                lock => return lock.ok(),
            }
        }
    }

    pub(super) fn enter(&self, run: &RunFolder, territory: &Territory) -> io::Result<Entry> {
        files::create_private_dir(&self.folder)?;
        // Locked before it has its name, so that it never looks abandoned.
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&serde_json::to_vec(territory)?)?;
        draft.as_file().try_lock()?;
        let path = self.folder.join(&run.id);
        Ok(Entry { lock: draft.persist(&path)?, path })
    }

    /// Also removes the entries that no run will ever act on.
    pub(super) fn neighbours(&self, own: &Territory) -> Vec<Neighbour> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| self.neighbour_at(entry.path(), own)).collect()
    }

    fn neighbour_at(&self, path: PathBuf, own: &Territory) -> Option<Neighbour> {
        let id = path.file_name()?.to_str().filter(|id| !id.starts_with('.'))?;
        let run = self.runs.at(id);
        let file = files::open_regular(&path).ok()?;
        let bytes = files::read_bounded(&file, MIB).ok()?;
        let territory: Option<Territory> = serde_json::from_slice(&bytes).ok();
        let is_of_use = run.journal().exists()
            && territory.as_ref().is_some_and(|it| it.roots().any(Path::exists));
        let is_near =
            territory.as_ref().is_some_and(|it| it.version == VERSION && it.overlaps(own));
        if is_of_use && !is_near {
            return None;
        }
        let mut abandoned = None;
        if file.try_lock().is_ok() {
            // Its run may have removed it since it was opened.
            if file.metadata().ok()?.nlink() == 0 {
                return None;
            }
            abandoned = Some(Entry { path, lock: file });
        }
        if !is_of_use {
            abandoned?.remove();
            return None;
        }
        Some(Neighbour { run, territory: territory?, abandoned })
    }
}
