//! The append-only record of a run: one JSON line for each thing, written before it is acted on.
//! Knows what a record holds, and not what it means.

mod inbox;
mod record;
mod store;

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub(crate) use inbox::Inbox;
pub use inbox::SteerError;
pub(crate) use record::{
    ClearedResult, Context, Header, Options, Purpose, Record, Remedy, StoredAttachment, VERSION,
};
pub(crate) use store::{RunFolder, Standing, Store};

use crate::files;

#[derive(Debug, thiserror::Error)]
pub(crate) enum JournalError {
    #[error(
        "cannot use {path}: {source}. Free some space or fix its permissions, or set RECKON_HOME \
         to another folder"
    )]
    Io { path: PathBuf, source: io::Error },
    #[error("run {0} is in use by another reckon process; wait for that one, or stop it")]
    Held(String),
    #[error("no run's id starts with `{0}`; `reckon runs list --all` shows them")]
    NotFound(String),
    #[error("`{prefix}` starts the ids of several runs ({ids}); give more of it")]
    Ambiguous { prefix: String, ids: String },
    #[error("there is no run in {0}; `reckon runs list --all` shows those of other folders")]
    NoneHere(PathBuf),
    #[error(
        "run {id} may be the last one here, and cannot be read: {why}. Name the run that you mean, \
         or remove that one with `reckon runs prune {id}`"
    )]
    LastUnknown { id: String, why: Box<JournalError> },
    #[error(
        "{path} has format {version}, and this reckon reads formats up to {VERSION}; upgrade reckon"
    )]
    TooNew { path: PathBuf, version: u32 },
    #[error(
        "{path}:{line}: the journal is damaged ({why}); cut the file before that line to resume \
         from there"
    )]
    Damaged { path: PathBuf, line: usize, why: serde_json::Error },
}

impl JournalError {
    fn io(path: &Path, source: io::Error) -> Self {
        Self::Io { path: path.to_owned(), source }
    }
}

/// A journal that this process alone may write.
pub(crate) struct Journal {
    file: File,
    path: PathBuf,
    /// Where the last whole line ends.
    length: u64,
    may_be_torn: bool,
}

impl Journal {
    fn create_empty(run: &RunFolder) -> Result<Self, JournalError> {
        let path = run.journal();
        let file = files::create_private_dir(&run.spill())
            .and_then(|()| OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path))
            .map_err(|source| JournalError::io(&path, source))?;
        Self::hold(run, file)
    }

    pub(crate) fn create(run: &RunFolder, header: &Header) -> Result<Self, JournalError> {
        let mut journal = Self::create_empty(run)?;
        if let Err(error) = journal.write(header) {
            drop(journal);
            let _ = run.remove();
            return Err(error);
        }
        Ok(journal)
    }

    /// Takes hold of a run, so that no other process can.
    pub(crate) fn lock(run: &RunFolder) -> Result<Self, JournalError> {
        let opened = OpenOptions::new().append(true).open(run.journal());
        Self::hold(run, opened.map_err(|source| JournalError::io(&run.journal(), source))?)
    }

    fn hold(run: &RunFolder, file: File) -> Result<Self, JournalError> {
        let path = run.journal();
        // A listing holds the lock for an instant, to see whether the run is going.
        let deadline = Instant::now() + Duration::from_millis(200);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, path, length: 0, may_be_torn: false }),
                Err(TryLockError::Error(source)) => return Err(JournalError::io(&path, source)),
                Err(_) if Instant::now() > deadline => {
                    return Err(JournalError::Held(run.id.clone()));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// The next record will follow all that `reader` has read, in place of a torn last line.
    /// Until then the file is untouched, so that its time still says when the run stopped.
    pub(crate) fn continue_after(&mut self, reader: &Reader) {
        self.length = reader.length;
        self.may_be_torn = true;
    }

    pub(crate) fn append(&mut self, record: &Record) -> Result<(), JournalError> {
        self.write(record)
    }

    fn write(&mut self, line: &impl Serialize) -> Result<(), JournalError> {
        let written = serde_json::to_vec(line).map_err(io::Error::from).and_then(|mut bytes| {
            bytes.push(b'\n');
            if std::mem::take(&mut self.may_be_torn) {
                self.file.set_len(self.length)?;
            }
            self.file.write_all(&bytes)?;
            self.length += bytes.len() as u64;
            Ok(())
        });
        written.map_err(|source| {
            // A full disk takes part of a line.
            let _ = self.file.set_len(self.length);
            JournalError::io(&self.path, source)
        })
    }
}

/// The records of a journal, one at a time. A last line with no end was never acted on, and is
/// passed over.
pub(crate) struct Reader {
    source: BufReader<File>,
    path: PathBuf,
    line: usize,
    length: u64,
}

impl Reader {
    pub(crate) fn open(run: &RunFolder) -> Result<(Header, Self), JournalError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = run.journal();
        let file = File::open(&path).map_err(|source| JournalError::io(&path, source))?;
        let mut reader = Self { source: BufReader::new(file), path, line: 0, length: 0 };
        let first = reader.whole_line()?.unwrap_or_default();
        let Versioned { version } = reader.parse(&first)?;
        if version > VERSION {
            return Err(JournalError::TooNew { path: reader.path, version });
        }
        Ok((reader.parse(&first)?, reader))
    }

    fn whole_line(&mut self) -> Result<Option<Vec<u8>>, JournalError> {
        let mut bytes = Vec::new();
        self.source
            .read_until(b'\n', &mut bytes)
            .map_err(|source| JournalError::io(&self.path, source))?;
        self.line += 1;
        let whole = Some(bytes).filter(|bytes| bytes.ends_with(b"\n"));
        self.length += whole.as_ref().map_or(0, Vec::len) as u64;
        Ok(whole)
    }

    fn parse<'a, T: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<T, JournalError> {
        serde_json::from_slice(bytes).map_err(|why| JournalError::Damaged {
            path: self.path.clone(),
            line: self.line,
            why,
        })
    }
}

impl Iterator for Reader {
    type Item = Result<Record, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.whole_line().transpose()?.and_then(|bytes| self.parse(&bytes)))
    }
}
