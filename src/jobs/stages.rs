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
use crate::run::{RunRequest, RunStart, StartError};
use crate::workflow::commit_text::{MOCK_MARK, commit_message, headline, title};
use crate::workflow::{Checkout, GeneratedFiles, RunGroup, Stage, TaskEventKind};

const TRAILER: &str = "Reckon-Job: ";
/// How long a job that has ended may still spend on its patch.
const PATCH_DEADLINE: Duration = Duration::from_secs(120);

pub(super) struct Job {
    pub(super) spec: JobSpec,
    group: RunGroup,
    destination: Destination,
    lease: Arc<dyn Lease>,
    folder: JobFolder,
    record: JobRecord,
    repository: Repository,
    generated_files: GeneratedFiles,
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
        group: RunGroup,
        destination: Destination,
        lease: Arc<dyn Lease>,
        folder: JobFolder,
        record: JobRecord,
    ) -> Self {
        let repository = Repository::bare(&folder.bare(), group.template.env());
        Self {
            spec,
            group,
            destination,
            lease,
            folder,
            record,
            repository,
            generated_files: GeneratedFiles::new(),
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
            self.group.reporter.tell(event).await;
        }
    }

    /// Where the project's config is read. No agent of a phased job can write there.
    fn project_dir(&self) -> std::path::PathBuf {
        if self.spec.phased {
            self.folder.workspace.join("checkout")
        } else {
            self.folder.checkout()
        }
    }

    /// Refuses a job whose agent cannot start. The repository may choose another agent, so it is
    /// cloned before that is final.
    pub(super) async fn preflight(
        &mut self,
        settings: &Settings,
    ) -> Result<Option<Cloned>, StartError> {
        let only = self.group.template.input.choices.phase.clone();
        let phases = if self.spec.phased {
            items::phases_to_run(items::Phase::default(), None, self.spec.push)
        } else {
            vec![only.as_deref()]
        };
        let project_dir = self.project_dir();
        // The marker keeps a repository further up from being taken for the workspace.
        let _ = files::write_private(&project_dir.join(".git"), b"");
        let Err(refusal) = self.group.template.preflight(None, &project_dir, &phases) else {
            return Ok(None);
        };
        let cloned = self.fetch(settings).await.map_err(|_| refusal);
        let ready = cloned.and_then(|cloned| {
            self.group
                .template
                .preflight(Some(&project_dir), &project_dir, &phases)
                .map(|()| Some(cloned))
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
        self.group.reporter.item_id = None;
        self.group.task_outcome.log = Some(self.folder.log());
        let task_outcome = self.group.conclude(ending);
        self.record.outcome = Some(task_outcome.clone());
        if let Err(error) = self.folder.record().save(&self.record) {
            self.group
                .reporter
                .warn(format!("the job's outcome could not be stored: {error}"))
                .await;
        }
        let folder = self.folder;
        let _ = tokio::task::spawn_blocking(move || folder.remove_workspace()).await;
        self.group.reporter.tell(TaskEventKind::JobFinished(Box::new(task_outcome))).await;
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
        let is_verified = self.group.task_outcome.outcome.verified;
        self.reach(
            Stage::Verified,
            if is_verified { "verified" } else { "not verified: there is no check" },
        )
        .await;
        if self.spec.push {
            if self.spec.attempt > 1 {
                // The attempt before may have been in the middle of its push.
                self.earlier = self.group.bounded(self.earlier_attempt(&base)).await?;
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
            self.destination.publish(&mut self.group, &*self.lease, &work).await?;
        }
        Ok(Status::Completed)
    }

    /// Asks the remote and the forge before anything is spent. A status means that the job is over.
    async fn look_ahead(&mut self, base: &Cloned) -> Result<Option<Status>, Failure> {
        if !self.spec.push {
            return Ok(None);
        }
        let (remote, env) = (&self.destination.remote, self.group.template.env());
        if self.group.bounded(remote.tip_of(&self.repository, "reckon", env)).await?.is_some() {
            let message = "the remote has a branch named reckon, so git can make none below reckon/; rename it";
            return Err(Failure::new(FailureKind::Git, message));
        }
        let is_first_of_its_branch = self.spec.name.is_none() && self.spec.attempt == 1;
        let open = self.destination.open_pull_request(&self.group).await;
        let open = match open {
            // The work is worth having even so, and the forge may be back by then.
            Err(failure) if is_first_of_its_branch && failure.kind == FailureKind::Forge => {
                self.group.reporter.warn(failure.message).await;
                None
            }
            open => open?,
        };
        if let Some(open) = open {
            let task_outcome = &mut self.group.task_outcome;
            task_outcome.outcome.output = format!(
                "{} has an open pull request already, so nothing was run.",
                task_outcome.branch
            );
            (task_outcome.mock, task_outcome.pr_url) =
                (open.title.contains(MOCK_MARK), Some(open.html_url));
            return Ok(Some(if self.spec.name.is_some() {
                Status::NoChanges
            } else {
                Status::Completed
            }));
        }
        if !is_first_of_its_branch {
            self.earlier = self.group.bounded(self.earlier_attempt(base)).await?;
        }
        Ok(None)
    }

    /// Clones the base: the one that the user names, else the one that the repository's config
    /// names, else the default branch.
    async fn fetch(&mut self, settings: &Settings) -> Result<Cloned, Failure> {
        let mut cloned =
            self.group.bounded(self.clone_branch(settings.base_branch.as_deref())).await?;
        let own = |job: &Self| {
            job.group.template.config(Some(&job.project_dir()), None).map_err(StartError::from)
        };
        let mut config = own(self)?;
        if let Some(named) = config
            .settings
            .base_branch
            .as_ref()
            .filter(|named| settings.base_branch.is_none() && **named != cloned.branch)
        {
            cloned = self.group.bounded(self.clone_branch(Some(named))).await?;
            config = own(self)?;
        }
        self.group.limit_by(&config.settings);
        self.group.task_outcome.base = Some(cloned.branch.clone());
        self.record.base_commit = Some(cloned.commit.clone());
        self.folder.record().save(&self.record)?;
        Ok(cloned)
    }

    async fn clone_branch(&self, base: Option<&str>) -> Result<Cloned, Failure> {
        let (remote, repository) = (&self.destination.remote, &self.repository);
        remove_tree(&repository.git_dir);
        remote.clone_into(&repository.git_dir, base, self.group.template.env()).await?;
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
        Checkout::at(self.project_dir(), repository).create(&commit, &self.record.branch).await?;
        Ok(Cloned { branch, commit })
    }

    /// What an earlier job left on the branch, unless the base has it already.
    async fn earlier_attempt(&self, base: &Cloned) -> Result<Option<String>, Failure> {
        let (remote, repository, env) =
            (&self.destination.remote, &self.repository, self.group.template.env());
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
            &headline(&title(&self.record.prompt), self.group.task_outcome.mock),
            summary,
            &[self.trailer()],
        )
    }

    /// A run in the checkout, under the config of the base.
    fn request(&self, checkout: &Checkout) -> Result<RunRequest, StartError> {
        let template = &self.group.template;
        let phase = template
            .input
            .choices
            .phase
            .as_deref()
            .or(self.spec.phased.then_some(items::Phase::Implement.as_str()));
        let mut request = template.request(Some(&self.project_dir()), checkout.path(), phase)?;
        checkout.admit(&mut request);
        Ok(request)
    }

    /// Returns the commit of the agent's work, or the base if there is none.
    async fn run_agent(&mut self, base: &Cloned) -> Result<String, Failure> {
        let repository = self.repository.clone();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        let mut request = self.request(&checkout)?;
        // Before the set-up, which may install what a fresh clone lacks.
        let checks = self.group.checks_for(&request, &checkout).await;
        request.set_checks(checks);
        self.generated_files = self.group.set_up(&request, &checkout, true).await?;
        request.set_generated_files(self.generated_files.clone());
        self.record.generated_files.clone_from(&self.generated_files);
        self.folder.record().save(&self.record)?;
        let mut as_set_up = repository.tree_of(&base.commit).await?;
        if self.group.template.environment.is_some() {
            as_set_up = self.group.bounded(checkout.tree(&self.generated_files)).await?;
            let changed = repository.changed_paths(&base.commit, &as_set_up).await?.join(", ");
            if !changed.is_empty() {
                self.group
                    .reporter
                    .warn(format!(
                        "the set-up changed tracked files, which are pushed with the work: {}",
                        crate::text::abridge(&changed, 500)
                    ))
                    .await;
            }
        }

        let mut started_run =
            self.group.start(request, RunStart::New { prompt: self.spec.prompt.clone() }).await?;
        self.reach(Stage::AgentStarted, "agent started").await;
        while let Some(event) = self.group.follow(&mut started_run).await {
            let may_have_changed = matches!(event, EventKind::CheckStarted { .. })
                && self.stage < Some(Stage::ChangesMade);
            if may_have_changed && checkout.looks_changed(&self.generated_files).await {
                self.reach(Stage::ChangesMade, "changes made").await;
                break;
            }
        }
        let outcome = self.group.finish(started_run, &mut self.generated_files).await;
        self.group.task_outcome.note_checks(outcome.checks);
        self.group.task_outcome.outcome.output.clone_from(&outcome.output);
        outcome.error.map_or(Ok(()), Err)?;

        let tree = self.group.bounded(checkout.tree(&self.generated_files)).await?;
        if tree == as_set_up || tree == repository.tree_of(&base.commit).await? {
            checkout.remove();
            return Ok(base.commit.clone());
        }
        Ok(repository.commit(&tree, &[&base.commit], &self.message(&outcome.output)).await?)
    }

    async fn take_through_phases(&mut self, base: &Cloned) -> Result<String, Failure> {
        let project_dir = self.project_dir();
        let mut item = Backlog::of(&project_dir)
            .add(&title(&self.record.prompt), &self.record.prompt)
            .map_err(StartError::from)?;
        item.record.base =
            Some(Base { branch: Some(base.branch.clone()), commit: base.commit.clone() });
        self.reach(Stage::AgentStarted, "agent started").await;
        let folder = item.folder.clone();
        let assignment = Assignment {
            project_dir: &project_dir,
            repository: &self.repository,
            private: self.folder.workspace.clone(),
            until: None,
            wants_pull_request: self.spec.push,
            trailers: vec![self.trailer()],
        };
        let advanced =
            items::advance(&mut self.group, &mut item, assignment, &mut self.generated_files).await;
        self.group.reporter.item_id = None;
        self.group.task_outcome.next_phase = None;
        self.folder.keep_item(&folder);
        let commit = self.group.task_outcome.commit.take();
        advanced.map(|_| commit.unwrap_or_else(|| base.commit.clone()))
    }

    /// Runs the checks again without the change, and adds what they say to `failure`.
    async fn compare_with_base(&mut self, base: &Cloned, mut failure: Failure) -> Failure {
        let results = &self.group.task_outcome.outcome.checks;
        // `protect` has no command, and cannot fail on the base.
        let results: Vec<_> =
            results.iter().filter(|check| !check.command.is_empty()).cloned().collect();
        let Some(last) = results.iter().rposition(|check| !check.passed) else { return failure };
        if !self.keep_patch().await {
            return failure;
        }
        let repository = self.repository.clone();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        let rerun = async {
            self.group.bounded(checkout.create(&base.commit, &self.record.branch)).await?;
            let request = self.request(&checkout)?;
            let skipped = self.group.task_outcome.skipped_checks.clone();
            let known = self.group.checks_for(&request, &checkout).await;
            self.group.task_outcome.skipped_checks = skipped;
            // Those before the last failure may install or build what it needs.
            let checks = results[..=last].iter().map(|result| Check::Named {
                name: Some(result.name.clone()),
                command: result.command.clone(),
                timeout_seconds: known
                    .iter()
                    .find(|check| check.name() == result.name)
                    .and_then(Check::timeout_seconds),
            });
            self.group.set_up(&request, &checkout, false).await?;
            self.group.check(&request, checks.collect(), false).await
        };
        let on_base = rerun.await;
        checkout.remove();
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
                self.group.task_outcome.failing_on_base = Some(failing);
            }
            Err(why) if why.kind == FailureKind::Cancelled => return why,
            Err(why) => failure.message += &format!("; the base could not be checked: {why}"),
        }
        failure
    }

    /// Whether the work, if there is any, is safe.
    async fn keep_patch(&mut self) -> bool {
        let group = &mut self.group;
        if group.task_outcome.patch.is_some() {
            return true;
        }
        let keep = self.folder.keep_patch(
            &self.record,
            &self.generated_files,
            group.template.env(),
            &group.reporter.secrets,
        );
        match tokio::time::timeout(PATCH_DEADLINE, keep)
            .await
            .unwrap_or_else(|late| Err(late.into()))
        {
            Ok(kept) => {
                let (patch, changed) = kept.unzip();
                (group.task_outcome.patch, group.task_outcome.outcome.files_changed) =
                    (patch, changed.unwrap_or_default());
                true
            }
            Err(error) => {
                group.reporter.warn(self.folder.rescue(&error)).await;
                false
            }
        }
    }
}
