//! Lets the git worktrees in a supervisor's temp folder outlast it, until the owner of a checkout
//! has kept their work. Runs no git.
//!
//! A link beside the checkout names each such temp folder. It is made at the start, so that neither
//! a kill nor a full disk can hide the folder from its owner.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::remove_tree;
use crate::files;

/// Comes between the names of the checkout and of the temp folder, in the name of a link.
const INFIX: &str = "temp-";

/// The temp folders of the runs in one checkout.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SparedTemps {
    checkout: PathBuf,
}

impl SparedTemps {
    pub(crate) fn of(checkout: &Path) -> Self {
        Self { checkout: checkout.to_owned() }
    }

    /// The outermost worktrees in the folders.
    pub(crate) fn worktrees(&self) -> Vec<PathBuf> {
        self.folders().iter().flat_map(|temp| worktrees_in(temp)).collect()
    }

    pub(crate) fn remove(&self) {
        for temp in self.folders() {
            self.remove_one(&temp);
        }
    }

    /// Moves the folders into `place`. One on another disk stays, and `place` gets a link to it.
    pub(crate) fn move_into(&self, place: &Path) -> io::Result<()> {
        for temp in self.folders() {
            let link = self.link_to(&temp);
            let moved = place.join(temp.file_name().unwrap_or_default());
            files::create_private_dir(place)?;
            std::fs::rename(&temp, &moved).or_else(|_| std::fs::rename(&link, &moved))?;
            let _ = std::fs::remove_file(link);
        }
        Ok(())
    }

    /// Where there is no checkout yet, there is no worktree to spare either.
    pub(super) fn add(&self, temp: &Path) {
        let _ = symlink(temp, self.link_to(temp));
    }

    /// Removes all of `temp` but its worktrees.
    pub(super) fn tidy(&self, temp: &Path) {
        let mut worktrees = Vec::new();
        if self.link_to(temp).is_symlink() && self.checkout.join(".git/worktrees").is_dir() {
            worktrees = worktrees_in(temp);
        }
        if worktrees.is_empty() {
            return self.remove_one(temp);
        }
        let needed: BTreeSet<_> = worktrees.iter().flat_map(|folder| folder.ancestors()).collect();
        let above = worktrees.iter().flat_map(|folder| folder.ancestors().skip(1));
        for folder in BTreeSet::from_iter(above.filter(|folder| folder.starts_with(temp))) {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                if !needed.contains(entry.path().as_path()) {
                    remove_tree(&entry.path());
                }
            }
        }
    }

    fn remove_one(&self, temp: &Path) {
        remove_tree(temp);
        let _ = std::fs::remove_file(self.link_to(temp));
    }

    fn link_to(&self, temp: &Path) -> PathBuf {
        let name = temp.file_name().unwrap_or_default().display();
        self.checkout.with_added_extension(format!("{INFIX}{name}"))
    }

    fn folders(&self) -> Vec<PathBuf> {
        let Some(parent) = self.checkout.parent() else { return Vec::new() };
        let mut folders = Vec::new();
        for entry in parent.read_dir().into_iter().flatten().flatten() {
            if let Ok(temp) = entry.path().read_link()
                && entry.path() == self.link_to(&temp)
            {
                folders.push(temp);
            }
        }
        folders
    }
}

/// The outermost folders whose `.git` is a file. Follows no link.
fn worktrees_in(temp: &Path) -> Vec<PathBuf> {
    let mut worktrees = Vec::new();
    let mut folders = Vec::new();
    if temp.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        folders.push(temp.to_owned());
    }
    while let Some(folder) = folders.pop() {
        if folder.join(".git").symlink_metadata().is_ok_and(|found| found.is_file()) {
            worktrees.push(folder);
            continue;
        }
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    worktrees
}
