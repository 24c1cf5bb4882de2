//! A job at work: clone, run, verify, commit and publish, and the same clean-up on every way out.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::publish::{Destination, Publication};
use super::store::{JobFolder, JobRecord};
use super::{JobSpec, Lease};
use crate::config::{Check, Settings};
use crate::event::{EventKind, Failure, FailureKind, Status};
use crate::files;
use crate::git::Repository;
use crate::items::{self, Assignment, Backlog, Base};
use crate::process::remove_tree;
use crate::run::{Origin, Request, StartError};
use crate::workflow::commit_text::{MOCK_MARK, commit_message, headline, title};
use crate::workflow::{Leftovers, Series, Site, Stage, TaskEventKind};

const TRAILER: &str = "Reckon-Job: ";
/// How long a job that has ended may still spend on its patch.
const PATCH_DEADLINE: Duration = Duration::from_secs(120);

pub(super) struct Job {
    pub(super) spec: JobSpec,
    series: Series,
    destination: Destination,
    lease: Arc<dyn Lease>,
    folder: JobFolder,
    record: JobRecord,
    repository: Repository,
    leftovers: Leftovers,
    stage: Option<Stage>,
    /// What an earlier job left on the branch.
    earlier: Option<String>,
}

pub(super) struct Cloned {
    branch: String,
    commit: String,
}

impl Job {
    pub(super) fn new(
        spec: JobSpec,
        series: Series,
        destination: Destination,
        lease: Arc<dyn Lease>,
        folder: JobFolder,
        record: JobRecord,
    ) -> Self {
        let repository = Repository::bare(&folder.bare(), &series.recipe.env);
        Self {
            spec,
            series,
            destination,
            lease,
            folder,
            record,
            repository,
            leftovers: Leftovers::new(),
            stage: None,
            earlier: None,
        }
    }

    /// Each stage is told once.
    pub(super) async fn reach(&mut self, stage: Stage, message: impl Into<String>) {
        if self.stage < Some(stage) {
            self.stage = Some(stage);
            let event = TaskEventKind::JobProgress {
                progress: stage.progress(),
                stage,
                message: message.into(),
            };
            self.series.reporter.tell(event).await;
        }
    }

    /// Where the project's config is read. No agent of a phased job can write there.
    fn checkout(&self) -> std::path::PathBuf {
        if self.spec.phased { self.folder.workspace.join("checkout") } else { self.folder.site() }
    }

    /// Refuses a job whose agent cannot start. The repository may choose another agent, so it is
    /// cloned before that is final.
    pub(super) async fn preflight(
        &mut self,
        settings: &Settings,
    ) -> Result<Option<Cloned>, StartError> {
        let only = self.series.recipe.options.phase.clone();
        let phases = if self.spec.phased {
            items::phases_to_run(items::Phase::default(), None, self.spec.push)
        } else {
            vec![only.as_deref()]
        };
        let checkout = self.checkout();
        // The marker keeps a repository further up from being taken for the workspace.
        let _ = files::write_private(&checkout.join(".git"), b"");
        let Err(refusal) = self.series.recipe.preflight(None, &checkout, &phases) else {
            return Ok(None);
        };
        let cloned = self.fetch(settings).await.map_err(|_| refusal);
        let ready = cloned.and_then(|cloned| {
            self.series.recipe.preflight(Some(&checkout), &checkout, &phases).map(|()| Some(cloned))
        });
        ready.inspect_err(|_| self.folder.discard())
    }

    pub(super) async fn run(mut self, settings: Settings, cloned: Option<Cloned>) {
        let work = AssertUnwindSafe(self.work(&settings, cloned)).catch_unwind().await;
        let ending = work.unwrap_or_else(|_| Err(Failure::crashed()));
        self.keep_patch().await;
        if ending.is_ok() {
            self.reach(Stage::Done, "done").await;
        }
        self.series.reporter.item_id = None;
        self.series.delivery.log = Some(self.folder.log());
        let delivery = self.series.conclude(ending);
        self.record.outcome = Some(delivery.clone());
        if let Err(error) = self.folder.record().save(&self.record) {
            self.series
                .reporter
                .warn(format!("the job's outcome could not be stored: {error}"))
                .await;
        }
        let folder = self.folder;
        let _ = tokio::task::spawn_blocking(move || folder.remove_workspace()).await;
        self.series.reporter.tell(TaskEventKind::JobFinished(Box::new(delivery))).await;
    }

