//! A small file or link, kept so that it can be put back.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::files;
use crate::git::{key_of, path_of};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FileBackup {
    File {
        mode: u32,
        base64: String,
    },
    Link(String),
    /// Too large, or no regular file.
    Other,
}

impl FileBackup {
    pub(crate) fn bytes(&self) -> Option<Vec<u8>> {
        let Self::File { base64, .. } = self else { return None };
        BASE64_STANDARD.decode(base64).ok()
    }
}

/// `None` for a folder, and for nothing.
pub(crate) fn backup_of(path: &Path) -> Option<FileBackup> {
    let found = path.symlink_metadata().ok().filter(|found| !found.is_dir())?;
    if let Ok(target) = path.read_link() {
        return Some(FileBackup::Link(key_of(target.as_os_str().as_bytes())));
    }
    let bytes = files::read_regular(path, 4 * files::MIB);
    Some(bytes.map_or(FileBackup::Other, |bytes| FileBackup::File {
        mode: found.permissions().mode() & 0o7777,
        base64: BASE64_STANDARD.encode(bytes),
    }))
}

pub(crate) fn put(path: &Path, entry: Option<&FileBackup>) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path)?,
        Ok(_) => std::fs::remove_file(path)?,
        Err(_) => std::fs::create_dir_all(path.parent().unwrap_or(path))?,
    }
    match entry {
        Some(FileBackup::File { mode, base64 }) => {
            std::fs::write(path, BASE64_STANDARD.decode(base64).map_err(io::Error::other)?)?;
            std::fs::set_permissions(path, PermissionsExt::from_mode(*mode))
        }
        Some(FileBackup::Link(target)) => std::os::unix::fs::symlink(path_of(target), path),
        Some(FileBackup::Other) | None => Ok(()),
    }
}

/// When a file's content, name or mode last changed. No program can set this time back.
pub(crate) fn changed_at(path: &Path) -> Option<SystemTime> {
    let found = path.symlink_metadata().ok()?;
    let age = Duration::new(found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(age)
}
