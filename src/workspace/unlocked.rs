//! Gets a guard into folders whose modes keep their own owner out, and closes them again.

use std::collections::BTreeMap;
use std::fs::DirEntry;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::Access;
use rustix::io::Errno;

use super::file_backup::changed_at;

pub(crate) const MAX_TREE: usize = 50_000;

/// A folder as it was before it was opened.
pub(super) struct Closed {
    pub(super) mode: u32,
    pub(super) changed: Option<SystemTime>,
}

/// Each folder gets its mode back when this is dropped.
#[derive(Default)]
pub(crate) struct Unlocked(BTreeMap<PathBuf, Closed>);

pub(crate) struct Tree {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) is_whole: bool,
}

impl Unlocked {
    /// Makes sure of `rights` in `folder`, as far as the user owns the way there.
    pub(crate) fn open(&mut self, folder: &Path, rights: Access) {
        if rustix::fs::access(folder, rights | Access::EXEC_OK) != Err(Errno::ACCESS) {
            return;
        }
        let above: Vec<_> = folder.ancestors().skip(1).collect();
        for step in above.into_iter().rev() {
            self.open_one(step, Access::EXEC_OK);
        }
        self.open_one(folder, rights | Access::EXEC_OK);
    }

    pub(crate) fn open_way_to(&mut self, path: &Path) {
        self.open(path.parent().unwrap_or(path), Access::EXEC_OK);
    }

    fn open_one(&mut self, folder: &Path, rights: Access) {
        if rustix::fs::access(folder, rights) != Err(Errno::ACCESS) {
            return;
        }
        let Ok(found) = folder.symlink_metadata() else { return };
        let closed = Closed { mode: found.mode() & 0o7777, changed: changed_at(folder) };
        if found.is_dir() && set_mode(folder, closed.mode | 0o700).is_ok() {
            self.0.entry(folder.to_owned()).or_insert(closed);
        }
    }

    pub(super) fn as_found(&self, folder: &Path) -> Option<&Closed> {
        self.0.get(folder)
    }

    /// Gives `folder` this mode for good.
    pub(super) fn set_mode(&mut self, folder: &Path, mode: u32) -> std::io::Result<()> {
        self.0.remove(folder);
        set_mode(folder, mode)
    }

    pub(crate) fn children(&mut self, folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
        self.open(folder, Access::READ_OK);
        folder.read_dir().into_iter().flatten().flatten()
    }

    /// `root`, and all below it that is `wanted`, with folders before their content. Follows no
    /// link.
    pub(crate) fn tree(&mut self, root: &Path, wanted: impl Fn(&Path) -> bool) -> Tree {
        self.open_way_to(root);
        let mut paths = vec![root.to_owned()];
        let mut folders = Vec::new();
        if is_folder(root) {
            folders.push(root.to_owned());
        }
        while let Some(folder) = folders.pop() {
            for entry in self.children(&folder).filter(|entry| wanted(&entry.path())) {
                if paths.len() == MAX_TREE {
                    return Tree { paths, is_whole: false };
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                }
                paths.push(entry.path());
            }
        }
        Tree { paths, is_whole: true }
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (folder, closed) in self.0.iter().rev() {
            if is_folder(folder) {
                let _ = set_mode(folder, closed.mode);
            }
        }
    }
}

/// A link to a folder is none.
pub(crate) fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn set_mode(folder: &Path, mode: u32) -> std::io::Result<()> {
    std::fs::set_permissions(folder, PermissionsExt::from_mode(mode))
}
