//! Gives a supervisor's children a private copy of some folders, at the same paths. The copy is an
//! overlay in a mount namespace, so it costs only what is written, and nobody else ever sees it.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::replacement::{Replacement, replace_files};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PrivateView {
    pub(crate) workspace: PathBuf,
    /// Where commands start.
    pub(crate) cwd: PathBuf,
    /// Resolved paths. What is written to these stays private too.
    pub(crate) other_folders: Vec<PathBuf>,
    /// How the workspace's copy differs from it.
    pub(crate) replacements: Vec<Replacement>,
}

impl PrivateView {
    /// This process must have one thread. What is written is kept in the empty folder `layers`.
    pub(super) fn enter(&self, layers: &Path) -> io::Result<()> {
        let mut folders: Vec<_> = self.other_folders.iter().chain([&self.workspace]).collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        overlay(&folders, layers)
    }

    pub(super) fn replace_files(&self) -> io::Result<()> {
        replace_files(&self.workspace, &self.cwd, &self.replacements)
    }
}

#[cfg(not(target_os = "linux"))]
fn overlay(_: &[&PathBuf], _: &Path) -> io::Result<()> {
    Err(io::Error::other("only Linux has mount namespaces"))
}

#[cfg(target_os = "linux")]
fn overlay(folders: &[&PathBuf], layers: &Path) -> io::Result<()> {
    let namespace = super::mounts::Namespace::enter()?;
    for (number, folder) in folders.iter().enumerate() {
        namespace.overlay(folder, &layers.join(number.to_string()))?;
    }
    Ok(())
}
