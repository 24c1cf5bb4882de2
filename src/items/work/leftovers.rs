//! Keeps the work in an item's checkout that no commit holds, before the checkout is renewed.

use super::Work;
use crate::event::{Failure, FailureKind};
use crate::git::CommitId;
use crate::workflow::{Diff, PatchWriter, SidePatch, free_name, keep_side_work};

/// What is about to happen to the checkout's files. Its `.git` is made afresh either way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Files {
    Stay,
    AreReplaced,
}

impl Work<'_> {
    /// Keeps the work as patches. If that fails, the whole checkout is moved aside.
    pub(super) async fn keep_leftovers(&mut self, files: Files) -> Result<(), Failure> {
        if !self.checkout.exists() {
            return Ok(());
        }
        let told = self.group.task_outcome.side_patches.len();
        let kept = self.keep_as_patches(files).await;
        let front = self.group.front();
        for patch in self.group.task_outcome.side_patches.iter().skip(told) {
            self.group.reporter.warn(patch.notice(front)).await;
        }
        let Err(why) = kept else { return Ok(()) };
        let place = self.checkout.move_into(&self.assignment.kept)?;
        self.checkpoint.forget_checkout();
        let message =
            format!("no patch can be made ({why}), so the files are kept in {}", place.display());
        self.group.task_outcome.rescued_files = Some(place);
        self.group.reporter.warn(message).await;
        Ok(())
    }

    async fn keep_as_patches(&mut self, files: Files) -> Result<(), Failure> {
        let base = match self.checkpoint.checkout_at.clone() {
            Some(base) => Some(base),
            None => self.assignment.repository.tip_of(&self.branch).await?,
        };
        let Some(base) = base else {
            let message = format!("the branch {} is gone", self.branch);
            return Err(Failure::new(FailureKind::Git, message));
        };
        if files == Files::AreReplaced && self.checkpoint.may_hold_uncommitted_work() {
            self.keep_dropped_story(&base).await?;
        }
        let group = &mut *self.group;
        let mut warnings = Vec::new();
        let keep = keep_side_work(
            &self.checkout,
            &base,
            &self.checkpoint.generated_files,
            &self.assignment.kept,
            &group.reporter.secrets,
            &mut group.task_outcome.side_patches,
            &mut warnings,
        );
        let kept = keep.await;
        for warning in warnings {
            self.group.reporter.warn(warning).await;
        }
        kept
    }

    /// Keeps what a story that will not go on had done so far.
    async fn keep_dropped_story(&mut self, base: &CommitId) -> Result<(), Failure> {
        let repository = self.assignment.repository;
        let tree = self.checkout.tree(&self.checkpoint.generated_files).await?;
        if tree == repository.tree_of(base).await? {
            return Ok(());
        }
        let name = free_name(&self.assignment.kept, "dropped", ".patch");
        let path = self.assignment.kept.join(format!("{name}.patch"));
        let secrets = &self.group.reporter.secrets;
        let writer = PatchWriter { repository, secrets, checkout: self.checkout.path() };
        writer.write(&path, "", &[Diff::between(base, &tree)]).await?;
        let source = "a story that was stopped and cannot go on".to_owned();
        self.group.task_outcome.side_patches.push(SidePatch { name, source, patch: Some(path) });
        Ok(())
    }
}
