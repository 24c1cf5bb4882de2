//! Lets the runs that write to one workspace, or to one within another, know of each other.
//!
//! Each holds a locked file in `RECKON_HOME/writing/`, with the path of its workspace. One that
//! arrives leaves a note in its own folder and in that of each run that it finds, so that the fact
//! outlasts a kill.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::environment::Environment;
use crate::files;
use crate::journal::{Reader, RunFolder, Store};
use crate::workspace::version::{Nanos, Stamp};

/// A run counts as writing while this lives.
pub(super) struct Presence {
    path: PathBuf,
    _locked: File,
}

/// A run that was writing at the same time.
pub(super) struct OtherRun {
    pub(super) id: String,
    pub(super) since: Nanos,
}

impl Presence {
    pub(super) fn enter(run: &RunFolder, root: &Path, env: &Environment) -> io::Result<Self> {
        let home = files::resolve(&env.reckon_home().map_err(io::Error::other)?)?;
        let folder = home.join("writing");
        let store = Store::of(env).map_err(io::Error::other)?;
        files::create_private_dir(&folder)?;
        let path = folder.join(&run.id);
        // Locked before it has its name, so that nobody takes it for that of a dead run.
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(root.as_os_str().as_bytes())?;
        draft.as_file().lock()?;
        let presence = Self { _locked: draft.persist(&path)?, path };

        for entry in folder.read_dir()?.flatten() {
            let name = entry.file_name();
            let Some(name) = name.to_str().filter(|name| !name.starts_with('.')) else { continue };
            let Ok(file) = File::open(entry.path()) else { continue };
            match file.try_lock_shared() {
                Ok(()) => drop(std::fs::remove_file(entry.path())),
                Err(TryLockError::WouldBlock) => {
                    let other_root = files::read_bounded(&file, files::MIB)?;
                    let other_root = Path::new(OsStr::from_bytes(&other_root));
                    // No snapshot looks into reckon's own folder, where jobs have their checkouts.
                    let is_apart = root.starts_with(&home) != other_root.starts_with(&home);
                    let overlaps = root.starts_with(other_root) || other_root.starts_with(root);
                    if name != run.id && overlaps && !is_apart {
                        leave_note(run, name)?;
                        leave_note(&store.at(name), &run.id)?;
                    }
                }
                Err(TryLockError::Error(_)) => {}
            }
        }
        Ok(presence)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

fn notes_of(run: &RunFolder) -> PathBuf {
    run.baseline().join("other-runs")
}

/// The time of the note says since when.
fn leave_note(run: &RunFolder, other: &str) -> io::Result<()> {
    files::create_private_dir(&notes_of(run))?;
    File::options().append(true).create(true).open(notes_of(run).join(other)).map(drop)
}

pub(super) fn other_runs(run: &RunFolder) -> Vec<OtherRun> {
    let notes = notes_of(run).read_dir().into_iter().flatten().flatten();
    let read = |note: std::fs::DirEntry| {
        let since = Stamp::of(&note.metadata().ok()?).modified;
        Some(OtherRun { id: note.file_name().into_string().ok()?, since })
    };
    notes.filter_map(read).collect()
}

pub(super) fn forget_other_runs(run: &RunFolder) {
    let _ = std::fs::remove_dir_all(notes_of(run));
}

/// The keys of the files in the workspace that a run's Write and Edit wrote.
pub(super) fn written_by(run: &RunFolder, root: &Path) -> BTreeSet<String> {
    let mut written = BTreeSet::new();
    let Ok((_, records)) = Reader::open(run) else { return written };
    for record in records.map_while(Result::ok) {
        for file in record.files().filter(|file| file.written) {
            let key = files::below(root, Path::new(&file.path)).and_then(Path::to_str);
            written.extend(key.map(str::to_owned));
        }
    }
    written
}
