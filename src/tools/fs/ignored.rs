//! Finds out what the ignore rules kept from a walk, which the walker itself does not say.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};
use itertools::Itertools;

use super::access::FileAccess;
use crate::text;

const MAX_FOLDERS: usize = 100_000;
const MAX_PATHS: usize = 2_000_000;
/// Listing every folder of a large tree again would take longer than the search itself.
const QUICK_FOLDERS: usize = 1000;
const MAX_NAMED: usize = 5;
/// Nobody searches for what is in these.
const NEVER_WANTED: &[&str] =
    &["__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".DS_Store"];

/// What a walk has come across.
#[derive(Default)]
pub(super) struct Met {
    hasher: RandomState,
    /// By their hashes, which is all that a large tree has room for.
    paths: HashSet<u64>,
    folders: Vec<PathBuf>,
}

impl Met {
    pub(super) fn add(&mut self, entry: &DirEntry) {
        self.add_file(entry.path());
        if entry.file_type().is_some_and(|kind| kind.is_dir()) && self.folders.len() < MAX_FOLDERS {
            self.folders.push(entry.path().to_owned());
        }
    }

    /// Returns whether it is new.
    pub(super) fn add_file(&mut self, path: &Path) -> bool {
        self.paths.len() < MAX_PATHS && self.paths.insert(self.hash_of(path))
    }

    /// A `Path` would be hashed part by part, which is slower.
    fn hash_of(&self, path: &Path) -> u64 {
        self.hasher.hash_one(path.as_os_str())
    }

    /// Has `left_out` look only into the shallowest folders.
    pub(super) fn forget_deep_folders(&mut self) {
        self.folders.sort_by_cached_key(|folder| folder.iter().count());
        self.folders.truncate(QUICK_FOLDERS);
    }

    /// The files and folders that are `wanted` and were not met, the shallowest first.
    pub(super) fn left_out(&self, wanted: impl Fn(&Path, bool) -> bool) -> Vec<PathBuf> {
        let mut left_out = Vec::new();
        for entry in self.folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten() {
            let path = entry.path();
            if self.paths.len() < MAX_PATHS
                && !self.paths.contains(&self.hash_of(&path))
                && !NEVER_WANTED.iter().any(|name| entry.file_name() == *name)
                && entry.file_type().is_ok_and(|it| !it.is_symlink() && wanted(&path, it.is_file()))
            {
                left_out.push(path);
            }
        }
        left_out.sort_by_cached_key(|path| (path.iter().count(), path.clone()));
        left_out
    }
}

/// Whether `walk` would find nothing at all in `root`, but for a placeholder.
pub(super) fn hides_all(walk: &WalkBuilder, root: &Path) -> bool {
    let is_placeholder =
        |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".git");
    let mut entries = walk.clone().max_depth(Some(1)).build().flatten().skip(1);
    root.is_dir() && entries.all(|entry| is_placeholder(&entry))
}

pub(super) fn note(left_out: &[PathBuf], workspace: &FileAccess) -> String {
    if left_out.is_empty() {
        return String::new();
    }
    let name = |path: &PathBuf| {
        format!("{}{}", workspace.show(path), if path.is_dir() { "/" } else { "" })
    };
    let names = left_out.iter().take(MAX_NAMED).map(name).join(", ");
    let more = match left_out.len().saturating_sub(MAX_NAMED) {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let names = text::abridge(&names, 150);
    format!("[Ignored, so not searched: {names}{more}. Name one as path to search it.]\n")
}
