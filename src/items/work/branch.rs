//! The item's branch: where it starts, and what is on it.

use super::Work;
use crate::advice::{Control, Hint};
use crate::event::{Failure, FailureKind};
use crate::git::{CommitId, GitError};
use crate::items::{Base, Phase, Prd, StoryStatus};

pub(crate) struct BranchRange {
    pub(crate) base: CommitId,
    pub(crate) tip: CommitId,
}

fn failure(message: String) -> Failure {
    Failure::new(FailureKind::Git, message)
}

impl Work<'_> {
    /// Finds what would stop the first story, before research and planning are paid for.
    pub(crate) async fn ensure_branch_can_start(&self) -> Result<(), Failure> {
        if self.item.record.base.is_none()
            && self.item.record.phase < Phase::Done
            && self.assignment.until.is_none_or(|until| until >= Phase::Implement)
        {
            let config = self.group.template.config(Some(self.assignment.project_dir), None)?;
            self.new_base(config.settings.base_branch.as_deref()).await?;
        }
        Ok(())
    }

    /// Where the item would start, were it to start now.
    async fn new_base(&self, configured: Option<&str>) -> Result<Base, Failure> {
        let repository = self.assignment.repository;
        let branch = &self.branch;
        if repository.tip_of(branch).await?.is_some() {
            return Err(failure(format!(
                "the branch {branch} exists, and this item did not make it; rename or delete it"
            )));
        }
        let name = configured.unwrap_or("HEAD");
        let mut commit = repository.commit_named(name).await?;
        if commit.is_none() {
            commit = repository.commit_named(&format!("refs/remotes/origin/{name}")).await?;
        }
        let Some(commit) = commit else {
            let hint = Hint(|front| format!("commit something, or {}", front.set(Control::Base)));
            return Err(
                failure(format!("there is no commit at {name} to start from")).with_hint(hint)
            );
        };
        let branch = match configured {
            Some(branch) => Some(branch.to_owned()),
            None => repository.current_branch().await?,
        };
        Ok(Base { branch, commit: commit.to_string() })
    }

    /// Makes the branch if there is none.
    pub(crate) async fn open_branch(
        &mut self,
        configured_base: Option<&str>,
    ) -> Result<BranchRange, Failure> {
        let repository = self.assignment.repository;
        let base = match self.item.record.base.clone() {
            Some(base) => base,
            None => {
                let base = self.new_base(configured_base).await?;
                self.item.record.base = Some(base.clone());
                self.save()?;
                base
            }
        };
        let base = base.resolve(repository).await?;
        let tip = match repository.tip_of(&self.branch).await? {
            Some(tip) => tip,
            None => self.make_branch(&base).await?,
        };
        Ok(BranchRange { base, tip })
    }

    /// The branch may have been deleted, or this may be another clone. So it starts at the last
    /// story that is done, if there is one.
    async fn make_branch(&self, base: &CommitId) -> Result<CommitId, Failure> {
        let repository = self.assignment.repository;
        let stories = Prd::if_any(self.item)?.map(|prd| prd.stories).unwrap_or_default();
        let done = stories.into_iter().filter(|story| story.status == StoryStatus::Done);
        let last_commit = done.filter_map(|story| story.commit).next_back();
        let tip = match last_commit {
            Some(commit) => repository.commit_named(&commit).await?,
            None => Some(base.clone()),
        };
        let Some(tip) = tip else {
            return Err(failure(format!(
                "the branch {} is gone, and so are its stories' commits; \
                 fetch it, or set them back to pending in prd.json",
                self.branch
            )));
        };
        repository.move_branch(&self.branch, None, &tip).await?;
        Ok(tip)
    }

    /// Moving a branch under a checkout would show up there as uncommitted work.
    pub(crate) async fn ensure_branch_is_free(&self) -> Result<(), Failure> {
        if self.assignment.repository.is_checked_out(&self.branch).await? {
            return Err(failure(format!(
                "the branch {} is checked out; switch to another, and run the item again",
                self.branch
            )));
        }
        Ok(())
    }

    /// Puts into the outcome what the branch holds.
    pub(super) async fn describe_branch(&mut self, went_well: bool) -> Result<(), GitError> {
        let repository = self.assignment.repository;
        let Some(base) = &self.item.record.base else { return Ok(()) };
        let Some(tip) = repository.tip_of(&self.branch).await? else { return Ok(()) };
        let task_outcome = &mut self.group.task_outcome;
        task_outcome.base.clone_from(&base.branch);
        let verified = self.checkpoint.verified.as_ref().filter(|verified| verified.commit == tip);
        // A story that has not ended has evidence of its own, which takes in the branch.
        if let Some(verified) = verified
            && (went_well || !self.checkpoint.may_hold_uncommitted_work())
        {
            task_outcome.outcome.evidence.clone_from(&verified.evidence);
        }
        let base = repository.commit_named(&base.commit).await?;
        let Some(base) = base.filter(|base| *base != tip) else { return Ok(()) };
        task_outcome.commit = Some(tip.to_string());
        task_outcome.outcome.files_changed = repository.changed_paths(&base, &tip).await?;
        if went_well && let Some(verified) = verified {
            task_outcome.note_checks(verified.checks.clone(), verified.evidence.clone());
        }
        Ok(())
    }
}
