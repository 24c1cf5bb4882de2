//! The folder that holds what is too long for a result, and its limit. Knows no command.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::files::MIB;

pub(super) const MAX_FILE: u64 = 64 * MIB;
const MAX_FOLDER: u64 = 512 * MIB;

/// The files of background commands start with this. They may be open until the run ends.
pub(super) const LOG_PREFIX: &str = "background-";
const LOG_EMPTIED: &str = "[… cut: earlier output was removed, to make room for newer …]\n";

/// All clones count against one limit.
#[derive(Clone)]
pub(crate) struct SpillFolder {
    path: PathBuf,
    /// What the folder held when it was last listed, and what has been written since.
    size: Arc<Mutex<u64>>,
}

impl SpillFolder {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path, size: Arc::default() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn new_file(&self, prefix: &str) -> io::Result<NamedTempFile> {
        let mut size = self.size.lock();
        *size = self.make_room()?;
        tempfile::Builder::new().prefix(prefix).suffix(".txt").append(true).tempfile_in(&self.path)
    }

    /// Adds to a file from `new_file`. Several may grow at once, so each write finds its own room.
    pub(super) fn append(&self, mut file: &File, bytes: &[u8]) -> io::Result<()> {
        let mut size = self.size.lock();
        if *size + bytes.len() as u64 > MAX_FOLDER {
            *size = self.make_room()?;
        }
        *size += bytes.len() as u64;
        file.write_all(bytes)
    }

    /// Removes the oldest output until there is room for a whole file. Returns the size of the rest.
    fn make_room(&self) -> io::Result<u64> {
        let mut files = Vec::new();
        for entry in self.path.read_dir()?.flatten() {
            if let Ok(metadata) = entry.metadata() {
                files.push((metadata.modified()?, metadata.len(), entry.file_name()));
            }
        }
        files.sort();
        let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
        for (_, size, name) in files {
            if total + MAX_FILE <= MAX_FOLDER {
                break;
            }
            let path = self.path.join(&name);
            if !name.as_encoded_bytes().starts_with(LOG_PREFIX.as_bytes()) {
                let _ = std::fs::remove_file(path);
                total -= size;
            } else if size > LOG_EMPTIED.len() as u64 {
                // Removing a file that is still open would free nothing.
                let _ = std::fs::write(path, LOG_EMPTIED);
                total -= size - LOG_EMPTIED.len() as u64;
            }
        }
        Ok(total)
    }
}
