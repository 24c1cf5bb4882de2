//! Picks the ignored files that a person might miss, such as `.env`, from those that a build makes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Found, TOOL_CACHES, key_in, look_up};
use crate::git::{key_of, path_of};
use crate::workspace::version::Stamp;

const MAX_IN_ONE_FOLDER: usize = 1000;
const MAX_IN_ALL_FOLDERS: usize = 5000;
const MAX_LOOSE_FILES: usize = 5000;

/// By a convention that many tools follow, this marks a folder as a cache.
pub(crate) const CACHE_TAG: &str = "CACHEDIR.TAG";

#[rustfmt::skip]
const GENERATED_FOLDERS: &[&str] = &[
    ".build", ".cache", ".dart_tool", ".git", ".gradle", ".next", ".nox", ".nuxt", ".parcel-cache",
    ".pnpm-store", ".svelte-kit", ".terraform", ".tox", ".turbo", ".yarn", "__pycache__", "_build",
    "bower_components", "build", "coverage", "dist", "htmlcov", "node_modules", "obj", "target",
    "vendor",
];
/// A folder with one of these is generated, whatever its name.
pub(crate) const GENERATED_MARKS: [&str; 3] = [CACHE_TAG, "pyvenv.cfg", "CMakeCache.txt"];
#[rustfmt::skip]
const GENERATED_ENDINGS: &[&str] = &[
    ".DS_Store", ".a", ".class", ".coverage", ".d", ".dylib", ".egg-info", ".eslintcache", ".gcda",
    ".gcno", ".lo", ".log", ".o", ".pid", ".pyc", ".so", ".swp", ".tsbuildinfo",
];

#[derive(Default)]
pub(crate) struct IgnoredFiles {
    pub(crate) watched: BTreeMap<String, Stamp>,
    /// Of these, only a removal is noticed. A folder ends in a slash.
    pub(crate) unwatched: BTreeSet<String>,
}

impl IgnoredFiles {
    /// `ignored` is as a scan lists it.
    pub(crate) fn among(ignored: &[String], root: &Path, left_out: Option<&Path>) -> Self {
        let mut picked = Self::default();
        let (folders, loose): (Vec<_>, Vec<_>) = ignored.iter().partition(|key| key.ends_with('/'));
        for key in loose {
            let is_wanted = picked.watched.len() < MAX_LOOSE_FILES && !is_generated_file(key);
            if is_wanted && let Ok(Some(found)) = look_up(root, key) {
                picked.watched.insert(key.clone(), found.stamp);
            } else {
                picked.unwatched.insert(key.clone());
            }
        }
        let most = picked.watched.len() + MAX_IN_ALL_FOLDERS;
        for key in folders {
            let most = most.min(picked.watched.len() + MAX_IN_ONE_FOLDER);
            picked.watch_folder(key.trim_end_matches('/'), most, root, left_out);
        }
        picked
    }

    /// Goes level by level, until `most` paths are watched.
    fn watch_folder(&mut self, top: &str, most: usize, root: &Path, left_out: Option<&Path>) {
        let mut folders = VecDeque::from([top.to_owned()]);
        while let Some(folder) = folders.pop_front() {
            let path = root.join(path_of(&folder));
            let is_wanted = self.watched.len() < most
                && left_out != Some(&path)
                && !is_generated_folder(&folder, &path);
            let opened = if is_wanted {
                path.symlink_metadata().ok().zip(path.read_dir().ok())
            } else {
                None
            };
            let Some((metadata, entries)) = opened else {
                self.unwatched.insert(folder + "/");
                continue;
            };
            self.watched.insert(folder.clone(), Stamp::of(&metadata));
            for (count, entry) in entries.flatten().enumerate() {
                if self.watched.len() >= most || count >= MAX_IN_ONE_FOLDER {
                    self.unwatched.insert(format!("{folder}/"));
                    break;
                }
                let key = key_in(&folder, &key_of(entry.file_name().as_bytes()));
                match entry.metadata().ok().as_ref().and_then(Found::of) {
                    Some(found) if found.stamp.is_folder() => folders.push_back(key),
                    Some(found) if !is_generated_file(&key) => {
                        self.watched.insert(key, found.stamp);
                    }
                    _ => {
                        self.unwatched.insert(key);
                    }
                }
            }
        }
    }
}

pub(crate) fn is_generated_file(key: &str) -> bool {
    GENERATED_ENDINGS.iter().any(|ending| key.ends_with(ending))
}

fn is_generated_folder(key: &str, path: &Path) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    GENERATED_FOLDERS.contains(&name)
        || TOOL_CACHES.contains(&name)
        || name.ends_with(".egg-info")
        || GENERATED_MARKS.iter().any(|mark| path.join(mark).exists())
}
