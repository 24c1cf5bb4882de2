//! Judges a commit for which the job has no evidence from an agent's run.

use super::{Cloned, Job};
use crate::event::Failure;
use crate::evidence::Evidence;
use crate::git::CommitId;
use crate::workflow::Checkout;

impl Job {
    /// The files of `commit` may have changed after the run's checks.
    pub(super) async fn judge_again_if_outdated(
        &mut self,
        base: &Cloned,
        commit: &CommitId,
    ) -> Result<(), Failure> {
        let evidence = self.group.task_outcome.outcome.evidence.as_ref();
        if !evidence.is_some_and(Evidence::is_outdated) {
            return Ok(());
        }
        let config = self.group.template.config(Some(&self.project_dir()), None)?;
        if config.settings.verify.evidence == Some(false) {
            return Ok(());
        }
        self.judge_again(base, base.start(), commit, "files changed after the checks ran").await
    }

    /// As `judge`, for work that the agent's run has judged already.
    pub(super) async fn judge_again(
        &mut self,
        base: &Cloned,
        start: &CommitId,
        commit: &CommitId,
        why: &str,
    ) -> Result<(), Failure> {
        // The checkout is about to be replaced, so its work must be safe first.
        if !self.is_kept {
            self.keep_patches().await?;
        }
        self.group.reporter.warn(format!("{why}, so all run once more")).await;
        self.judge(base, start, commit).await
    }

    /// Runs the checks of `base` on a fresh checkout of `tip`, and judges the change from `start`.
    pub(super) async fn judge(
        &mut self,
        base: &Cloned,
        start: &CommitId,
        tip: &CommitId,
    ) -> Result<(), Failure> {
        let repository = self.repository.clone();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        self.group.bounded(checkout.create(&base.commit, &self.record.branch)).await?;
        let mut request = self.request(&checkout)?;
        let checks = self.group.checks_for(&request, &checkout).await?;
        if checks.is_empty() && request.settings().verify.protect.is_none() {
            return Ok(());
        }
        self.group.bounded(checkout.create(tip, &self.record.branch)).await?;
        let generated_files = self.group.set_up(&request, &checkout).await?;
        request.set_generated_files(generated_files);
        request.set_earlier_work(self.group.bounded(checkout.earlier_work(start, tip)).await?);
        let outcome = self.group.judge(request, checks).await?;
        self.group.task_outcome.note_checks(outcome.checks, outcome.evidence);
        outcome.error.map_or(Ok(()), Err)
    }
}
