//! An item at work: its branch, its checkout, and runs that can be taken up again after any stop.

use std::path::Path;

use super::checkpoint::{ActiveRun, Checkpoint};
use super::prompt::{Brief, PromptSection, without_other_stories};
use super::{Assignment, Base, CHECKOUT_FOLDER, Item, Phase, Prd, StoryStatus};
use crate::config::ConfigError;
use crate::event::{Failure, FailureKind, Outcome, Status};
use crate::journal::Store;
use crate::run::{Resumable, RunRequest, RunStart, Spent, StartError};
use crate::text;
use crate::workflow::{Checkout, RunGroup, TaskEventKind};

pub(super) const RUN_TRAILER: &str = "Reckon-Run: ";

pub(super) struct Work<'a> {
    pub(super) group: &'a mut RunGroup,
    pub(super) item: &'a mut Item,
    pub(super) assignment: &'a Assignment<'a>,
    pub(super) checkout: Checkout<'a>,
    pub(super) checkpoint: Checkpoint,
    pub(super) branch: String,
}

/// A run of `brief`'s phase in `cwd`. Only a story has checks, and takes --allowed-tools.
pub(super) fn request_for(
    group: &RunGroup,
    brief: Brief,
    project_dir: &Path,
    cwd: &Path,
) -> Result<RunRequest, Failure> {
    let phase = Some(brief.phase());
    let mut request = group.template.request(Some(project_dir), cwd, phase)?;
    request.set_variable("RECKON_PHASE", brief.phase());
    if !matches!(brief, Brief::Implement) {
        request.drop_checks_and_tool_choice();
    }
    Ok(request)
}

impl<'a> Work<'a> {
    pub(super) async fn begin(
        group: &'a mut RunGroup,
        item: &'a mut Item,
        assignment: &'a Assignment<'a>,
    ) -> Result<Self, Failure> {
        let branch = group.task_outcome.branch.clone();
        group
            .reporter
            .tell(TaskEventKind::ItemStarted {
                title: item.record.title.clone(),
                branch: branch.clone(),
            })
            .await;
        let checkpoint = Checkpoint::load(&assignment.private).map_err(not_stored)?;
        let checkout =
            Checkout::at(assignment.private.join(CHECKOUT_FOLDER), assignment.repository);
        let mut work = Self { group, item, assignment, checkout, checkpoint, branch };

        work.restore_budget();
        work.group.task_outcome.mock |= work.item.record.mock;
        work.group.task_outcome.agents.clone_from(&work.checkpoint.agents);
        Ok(work)
    }

    /// Brings in what the item spent in earlier processes.
    fn restore_budget(&mut self) {
        let budget = self.group.budget();
        let record = &self.item.record;
        let recorded = Spent {
            usage: record.usage,
            wasted: self.checkpoint.wasted,
            iterations: record.iterations,
        };
        let Some(active) = &self.checkpoint.active else { return budget.carry(recorded) };
        // The active run may be resumed, so it is counted under its own id, from its journal.
        match self.resumable(active) {
            Some(run) => {
                budget.carry(active.spent_before());
                budget.report(&active.id, run.spent());
            }
            None if active.has_ended => budget.carry(recorded),
            None => budget.carry(active.spent_before()),
        }
        if !active.has_ended {
            // The run was killed, and its agent could write the item's record.
            self.item.record.phase = active.phase;
        }
    }

    pub(super) async fn end(mut self, ending: Result<Status, Failure>) -> Result<Status, Failure> {
        let repository = self.assignment.repository;
        if let (Some(base), Some(tip)) =
            (&self.item.record.base, repository.tip_of(&self.branch).await)
        {
            let task_outcome = &mut self.group.task_outcome;
            task_outcome.base.clone_from(&base.branch);
            if let Some(base) =
                repository.commit_named(&base.commit).await.filter(|base| *base != tip)
            {
                task_outcome.outcome.files_changed =
                    repository.changed_paths(&base, &tip).await.unwrap_or_default();
                if let Some(verified) = self
                    .checkpoint
                    .verified
                    .as_ref()
                    .filter(|verified| ending.is_ok() && verified.commit == tip)
                {
                    task_outcome.note_checks(verified.checks.clone());
                }
                task_outcome.commit = Some(tip);
            }
        }
        let phase = self.item.record.phase;
        self.group.task_outcome.next_phase = (phase != Phase::Done).then(|| phase.to_string());
        self.group.task_outcome.pr_url.clone_from(&self.item.record.pr_url);
        if phase >= Phase::Pr && ending.is_ok() {
            self.checkout.remove();
            (self.checkpoint.checkout_at, self.checkpoint.active) = (None, None);
        }
        let saved = self.save();
        ending.and_then(|status| saved.map(|()| status))
    }

