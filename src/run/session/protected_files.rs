//! When a session notes how its protected files are.

use super::Shared;
use crate::advice::Control;
use crate::event::{Failure, FailureKind};
use crate::git::WorkTree;
use crate::run::Owner;
use crate::workspace::protect::Protection;

impl Shared {
    pub(super) async fn begin_protection(&self) -> Result<Option<Protection>, Failure> {
        let Shared { spec, recorder, .. } = self;
        let patterns = &spec.checks.protected;
        if patterns.is_empty() {
            return Ok(None);
        }
        let tree = WorkTree::at(&spec.workspace.root, &spec.workspace.env);
        let tracked = tree.tracked_but_ignored().await.unwrap_or_default();
        let folder = spec.workspace.run_folder.baseline();
        // An item's branch is the user's to edit between its runs.
        let is_job = spec.parent.as_ref().is_some_and(|it| matches!(it.owner, Some(Owner::Job(_))));
        let earlier = if is_job { self.changes.lock().await.earlier_work() } else { Vec::new() };
        let protection =
            Protection::begin(patterns, tracked, earlier, &folder).await.map_err(|error| {
                Failure::new(FailureKind::Io, format!("cannot record the protected files: {error}"))
            })?;
        for glob in protection.idle_globs() {
            let protect = spec.front.name(Control::Protect);
            recorder.warn(format!("{protect} {glob} matches no file yet"));
        }
        Ok(Some(protection))
    }

    /// Between turns they are the user's to edit, unless the agent has left one changed.
    pub(super) async fn release_protected_files(&self) {
        let patterns = &self.spec.checks.protected;
        if !patterns.is_empty() {
            Protection::end_if_intact(patterns, &self.spec.workspace.run_folder.baseline()).await;
        }
    }
}
