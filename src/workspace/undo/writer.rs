//! The file operations of an undo. Each either happens whole or leaves the path as it was, and
//! whatever one replaces or removes is kept.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tempfile::TempPath;

use crate::files;
use crate::git::path_of;
use crate::workspace::copies::Copies;
use crate::workspace::scan::{folders_above, look_up};
use crate::workspace::version::Version;

const IN_THE_WAY: &str = "something else now stands at its path";

pub(super) struct Writer<'a> {
    pub(super) root: &'a Path,
    pub(super) copies: &'a Copies,
    /// Takes the files that are replaced or removed.
    pub(super) backup: PathBuf,
}

impl Writer<'_> {
    fn path(&self, key: &str) -> PathBuf {
        self.root.join(path_of(key))
    }

    /// Gives the file a second name in the backup, or a copy on another file system.
    fn back_up(&self, key: &str) -> io::Result<()> {
        let file = self.path(key);
        let kept = self.backup.join(path_of(key));
        files::create_private_dir(kept.parent().unwrap_or(&self.backup))?;
        if let Ok(target) = file.read_link() {
            return std::os::unix::fs::symlink(target, kept);
        }
        if std::fs::hard_link(&file, &kept).is_err()
            && let Err(error) = std::fs::copy(&file, &kept)
        {
            let _ = std::fs::remove_file(kept);
            return Err(io::Error::other(format!("it could not be backed up first: {error}")));
        }
        Ok(())
    }

    pub(super) fn remove_file(&self, key: &str) -> io::Result<()> {
        self.back_up(key)?;
        std::fs::remove_file(self.path(key))
    }

    pub(super) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.create_folders_above(to)?;
        if look_up(self.root, to)?.is_some() {
            return Err(io::Error::other(IN_THE_WAY));
        }
        std::fs::rename(self.path(from), self.path(to))
    }

    /// Moves a folder to the backup, with all that is in it.
    pub(super) fn remove_whole_folder(&self, key: &str) -> io::Result<()> {
        let kept = self.backup.join(path_of(key));
        files::create_private_dir(kept.parent().unwrap_or(&self.backup))?;
        std::fs::rename(self.path(key), kept).map_err(|error| {
            io::Error::other(format!("it cannot be moved to the run's folder: {error}"))
        })
    }

    /// Only if it is empty.
    pub(super) fn remove_folder(&self, key: &str) -> io::Result<()> {
        std::fs::remove_dir(self.path(key))
    }

    pub(super) fn set_permissions(&self, key: &str, permissions: u32) -> io::Result<()> {
        std::fs::set_permissions(self.path(key), Permissions::from_mode(permissions))
    }

    /// The folder is private until it is given its own permissions.
    pub(super) fn create_folder(&self, key: &str) -> io::Result<()> {
        self.create_folders_above(key)?;
        match std::fs::DirBuilder::new().mode(0o700).create(self.path(key)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(io::Error::other(IN_THE_WAY))
            }
            created => created,
        }?;
        keep_owner(&self.path(key), None);
        Ok(())
    }

    /// Nothing is written through a link.
    pub(super) fn create_folders_above(&self, key: &str) -> io::Result<()> {
        let folders: Vec<_> = folders_above(key).filter(|folder| !folder.is_empty()).collect();
        for folder in folders.into_iter().rev().map(|folder| self.path(folder)) {
            match folder.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) => return Err(io::Error::other(IN_THE_WAY)),
                Err(_) => std::fs::create_dir(folder)?,
            }
        }
        Ok(())
    }

    /// With `keeps_time`, a build does not take the file for a new one.
    pub(super) fn write(&self, key: &str, version: &Version, keeps_time: bool) -> io::Result<()> {
        let path = self.path(key);
        let digest = version.digest().ok_or(io::ErrorKind::NotFound)?;
        self.create_folders_above(key)?;
        let replaced = path.symlink_metadata().ok();
        if replaced.as_ref().is_some_and(|found| !found.is_file() && !found.is_symlink()) {
            return Err(io::Error::other(IN_THE_WAY));
        }

        // The name is fixed, so that the next undo clears away what a killed one left.
        let draft = TempPath::try_from_path(path.with_file_name(".reckon-undo"))?;
        let _ = std::fs::remove_file(&draft);
        if version.stamp.is_link() {
            let mut target = Vec::new();
            self.copies.write_to(digest, &mut target)?;
            std::os::unix::fs::symlink(OsStr::from_bytes(&target), &draft)?;
            keep_owner(&draft, replaced.as_ref());
        } else {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            self.copies.write_to(digest, &mut file)?;
            keep_owner(&draft, replaced.as_ref());
            file.set_permissions(Permissions::from_mode(version.stamp.permissions()))?;
            if keeps_time && let Ok(nanos) = u64::try_from(version.stamp.modified) {
                file.set_modified(UNIX_EPOCH + Duration::from_nanos(nanos))?;
            }
        }
        if replaced.is_some() {
            self.back_up(key)?;
        }
        Ok(draft.persist(path)?)
    }
}

/// Root, as in a container, must not take a user's files from them. A path gets the owner of what
/// it replaces, or else of its folder.
fn keep_owner(path: &Path, replaced: Option<&Metadata>) {
    let of_folder = || path.parent()?.metadata().ok();
    if rustix::process::geteuid().is_root()
        && let Some(owned) = replaced.cloned().or_else(of_folder)
    {
        let _ = std::os::unix::fs::lchown(path, Some(owned.uid()), Some(owned.gid()));
    }
}
