//! A workspace, with the folders in which one run keeps what it knows of it.

use std::io;
use std::path::{Path, PathBuf};

use super::copies::borrowed::Borrowed;
use super::copies::{Copies, Quota};
use super::listings::Listings;
use super::scan::Scanner;
use super::scan::ignore_rules::RuleSource;
use crate::environment::Environment;
use crate::files;
use crate::journal::RunFolder;

#[derive(Clone)]
pub(crate) struct Storage {
    /// The top of the workspace.
    pub(crate) root: PathBuf,
    pub(crate) env: Environment,
    pub(crate) run: RunFolder,
    pub(crate) copies: Copies,
    pub(crate) borrowed: Borrowed,
    pub(crate) listings: Listings,
}

impl Storage {
    pub(crate) fn new(run: &RunFolder, root: &Path, env: &Environment) -> io::Result<Self> {
        let quota = Quota::new(env).map_err(io::Error::other)?;
        Ok(Self {
            root: root.to_owned(),
            env: env.clone(),
            run: run.clone(),
            copies: Copies::new(run, quota),
            borrowed: Borrowed::at(run.baseline().join("git"), env),
            listings: Listings::default(),
        })
    }

    pub(crate) fn scanner(&self, rules: RuleSource) -> Scanner {
        Scanner {
            root: self.root.clone(),
            rules,
            left_out: self.own_folder(),
            known_folders: None,
            listings: self.listings.clone(),
        }
    }

    /// The folder of reckon's own state, which may lie in the workspace.
    pub(crate) fn own_folder(&self) -> Option<PathBuf> {
        files::resolve(&self.env.reckon_home().ok()?).ok()
    }
}
