//! Fills a project's cache with links to what the user has already downloaded. Commands can read
//! through such a link, and cannot write through it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Instant;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::poetry;
use crate::files::{self, MIB};
use crate::text::{self, wildcard};

/// A tool's notes on its own cache, which it makes again.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "*.lock", "*.lck", "*.tmp", "*.part", ".temp", ".cache", "*.lastUpdated", "_remote.repositories",
    "resolver-status.properties", "list",
];
/// A tool rewrites these, so they are copied.
const COPIED: &[&str] =
    &["maven-metadata*", "*-SNAPSHOT.*", "*-SNAPSHOT-*", "db.db", "lastKnownGood.json"];
const MAX_LOOKED_AT: usize = 2000;

/// Where in a cache the things lie that never change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Depth {
    /// So many folders down.
    Levels(usize),
    Files,
    /// The objects of git repositories. Their other files are copied.
    GitObjects,
    /// The packages that `package-lock.json` names, as all of npm's would be too many.
    NpmLockfile,
    /// Nowhere, so the project's own environment is copied.
    PoetryEnvironment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Seed {
    from: PathBuf,
    to: PathBuf,
    depth: Depth,
    /// It is needed only by a project that has a file of one of these names, if there are any.
    marks: Vec<String>,
    left_out: Vec<String>,
}

impl Seed {
    pub(super) fn new(from: PathBuf, to: PathBuf, depth: Depth, marks: &[&str]) -> Self {
        let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        Self { from, to, depth, marks: owned(marks), left_out: owned(LEFT_OUT) }
    }

    /// Links to all that is in `from`, but for these `names`.
    pub(super) fn all_but(from: PathBuf, to: PathBuf, names: &[&str]) -> Self {
        let left_out = names.iter().map(|name| (*name).to_owned()).collect();
        Self { left_out, ..Self::new(from, to, Depth::Levels(1), &[]) }
    }

    fn mirror(&self, below: &Path, deadline: Instant) -> io::Result<()> {
        let from = self.from.join(below);
        let to = self.to.join(below);
        let listed = |folder: &Path| -> io::Result<BTreeMap<_, _>> {
            let entries = folder.read_dir()?.flatten();
            Ok(entries.filter_map(|it| Some((it.file_name(), it.file_type().ok()?))).collect())
        };
        let theirs = listed(&from).unwrap_or_default();
        let ours =
            listed(&to).or_else(|_| std::fs::create_dir_all(&to).map(|()| BTreeMap::new()))?;
        let goes_deeper = match self.depth {
            Depth::Levels(levels) => below.iter().count() + 1 < levels,
            _ => true,
        };
        // The user's tools clear their caches too.
        for (name, kind) in ours.iter().filter(|(name, _)| !theirs.contains_key(*name)) {
            if kind.is_symlink() && !to.join(name).exists() {
                let _ = std::fs::remove_file(to.join(name));
            } else if kind.is_dir() && goes_deeper && Instant::now() < deadline {
                let _ = self.mirror(&below.join(name), deadline);
            }
        }
        let copies_all = self.depth == Depth::GitObjects && !below.iter().any(|it| it == "objects");
        for (name, kind) in &theirs {
            let text = name.to_string_lossy();
            if Instant::now() > deadline || self.left_out.iter().any(|it| wildcard(it, &text)) {
                continue;
            }
            let is_copied = copies_all || COPIED.iter().any(|it| wildcard(it, &text));
            let _ = if kind.is_dir() && goes_deeper {
                self.mirror(&below.join(name), deadline)
            } else if ours.contains_key(name) {
                Ok(())
            } else if is_copied && !kind.is_dir() {
                files::read_regular(&from.join(name), 256 * MIB)
                    .and_then(|bytes| std::fs::write(to.join(name), bytes))
            } else {
                symlink(from.join(name), to.join(name))
            };
        }
        Ok(())
    }

    /// npm finds a package by its digest.
    fn link_locked_packages(&self, workspace: &Path) -> io::Result<()> {
        let lockfile = files::read_regular(&workspace.join("package-lock.json"), 64 * MIB)?;
        for rest in text::lenient(&lockfile).split("\"sha512-").skip(1) {
            let encoded = rest.split(['"', ' ']).next().unwrap_or_default();
            let hex = text::hex(&BASE64_STANDARD.decode(encoded).unwrap_or_default());
            if hex.len() != 128 {
                continue;
            }
            let folder = format!("sha512/{}/{}", &hex[..2], &hex[2..4]);
            let theirs = self.from.join(&folder).join(&hex[4..]);
            let ours = self.to.join(&folder).join(&hex[4..]);
            if ours.exists() {
                continue;
            }
            // It may be a link that leads nowhere any more.
            let _ = std::fs::remove_file(&ours);
            if theirs.exists() {
                std::fs::create_dir_all(self.to.join(&folder))?;
                let _ = symlink(theirs, ours);
            }
        }
        Ok(())
    }
}

/// What cannot be linked is passed over, as the tool then downloads it.
pub(super) fn plant(seeds: &[Seed], workspace: &Path, deadline: Instant) {
    let names = LazyCell::new(|| names_near_the_top(workspace));
    for seed in seeds.iter().filter(|seed| seed.from.is_dir() || seed.to.is_dir()) {
        let is_marked = |mark: &String| names.contains(&OsString::from(mark));
        if seed.marks.is_empty() || seed.marks.iter().any(is_marked) {
            let _ = match seed.depth {
                Depth::NpmLockfile => seed.link_locked_packages(workspace),
                Depth::PoetryEnvironment => {
                    poetry::copy_environments(&seed.from, &seed.to, workspace, deadline)
                }
                _ => seed.mirror(Path::new(""), deadline),
            };
        }
    }
}

fn names_near_the_top(workspace: &Path) -> HashSet<OsString> {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    let top: Vec<_> = entries(workspace).take(MAX_LOOKED_AT).collect();
    let folders = top.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let below = folders.flat_map(|folder| entries(&folder.path()).take(100)).take(MAX_LOOKED_AT);
    below.map(|entry| entry.file_name()).chain(top.iter().map(|entry| entry.file_name())).collect()
}
