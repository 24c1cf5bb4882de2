//! Commands may write `.git`, or they could not commit. But a hook, or config that names a program,
//! would later run outside the sandbox with the user's next git command. This undoes such changes.

mod config;
mod rules;
mod survey;
mod walk;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::config::ConfigEditor;
use self::rules::{GuardedFile, Verdict, is_planted, repository_of};
use self::survey::{Survey, git_dir_of, survey};
use super::file_backup::{FileBackup, changed_at, put};
use crate::environment::Environment;
use crate::event::{millis, now_ms};
use crate::files::Stored;
use crate::git::{Git, path_of};
use crate::sandbox::git_common_dir;
use crate::{files, text};

/// File times lag behind the clock by up to this much.
const CLOCK_TICK_MS: u64 = 10;

#[derive(Serialize, Deserialize)]
struct Baseline {
    git_dir: PathBuf,
    /// The git folders of repositories inside the workspace, which `git status` enters.
    nested: BTreeSet<PathBuf>,
    taken_ms: u64,
    entries: Survey,
}

impl Baseline {
    /// The files that had the same name as `path`.
    fn namesakes_of(&self, path: &Path) -> Vec<&FileBackup> {
        let entries = self.entries.iter();
        let same_name = entries.filter(|(key, _)| path_of(key).file_name() == path.file_name());
        same_name.map(|(_, entry)| entry).collect()
    }
}

#[derive(Default)]
struct Report {
    undone: BTreeSet<String>,
    spared: BTreeSet<String>,
}

pub(crate) struct GitGuard {
    /// Keeps a copy of whatever is undone.
    backup_dir: PathBuf,
    workspace: PathBuf,
    stored: Stored,
    configs: ConfigEditor,
}

impl GitGuard {
    pub(crate) fn new(workspace: &Path, folder: &Path, env: &Environment) -> Self {
        // From outside the repository, whose config may be broken.
        let git = Git::at(workspace, env).in_subfolder(Path::new("/"));
        Self {
            workspace: workspace.to_owned(),
            stored: Stored::at(folder.join("git-guard.json")),
            backup_dir: folder.join("undone-in-git"),
            configs: ConfigEditor { git, scratch: folder.join("git-config") },
        }
    }

    /// Notes how things stand, unless a crash left an earlier note unused.
    pub(crate) async fn arm(&self) -> io::Result<()> {
        if self.stored.load::<Baseline>()?.is_some() {
            return Ok(());
        }
        let git_dir =
            git_common_dir(&self.workspace).unwrap_or_else(|| self.workspace.join(".git"));
        let nested = self.nested_git_dirs(&git_dir);
        let taken_ms = now_ms();
        let entries = survey(&self.workspace, &git_dir, &nested);
        self.stored.save(&Baseline { git_dir, nested, taken_ms, entries })
    }

    fn nested_git_dirs(&self, git_dir: &Path) -> BTreeSet<PathBuf> {
        if files::git_root(&self.workspace).is_none() {
            return BTreeSet::new();
        }
        walk::nested_work_trees(&self.workspace, git_dir)
            .iter()
            .filter_map(|work_tree| git_dir_of(work_tree))
            .filter(|git_dir| git_dir.starts_with(&self.workspace) && git_dir.to_str().is_some())
            .collect()
    }

    /// Returns warnings for the user. What changed after `spare_after` is the user's own doing.
    pub(crate) async fn restore(&self, spare_after: Option<SystemTime>) -> Vec<String> {
        let report = match self.try_restore(spare_after).await {
            Ok(report) => report,
            Err(error) => {
                return vec![format!(
                    "check .git/hooks and .git/config, whose changes could not be undone: {error}"
                )];
            }
        };
        let prefix = format!("{}/", self.workspace.display());
        let list = |names: &BTreeSet<String>| {
            text::abridge(&names.iter().join(", ").replace(&prefix, ""), 2000).into_owned()
        };
        let mut warnings = Vec::new();
        if !report.undone.is_empty() {
            warnings.push(format!(
                "undid changes that would make git run programs outside the sandbox: {} \
                 (copies are in {})",
                list(&report.undone),
                self.backup_dir.display()
            ));
        }
        if !report.spared.is_empty() {
            warnings.push(format!(
                "these changed after the run was killed, and are left as they are: {}",
                list(&report.spared)
            ));
        }
        warnings
    }

