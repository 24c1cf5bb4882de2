//! The fixed places from which git takes programs and config, and reckon a project's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::walk::{Found, PROJECT_NAMES};
use crate::config::{PROJECT_FILES, PROJECT_FOLDER};
use crate::files;
use crate::workspace::file_backup::PathKey;
use crate::workspace::unlocked::{MAX_TREE, Tree, Unlocked, is_folder};

const IN_A_GIT_DIR: [(&str, Role); 13] = [
    ("hooks", Role::Tree),
    ("config", Role::Config),
    ("config.worktree", Role::Config),
    ("commondir", Role::CommonDir),
    // An attribute switches on a filter or a driver that the user's config defines.
    ("info", Role::Single),
    ("info/attributes", Role::Single),
    ("rebase-merge", Role::Single),
    ("rebase-merge/git-rebase-todo", Role::RebaseTodo),
    ("rebase-merge/strategy", Role::MergeStrategy),
    // A cherry-pick or a revert that has stopped.
    ("sequencer", Role::Single),
    ("sequencer/opts", Role::MergeStrategy),
    // Old ways to define a remote.
    ("remotes", Role::Tree),
    ("branches", Role::Tree),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    /// A file, a link, or a folder's mode.
    Single,
    /// As `Single`, with all that is below it.
    Tree,
    Config,
    RebaseTodo,
    /// Names a merge strategy, which is a program.
    MergeStrategy,
    /// Names the git folder whose hooks and config hold.
    CommonDir,
    /// The `.git` of a nested work tree, which may name a git folder elsewhere.
    Pointer,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) role: Role,
    /// The git folder or the project's folder that it belongs to. Nothing is put back without it.
    pub(super) home: PathKey,
    /// It is a file of the project, so a change may stay if git shows it.
    pub(super) may_be_in_diff: bool,
}