    async fn work(
        &mut self,
        settings: &Settings,
        cloned: Option<Cloned>,
    ) -> Result<Status, Failure> {
        let base = match cloned {
            Some(cloned) => cloned,
            None => self.fetch(settings).await?,
        };
        self.reach(Stage::Cloned, format!("cloned {} at {}", base.branch, &base.commit[..10]))
            .await;
        if let Some(status) = self.look_ahead(&base).await? {
            return Ok(status);
        }

        let worked = if self.spec.phased {
            self.take_through_phases(&base).await
        } else {
            self.run_agent(&base).await
        };
        let commit = match worked {
            Err(failure) if failure.kind == FailureKind::Verification => {
                return Err(self.compare_with_base(&base, failure).await);
            }
            worked => worked?,
        };
        self.keep_patch().await;
        if self.repository.tree_of(&commit).await? == self.repository.tree_of(&base.commit).await? {
            return Ok(Status::NoChanges);
        }
        self.reach(Stage::ChangesMade, "changes made").await;
        let is_verified = self.series.delivery.outcome.verified;
        self.reach(
            Stage::Verified,
            if is_verified { "verified" } else { "not verified: there is no check" },
        )
        .await;
        if self.spec.push {
            if self.spec.attempt > 1 {
                // The attempt before may have been in the middle of its push.
                self.earlier = self.series.bounded(self.earlier_attempt(&base)).await?;
            }
            let commit = &self.on_top_of(self.earlier.clone(), commit, &base).await?;
            let work = Publication {
                repository: &self.repository,
                base_branch: &base.branch,
                base_commit: &base.commit,
                commit,
                title: &title(&self.record.prompt),
                task: &self.record.prompt,
                draft: self.spec.draft,
                provenance: &self.spec.provenance,
            };
            self.destination.publish(&mut self.series, &*self.lease, &work).await?;
        }
        Ok(Status::Completed)
    }

    /// Asks the remote and the forge before anything is spent. A status means that the job is over.
    async fn look_ahead(&mut self, base: &Cloned) -> Result<Option<Status>, Failure> {
        if !self.spec.push {
            return Ok(None);
        }
        let (remote, env) = (&self.destination.remote, &self.series.recipe.env);
        if self.series.bounded(remote.tip_of(&self.repository, "reckon", env)).await?.is_some() {
            let message = "the remote has a branch named reckon, so git can make none below reckon/; rename it";
            return Err(Failure::new(FailureKind::Git, message));
        }
        let is_first_of_its_branch = self.spec.name.is_none() && self.spec.attempt == 1;
        let open = self.destination.open_pull_request(&self.series).await;
        let open = match open {
            // The work is worth having even so, and the forge may be back by then.
            Err(failure) if is_first_of_its_branch && failure.kind == FailureKind::Forge => {
                self.series.reporter.warn(failure.message).await;
                None
            }
            open => open?,
        };
        if let Some(open) = open {
            let delivery = &mut self.series.delivery;
            delivery.outcome.output = format!(
                "{} has an open pull request already, so nothing was run.",
                delivery.branch
            );
            (delivery.mock, delivery.pr_url) =
                (open.title.contains(MOCK_MARK), Some(open.html_url));
            return Ok(Some(if self.spec.name.is_some() {
                Status::NoChanges
            } else {
                Status::Completed
            }));
        }
        if !is_first_of_its_branch {
            self.earlier = self.series.bounded(self.earlier_attempt(base)).await?;
        }
        Ok(None)
    }

    /// Clones the base: the one that the user names, else the one that the repository's config
    /// names, else the default branch.
    async fn fetch(&mut self, settings: &Settings) -> Result<Cloned, Failure> {
        let mut cloned =
            self.series.bounded(self.clone_branch(settings.base_branch.as_deref())).await?;
        let own = |job: &Self| {
            job.series.recipe.config(Some(&job.checkout()), None).map_err(StartError::from)
        };
        let mut config = own(self)?;
        if let Some(named) = config
            .settings
            .base_branch
            .as_ref()
            .filter(|named| settings.base_branch.is_none() && **named != cloned.branch)
        {
            cloned = self.series.bounded(self.clone_branch(Some(named))).await?;
            config = own(self)?;
        }
        self.series.limit_by(&config.settings);
        self.series.delivery.base = Some(cloned.branch.clone());
        self.record.base_commit = Some(cloned.commit.clone());
        self.folder.record().save(&self.record)?;
        Ok(cloned)
    }

