//! Takes items through their phases in the user's repository and, if a pull request is wanted,
//! publishes each one and marks it as done.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

use futures::FutureExt;
use tokio::sync::mpsc::Receiver;

use super::Standalone;
use super::forge::description::Provenance;
use super::publish::{Destination, Publication};
use super::rehearsal::Rehearsal;
use super::remote::Remote;
use crate::advice::{Control, Hint};
use crate::config::Settings;
use crate::event::{Failure, FailureKind, Status};
use crate::git::{CommitId, Repository};
use crate::items::{self, Assignment, Base, Item, Phase};
use crate::run::{Canceller, StartError};
use crate::workflow::{GeneratedFiles, Reporter, RunGroup, RunTemplate, TaskEvent, TaskEventKind};

#[derive(Clone, Copy)]
pub(crate) struct DeliveryOptions {
    pub(crate) until: Option<Phase>,
    pub(crate) pull_request: bool,
    pub(crate) draft: bool,
}

impl DeliveryOptions {
    pub(crate) fn leave_work_for(&self, item: &Item) -> bool {
        item.record.phase <= items::last_phase(self.until, self.pull_request)
    }

    pub(crate) fn phases_for(&self, item: &Item) -> Vec<Option<&'static str>> {
        items::phases_to_run(item.record.phase, self.until, self.pull_request)
    }
}

/// What is the same for every item that one command delivers.
#[derive(Clone)]
pub(crate) struct ItemDelivery {
    pub(crate) template: RunTemplate,
    settings: Settings,
    project_dir: PathBuf,
    repository: Repository,
    destination: Option<Destination>,
    options: DeliveryOptions,
}

impl ItemDelivery {
    pub(crate) async fn new(
        mut template: RunTemplate,
        project_dir: &Path,
        options: DeliveryOptions,
    ) -> Result<Self, StartError> {
        let settings = template.config(Some(project_dir), None)?.settings;
        let repository = match Repository::of_work_tree(project_dir, template.env()).await {
            Ok(repository) => repository,
            Err(error) if error.is_refusal() => {
                return Err(StartError::usage(format!(
                    "an item's work is committed, and {} is no git repository; \
                     run `git init` and commit",
                    project_dir.display()
                )));
            }
            Err(error) => {
                return Err(StartError::usage(format!("an item's work needs git: {error}")));
            }
        };
        let mut destination = None;
        if options.pull_request {
            let origin = Remote::origin_of(project_dir, template.env())
                .await
                .map_err(|why| StartError::usage(format!("{why}; add one, or leave out --pr")))?;
            destination = Some(Destination::new(origin, &settings, &mut template)?);
        }
        let project_dir = project_dir.to_owned();
        Ok(Self { template, settings, project_dir, repository, destination, options })
    }

    /// Refuses what would keep an agent from starting in any phase that `items` have before them.
    pub(crate) fn preflight(&self, items: &[Item]) -> Result<(), StartError> {
        let earliest = items.iter().min_by_key(|item| item.record.phase);
        let phases = earliest.map(|item| self.options.phases_for(item)).unwrap_or_default();
        self.template.preflight(Some(&self.project_dir), &self.project_dir, &phases)?;
        self.template.check_requirement(&self.project_dir, Some(Phase::Implement.as_str()))
    }

    /// Starts on the item, and returns its events. The last one holds its outcome.
    pub(crate) fn start(
        &self,
        item: &Item,
        canceller: Canceller,
    ) -> Result<Receiver<TaskEvent>, StartError> {
        let (private, lock) = items::hold(item, self.template.env())?;
        // Another process may have worked on it until now.
        let mut item = Item::open(&item.folder)?;
        let (mut reporter, events) = Reporter::new(self.template.secrets(&self.settings));
        reporter.item_id = Some(item.id.clone());
        let template = self.template.clone();
        let mut group =
            RunGroup::new(template, &self.settings, reporter, canceller, &item.branch());
        let delivery = self.clone();
        tokio::spawn(async move {
            let work = AssertUnwindSafe(delivery.deliver(&mut group, &mut item, private));
            let ending = work.catch_unwind().await.unwrap_or_else(|_| Err(Failure::crashed()));
            drop(lock);
            let task_outcome = group.conclude(ending);
            group.reporter.tell(TaskEventKind::ItemFinished(Box::new(task_outcome))).await;
        });
        Ok(events)
    }