impl Place {
    /// What is there now, if this place is at `path`.
    pub(super) fn list(&self, path: &Path, unlocked: &mut Unlocked) -> Tree {
        if self.role == Role::Tree {
            return unlocked.tree(path, |path| path.extension() != Some("sample".as_ref()));
        }
        unlocked.open_way_to(path);
        Tree { paths: vec![path.to_owned()], is_whole: true }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Places {
    pub(super) workspace: PathKey,
    /// That of the workspace's repository, which its linked work trees share.
    pub(super) git_dir: PathKey,
    pub(super) git_dirs: BTreeSet<PathKey>,
    pub(super) work_trees: BTreeSet<PathKey>,
    pub(super) by_path: BTreeMap<PathKey, Place>,
}

impl Places {
    pub(super) fn none(workspace: &Path, git_dir: &Path) -> Self {
        Self {
            workspace: workspace.into(),
            git_dir: git_dir.into(),
            git_dirs: BTreeSet::new(),
            work_trees: BTreeSet::new(),
            by_path: BTreeMap::new(),
        }
    }

    /// Whether `path` is the run's to write, and so the guard's to restore.
    pub(super) fn covers(&self, path: &Path) -> bool {
        path.starts_with(&*self.workspace) || path.starts_with(&*self.git_dir)
    }

    pub(super) fn is_in_a_git_dir(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.git_dirs.contains(above))
    }

    /// A path keeps the first place that it is given.
    pub(super) fn add(&mut self, path: PathBuf, role: Role, home: &Path, may_be_in_diff: bool) {
        let place = Place { role, home: home.into(), may_be_in_diff };
        self.by_path.entry(PathKey(path)).or_insert(place);
    }

    /// The workspace's own, and those of every git folder that is known already.
    pub(super) fn add_own(&mut self, unlocked: &mut Unlocked) {
        let workspace = self.workspace.clone();
        self.add(workspace.join(".git"), Role::Single, &workspace, false);
        self.add_project(&workspace);
        self.add_work_tree(&workspace, unlocked);
        self.git_dirs.insert(self.git_dir.clone());
        for git_dir in self.git_dirs.clone() {
            self.add_git_dir(&git_dir, unlocked);
        }
    }

    pub(super) fn add_found(&mut self, found: &Found, unlocked: &mut Unlocked) {
        for work_tree in &found.work_trees {
            self.add_work_tree(work_tree, unlocked);
        }
        for folder in &found.projects {
            self.add_project(folder);
        }
    }

    pub(super) fn add_project(&mut self, folder: &Path) {
        let [shared, local] = PROJECT_FILES;
        let own = folder.join(PROJECT_FOLDER);
        self.add(own.join(local), Role::Single, folder, false);
        self.add(own.join(shared), Role::Single, folder, true);
        self.add(own.join("prompts"), Role::Tree, folder, true);
        self.add(own, Role::Single, folder, false);
        for name in PROJECT_NAMES {
            self.add(folder.join(name), Role::Single, folder, true);
        }
    }

    pub(super) fn add_work_tree(&mut self, work_tree: &Path, unlocked: &mut Unlocked) {
        self.work_trees.insert(work_tree.into());
        self.add(work_tree.join(".git"), Role::Pointer, work_tree, false);
        let Some(git_dir) = git_dir_of(work_tree, unlocked) else { return };
        if let Some(common) = common_dir_of(&git_dir)
            && self.covers(common)
        {
            self.add_git_dir(common, unlocked);
        }
        if self.covers(&git_dir) {
            self.add_git_dir(&git_dir, unlocked);
        }
    }

    /// Each git folder, and where its commands start: in its work tree, or else in itself.
    pub(super) fn starting_points(&self, unlocked: &mut Unlocked) -> BTreeMap<PathBuf, PathKey> {
        let mut points: BTreeMap<_, _> =
            self.git_dirs.iter().map(|git_dir| (git_dir.to_path_buf(), git_dir.clone())).collect();
        for work_tree in &self.work_trees {
            if let Some(git_dir) = git_dir_of(work_tree, unlocked) {
                points.insert(git_dir, work_tree.clone());
            }
        }
        points.retain(|git_dir, _| git_dir.is_dir());
        points
    }

    /// With those of its submodules and linked work trees.
    fn add_git_dir(&mut self, git_dir: &Path, unlocked: &mut Unlocked) {
        let mut folders = vec![git_dir.to_owned()];
        for _ in 0..MAX_TREE {
            let Some(folder) = folders.pop() else { break };
            // A link or a file may stand in the folder's place.
            self.add(folder.clone(), Role::Single, folder.parent().unwrap_or(&folder), false);
            unlocked.open(&folder, rustix::fs::Access::EXEC_OK);
            if folder == git_dir || (is_folder(&folder) && folder.join("HEAD").is_file()) {
                for (name, role) in IN_A_GIT_DIR {
                    self.add(folder.join(name), role, &folder, false);
                }
                if is_folder(&folder) {
                    folders.extend([folder.join("modules"), folder.join("worktrees")]);
                }
                self.git_dirs.insert(PathKey(folder));
            } else if is_folder(&folder) {
                let others = unlocked.children(&folder).take(MAX_TREE);
                let others = others.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_file()));
                folders.extend(others.map(|entry| entry.path()));
            }
        }
    }
}

/// The real path of a work tree's `.git` folder, or of the one that its `.git` file names.
pub(super) fn git_dir_of(work_tree: &Path, unlocked: &mut Unlocked) -> Option<PathBuf> {
    let mut git_dir = work_tree.join(".git");
    unlocked.open_way_to(&git_dir);
    if git_dir.is_file() {
        let pointer = files::read_regular(&git_dir, files::MIB).ok()?;
        let mut named = pointer.strip_prefix(b"gitdir: ")?;
        while let [rest @ .., b'\n' | b'\r'] = named {
            named = rest;
        }
        // Git would read such a path only in part.
        if named.contains(&0) {
            return None;
        }
        git_dir = work_tree.join(OsStr::from_bytes(named));
    }
    unlocked.open(&git_dir, rustix::fs::Access::EXEC_OK);
    files::resolve(&git_dir).ok()
}

/// The git folder that a linked work tree's own lies in.
pub(super) fn common_dir_of(git_dir: &Path) -> Option<&Path> {
    git_dir.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()
}
