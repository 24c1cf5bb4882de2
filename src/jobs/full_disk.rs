//! Frees a full disk of the bulk that a job wrote, and spares what is small. Needs no git, and
//! writes nothing.

use std::collections::{BTreeMap, BinaryHeap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::process::{Resource, getrlimit};

use crate::files::{self, MIB};

/// So much of a job's work is kept, however full the disk is.
pub(super) const ALWAYS_KEPT: u64 = 4 * MIB;
/// To make a patch takes about so many times the size of its files.
const ROOM_FOR_A_PATCH: u64 = 4;
/// A job that is short of room keeps this part of what it would have with no file of its own.
const SHARE: u64 = 10;
/// Of the files that are looked at.
const MAX_FILES: usize = 1_000_000;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WrittenFile {
    pub(super) bytes: u64,
    /// From the checkout on, or absolute if it lies outside.
    pub(super) path: PathBuf,
}

/// If the disk is short of room, deletes most of what was written after `since` in `checkout`, and
/// in those of `worktrees` that share its disk. Returns those files, the largest first.
pub(super) fn drop_bulk(
    checkout: &Path,
    worktrees: &[PathBuf],
    since: SystemTime,
) -> Vec<WrittenFile> {
    let Some(free) = free_bytes(checkout) else { return Vec::new() };
    let mut written = written_in(checkout, since);
    for worktree in worktrees.iter().filter(|worktree| share_a_disk(worktree, checkout)) {
        for file in written_in(worktree, since) {
            written.push(WrittenFile { path: worktree.join(file.path), ..file });
        }
    }
    let mut dropped = bulk_of(written, free);
    dropped.retain(|file| std::fs::remove_file(checkout.join(&file.path)).is_ok());
    dropped.sort_by(|one, other| other.cmp(one));
    dropped
}

pub(super) fn share_a_disk(one: &Path, other: &Path) -> bool {
    let device = |path: &Path| path.metadata().map(|found| found.dev()).ok();
    device(one) == device(other)
}

/// A limit on the size of files is a full disk too.
pub(super) fn free_bytes(folder: &Path) -> Option<u64> {
    let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    Some(files::disk_space(folder)?.available.min(limit))
}

pub(super) fn size_of(files: &[WrittenFile]) -> u64 {
    files.iter().fold(0, |sum, file| sum.saturating_add(file.bytes))
}

pub(super) fn written_in(checkout: &Path, since: SystemTime) -> Vec<WrittenFile> {
    let mut written = Vec::new();
    for entry in ignore::WalkBuilder::new(checkout).standard_filters(false).build().flatten() {
        if let Ok(found) = entry.path().symlink_metadata()
            && found.is_file()
            && files::changed_at(&found).is_some_and(|changed| changed > since)
            && let Some(path) = files::below(checkout, entry.path())
        {
            let bytes = found.len().max(found.blocks().saturating_mul(512));
            written.push(WrittenFile { bytes, path: path.to_owned() });
        }
        if written.len() == MAX_FILES {
            break;
        }
    }
    written
}

/// The files that must go. Each is the largest of the folder that then holds most, so that a heap
/// of small files goes before a source file elsewhere does.
fn bulk_of(written: Vec<WrittenFile>, free: u64) -> Vec<WrittenFile> {
    let mut held = size_of(&written);
    if held.saturating_mul(ROOM_FOR_A_PATCH) <= free {
        return Vec::new();
    }
    let allowed = ALWAYS_KEPT.max(free.saturating_add(held) / SHARE);
    let mut by_folder: BTreeMap<PathBuf, Vec<WrittenFile>> = BTreeMap::new();
    for file in written {
        by_folder.entry(file.path.with_file_name("")).or_default().push(file);
    }
    let mut folders = BinaryHeap::new();
    for mut files in by_folder.into_values() {
        files.sort();
        folders.push((size_of(&files), files));
    }
    let mut bulk = Vec::new();
    while held > allowed
        && let Some((size, mut files)) = folders.pop()
    {
        let Some(largest) = files.pop() else { continue };
        held = held.saturating_sub(largest.bytes);
        folders.push((size.saturating_sub(largest.bytes), files));
        bulk.push(largest);
    }
    bulk
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn only_the_bulk_goes_and_only_from_a_full_disk() {
        // Each file is `PATH=MEBIBYTES`.
        for (files, free, wanted) in [
            ("junk=50 a=1", 0, "junk"),
            ("junk=50 a=1", 1000, ""),
            ("junk=50 more=20 a=1", 10, "junk more"),
            ("a=3", 0, ""),
            ("src/a=2 o/1=1 o/2=1 o/3=1 o/4=1", 0, "o/4 o/3"),
        ] {
            let written = files.split(' ').map(|file| {
                let (path, size) = file.split_once('=').unwrap();
                WrittenFile { bytes: size.parse::<u64>().unwrap() * MIB, path: path.into() }
            });
            let bulk = bulk_of(written.collect(), free * MIB);
            assert_eq!(bulk.iter().map(|file| file.path.display()).join(" "), wanted, "{files}");
        }
    }
}