    async fn clone_branch(&self, base: Option<&str>) -> Result<Cloned, Failure> {
        let (remote, repository) = (&self.destination.remote, &self.repository);
        remove_tree(&repository.git_dir);
        remote.clone_into(&repository.git_dir, base, &self.series.recipe.env).await?;
        let Some((branch, commit)) =
            repository.current_branch().await.zip(repository.commit_named("HEAD").await)
        else {
            let what = base.map_or("no default branch with a commit".to_owned(), |base| {
                format!("no branch named {base}")
            });
            return Err(Failure::new(
                FailureKind::Git,
                format!("{} has {what}; name one with --base", remote.url),
            ));
        };
        if branch == self.record.branch {
            return Err(Failure::new(
                FailureKind::Git,
                format!(
                    "{branch} is the base branch, to which reckon never pushes; choose another --name"
                ),
            ));
        }
        Site::at(self.checkout(), repository).create(&commit, &self.record.branch).await?;
        Ok(Cloned { branch, commit })
    }

    /// What an earlier job left on the branch, unless the base has it already.
    async fn earlier_attempt(&self, base: &Cloned) -> Result<Option<String>, Failure> {
        let (remote, repository, env) =
            (&self.destination.remote, &self.repository, &self.series.recipe.env);
        let branch = &self.record.branch;
        let Some(tip) = remote.tip_of(repository, branch, env).await? else { return Ok(None) };
        remote.fetch(repository, branch, env).await?;
        if !repository.all_have_trailer(&base.commit, &tip, TRAILER).await? {
            let message = format!(
                "{branch} exists on the remote, with commits that are not reckon's; merge or delete it, or choose another --name"
            );
            return Err(Failure::new(FailureKind::Git, message));
        }
        Ok((!repository.is_ancestor(&tip, &base.commit).await).then_some(tip))
    }

    /// A commit with the files of `commit` that follows `earlier`, so that the push needs no force.
    async fn on_top_of(
        &self,
        earlier: Option<String>,
        commit: String,
        base: &Cloned,
    ) -> Result<String, Failure> {
        let (repository, Some(earlier)) = (&self.repository, earlier) else { return Ok(commit) };
        let tree = repository.tree_of(&commit).await?;
        if repository.tree_of(&earlier).await? == tree
            && repository.is_ancestor(&base.commit, &earlier).await
        {
            return Ok(earlier);
        }
        let message = self.message("This replaces what an earlier job left on the branch.");
        Ok(repository.commit(&tree, &[&commit, &earlier], &message).await?)
    }

    fn trailer(&self) -> String {
        format!("{TRAILER}{}", self.spec.id)
    }

    fn message(&self, summary: &str) -> String {
        commit_message(
            &headline(&title(&self.record.prompt), self.series.delivery.mock),
            summary,
            &[self.trailer()],
        )
    }

    /// A run in the site, under the config of the base.
    fn request(&self, site: &Site) -> Result<Request, StartError> {
        let recipe = &self.series.recipe;
        let phase = recipe
            .options
            .phase
            .as_deref()
            .or(self.spec.phased.then_some(items::Phase::Implement.as_str()));
        let mut request =
            recipe.request(recipe.config(Some(&self.checkout()), phase)?, site.path(), phase)?;
        site.admit(&mut request);
        Ok(request)
    }

    /// Returns the commit of the agent's work, or the base if there is none.
    async fn run_agent(&mut self, base: &Cloned) -> Result<String, Failure> {
        let repository = self.repository.clone();
        let site = Site::at(self.folder.site(), &repository);
        let mut request = self.request(&site)?;
        // Before the set-up, which may install what a fresh clone lacks.
        request.options.settings.verify.checks =
            Some(self.series.checks_for(&request, &site).await);
        self.leftovers = self.series.set_up(&request, &site, true).await?;
        request.leftovers.clone_from(&self.leftovers);
        self.record.leftovers.clone_from(&self.leftovers);
        self.folder.record().save(&self.record)?;
        let mut as_set_up = repository.tree_of(&base.commit).await?;
        if self.series.recipe.environment.is_some() {
            as_set_up = self.series.bounded(site.tree(&self.leftovers)).await?;
            let changed = repository.changed_paths(&base.commit, &as_set_up).await?.join(", ");
            if !changed.is_empty() {
                self.series
                    .reporter
                    .warn(format!(
                        "the set-up changed tracked files, which are pushed with the work: {}",
                        crate::text::abridge(&changed, 500)
                    ))
                    .await;
            }
        }

        let mut step = self.series.start(request, Origin::New(self.spec.prompt.clone())).await?;
        self.reach(Stage::AgentStarted, "agent started").await;
        while let Some(event) = self.series.follow(&mut step).await {
            let may_have_changed = matches!(event, EventKind::CheckStarted { .. })
                && self.stage < Some(Stage::ChangesMade);
            if may_have_changed && site.looks_changed(&self.leftovers).await {
                self.reach(Stage::ChangesMade, "changes made").await;
                break;
            }
        }
        let outcome = self.series.finish(step, &mut self.leftovers).await;
        self.series.delivery.note_checks(outcome.checks);
        self.series.delivery.outcome.output.clone_from(&outcome.output);
        outcome.error.map_or(Ok(()), Err)?;

        let tree = self.series.bounded(site.tree(&self.leftovers)).await?;
        if tree == as_set_up || tree == repository.tree_of(&base.commit).await? {
            site.remove();
            return Ok(base.commit.clone());
        }
        Ok(repository.commit(&tree, &[&base.commit], &self.message(&outcome.output)).await?)
    }

