//! Takes back what a run did to repositories and to large ignored folders, once the files around
//! them are back. What cannot be taken back is reported.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::{Refused, Undo};
use crate::environment::Environment;
use crate::files;
use crate::git::{Git, path_of};
use crate::workspace::changes::opaque::OpaqueChange;
use crate::workspace::scan::{entries_below, folders_above, key_in, look_up, shown};
use crate::workspace::snapshot::git_state::{Operation, StateChange};
use crate::workspace::version::Nanos;

impl Undo<'_> {
    /// `changes` keeps those that another undo may yet take back.
    pub(super) async fn take_back_opaque(
        &self,
        changes: &mut Vec<OpaqueChange>,
        env: &Environment,
    ) -> Vec<Refused> {
        let mut refused = Vec::new();
        for change in std::mem::take(changes).into_iter().rev() {
            let (key, result) = match &change {
                OpaqueChange::Moved { from, to } => (to.clone(), self.move_back(from, to)),
                OpaqueChange::NewRepository { folder, changed } => {
                    (key_in(folder, ".git"), self.remove_repository(folder, *changed))
                }
                OpaqueChange::GitFileRemoved { folder, text } => {
                    (key_in(folder, ".git"), self.write_git_file(folder, text, env).await)
                }
                OpaqueChange::GitState { folder, git_dir, change } => {
                    (key_in(folder, ".git"), report_state(*change, &path_of(git_dir)))
                }
            };
            if let Err(why) = result {
                refused.push(Refused { path: shown(&key), reason: why.to_string() });
                if !matches!(change, OpaqueChange::GitState { .. }) {
                    changes.insert(0, change);
                }
            }
        }
        refused
    }

    fn check_files_went_back(&self, folder: &str) -> io::Result<()> {
        let inside = entries_below(&self.results, folder).map(|(_, result)| result);
        if inside.chain(self.results.get(folder)).any(Result::is_err) {
            return Err(io::Error::other("files beside it were left too"));
        }
        Ok(())
    }

    fn move_back(&self, from: &str, to: &str) -> io::Result<()> {
        if look_up(self.writer.root, to)?.is_none() {
            return Ok(());
        }
        self.check_files_went_back(folders_above(to).next().unwrap_or_default())?;
        self.writer.rename(to, from)
    }

    fn remove_repository(&self, folder: &str, changed: Nanos) -> io::Result<()> {
        let key = key_in(folder, ".git");
        let Some(git) = look_up(self.writer.root, &key)? else { return Ok(()) };
        self.check_files_went_back(folder)?;
        if git.stamp.changed != changed && !self.force {
            return Err(io::Error::other("this repository was used after the run"));
        }
        if git.stamp.is_folder() {
            self.writer.remove_whole_folder(&key)
        } else {
            self.writer.remove_file(&key)
        }
    }

    async fn write_git_file(&self, folder: &str, text: &str, env: &Environment) -> io::Result<()> {
        let root = self.writer.root;
        let key = key_in(folder, ".git");
        if look_up(root, &key)?.is_some() {
            return Ok(());
        }
        self.check_files_went_back(folder)?;
        self.writer.create_folders_above(&key)?;
        let top = root.join(path_of(folder));
        let named = text.strip_prefix("gitdir: ").unwrap_or(text).trim_end_matches(['\r', '\n']);
        let git_dir = top.join(path_of(named)).canonicalize();
        let git_dir = git_dir.map_err(|_| io::Error::other("its repository is gone"))?;

        // A submodule's repository names its folder, and `git mv` changes that.
        let git = Git::at(root, env);
        let config = git_dir.join("config");
        let key_of_config =
            ["config".as_ref(), "--file".as_ref(), config.as_os_str(), "core.worktree".as_ref()];
        if git.line(&key_of_config).await.is_ok() {
            let way = way_between(&git_dir, &top);
            git.run(&[&key_of_config[..], &[way.as_os_str()]].concat()).await?;
        }
        files::replace(&top.join(".git"), path_of(text).as_os_str().as_bytes(), 0o666)
    }
}

fn report_state(change: StateChange, git_dir: &Path) -> io::Result<()> {
    match change {
        StateChange::Began(operation) if Operation::open_in(git_dir) != Some(operation) => Ok(()),
        _ => Err(io::Error::other(change.advice())),
    }
}

/// The relative path from one absolute folder to another.
fn way_between(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
