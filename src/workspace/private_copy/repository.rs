//! Gives a copy its own repository where the original's lies elsewhere, as a linked worktree's
//! does. Otherwise git in the copy would stage and commit in the user's.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Pair;
use crate::files::{self, MIB};
use crate::sandbox::git_common_dir;

/// These tie a repository to its work trees, or belong to the main one alone.
const LEFT_OUT: [&str; 5] = ["worktrees", "commondir", "gitdir", "config", "config.worktree"];
/// What a linked worktree shares with the main one.
const SHARED: [&str; 8] =
    ["objects", "refs", "packed-refs", "reftable", "info", "hooks", "shallow", "lfs"];

pub(super) fn is_object_store(folder: &Path) -> bool {
    folder.ends_with("objects") && folder.with_file_name("HEAD").is_file()
}

/// A repository that a copy's `.git` file must not lead to.
pub(super) struct Outside {
    /// What belongs to the one work tree.
    own: PathBuf,
    common: PathBuf,
}

impl Outside {
    /// `None` unless `file` is a `.git`, and would lead out of a copy of `root`.
    pub(super) fn named_by(file: &Path, root: &Path) -> Option<Self> {
        if !file.ends_with(".git") {
            return None;
        }
        let tree = file.parent()?;
        let text = String::from_utf8(files::read_regular(file, MIB).ok()?).ok()?;
        let named = Path::new(text.strip_prefix("gitdir:")?.trim());
        let own = tree.join(named).canonicalize().ok()?;
        let common = git_common_dir(tree).unwrap_or_else(|| own.clone());
        let goes_along = named.is_relative() && own.starts_with(root) && own == common;
        // A file that came with the project could name any folder of the user's.
        let is_repository = own.join("HEAD").is_file() && common.join("objects").is_dir();
        (is_repository && !goes_along).then_some(Self { own, common })
    }

    /// Makes the folder `to`, and returns what is to be copied into it.
    pub(super) fn bring_to(&self, to: &Path) -> io::Result<Vec<Pair>> {
        let mut parts = BTreeMap::new();
        for entry in self.own.read_dir()? {
            let entry = entry?;
            if !LEFT_OUT.iter().any(|name| entry.file_name() == *name) {
                parts.insert(entry.file_name(), entry.path());
            }
        }
        parts.extend(SHARED.map(|name| (name.into(), self.common.join(name))));

        let config = files::read_regular(&self.common.join("config"), MIB)?;
        let config = String::from_utf8_lossy(&config);
        let names_a_tree = |line: &&str| {
            line.split_once('=').is_some_and(|(key, _)| ["worktree", "bare"].contains(&key.trim()))
        };
        std::fs::create_dir(to)?;
        let config = config.lines().filter(|line| !names_a_tree(line)).join("\n");
        std::fs::write(to.join("config"), config + "\n")?;
        let pair = |(name, from)| Pair { from, to: to.join(name), links_files: false };
        Ok(parts.into_iter().map(pair).collect())
    }
}
