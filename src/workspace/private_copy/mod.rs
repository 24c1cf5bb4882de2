//! A whole copy of a workspace, with its ignored files, its file times and a repository of its own.
//! Builds and installed dependencies are as fresh in it as in the original. Knows no run.

mod relocate;
mod repository;

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use tokio_util::sync::CancellationToken;

pub(crate) use self::relocate::relocate;
use self::repository::{Outside, is_object_store};
use super::off_thread::{check_not_stopped, off_thread};
use crate::files::{self, MIB};

/// These name a build cache that goes by file times, and may lie outside the workspace. If copies
/// shared it, one's code would pass for another's.
pub(crate) const CACHE_VARIABLES: [&str; 3] =
    ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
/// A copy leaves this much of the disk free, or a tenth of what was free if that is less.
const RESERVE: u64 = 1024 * MIB;

/// Copies `from` to the new folder `to`. Returns the paths that could not be read.
pub(crate) async fn copy(from: &Path, to: &Path) -> io::Result<Vec<PathBuf>> {
    let root = from.to_owned();
    let to = to.to_owned();
    off_thread(move |stop| {
        let beside = to.parent().unwrap_or(&to);
        files::create_private_dir(beside)?;
        let reserve = files::disk_space(beside).map_or(0, |disk| RESERVE.min(disk.available / 10));
        let mut copier = Copier {
            root: &root,
            stop,
            reserve,
            pending: vec![Pair { from: root.clone(), to, links_files: false }],
            folders: Vec::new(),
            unreadable: Vec::new(),
        };
        copier.run()?;
        Ok(copier.unreadable)
    })
    .await
}

/// Gives a file the present time, so that no build cache passes for it.
pub(crate) fn freshen(path: &Path) {
    let now = Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
    let _ = set_time(path, now);
}

struct Pair {
    from: PathBuf,
    to: PathBuf,
    /// Nothing in it is ever rewritten, so a second name is as good as a copy.
    links_files: bool,
}

struct Copier<'a> {
    root: &'a Path,
    stop: &'a CancellationToken,
    reserve: u64,
    pending: Vec<Pair>,
    /// They get their modes and times last, as filling them would need the one and change the other.
    folders: Vec<(PathBuf, Metadata)>,
    unreadable: Vec<PathBuf>,
}

impl Copier<'_> {
    fn run(&mut self) -> io::Result<()> {
        while let Some(pair) = self.pending.pop() {
            check_not_stopped(self.stop)?;
            match self.copy_one(&pair) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.unreadable.push(pair.from);
                }
                Err(error) => {
                    let message = format!("{}: {error}", pair.from.display());
                    return Err(io::Error::new(error.kind(), message));
                }
            }
        }
        for (folder, original) in self.folders.iter().rev() {
            keep_time(folder, original)?;
            std::fs::set_permissions(folder, original.permissions())?;
        }
        Ok(())
    }

    /// Passes over pipes, sockets and devices.
    fn copy_one(&mut self, pair: &Pair) -> io::Result<()> {
        let Pair { from, to, links_files } = pair;
        let found = from.symlink_metadata()?;
        if found.is_dir() {
            let entries = entries_of(pair)?;
            std::fs::create_dir(to)?;
            self.folders.push((to.clone(), found));
            self.pending.extend(entries);
            return Ok(());
        }
        if found.is_symlink() {
            std::os::unix::fs::symlink(from.read_link()?, to)?;
            return keep_time(to, &found);
        }
        if !found.is_file() || (*links_files && std::fs::hard_link(from, to).is_ok()) {
            return Ok(());
        }
        if let Some(repository) = Outside::named_by(from, self.root) {
            self.pending.extend(repository.bring_to(to)?);
            return Ok(());
        }
        let disk = files::disk_space(to.parent().unwrap_or(to));
        if disk.is_some_and(|disk| disk.available < found.len().saturating_add(self.reserve)) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        std::fs::copy(from, to)?;
        keep_time(to, &found)
    }
}

fn entries_of(folder: &Pair) -> io::Result<Vec<Pair>> {
    let is_store = is_object_store(&folder.from);
    let mut entries = Vec::new();
    for entry in folder.from.read_dir()? {
        let name = entry?.file_name();
        let from = folder.from.join(&name);
        // Through these, git in the copy would reach the user's other work trees.
        if !from.ends_with(".git/worktrees") {
            let links_files = folder.links_files || (is_store && name != "info");
            entries.push(Pair { from, to: folder.to.join(name), links_files });
        }
    }
    Ok(entries)
}

fn keep_time(path: &Path, original: &Metadata) -> io::Result<()> {
    set_time(path, Timespec { tv_sec: original.mtime(), tv_nsec: original.mtime_nsec() as _ })
}

fn set_time(path: &Path, time: Timespec) -> io::Result<()> {
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}
