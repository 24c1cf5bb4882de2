//! Publishes work that the checks have turned down, where the user has asked for that.

use super::{Cloned, Job};
use crate::event::{Failure, Status};
use crate::git::CommitId;
use crate::workflow::Checkout;
use crate::workflow::commit_text::FAILED_MARK;

impl Job {
    /// The job still ends with its `failure`. `commit` is that of the work, if there is one yet.
    pub(super) async fn offer_as_draft(
        &mut self,
        base: &Cloned,
        commit: Option<CommitId>,
        failure: Failure,
    ) -> Failure {
        let failure = self.compared_with_base(base, failure);
        if self.spec.draft_on_failure
            && failure.kind.status() == Status::VerificationFailed
            && let Err(why) = self.publish_failed(base, commit, &failure.message).await
        {
            let why = why.worded(self.group.front());
            self.group.reporter.warn(format!("the draft could not be published: {why}")).await;
        }
        failure
    }

    async fn publish_failed(
        &mut self,
        base: &Cloned,
        commit: Option<CommitId>,
        why: &str,
    ) -> Result<(), Failure> {
        let repository = self.repository.clone();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        let tree = match commit {
            Some(commit) => repository.tree_of(&commit).await?,
            None if checkout.exists() => {
                self.group.bounded(checkout.tree(&self.generated_files)).await?
            }
            None => {
                let tip = repository.tip_of(&self.record.branch).await?;
                repository.tree_of(tip.as_ref().unwrap_or(&base.commit)).await?
            }
        };
        if tree == repository.tree_of(&base.commit).await? {
            return Ok(());
        }
        if !self.is_kept {
            self.keep_patches().await?;
        }
        let message = self.commit_message(&self.group.task_outcome.outcome.output);
        let commit =
            repository.commit(&tree, &[&base.commit], &format!("{FAILED_MARK}{message}")).await?;
        self.publish(commit, base, Some(why)).await
    }
}
