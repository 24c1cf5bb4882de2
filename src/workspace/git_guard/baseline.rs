//! How the guarded files were before a run: taking that note, sharing it, and its older format.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::config::ConfigReader;
use super::named::{Configs, add_link_targets};
use super::places::{Places, Role, git_dir_of};
use super::questions::{Questions, may_name_submodules};
use super::walk::{MAX_FOLDERS, Walk};
use crate::environment::Environment;
use crate::event::now_ms;
use crate::git::Git;
use crate::sandbox::git_common_dir;
use crate::workspace::file_backup::{Copier, Copies, PathKey, adopt};
use crate::workspace::listings::Listings;
use crate::workspace::unlocked::{MAX_TREE, Unlocked};

/// How many links in a row are followed.
const MAX_LINKS: usize = 4;

#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub(super) taken_ms: u64,
    pub(super) places: Places,
    pub(super) entries: Copies,
    /// The folders that were not entered. `None` unless all others were.
    pub(super) skipped: Option<BTreeSet<PathKey>>,
    pub(super) excludes_file: Option<PathKey>,
    /// What cannot be guarded, and why.
    #[serde(skip)]
    pub(crate) gaps: Vec<String>,
    #[serde(skip)]
    pub(super) listings: Listings,
}

impl Baseline {
    pub(super) async fn take(
        workspace: &Path,
        git: &Git,
        env: &Environment,
        listings: Listings,
    ) -> Self {
        let git_dir = git_common_dir(workspace).unwrap_or_else(|| workspace.join(".git"));
        let mut baseline = Self {
            taken_ms: now_ms(),
            places: Places::none(workspace, &git_dir),
            entries: Copies::new(),
            skipped: None,
            excludes_file: None,
            gaps: Vec::new(),
            listings,
        };
        let mut unlocked = Unlocked::default();
        let reader = ConfigReader::new(git);
        let is_in_git = workspace.join(".git").exists();
        let users = Configs::of_user(&reader, env).await;
        let own = users.with_those_of(&git_dir, &reader, env).await;
        baseline.excludes_file = own.excludes_file(workspace, env).map(PathKey);
        baseline.places.add_own(&mut unlocked);
        baseline.walk(is_in_git, &mut unlocked);
        baseline.add_submodules(git, &mut unlocked).await;
        for (own_dir, start) in baseline.places.starting_points(&mut unlocked) {
            let configs = if own_dir == git_dir {
                own.clone()
            } else {
                users.with_those_of(&own_dir, &reader, env).await
            };
            configs.add_to(&mut baseline.places, &own_dir, &start, env);
        }
        baseline.copy(&mut unlocked);
        baseline
    }

    fn walk(&mut self, is_in_git: bool, unlocked: &mut Unlocked) {
        let walk = Walk {
            workspace: &self.places.workspace,
            git_dir: &self.places.git_dir,
            excludes_file: self.excludes_file.as_deref(),
            insists_on: &|_| false,
            listings: &self.listings,
        };
        let found = walk.run(unlocked);
        self.places.add_found(&found, unlocked);
        if found.is_cut_short {
            self.gaps.push(format!("the guard looks into only {MAX_FOLDERS} folders"));
        } else if is_in_git {
            self.skipped = Some(found.skipped);
        }
    }

    async fn add_submodules(&mut self, git: &Git, unlocked: &mut Unlocked) {
        // The walk has found any that lies in no ignored folder.
        let Some(skipped) = self.skipped.as_ref().filter(|all| !all.is_empty()) else { return };
        let questions = Questions::new(git);
        let mut unasked: Vec<_> = self.places.work_trees.iter().cloned().collect();
        while let Some(work_tree) = unasked.pop() {
            if !git_dir_of(&work_tree, unlocked).is_some_and(|own| may_name_submodules(&own)) {
                continue;
            }
            for folder in questions.submodules_of(&work_tree).await.unwrap_or_default() {
                let is_unseen = folder.ancestors().any(|above| skipped.contains(above));
                if is_unseen && !self.places.work_trees.contains(folder.as_path()) {
                    self.places.add_work_tree(&folder, unlocked);
                    unasked.push(PathKey(folder));
                }
            }
        }
    }

    fn copy(&mut self, unlocked: &mut Unlocked) {
        let mut copier = Copier::default();
        let mut copied = BTreeSet::new();
        let mut too_large = Vec::new();
        for round in 0..=MAX_LINKS {
            if round > 0 {
                add_link_targets(&mut self.places, &copier.copies);
            }
            for (path, place) in &self.places.by_path {
                if !copied.insert((path.clone(), place.role == Role::Tree)) {
                    continue;
                }
                let tree = place.list(path, unlocked);
                if !tree.is_whole {
                    too_large.push(path.clone());
                    continue;
                }
                for path in &tree.paths {
                    copier.copy(path);
                }
            }
        }
        for path in too_large {
            self.gaps.push(format!("{} holds more than {MAX_TREE} files", path.display()));
            self.places.by_path.remove(&path);
        }
        self.entries = copier.copies;
    }

    /// The git folders and work trees in which this guard sees all that another would.
    fn roots(&self) -> BTreeSet<&PathKey> {
        let was_entered = |work_tree: &&PathKey| {
            let Some(skipped) = &self.skipped else { return false };
            !work_tree.ancestors().any(|above| skipped.contains(above))
        };
        let work_trees = self.places.work_trees.iter().filter(was_entered);
        work_trees.chain(&self.places.git_dirs).chain([&self.places.workspace]).collect()
    }

    /// Takes over what a run that began earlier noted of the same repositories. What that run has
    /// planted since must not pass for the user's own.
    pub(crate) fn inherit(&mut self, earlier: &Self) {
        let shared: Vec<_> =
            self.roots().intersection(&earlier.roots()).copied().cloned().collect();
        for root in &shared {
            adopt(&mut self.entries, &earlier.entries, root);
            adopt(&mut self.places.by_path, &earlier.places.by_path, root);
        }
    }
}

/// The note of the first release, which knew only hooks and config in their usual places.
#[derive(Deserialize)]
pub(super) struct FirstFormat {
    git_dir: PathBuf,
    nested: BTreeSet<PathKey>,
    taken_ms: u64,
    entries: Copies,
}

impl FirstFormat {
    pub(super) fn migrate(self, workspace: &Path) -> Baseline {
        let mut places = Places::none(workspace, &self.git_dir);
        places.git_dirs = self.nested;
        for path in self.entries.keys() {
            let home = path.ancestors().skip(1).find(|folder| !folder.ends_with("hooks"));
            let role = match path.file_name().and_then(|name| name.to_str()) {
                Some("config" | "config.worktree") => Role::Config,
                _ => Role::Single,
            };
            places.add(path.to_path_buf(), role, home.unwrap_or(path), false);
        }
        Baseline {
            taken_ms: self.taken_ms,
            places,
            entries: self.entries,
            skipped: None,
            excludes_file: None,
            gaps: Vec::new(),
            listings: Listings::default(),
        }
    }
}
