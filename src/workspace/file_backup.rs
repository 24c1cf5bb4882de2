//! Small files, links and the modes of folders, kept so that a guard can put them back.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::io;
use std::ops::{Bound, Deref};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::files::{self, MIB};
use crate::git::{key_of, path_of};
use crate::process::remove_tree;

pub(crate) const MAX_FILE: u64 = 4 * MIB;
/// Of the files that one guard copies.
const MAX_TOTAL: usize = 64 * MIB as usize;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FileBackup {
    File {
        mode: u32,
        base64: String,
    },
    Link(String),
    Folder {
        mode: u32,
    },
    /// Too large, or not readable.
    Uncopied {
        changed: Option<SystemTime>,
    },
    /// A pipe or the like. In a guard's first format, also a file that was too large.
    Other,
}

impl FileBackup {
    pub(crate) fn file(mode: u32, bytes: &[u8]) -> Self {
        Self::File { mode, base64: BASE64_STANDARD.encode(bytes) }
    }

    pub(crate) fn mode(&self) -> Option<u32> {
        let Self::File { mode, .. } = self else { return None };
        Some(*mode)
    }

    pub(crate) fn bytes(&self) -> Option<Vec<u8>> {
        let Self::File { base64, .. } = self else { return None };
        BASE64_STANDARD.decode(base64).ok()
    }
}

/// A path that JSON can hold, whatever its bytes. A folder sorts just before what it holds.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct PathKey(pub(crate) PathBuf);

impl From<String> for PathKey {
    fn from(key: String) -> Self {
        Self(path_of(&key))
    }
}

impl From<PathKey> for String {
    fn from(path: PathKey) -> Self {
        key_of(path.as_os_str().as_bytes())
    }
}

impl From<&Path> for PathKey {
    fn from(path: &Path) -> Self {
        Self(path.to_owned())
    }
}

impl Deref for PathKey {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Borrow<Path> for PathKey {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

/// Copies of files, by their absolute paths.
pub(crate) type Copies = BTreeMap<PathKey, FileBackup>;

/// What `map` has at `root` and below it.
pub(crate) fn within<'a, T>(
    map: &'a BTreeMap<PathKey, T>,
    root: &'a Path,
) -> impl Iterator<Item = (&'a PathKey, &'a T)> {
    let from_root = map.range::<Path, _>((Bound::Included(root), Bound::Unbounded));
    from_root.take_while(move |(path, _)| path.starts_with(root))
}

/// Replaces what `own` has at `root` and below it with what `theirs` has.
pub(crate) fn adopt<T: Clone>(
    own: &mut BTreeMap<PathKey, T>,
    theirs: &BTreeMap<PathKey, T>,
    root: &Path,
) {
    own.retain(|path, _| !path.starts_with(root));
    own.extend(within(theirs, root).map(|(path, value)| (path.clone(), value.clone())));
}

/// Collects copies. Past its limit it only notes when each file last changed.
#[derive(Default)]
pub(crate) struct Copier {
    pub(crate) copies: Copies,
    size: usize,
}

impl Copier {
    pub(crate) fn copy(&mut self, path: &Path) {
        let Some(mut copy) = backup_of(path) else { return };
        if let FileBackup::File { base64, .. } = &copy {
            if self.size + base64.len() > MAX_TOTAL {
                copy = FileBackup::Uncopied { changed: changed_at(path) };
            } else {
                self.size += base64.len();
            }
        }
        self.copies.insert(path.into(), copy);
    }
}

/// Never follows a link at `path`, and never waits for a pipe.
pub(crate) fn backup_of(path: &Path) -> Option<FileBackup> {
    let found = path.symlink_metadata().ok()?;
    let mode = found.mode() & 0o7777;
    if found.is_dir() {
        return Some(FileBackup::Folder { mode });
    }
    if found.is_symlink() {
        return Some(FileBackup::Link(PathKey(path.read_link().ok()?).into()));
    }
    if !found.is_file() {
        return Some(FileBackup::Other);
    }
    if found.len() <= MAX_FILE
        && let Ok(bytes) = files::read_regular(path, MAX_FILE)
    {
        return Some(FileBackup::file(mode, &bytes));
    }
    Some(FileBackup::Uncopied { changed: changed_at(path) })
}

/// Replaces whatever is at `path`: with a file in one step, with a link, or else with nothing.
pub(crate) fn put(path: &Path, entry: Option<&FileBackup>) -> io::Result<()> {
    let is_file = matches!(entry, Some(FileBackup::File { .. }));
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            remove_tree(path);
            if path.exists() {
                std::fs::remove_dir_all(path)?;
            }
        }
        Ok(_) if !is_file => match std::fs::remove_file(path) {
            // The guard of another run may have been quicker.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed?,
        },
        _ => {}
    }
    let folder = path.parent().unwrap_or(path);
    match entry {
        Some(FileBackup::File { mode, base64 }) => {
            let bytes = BASE64_STANDARD.decode(base64).map_err(io::Error::other)?;
            std::fs::create_dir_all(folder)?;
            files::replace(path, &bytes, 0o600)?;
            std::fs::set_permissions(path, PermissionsExt::from_mode(*mode))
        }
        Some(FileBackup::Link(target)) => {
            std::fs::create_dir_all(folder)?;
            std::os::unix::fs::symlink(path_of(target), path)
        }
        _ => Ok(()),
    }
}

/// `files::changed_at` of what is at `path`. A link is not followed.
pub(crate) fn changed_at(path: &Path) -> Option<SystemTime> {
    files::changed_at(&path.symlink_metadata().ok()?)
}
