//! One pass of the guard over a workspace. What is most at stake and quickest to check comes first:
//! the places that the baseline knows, then those that a walk finds, and last whatever needs git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::baseline::Baseline;
use super::config::ConfigEditor;
use super::places::{Place, Places, Role, git_dir_of};
use super::questions::Questions;
use super::rules::{ChangedFile, Verdict};
use super::walk::{MAX_FOLDERS, Walk};
use crate::config::{PROJECT_FILES, PROJECT_FOLDER};
use crate::files;
use crate::git::Git;
use crate::workspace::file_backup::{FileBackup, PathKey, changed_at, within};
use crate::workspace::restorer::{Change, Report, Restorer};
use crate::workspace::unlocked::MAX_TREE;

pub(super) struct Pass<'a> {
    baseline: &'a Baseline,
    git: &'a Git,
    editor: &'a ConfigEditor,
    restorer: Restorer,
    /// Those of the baseline, and those that are found on the way.
    places: Places,
    visited: BTreeSet<PathKey>,
    /// Changed files of the project, whose fate depends on whether git shows them.
    undecided: BTreeMap<PathKey, Place>,
}

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Shown,
    Hidden,
    /// There is no repository, or git cannot read it.
    Unknown,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        baseline: &'a Baseline,
        git: &'a Git,
        editor: &'a ConfigEditor,
        restorer: Restorer,
    ) -> Self {
        Self {
            baseline,
            git,
            editor,
            restorer,
            places: baseline.places.clone(),
            visited: BTreeSet::new(),
            undecided: BTreeMap::new(),
        }
    }

    pub(super) async fn run(mut self, watches_backlog: bool) -> Report {
        self.visit_places().await;
        self.places.add_own(&mut self.restorer.unlocked);
        self.visit_places().await;
        self.walk();
        self.visit_places().await;
        let questions = Questions::new(self.git);
        self.visit_new_submodules(&questions).await;
        self.decide_project_files(&questions).await;
        if watches_backlog {
            self.notice_backlog(&questions).await;
        }
        self.restorer.report
    }

    /// Those of these config files of a project that `run` would restore. Changes nothing.
    pub(super) async fn planted_among(mut self, configs: &[PathBuf]) -> Vec<PathBuf> {
        let questions = Questions::new(self.git);
        let mut planted = Vec::new();
        for path in configs {
            let Some(folder) = path.ancestors().nth(2) else { continue };
            self.places.add_project(folder);
            let Some(place) = self.places.by_path.get(path.as_path()).cloned() else { continue };
            if self.change_at(path).is_some()
                && (!place.may_be_in_diff
                    || visibility_of(&[path], &questions).await.get(path)
                        != Some(&Visibility::Shown))
            {
                planted.push(path.clone());
            }
        }
        planted
    }

    fn walk(&mut self) {
        let period = self.restorer.period;
        // A rule of the run's own must not hide a folder that was in sight before it.
        let was_entered = |folder: &Path| {
            let Some(skipped) = &self.baseline.skipped else { return false };
            let created = || folder.metadata().and_then(|found| found.created());
            !skipped.contains(folder) && created().is_ok_and(|time| period.began_after(time))
        };
        let walk = Walk {
            workspace: &self.baseline.places.workspace,
            git_dir: &self.baseline.places.git_dir,
            excludes_file: self.baseline.excludes_file.as_deref(),
            insists_on: &was_entered,
            listings: &self.baseline.listings,
        };
        let found = walk.run(&mut self.restorer.unlocked);
        self.places.add_found(&found, &mut self.restorer.unlocked);
        if found.is_cut_short && self.baseline.skipped.is_some() {
            let why = format!("it now has more than {MAX_FOLDERS} folders to look into");
            self.restorer.give_up(&self.places.workspace, why);
        }
    }

    /// In the order of paths, so that a link in a folder's place goes before anything is put there.
    async fn visit_places(&mut self) {
        let unvisited =
            self.places.by_path.iter().filter(|(root, _)| !self.visited.contains(*root));
        let unvisited: Vec<_> = unvisited.map(|(root, it)| (root.clone(), it.clone())).collect();
        for (root, place) in unvisited {
            let tree = place.list(&root, &mut self.restorer.unlocked);
            if !tree.is_whole && self.baseline.places.by_path.contains_key(&root) {
                self.restorer.give_up(&root, format!("it now holds more than {MAX_TREE} files"));
            }
            let mut paths: BTreeSet<_> = tree.paths.into_iter().map(PathKey).collect();
            if place.role == Role::Tree {
                paths.extend(within(&self.baseline.entries, &root).map(|(path, _)| path.clone()));
            }
            for path in paths {
                // What has a place of its own is judged by that.
                if path != root && self.places.by_path.contains_key(&path) {
                    continue;
                }
                if !place.may_be_in_diff {
                    self.mend(&path, &place).await;
                } else if self.change_at(&path).is_some() {
                    self.undecided.insert(path, place.clone());
                }
            }
            self.visited.insert(root);
        }
    }

    async fn visit_new_submodules(&mut self, questions: &Questions<'_>) {
        let mut unasked: Vec<_> = self.places.work_trees.iter().cloned().collect();
        while let Some(work_tree) = unasked.pop() {
            let Some(git_dir) = git_dir_of(&work_tree, &mut self.restorer.unlocked) else {
                continue;
            };
            let index = git_dir.join("index");
            let is_untouched = |time| self.restorer.period.began_after(time);
            if !index.is_file() || changed_at(&index).is_some_and(is_untouched) {
                continue;
            }
            let submodules = match questions.submodules_of(&work_tree).await {
                Ok(submodules) => submodules,
                // Then the user's git cannot read this index either.
                Err(error) if error.is_refusal() => continue,
                Err(error) => {
                    self.restorer.report.noticed.insert(format!("{} ({error})", index.display()));
                    continue;
                }
            };
            for folder in submodules {
                if self.places.covers(&folder) && !self.places.work_trees.contains(&*folder) {
                    self.places.add_work_tree(&folder, &mut self.restorer.unlocked);
                    unasked.push(PathKey(folder));
                }
            }
            self.visit_places().await;
        }
    }

    async fn decide_project_files(&mut self, questions: &Questions<'_>) {
        let undecided = std::mem::take(&mut self.undecided);
        let paths: Vec<&Path> = undecided.keys().map(|path| &**path).collect();
        let visibility = visibility_of(&paths, questions).await;
        for (path, place) in &undecided {
            let is_config = PROJECT_FILES.iter().any(|name| path.ends_with(name));
            match visibility.get(&**path) {
                Some(Visibility::Shown) => {}
                Some(Visibility::Unknown) if !is_config => {
                    self.restorer.report.noticed.insert(path.display().to_string());
                }
                _ => self.mend(path, place).await,
            }
        }
    }

    /// reckon itself writes the backlog while other runs go on, so changes to it are only reported.
    async fn notice_backlog(&mut self, questions: &Questions<'_>) {
        let backlog = self.places.workspace.join(PROJECT_FOLDER).join("items");
        let mut paths = self.restorer.unlocked.tree(&backlog, |_| true).paths;
        let is_new = |time| !self.restorer.period.began_after(time);
        paths.retain(|path| !path.is_dir() && changed_at(path).is_some_and(is_new));
        let paths: Vec<_> = paths.iter().map(PathBuf::as_path).collect();
        for (path, visibility) in visibility_of(&paths, questions).await {
            if visibility != Visibility::Shown {
                self.restorer.report.noticed.insert(path.display().to_string());
            }
        }
    }

    /// The change at `path`, unless the file was there before the run in a place not yet known.
    fn change_at<'p>(&mut self, path: &'p Path) -> Option<Change<'p>>
    where
        'a: 'p,
    {
        let baseline = self.baseline;
        let change = self.restorer.change_at(path, baseline.entries.get(path))?;
        let was_watched = path.ancestors().any(|above| {
            let place = baseline.places.by_path.get(above);
            place.is_some_and(|place| above == path || place.role == Role::Tree)
        });
        // A file keeps its time when its folder is moved.
        let own_folder = path.parent().filter(|folder| folder.ends_with(PROJECT_FOLDER));
        let times = own_folder.into_iter().chain([path]).map(|it| self.restorer.changed_at(it));
        let is_old = times.max().flatten().is_some_and(|it| self.restorer.period.began_after(it));
        if !was_watched && is_old { None } else { Some(change) }
    }

    async fn mend(&mut self, path: &Path, place: &Place) {
        let Some(change) = self.change_at(path) else { return };
        // A work tree or a whole repository may be removed.
        if !place.home.is_dir() || is_behind_link(path) {
            return;
        }
        let namesakes = self.namesakes_of(path, place);
        let leads_inside = place.role == Role::Pointer
            && git_dir_of(&place.home, &mut self.restorer.unlocked)
                .is_some_and(|git_dir| self.places.covers(&git_dir));
        let file = ChangedFile {
            path,
            role: place.role,
            old: change.old,
            new: change.new.as_ref(),
            namesakes: &namesakes,
            leads_inside,
        };
        match file.verdict() {
            Verdict::Leave => {}
            Verdict::RestoreRiskyKeys => self.mend_config(&change, &namesakes).await,
            _ if self.restorer.spares(&change) => {}
            Verdict::Rewrite(bytes) => self.rewrite(&change, &bytes, &["exec".to_owned()]),
            Verdict::RestoreFile => self.restorer.restore(&change),
        }
    }

    async fn mend_config(&mut self, change: &Change<'_>, namesakes: &[&FileBackup]) {
        let has_new_mode = change.old.is_some()
            && change.old.and_then(FileBackup::mode)
                != change.new.as_ref().and_then(FileBackup::mode);
        match self.editor.repair(change, namesakes).await {
            Ok(None) if !has_new_mode => {}
            _ if self.restorer.spares(change) => {}
            Ok(None) => {
                let bytes = change.new.as_ref().and_then(FileBackup::bytes).unwrap_or_default();
                self.rewrite(change, &bytes, &["the mode".to_owned()]);
            }
            Ok(Some(repair)) => self.rewrite(change, &repair.bytes, &repair.keys),
            Err(_) => self.restorer.restore(change),
        }
    }

    /// Replaces a file with one from which these `parts` are gone.
    fn rewrite(&mut self, change: &Change, bytes: &[u8], parts: &[String]) {
        let mode = change.old.or(change.new.as_ref()).and_then(FileBackup::mode).unwrap_or(0o644);
        if self.restorer.replace(change, Some(&FileBackup::file(mode, bytes))) {
            let named = parts.iter().map(|part| format!("{part} in {}", change.path.display()));
            self.restorer.report.undone.extend(named);
        }
    }

    /// What had the same name as `path`, if that is in a repository that may have been moved.
    fn namesakes_of(&self, path: &Path, place: &Place) -> Vec<&'a FileBackup> {
        let may_have_moved = place.home != self.places.git_dir
            && self.places.git_dirs.contains(&place.home)
            && place.role != Role::CommonDir;
        if !may_have_moved {
            return Vec::new();
        }
        let entries = self.baseline.entries.iter();
        let same_name = entries.filter(|(other, _)| other.file_name() == path.file_name());
        same_name.map(|(_, entry)| entry).collect()
    }
}

/// Leaves out what lies behind a link, of which git has no opinion.
async fn visibility_of(
    paths: &[&Path],
    questions: &Questions<'_>,
) -> BTreeMap<PathBuf, Visibility> {
    let mut by_work_tree: BTreeMap<_, Vec<&Path>> = BTreeMap::new();
    for path in paths.iter().filter(|path| !is_behind_link(path)) {
        let work_tree = path.parent().and_then(files::git_root);
        by_work_tree.entry(work_tree).or_default().push(path);
    }
    let mut visibility = BTreeMap::new();
    for (work_tree, paths) in by_work_tree {
        let hidden = match work_tree {
            Some(work_tree) => questions.hidden_among(work_tree, &paths).await.ok(),
            None => None,
        };
        for path in paths {
            let verdict = match &hidden {
                Some(hidden) if hidden.contains(path) => Visibility::Hidden,
                Some(_) => Visibility::Shown,
                None => Visibility::Unknown,
            };
            visibility.insert(path.to_owned(), verdict);
        }
    }
    visibility
}

fn is_behind_link(path: &Path) -> bool {
    path.ancestors().skip(1).any(Path::is_symlink)
}