    async fn take_through_phases(&mut self, base: &Cloned) -> Result<String, Failure> {
        let checkout = self.checkout();
        let mut item = Backlog::of(&checkout)
            .add(&title(&self.record.prompt), &self.record.prompt)
            .map_err(StartError::from)?;
        item.record.base =
            Some(Base { branch: Some(base.branch.clone()), commit: base.commit.clone() });
        self.reach(Stage::AgentStarted, "agent started").await;
        let folder = item.folder.clone();
        let assignment = Assignment {
            checkout: &checkout,
            repository: &self.repository,
            private: self.folder.workspace.clone(),
            until: None,
            wants_pull_request: self.spec.push,
            trailers: vec![self.trailer()],
        };
        let advanced =
            items::advance(&mut self.series, &mut item, assignment, &mut self.leftovers).await;
        self.series.reporter.item_id = None;
        self.series.delivery.next_phase = None;
        self.folder.keep_item(&folder);
        let commit = self.series.delivery.commit.take();
        advanced.map(|_| commit.unwrap_or_else(|| base.commit.clone()))
    }

    /// Runs the checks again without the change, and adds what they say to `failure`.
    async fn compare_with_base(&mut self, base: &Cloned, mut failure: Failure) -> Failure {
        let results = &self.series.delivery.outcome.checks;
        // `protect` has no command, and cannot fail on the base.
        let results: Vec<_> =
            results.iter().filter(|check| !check.command.is_empty()).cloned().collect();
        let Some(last) = results.iter().rposition(|check| !check.passed) else { return failure };
        if !self.keep_patch().await {
            return failure;
        }
        let repository = self.repository.clone();
        let site = Site::at(self.folder.site(), &repository);
        let rerun = async {
            self.series.bounded(site.create(&base.commit, &self.record.branch)).await?;
            let request = self.request(&site)?;
            let skipped = self.series.delivery.skipped_checks.clone();
            let known = self.series.checks_for(&request, &site).await;
            self.series.delivery.skipped_checks = skipped;
            // Those before the last failure may install or build what it needs.
            let checks = results[..=last].iter().map(|result| Check::Named {
                name: Some(result.name.clone()),
                command: result.command.clone(),
                timeout_seconds: known
                    .iter()
                    .find(|check| check.name() == result.name)
                    .and_then(Check::timeout_seconds),
            });
            self.series.set_up(&request, &site, false).await?;
            self.series.check(&request, checks.collect(), false).await
        };
        let on_base = rerun.await;
        site.remove();
        match on_base {
            Ok(outcome) => {
                let mut failing = Vec::new();
                for (now, before) in
                    results.iter().zip(&outcome.checks).filter(|(now, _)| !now.passed)
                {
                    let how = if before.passed { "passes" } else { "also fails" };
                    failure.message += &format!(
                        "; `{}` {how} on the base {}",
                        crate::text::abridge(&now.name, 100),
                        base.branch
                    );
                    failing.extend((!before.passed).then(|| now.name.clone()));
                }
                self.series.delivery.failing_on_base = Some(failing);
            }
            Err(why) if why.kind == FailureKind::Cancelled => return why,
            Err(why) => failure.message += &format!("; the base could not be checked: {why}"),
        }
        failure
    }

    /// Whether the work, if there is any, is safe.
    async fn keep_patch(&mut self) -> bool {
        let series = &mut self.series;
        if series.delivery.patch.is_some() {
            return true;
        }
        let keep = self.folder.keep_patch(
            &self.record,
            &self.leftovers,
            &series.recipe.env,
            &series.reporter.secrets,
        );
        match tokio::time::timeout(PATCH_DEADLINE, keep)
            .await
            .unwrap_or_else(|late| Err(late.into()))
        {
            Ok(kept) => {
                let (patch, changed) = kept.unzip();
                (series.delivery.patch, series.delivery.outcome.files_changed) =
                    (patch, changed.unwrap_or_default());
                true
            }
            Err(error) => {
                series.reporter.warn(self.folder.rescue(&error)).await;
                false
            }
        }
    }
}
