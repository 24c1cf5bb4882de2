//! The folder of all runs: finding, listing and removing them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Header, Journal, JournalError, Reader, Record};
use crate::environment::{Environment, NoHome};
use crate::event::Outcome;
use crate::files::MIB;

#[derive(Clone)]
pub(crate) struct Store(PathBuf);

/// Everything that is kept of one run.
#[derive(Clone, Debug)]
pub(crate) struct RunFolder {
    pub(crate) id: String,
    path: PathBuf,
}

pub(crate) enum Standing {
    Running,
    /// It stopped without an outcome: a crash, or SIGKILL.
    Interrupted,
    Ended(Box<Outcome>),
}

impl Store {
    pub(crate) fn of(env: &Environment) -> Result<Self, NoHome> {
        let runs = env.reckon_home()?.join("runs");
        Ok(Self(crate::files::resolve(&runs).unwrap_or(runs)))
    }

    /// The place for a new run. Nothing is created yet.
    pub(crate) fn allot(&self) -> RunFolder {
        self.at(&crate::id::random())
    }

    pub(crate) fn at(&self, id: &str) -> RunFolder {
        RunFolder { path: self.0.join(id), id: id.to_owned() }
    }

    /// Most recently written first.
    pub(crate) fn all(&self) -> Vec<RunFolder> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        let folders = entries.filter_map(|entry| {
            Some(RunFolder { id: entry.file_name().into_string().ok()?, path: entry.path() })
        });
        let mut runs: Vec<_> = folders.filter(|run| run.journal().exists()).collect();
        runs.sort_by_cached_key(|run| std::cmp::Reverse(run.last_written()));
        runs
    }

    pub(crate) fn find(&self, prefix: &str) -> Result<RunFolder, JournalError> {
        let mut runs = self.all();
        runs.retain(|run| !prefix.is_empty() && run.id.starts_with(&prefix.to_lowercase()));
        if runs.len() > 1 {
            let ids: Vec<_> = runs.iter().take(5).map(|run| run.id.as_str()).collect();
            return Err(JournalError::Ambiguous { prefix: prefix.to_owned(), ids: ids.join(", ") });
        }
        runs.pop().ok_or_else(|| JournalError::NotFound(prefix.to_owned()))
    }

    /// A run that cannot be read may be this workspace's, so it is never passed over.
    pub(crate) fn last_in(&self, workspace: &Path) -> Result<RunFolder, JournalError> {
        for run in self.all().into_iter().filter(RunFolder::is_a_run) {
            let header = match run.header() {
                Ok(header) => header,
                // It was pruned just now.
                Err(_) if !run.journal().exists() => continue,
                Err(why) => return Err(JournalError::LastUnknown { id: run.id, why: why.into() }),
            };
            let options = &header.options;
            if header.workspace == workspace && !options.checks_only && options.part_of.is_none() {
                return Ok(run);
            }
        }
        Err(JournalError::NoneHere(workspace.to_owned()))
    }
}

impl RunFolder {
    pub(crate) fn journal(&self) -> PathBuf {
        self.path.join("journal.jsonl")
    }

    /// Output that was too long for the model. The only part that the run itself may read.
    pub(crate) fn spill(&self) -> PathBuf {
        self.path.join("spill")
    }

    /// Copies of what the user attached.
    pub(crate) fn attachments(&self) -> PathBuf {
        self.spill().join("attachments")
    }

    /// The workspace as it was before the run.
    pub(crate) fn baseline(&self) -> PathBuf {
        self.path.join("baseline")
    }

    /// The work of the run's tries, if it has several.
    pub(crate) fn tries(&self) -> PathBuf {
        self.path.join("tries")
    }

    /// What the run changed in the workspace.
    pub(crate) fn changes(&self) -> PathBuf {
        self.baseline().join("changes.json")
    }

    /// Written when a part of the run may write with no snapshot.
    pub(crate) fn no_snapshot_marker(&self) -> PathBuf {
        self.path.join("no-snapshot")
    }

    /// Written when the last of the run's commands is gone.
    pub(crate) fn end_marker(&self) -> PathBuf {
        self.path.join("commands-ended")
    }

    /// False for a borrowed folder. A power cut can leave a run's journal empty too.
    pub(crate) fn is_a_run(&self) -> bool {
        self.journal().metadata().is_ok_and(|journal| journal.len() > 0) || self.changes().exists()
    }

    pub(crate) fn last_written(&self) -> SystemTime {
        self.journal()
            .metadata()
            .and_then(|metadata| metadata.modified())
            .unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub(crate) fn header(&self) -> Result<Header, JournalError> {
        Ok(Reader::open(self)?.0)
    }

    pub(crate) fn standing(&self) -> Standing {
        let Ok(mut file) = File::open(self.journal()) else { return Standing::Interrupted };
        if matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)) {
            return Standing::Running;
        }
        match last_line(&mut file).and_then(|line| serde_json::from_slice(&line).ok()) {
            Some(Record::Finished(outcome)) => Standing::Ended(Box::new(outcome)),
            _ => Standing::Interrupted,
        }
    }

    /// Makes the folder for tools that work outside any run, and removes it afterwards. After a
    /// crash it is left as a run with an empty journal, which is pruned like any other.
    pub(crate) fn borrow(&self) -> Result<Borrowed, JournalError> {
        Ok(Borrowed { _held: Journal::create_empty(self)?, path: self.path.clone() })
    }

    /// Refuses a run that is still going.
    pub(crate) fn remove(&self) -> Result<(), JournalError> {
        let _held = Journal::lock(self)?;
        std::fs::remove_dir_all(&self.path).map_err(|source| JournalError::io(&self.path, source))
    }
}

pub(crate) struct Borrowed {
    _held: Journal,
    path: PathBuf,
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.path);
    }
}

fn last_line(file: &mut File) -> Option<Vec<u8>> {
    let length = file.metadata().ok()?.len();
    [MIB / 16, MIB, 64 * MIB].into_iter().find_map(|window| {
        let mut end = Vec::new();
        file.seek(SeekFrom::Start(length.saturating_sub(window))).ok()?;
        file.read_to_end(&mut end).ok()?;
        let start = memchr::memrchr(b'\n', end.strip_suffix(b"\n")?)?;
        Some(end.split_off(start))
    })
}
