//! The patches of tasks, as files. That of a first attempt is `ID.patch`, and all others are in the
//! folder `ID/ATTEMPT/`. A database from before those folders has any attempt's as `ID.patch`.

use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use super::database::Database;
use crate::jobs::{MAX_PATCH, PatchPiece};
use crate::{files, text};

pub(crate) struct Patches {
    /// `ID.patch`.
    first: PathBuf,
    /// `ID/`.
    folder: PathBuf,
}

impl Patches {
    pub(crate) fn of(database: &Database, task_id: &str) -> Self {
        Self::under(database.folder(), task_id)
    }

    /// For a caller that has only the connection.
    pub(super) fn beside(db: &Connection, task_id: &str) -> Self {
        Self::under(&Path::new(db.path().unwrap_or_default()).with_file_name(""), task_id)
    }

    fn under(server_folder: &Path, task_id: &str) -> Self {
        let patches = server_folder.join("patches");
        Self { first: patches.join(format!("{task_id}.patch")), folder: patches.join(task_id) }
    }

    /// The number of the last attempt that left any patch, or else 1.
    pub(super) fn last_attempt(&self) -> u32 {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).max().unwrap_or(1)
    }

    /// Whether the attempt left a patch other than its side patches.
    pub(super) fn has_own(&self, attempt: u32) -> bool {
        self.place_for(attempt, None).exists()
    }

    fn place_for(&self, attempt: u32, side: Option<&str>) -> PathBuf {
        let folder = self.folder.join(attempt.to_string());
        match side {
            // A worker chose the name.
            Some(name) => folder.join(format!("{}.patch", text::digest(name))),
            None if attempt == 1 => self.first.clone(),
            None => folder.join("changes.patch"),
        }
    }

    /// The file of a patch that the task is known to have.
    pub(crate) fn find(&self, attempt: u32, side: Option<&str>) -> PathBuf {
        let place = self.place_for(attempt, side);
        if side.is_none() && !place.exists() { self.first.clone() } else { place }
    }

    /// Says whether the patch is whole now.
    pub(crate) fn store(&self, attempt: u32, piece: &PatchPiece) -> io::Result<bool> {
        if piece.offset > MAX_PATCH {
            return Ok(false);
        }
        let path = match piece.offset {
            0 => self.place_for(attempt, piece.side.as_deref()),
            _ => self.find(attempt, piece.side.as_deref()),
        };
        files::create_private_dir(path.parent().unwrap_or(&self.folder))?;
        let mut options = std::fs::File::options();
        options.write(true).create(true).truncate(piece.offset == 0).mode(0o600);
        options.open(path)?.write_all_at(&piece.bytes, piece.offset)?;
        Ok(!piece.has_more)
    }

    pub(crate) fn remove(&self, attempt: u32, side: Option<&str>) {
        let _ = std::fs::remove_file(self.place_for(attempt, side));
    }

    /// Removes those of the task's oldest attempt.
    pub(crate) fn remove_oldest(&self, attempt: u32) {
        let _ = std::fs::remove_file(&self.first);
        let _ = std::fs::remove_dir_all(self.folder.join(attempt.to_string()));
    }

    pub(crate) fn remove_all(&self) {
        let _ = std::fs::remove_file(&self.first);
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}
