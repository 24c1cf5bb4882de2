//! The entries that `git add --intent-to-add` makes. Git lists them as empty files, and no
//! plumbing command sets their flag.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path};

use super::command::{Git, fields};
use super::error::GitError;
use super::index::IndexEntry;
use super::path::{key_of, nul_separated, path_of};

/// The ids of the empty blob and the empty tree, in one of git's object formats.
struct EmptyIds {
    blob: &'static str,
    tree: &'static str,
}

const EMPTY: [EmptyIds; 2] = [
    EmptyIds {
        blob: "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
        tree: "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
    },
    EmptyIds {
        blob: "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
        tree: "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
    },
];

/// An entry of the index that is in no conflict.
pub(super) struct Entry<'a> {
    pub(super) key: &'a String,
    pub(super) mode: &'a str,
    pub(super) blob: &'a str,
}

impl Git {
    /// The keys of those `entries` that are only intended. If none is empty, git is not asked.
    pub(super) async fn intended_among(
        &self,
        entries: &[Entry<'_>],
    ) -> Result<BTreeSet<String>, GitError> {
        for empty in EMPTY {
            let candidates = entries.iter().filter(|entry| entry.blob == empty.blob);
            let mut keys: BTreeSet<_> = candidates.map(|entry| entry.key.clone()).collect();
            if keys.is_empty() {
                continue;
            }
            let flags = ["--cached", "--ita-invisible-in-index", "--name-only", "-z"];
            let args = [&["diff-index"], &flags[..], &[empty.tree, "--"]].concat();
            for staged in fields(&self.run(&args).await?) {
                keys.remove(&key_of(staged));
            }
            return Ok(keys);
        }
        Ok(BTreeSet::new())
    }

    /// Makes `entries` intended. `git add` takes their modes from files, which may have changed or
    /// gone. So it is shown stand-ins, in a new folder in `temp`.
    pub(super) async fn intend(&self, entries: &[Entry<'_>], temp: &Path) -> io::Result<()> {
        let (submodules, files): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| entry.mode == IndexEntry::SUBMODULE);
        if !files.is_empty() {
            let stand_ins = tempfile::tempdir_in(temp)?;
            let folder = stand_ins.path().canonicalize()?;
            for file in &files {
                make_stand_in(&folder, file)?;
            }
            let git = self.in_subfolder(&folder).with([("GIT_WORK_TREE", &folder)]);
            git.add_anew_as_intended(&files).await?;
        }
        if !submodules.is_empty() {
            self.add_anew_as_intended(&submodules).await?;
        }
        Ok(())
    }

    async fn add_anew_as_intended(&self, entries: &[&Entry<'_>]) -> Result<(), GitError> {
        let paths = nul_separated(entries.iter().map(|entry| entry.key));
        self.feed(&["update-index", "--force-remove", "-z", "--stdin"], &paths).await?;
        let mut args = vec!["add", "--intent-to-add", "--force"];
        args.extend(["--pathspec-from-file=-", "--pathspec-file-nul"]);
        // Only a sparse checkout needs the flag, and git before 2.34 lacks it.
        if self.ask(&["config", "--bool", "core.sparseCheckout"]).await?.as_deref() == Some("true")
        {
            args.push("--sparse");
        }
        self.feed(&args, &paths).await?;
        Ok(())
    }
}

fn make_stand_in(folder: &Path, entry: &Entry) -> io::Result<()> {
    let path = path_of(entry.key);
    if !path.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::other(format!("{} is outside the repository", path.display())));
    }
    let path = folder.join(path);
    std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
    let mode = match entry.mode {
        "120000" => return symlink("stand-in", path),
        "100755" => 0o700,
        _ => 0o600,
    };
    File::options().write(true).create_new(true).mode(mode).open(path).map(drop)
}
