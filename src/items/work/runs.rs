//! The runs of an item's phases, and the checkout that they work in. A run that was stopped is
//! resumed, as long as it would be asked the same again.

use super::leftovers::Files;
use super::{BranchRange, Work};
use crate::event::{Failure, Outcome};
use crate::git::CommitId;
use crate::items::Phase;
use crate::items::checkpoint::ActiveRun;
use crate::items::prompt::{PromptSection, PromptTemplate, lasting_part};
use crate::journal::Store;
use crate::run::{Resumable, RunRequest, RunStart};
use crate::text;

impl Work<'_> {
    /// A run of `phase`. Only a story has checks, and takes the user's choice of tools.
    pub(crate) fn request(&self, phase: Phase) -> Result<RunRequest, Failure> {
        let project_dir = self.assignment.project_dir;
        let cwd = if phase < Phase::Implement { project_dir } else { self.checkout.path() };
        let mut request =
            self.group.template.request(Some(project_dir), cwd, Some(phase.as_str()))?;
        if phase != Phase::Implement {
            request.drop_checks_and_tool_choice();
        }
        request.set_variable("RECKON_PHASE", phase.as_str());
        request.set_variable("RECKON_ITEM_DIR", &self.item.folder);
        request.allow_reading(self.item.folder.clone());
        self.checkout.admit(&mut request);
        Ok(request)
    }

    pub(in crate::items) fn prompt(
        &self,
        template: &PromptTemplate,
        request: &mut RunRequest,
        sections: &[PromptSection],
    ) -> Result<String, Failure> {
        let project_dir = self.assignment.project_dir;
        let is_trusted = self.group.template.input.trusts_project;
        Ok(template.render(request, project_dir, is_trusted, Some(self.item), sections)?)
    }

    pub(super) fn resumable(&self, active: &ActiveRun) -> Option<Resumable> {
        Resumable::open(Store::of(self.group.template.env()).ok()?.at(&active.id)).ok()
    }

    /// The stopped run that `request` and `prompt` would go on with.
    fn stopped_run(&self, request: &RunRequest, prompt: &str) -> Option<Resumable> {
        let active = self.checkpoint.active.as_ref()?;
        if active.must_restart || active.digest != self.digest_of(request, prompt) {
            return None;
        }
        self.resumable(active)
    }

    /// Gives the checkout the files of `tip`, unless it holds the work of a run that will go on.
    pub(crate) async fn prepare_checkout(
        &mut self,
        request: &RunRequest,
        prompt: &str,
        tip: &CommitId,
    ) -> Result<(), Failure> {
        let is_at_tip = self.checkout.exists() && self.checkpoint.checkout_at.as_ref() == Some(tip);
        let is_dirty = self.checkpoint.may_hold_uncommitted_work();
        let goes_on = is_at_tip && (!is_dirty || self.stopped_run(request, prompt).is_some());
        self.keep_leftovers(if goes_on { Files::Stay } else { Files::AreReplaced }).await?;
        if goes_on && self.checkout.exists() {
            return self.group.bounded(self.checkout.advance(tip, &self.branch)).await;
        }
        self.checkpoint.forget_checkout();
        self.save()?;
        self.group.bounded(self.checkout.create(tip, &self.branch)).await?;
        // A job has said why already.
        if self.assignment.repository.work_tree.is_some() {
            for path in self.checkout.empty_submodules(tip).await? {
                let fix = "run `git submodule update --init --recursive` in your checkout";
                self.group.reporter.warn(format!("the submodule {path} stays empty; {fix}")).await;
            }
        }
        let writing = self.request(Phase::Implement)?;
        self.checkpoint.generated_files = self.group.set_up(&writing, &self.checkout).await?;
        self.checkpoint.checkout_at = Some(tip.clone());
        self.save()
    }

    /// Has the evidence of `request` cover the whole branch, so that no story can make what an
    /// earlier one did to the tests look like the start. The checkout must be prepared.
    pub(crate) async fn count_from_base(
        &self,
        request: &mut RunRequest,
        range: &BranchRange,
    ) -> Result<(), Failure> {
        let earlier = self.checkout.earlier_work(&range.base, &range.tip);
        request.set_earlier_work(self.group.bounded(earlier).await?);
        request.set_generated_files(self.checkpoint.generated_files.clone());
        Ok(())
    }

    /// Starts the run, or goes on with it. It stays the active one until its phase or story ends.
    pub(crate) async fn run(
        &mut self,
        request: RunRequest,
        prompt: String,
    ) -> Result<Outcome, Failure> {
        let digest = self.digest_of(&request, &prompt);
        let how = match self.stopped_run(&request, &prompt) {
            Some(run) => RunStart::Resumed { earlier: Box::new(run), follow_up: None },
            None => RunStart::New { prompt },
        };
        let started_run = self.group.start(request, how).await?;
        let before = self.group.budget().total_without(started_run.id());
        self.checkpoint.active = Some(ActiveRun {
            id: started_run.id().to_owned(),
            phase: self.item.record.phase,
            digest,
            must_restart: false,
            has_ended: false,
            usage_before: before.usage,
            wasted_before: before.wasted,
            iterations_before: before.iterations,
        });
        self.checkpoint.has_unfinished_story |= self.item.record.phase == Phase::Implement;
        self.save()?;

        let outcome = self.group.finish(started_run, &mut self.checkpoint.generated_files).await;
        self.group.task_outcome.outcome.output.clone_from(&outcome.output);
        self.group.task_outcome.outcome.checks.clone_from(&outcome.checks);
        self.group.task_outcome.outcome.evidence.clone_from(&outcome.evidence);
        // The agent may have written the item's record. It is replaced before the checkpoint says
        // that the run has ended, and so that the record can be trusted.
        self.save()?;
        if let Some(active) = &mut self.checkpoint.active {
            active.has_ended = true;
        }
        self.save()?;
        match outcome.error {
            Some(failure) => Err(failure),
            None => Ok(outcome),
        }
    }

    fn digest_of(&self, request: &RunRequest, prompt: &str) -> String {
        let prompt = lasting_part(prompt, self.item.record.phase);
        text::digest(format!("{} {prompt}", request.settings().kind()))
    }
}
