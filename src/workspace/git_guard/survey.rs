//! Finds the files that tell git which programs to run.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files;
use crate::git::key_of;
use crate::workspace::file_backup::{FileBackup, backup_of};

pub(super) const CONFIG_FILES: [&str; 2] = ["config", "config.worktree"];

/// Copies of files, by the key of each one's absolute path.
pub(super) type Survey = BTreeMap<String, FileBackup>;

/// The hooks and config of the repository, its submodules, its work trees and the `nested`
/// repositories, and whatever could point git elsewhere.
pub(super) fn survey(workspace: &Path, git_dir: &Path, nested: &BTreeSet<PathBuf>) -> Survey {
    let mut paths = vec![workspace.join(".git")];
    let mut folders: Vec<_> = nested.iter().cloned().chain([git_dir.to_owned()]).collect();
    while let Some(folder) = folders.pop() {
        // A link or a file may stand in the folder's place.
        paths.push(folder.clone());
        if !is_folder(&folder) {
            continue;
        }
        if folder == git_dir || folder.join("HEAD").exists() {
            paths.extend(guarded_paths_in(&folder));
            folders.extend([folder.join("modules"), folder.join("worktrees")]);
        } else {
            folders.extend(children(&folder));
        }
    }
    let copy = |path: &PathBuf| Some((key_of(path.as_os_str().as_bytes()), backup_of(path)?));
    paths.iter().filter_map(copy).collect()
}

fn guarded_paths_in(git_dir: &Path) -> Vec<PathBuf> {
    let hooks = git_dir.join("hooks");
    let mut paths = children(&hooks);
    paths.retain(|hook| hook.extension() != Some("sample".as_ref()));
    paths.push(hooks);
    paths.extend(CONFIG_FILES.map(|name| git_dir.join(name)));
    if !is_ordinary_work_tree(git_dir) {
        paths.push(git_dir.join("commondir"));
    }
    paths
}

/// Whether its `commondir` is as `git worktree add` writes it.
fn is_ordinary_work_tree(git_dir: &Path) -> bool {
    git_dir.parent().is_some_and(|parent| parent.ends_with("worktrees"))
        && backup_of(&git_dir.join("commondir"))
            .and_then(|entry| entry.bytes())
            .is_some_and(|bytes| bytes == b"../..\n")
}

/// The real path of a work tree's `.git` folder, or of the one that its `.git` file names.
pub(super) fn git_dir_of(work_tree: &Path) -> Option<PathBuf> {
    let pointer = files::read_regular(&work_tree.join(".git"), files::MIB).unwrap_or_default();
    let pointer = String::from_utf8(pointer).ok()?;
    let git_dir = pointer.strip_prefix("gitdir:").unwrap_or(".git").trim();
    work_tree.join(git_dir).canonicalize().ok()
}

/// A link to a folder is none.
fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn children(folder: &Path) -> Vec<PathBuf> {
    if !is_folder(folder) {
        return Vec::new();
    }
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