    /// The checkpoint goes first: a stop in between repeats a phase, and never skips one.
    pub(super) fn save(&mut self) -> Result<(), Failure> {
        let spent = self.group.budget().total();
        self.item.record.usage = spent.usage;
        self.item.record.iterations = spent.iterations;
        self.item.record.mock = self.group.task_outcome.mock;
        self.checkpoint.wasted = spent.wasted;
        self.checkpoint.agents.clone_from(&self.group.task_outcome.agents);
        self.checkpoint.save(&self.assignment.private).map_err(not_stored)?;
        self.item.save().map_err(not_stored)
    }

    pub(super) fn enter(&mut self, phase: Phase) -> Result<(), Failure> {
        (self.item.record.phase, self.checkpoint.active) = (phase, None);
        self.save()
    }

    pub(super) async fn announce(&self, story: Option<&str>, message: String) {
        let (phase, story) = (self.item.record.phase.to_string(), story.map(str::to_owned));
        self.group.reporter.tell(TaskEventKind::PhaseStarted { phase, story, message }).await;
    }

    /// Where the item would start, were it to start now.
    async fn new_base(&self, configured: Option<&str>) -> Result<Base, Failure> {
        let (repository, branch) = (self.assignment.repository, &self.branch);
        let failed = |message| Failure::new(FailureKind::Git, message);
        if repository.tip_of(branch).await.is_some() {
            return Err(failed(format!(
                "the branch {branch} exists, and this item did not make it; rename or delete it"
            )));
        }
        let name = configured.unwrap_or("HEAD");
        let commit = match repository.commit_named(name).await {
            None => repository.commit_named(&format!("refs/remotes/origin/{name}")).await,
            commit => commit,
        };
        let commit = commit.ok_or_else(|| {
            failed(format!(
                "there is no commit at {name} to start from; commit something, or pass --base"
            ))
        })?;
        Ok(Base {
            branch: configured.map(str::to_owned).or(repository.current_branch().await),
            commit,
        })
    }

    /// Finds what would stop the first story, before research and planning are paid for.
    pub(super) async fn look_at_git(&self) -> Result<(), Failure> {
        if self.item.record.base.is_none()
            && self.item.record.phase < Phase::Done
            && self.assignment.until.is_none_or(|until| until >= Phase::Implement)
        {
            let settings =
                self.group.template.config(Some(self.assignment.project_dir), None)?.settings;
            self.new_base(settings.base_branch.as_deref()).await?;
        }
        Ok(())
    }

    /// The base's commit and the branch's. The branch is made if there is none.
    pub(super) async fn base_and_tip(
        &mut self,
        configured_base: Option<&str>,
    ) -> Result<(String, String), Failure> {
        let (repository, branch) = (self.assignment.repository, self.branch.clone());
        let failed = |message| Failure::new(FailureKind::Git, message);
        if self.item.record.base.is_none() {
            self.item.record.base = Some(self.new_base(configured_base).await?);
            self.save()?;
        }
        let named =
            self.item.record.base.as_ref().map(|base| base.commit.clone()).unwrap_or_default();
        let base = repository.commit_named(&named).await;
        let base = base.ok_or_else(|| failed(format!("the item's base {named} is not in this repository; fetch it, or remove `base` from item.json")))?;
        match repository.tip_of(&branch).await {
            Some(tip) => Ok((base, tip)),
            None => {
                // It was deleted, or this is another clone. The stories that are done must be on it.
                let stories = Prd::if_any(self.item)?.map(|prd| prd.stories).unwrap_or_default();
                let last = stories
                    .into_iter()
                    .filter(|story| story.status == StoryStatus::Done)
                    .filter_map(|story| story.commit)
                    .next_back();
                let tip = match &last {
                    Some(commit) => repository.commit_named(commit).await,
                    None => Some(base.clone()),
                };
                let tip = tip.ok_or_else(|| failed(format!("the branch {branch} is gone, and so are its stories' commits; fetch it, or set them back to pending in prd.json")))?;
                repository.move_branch(&branch, None, &tip).await?;
                Ok((base, tip))
            }
        }
    }