    async fn deliver(
        &self,
        group: &mut RunGroup,
        item: &mut Item,
        private: PathBuf,
    ) -> Result<Status, Failure> {
        if let Err(failure) = self.rehearse(group, item).await {
            group.task_outcome.next_phase = Some(item.record.phase.to_string());
            return Err(failure);
        }
        let assignment = Assignment {
            project_dir: &self.project_dir,
            repository: &self.repository,
            kept: private.clone(),
            private,
            until: self.options.until,
            wants_pull_request: self.destination.is_some(),
            trailers: Vec::new(),
        };
        let status = items::advance(group, item, assignment, &mut GeneratedFiles::new()).await?;
        if item.record.phase == Phase::Pr
            && let Some(destination) = &self.destination
            && let Some(base) = &item.record.base
            && let Some(commit) = group.task_outcome.commit.clone()
        {
            let commit = CommitId::new(commit);
            let published = self.publish(group, destination, item, base, &commit).await;
            if published.is_ok() {
                group.task_outcome.next_phase = None;
                item.record.phase = Phase::Done;
            }
            // A pull request may have been opened even as the item was stopped.
            item.record.pr_url.clone_from(&group.task_outcome.pr_url);
            let saved = item.save();
            published?;
            saved?;
        }
        Ok(status)
    }

    /// Fails an item that is to be published in this start, and could not be.
    async fn rehearse(&self, group: &RunGroup, item: &Item) -> Result<(), Failure> {
        let Some(destination) = &self.destination else { return Ok(()) };
        if !self.options.phases_for(item).contains(&Some(Phase::Pr.as_str())) {
            return Ok(());
        }
        let repository = &self.repository;
        let Some(commit) = repository.commit_named("HEAD").await? else { return Ok(()) };
        let started_from = item.record.base.as_ref().and_then(|base| base.branch.clone());
        let checked_out = repository.current_branch().await?;
        let base = started_from.or(self.settings.base_branch.clone()).or(checked_out);
        let base = base.unwrap_or_else(|| item.branch());
        let base_branch = Some(base.trim_start_matches("origin/"));
        Rehearsal { destination, repository, commit: &commit, base_branch }.run(group).await
    }

    async fn publish(
        &self,
        group: &mut RunGroup,
        destination: &Destination,
        item: &Item,
        base: &Base,
        commit: &CommitId,
    ) -> Result<(), Failure> {
        let repository = &self.repository;
        let Some(target) = base.branch.as_ref().or(self.settings.base_branch.as_ref()) else {
            let hint = Hint(|front| {
                format!("name the pull request's target with {}", front.name(Control::Base))
            });
            let why = "the item did not start from a branch";
            return Err(Failure::new(FailureKind::Git, why).with_hint(hint));
        };
        let target = target.trim_start_matches("origin/");
        let start = base.resolve(repository).await?;
        let on_origin = repository.commit_named(&format!("refs/remotes/origin/{target}")).await?;
        if let Some(on_origin) = &on_origin
            && !repository.is_ancestor(&start, on_origin).await?
        {
            let message = format!(
                "the item started from commits that origin/{target} lacks, \
                 and these are pushed with it"
            );
            group.reporter.warn(message).await;
        }
        let work = Publication {
            repository,
            base_branch: target,
            base_commit: on_origin.as_ref().unwrap_or(&start),
            commit,
            title: &item.record.title,
            task: &items::task_of(item),
            draft: self.options.draft,
            provenance: &Provenance::default(),
            rejection: None,
            issue: None,
            opens_pull_request: true,
        };
        destination.publish(group, &Standalone, &work).await
    }
}
