//! Commands may write `.git`, or they could not commit. But a hook, or config that names a program,
//! would later run outside the sandbox with the user's next git command. And settings of reckon's
//! that git ignores would steer later runs unseen. This undoes such changes. It knows no other run.

mod baseline;
mod config;
mod named;
mod places;
mod questions;
mod restore;
mod rules;
mod walk;

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(crate) use baseline::Baseline;

use self::baseline::FirstFormat;
use self::config::ConfigEditor;
use self::restore::Pass;
use super::listings::Listings;
use super::restorer::{Findings, Period, Report, Restorer};
use crate::environment::Environment;
use crate::files::Stored;
use crate::git::Git;

pub(crate) struct GitGuard {
    workspace: PathBuf,
    env: Environment,
    git: Git,
    editor: ConfigEditor,
    stored: Stored,
    stored_in_first_format: Stored,
    /// Keeps a copy of whatever is undone.
    backup_dir: PathBuf,
}

impl GitGuard {
    /// `folder` is the run's own.
    pub(crate) fn new(workspace: &Path, folder: &Path, env: &Environment) -> Self {
        let git = Git::at(workspace, env);
        Self {
            workspace: workspace.to_owned(),
            env: env.clone(),
            editor: ConfigEditor::new(&git, folder),
            git,
            stored: Stored::at(folder.join("git-guard-2.json")),
            stored_in_first_format: Stored::at(folder.join("git-guard.json")),
            backup_dir: folder.join("undone-in-git"),
        }
    }

    /// Notes how things stand.
    pub(crate) async fn survey(&self, listings: Listings) -> Baseline {
        Baseline::take(&self.workspace, &self.git, &self.env, listings).await
    }

    pub(crate) fn save(&self, baseline: &Baseline) -> io::Result<()> {
        self.stored.save(baseline)
    }

    pub(crate) fn load(&self) -> io::Result<Option<Baseline>> {
        if let Some(baseline) = self.stored.load()? {
            return Ok(Some(baseline));
        }
        let first = self.stored_in_first_format.load::<FirstFormat>()?;
        Ok(first.map(|first| first.migrate(&self.workspace)))
    }

    pub(crate) fn forget(&self) {
        let _ = self.stored.remove();
        let _ = self.stored_in_first_format.remove();
    }

    /// What changed after `spare_after` is the user's own doing.
    pub(crate) async fn restore(
        &self,
        baseline: &Baseline,
        spare_after: Option<SystemTime>,
        watches_backlog: bool,
    ) -> Report {
        self.pass(baseline, spare_after).run(watches_backlog).await
    }

    /// Those of a project's `configs` that `restore` would put back.
    pub(crate) async fn planted_among(
        &self,
        baseline: &Baseline,
        configs: &[PathBuf],
    ) -> Vec<PathBuf> {
        self.pass(baseline, None).planted_among(configs).await
    }

    pub(crate) fn worded(&self, report: &Report) -> Findings {
        let changes = "changes that would make git run programs outside the sandbox, or steer \
                       later runs unseen";
        report.worded(changes, &self.workspace, &self.backup_dir)
    }

    fn pass<'a>(&'a self, baseline: &'a Baseline, ended: Option<SystemTime>) -> Pass<'a> {
        let period = Period { began_ms: baseline.taken_ms, ended };
        Pass::new(baseline, &self.git, &self.editor, Restorer::new(&self.backup_dir, period))
    }
}