    pub(super) fn request(&self, brief: Brief) -> Result<RunRequest, Failure> {
        let project_dir = self.assignment.project_dir;
        let is_early = matches!(brief, Brief::Research | Brief::Plan);
        let mut request = request_for(
            self.group,
            brief,
            project_dir,
            if is_early { project_dir } else { self.checkout.path() },
        )?;
        request.set_variable("RECKON_ITEM_DIR", &self.item.folder);
        request.allow_reading(self.item.folder.clone());
        self.checkout.admit(&mut request);
        Ok(request)
    }

    pub(super) fn prompt(
        &self,
        brief: Brief,
        request: &mut RunRequest,
        sections: &[PromptSection],
    ) -> Result<String, Failure> {
        let (instructions, warning) = brief
            .instructions(self.assignment.project_dir, self.group.template.input.trusts_project)?;
        if let Some(warning) = warning {
            request.warn(warning);
        }
        Ok(brief.prompt(&instructions, Some(self.item), request.settings().kind(), sections))
    }

    fn resumable(&self, active: &ActiveRun) -> Option<Resumable> {
        Resumable::open(Store::of(self.group.template.env()).ok()?.at(&active.id)).ok()
    }

    /// The stopped run that `request` and `prompt` would be.
    fn stopped_run(&self, request: &RunRequest, prompt: &str) -> Option<Resumable> {
        let active = self.checkpoint.active.as_ref()?;
        if active.digest == digest_of(request, prompt) { self.resumable(active) } else { None }
    }

    /// Gives the checkout the files of `tip`, unless it holds the work of a run that will go on.
    pub(super) async fn prepare_checkout(
        &mut self,
        request: &RunRequest,
        prompt: &str,
        tip: &str,
    ) -> Result<(), Failure> {
        let is_at_tip =
            self.checkout.exists() && self.checkpoint.checkout_at.as_deref() == Some(tip);
        let is_dirty =
            self.checkpoint.active.as_ref().is_some_and(|active| active.phase == Phase::Implement);
        if is_at_tip && (!is_dirty || self.stopped_run(request, prompt).is_some()) {
            return self.group.bounded(self.checkout.advance(tip, &self.branch)).await;
        }
        if is_dirty && self.checkout.exists() {
            self.keep_dropped_work().await;
        }
        (self.checkpoint.checkout_at, self.checkpoint.active) = (None, None);
        self.save()?;
        self.group.bounded(self.checkout.create(tip, &self.branch)).await?;
        let writing = self.request(Brief::Implement)?;
        self.checkpoint.generated_files = self.group.set_up(&writing, &self.checkout, true).await?;
        self.checkpoint.checkout_at = Some(tip.to_owned());
        self.save()
    }

    async fn keep_dropped_work(&self) {
        let (repository, path) =
            (self.assignment.repository, self.assignment.private.join("dropped.patch"));
        let (Some(from), Ok(tree)) = (
            &self.checkpoint.checkout_at,
            self.checkout.tree(&self.checkpoint.generated_files).await,
        ) else {
            return;
        };
        let patch =
            repository.diff(from, &tree, &["--patch", "--binary"]).await.unwrap_or_default();
        if !patch.is_empty() && crate::files::write_private(&path, &patch).is_ok() {
            self.group
                .reporter
                .warn(format!("the story begins afresh; its earlier work is in {}", path.display()))
                .await;
        }
    }

    /// Starts the run, or goes on with it. It stays the active one until its phase or story ends.
    pub(super) async fn run(
        &mut self,
        request: RunRequest,
        prompt: String,
    ) -> Result<Outcome, Failure> {
        let digest = digest_of(&request, &prompt);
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
            has_ended: false,
            usage_before: before.usage,
            wasted_before: before.wasted,
            iterations_before: before.iterations,
        });
        self.save()?;

        let outcome = self.group.finish(started_run, &mut self.checkpoint.generated_files).await;
        self.group.task_outcome.outcome.output.clone_from(&outcome.output);
        self.group.task_outcome.outcome.checks.clone_from(&outcome.checks);
        // The record is ours again before the checkpoint says so.
        self.save()?;
        self.checkpoint.active.iter_mut().for_each(|active| active.has_ended = true);
        self.save()?;
        outcome.error.clone().map_or(Ok(outcome), Err)
    }
}

fn digest_of(request: &RunRequest, prompt: &str) -> String {
    text::digest(format!("{} {}", request.settings().kind(), without_other_stories(prompt)))
}

fn not_stored(error: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Io, format!("cannot keep the item's state: {error}"))
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        StartError::from(error).into()
    }
}
