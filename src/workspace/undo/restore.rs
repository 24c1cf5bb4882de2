//! The file operations of an undo. Each either happens whole or leaves the path as it was, and
//! whatever one replaces or removes is kept.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::files;
use crate::git::path_of;
use crate::workspace::copies::Copies;
use crate::workspace::scan::{folders_above, key_in, look_up};
use crate::workspace::version::Version;

const IN_THE_WAY: &str = "something else now stands at its path";

pub(super) struct Restorer<'a> {
    pub(super) root: &'a Path,
    pub(super) copies: &'a Copies,
    /// Takes the files that are replaced or removed.
    pub(super) backup: PathBuf,
}

impl Restorer<'_> {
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

    /// Moves the `.git` of one folder into another that has none.
    pub(super) fn move_repository(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (key_in(from, ".git"), key_in(to, ".git"));
        if look_up(self.root, &from)?.is_none() {
            return Ok(());
        }
        self.create_folders_above(&to)?;
        if look_up(self.root, &to)?.is_some() {
            return Err(io::Error::other(IN_THE_WAY));
        }
        std::fs::rename(self.path(&from), self.path(&to))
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
        self.give_to_owner_of_folder(&self.path(key));
        Ok(())
    }

    /// Nothing is written through a link.
    fn create_folders_above(&self, key: &str) -> io::Result<()> {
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
        let replaces = match path.symlink_metadata() {
            Ok(found) if found.is_file() || found.is_symlink() => true,
            Ok(_) => return Err(io::Error::other(IN_THE_WAY)),
            Err(_) => false,
        };

        let folder = path.parent().unwrap_or(self.root);
        let draft = if version.stamp.is_link() {
            let mut target = Vec::new();
            self.copies.write_to(digest, &mut target)?;
            let link = |draft: &Path| std::os::unix::fs::symlink(OsStr::from_bytes(&target), draft);
            let draft = tempfile::Builder::new().make_in(folder, link)?.into_temp_path();
            self.give_to_owner_of_folder(&draft);
            draft
        } else {
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            self.copies.write_to(digest, draft.as_file_mut())?;
            self.give_to_owner_of_folder(draft.path());
            draft.as_file().set_permissions(Permissions::from_mode(version.stamp.permissions()))?;
            if keeps_time && let Ok(nanos) = u64::try_from(version.stamp.modified) {
                draft.as_file().set_modified(UNIX_EPOCH + Duration::from_nanos(nanos))?;
            }
            draft.into_temp_path()
        };
        if replaces {
            self.back_up(key)?;
        }
        Ok(draft.persist(path)?)
    }

    /// Root, as in a container, must not take a user's files from them.
    fn give_to_owner_of_folder(&self, path: &Path) {
        if rustix::process::geteuid().is_root()
            && let Ok(folder) = path.parent().unwrap_or(self.root).metadata()
        {
            let _ = std::os::unix::fs::lchown(path, Some(folder.uid()), Some(folder.gid()));
        }
    }
}
