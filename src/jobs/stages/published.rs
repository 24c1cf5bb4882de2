//! A job that finds its pull request open. If an earlier attempt at this very job opened it, the
//! job reports that work as its own, and runs the checks on it to say whether it is verified.

use super::{Cloned, Job};
use crate::event::{Failure, Status};
use crate::git::CommitId;
use crate::workflow::Checkout;

impl Job {
    pub(super) async fn account_for_open_pull_request(
        &mut self,
        base: &Cloned,
    ) -> Result<Status, Failure> {
        // Without a name, no other job has this branch.
        let is_named = self.spec.name.is_some();
        if is_named && self.spec.attempt == 1 {
            return Ok(Status::NoChanges);
        }
        let Some(tip) = self.group.bounded(self.fetch_branch()).await? else {
            return Ok(if is_named { Status::NoChanges } else { Status::Completed });
        };
        if is_named && !self.repository.has_lines(&tip, &[self.trailer()]).await? {
            return Ok(Status::NoChanges);
        }
        let task_outcome = &mut self.group.task_outcome;
        task_outcome.pushed = true;
        task_outcome.commit = Some(tip.to_string());
        task_outcome.outcome.output =
            "An earlier attempt opened the pull request, so no agent was run.".to_owned();

        let repository = self.repository.clone();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        checkout.remove();
        // The base may have moved on since.
        self.record.base_commit = repository.merge_base(&base.commit, &tip).await?;
        repository.move_branch(&self.record.branch, None, &tip).await?;
        self.keep_patches().await?;
        self.check_published(&checkout, base, &tip).await?;
        Ok(Status::Completed)
    }

    /// Where the remote has the job's branch, whose commits are then in the clone.
    pub(super) async fn fetch_branch(&self) -> Result<Option<CommitId>, Failure> {
        let connection = self.connection();
        let tip = connection.tip_of(&self.repository, &self.record.branch).await?;
        if tip.is_some() {
            connection.fetch(&self.repository, &self.record.branch).await?;
        }
        Ok(tip)
    }

    /// Runs the base's checks on the files of `tip`.
    async fn check_published(
        &mut self,
        checkout: &Checkout<'_>,
        base: &Cloned,
        tip: &CommitId,
    ) -> Result<(), Failure> {
        self.group.bounded(checkout.create(&base.commit, &self.record.branch)).await?;
        let request = self.request(checkout)?;
        let checks = self.group.checks_for(&request, checkout).await?;
        if checks.is_empty() {
            return Ok(());
        }
        self.group.bounded(checkout.create(tip, &self.record.branch)).await?;
        self.group.set_up(&request, checkout, true).await?;
        let outcome = self.group.check(&request, checks, true).await?;
        self.group.task_outcome.note_checks(outcome.checks);
        outcome.error.map_or(Ok(()), Err)
    }
}