    async fn try_restore(&self, spare_after: Option<SystemTime>) -> io::Result<Report> {
        let mut report = Report::default();
        let Some(baseline) = self.stored.load::<Baseline>()? else { return Ok(report) };
        let changed_after_run =
            |path: &Path| spare_after.is_some_and(|then| changed_at(path) > Some(then));
        let nested = self.nested_to_guard(&baseline);
        let mut now = survey(&self.workspace, &baseline.git_dir, &nested);

        // What was planted goes first, so that nothing is written through a link.
        for (key, entry) in &now {
            let path = path_of(key);
            if is_planted(baseline.entries.get(key), entry) && !changed_after_run(&path) {
                put(&path, None)?;
                report.undone.insert(key.clone());
            }
        }
        if !report.undone.is_empty() {
            now = survey(&self.workspace, &baseline.git_dir, &nested);
        }

        let keys: BTreeSet<_> = baseline.entries.keys().chain(now.keys()).collect();
        for key in keys {
            let path = path_of(key);
            let repository = repository_of(&path);
            let file = GuardedFile {
                path: &path,
                old: baseline.entries.get(key),
                new: now.get(key),
                namesakes: &baseline.namesakes_of(&path),
                is_in_main_repository: repository == Some(&baseline.git_dir),
                repository_exists: repository.is_some_and(Path::is_dir),
                changed_after_run: changed_after_run(&path),
            };
            self.restore_one(key, file, &mut report).await?;
        }
        self.stored.remove()?;
        Ok(report)
    }

    async fn restore_one(
        &self,
        key: &str,
        file: GuardedFile<'_>,
        report: &mut Report,
    ) -> io::Result<()> {
        match file.verdict() {
            Verdict::Leave => {}
            Verdict::Spare => {
                report.spared.insert(key.to_owned());
            }
            Verdict::RestoreRiskyKeys => {
                self.keep_copy(file)?;
                let names = self.configs.restore(file.path, file.old, file.namesakes).await?;
                report.undone.extend(names.iter().map(|name| format!("{name} in {key}")));
            }
            Verdict::RestoreFile => {
                self.keep_copy(file)?;
                put(file.path, file.old)?;
                report.undone.insert(key.to_owned());
            }
        }
        Ok(())
    }

    /// The nested repositories of the baseline, and those that the run made. One that was there
    /// but ignored until now is not the run's work.
    fn nested_to_guard(&self, baseline: &Baseline) -> BTreeSet<PathBuf> {
        let mut nested = self.nested_git_dirs(&baseline.git_dir);
        nested.retain(|git_dir| was_created_since(git_dir, baseline.taken_ms));
        nested.extend(baseline.nested.iter().cloned());
        // A nested repository may become a submodule, which leaves a file in its place.
        nested.retain(|git_dir| git_dir.is_dir());
        nested
    }

    fn keep_copy(&self, file: GuardedFile<'_>) -> io::Result<()> {
        let relative = file.path.strip_prefix(&self.workspace).unwrap_or(file.path);
        put(&self.backup_dir.join(relative.to_string_lossy().replace('/', "_")), file.new)
    }
}

fn was_created_since(path: &Path, since_ms: u64) -> bool {
    let created = path.metadata().and_then(|found| found.created().or_else(|_| found.modified()));
    let created = created.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    created.is_some_and(|time| millis(time) + CLOCK_TICK_MS >= since_ms)
}
