//! Takes verified commits to the remote, and to a pull request.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::Lease;
use super::forge::description::{Provenance, describe};
use super::forge::{self, Forge, ForgeApi, NewPullRequest, PullRequest};
use super::remote::{Place, Remote};
use crate::config::Settings;
use crate::environment::{Environment, Secrets};
use crate::event::{Failure, FailureKind};
use crate::git::{CommitId, Connection, GitError, Login, RemoteError, Repository};
use crate::run::{StartError, StartErrorKind};
use crate::text;
use crate::workflow::commit_text::headline;
use crate::workflow::{RunGroup, RunTemplate};

/// Under this name a password from a URL joins the secrets that reckon knows.
const PASSWORD_VARIABLE: &str = "RECKON_REMOTE_PASSWORD";
const PUSH_RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_secs(1)).with_max_times(2);

/// The variables that may hold a credential for a remote or a forge.
fn credential_variables() -> impl Iterator<Item = &'static str> {
    forge::token_variables().chain([PASSWORD_VARIABLE])
}

#[derive(Clone)]
pub(crate) struct Destination {
    pub(crate) remote: Remote,
    forge: Option<Forge>,
}

pub(crate) struct Publication<'a> {
    pub(crate) repository: &'a Repository,
    pub(crate) base_branch: &'a str,
    pub(crate) base_commit: &'a CommitId,
    pub(crate) commit: &'a CommitId,
    pub(crate) title: &'a str,
    pub(crate) task: &'a str,
    pub(crate) draft: bool,
    pub(crate) provenance: &'a Provenance,
}

impl Destination {
    /// Also puts every credential for it out of the reach of `template`'s runs.
    pub(crate) fn new(
        mut remote: Remote,
        settings: &Settings,
        template: &mut RunTemplate,
    ) -> Result<Self, StartError> {
        let forge = Forge::of(&remote, &settings.forge, template.forge_is_named, template.env())
            .map_err(|why| StartError::of(StartErrorKind::Usage, why))?;
        if let Some(login) = &remote.login {
            template.input.env.set(PASSWORD_VARIABLE, &login.password);
        }
        template.isolation.withheld.extend(credential_variables().map(str::to_owned));
        if let Some(forge) = forge.as_ref().filter(|forge| forge.hosts(&remote)) {
            remote.login.get_or_insert_with(|| Login::with_token(forge.token.clone()));
        }
        Ok(Self { remote, forge })
    }

    /// Git gets reckon's credential for this remote alone, and none of them as variables.
    pub(super) fn connection(&self, env: &Environment) -> Connection {
        let env = env.filtered(|name| credential_variables().all(|secret| secret != name));
        let mut connection = Connection::new(&self.remote.url, env);
        if let (Some(login), Place::Http(url)) = (&self.remote.login, &self.remote.place) {
            connection.log_in(&url.origin().ascii_serialization(), login);
        }
        connection
    }

    pub(crate) fn forge_api(&self) -> Option<String> {
        self.forge.as_ref().map(|forge| forge.api.to_string())
    }

    fn api<'a>(&'a self, group: &'a RunGroup) -> Option<ForgeApi<'a>> {
        Some(ForgeApi {
            forge: self.forge.as_ref()?,
            reporter: &group.reporter,
            deadline: group.deadline(),
        })
    }

    pub(super) async fn open_pull_request(
        &self,
        group: &RunGroup,
    ) -> Result<Option<PullRequest>, Failure> {
        match self.api(group) {
            Some(api) => group.bounded(api.find_open(&group.task_outcome.branch)).await,
            None => Ok(None),
        }
    }

    pub(crate) async fn publish(
        &self,
        group: &mut RunGroup,
        lease: &dyn Lease,
        work: &Publication<'_>,
    ) -> Result<(), Failure> {
        let Publication { repository, base_branch, base_commit, commit, .. } = *work;
        let branch = group.task_outcome.branch.clone();
        if branch == base_branch {
            return Err(Failure::new(
                FailureKind::Git,
                format!("{branch} is the base branch, to which reckon never pushes"),
            ));
        }
        let log = group.bounded(repository.log_with_patches(base_commit, commit)).await?;
        if let Some(found) = find_secret(&text::lenient(&log), &group.reporter.secrets) {
            return Err(Failure::new(
                FailureKind::Secret,
                format!("the push was stopped, as {found}, which is a secret"),
            ));
        }
        let ask_lease = async |group: &RunGroup| {
            let refused = |why| {
                Failure::new(FailureKind::Fenced, format!("the job may no longer publish: {why}"))
            };
            group.bounded(async { lease.may_publish().await.map_err(refused) }).await
        };
        ask_lease(group).await?;
        group.bounded(self.push(group, repository, commit)).await?;
        group.task_outcome.commit = Some(commit.to_string());
        group.task_outcome.pushed = true;

        let Some(api) = self.api(group) else { return Ok(()) };
        ask_lease(group).await?;
        let secrets = &group.reporter.secrets;
        let pull = NewPullRequest {
            title: headline(&secrets.mask(work.title), group.task_outcome.mock),
            body: describe(
                &secrets.mask(work.task),
                &secrets.mask_all(group.outcome_so_far()),
                work.provenance,
            ),
            head: branch,
            base: base_branch.to_owned(),
            draft: work.draft,
        };
        group.task_outcome.pr_url = Some(group.bounded(api.open(pull)).await?);
        Ok(())
    }

    async fn push(
        &self,
        group: &RunGroup,
        repository: &Repository,
        commit: &CommitId,
    ) -> Result<(), Failure> {
        let connection = self.connection(group.template.env());
        let branch = &group.task_outcome.branch;
        let push = || push_once(&connection, repository, commit, branch);
        let found = match push.retry(PUSH_RETRIES).when(may_pass).await? {
            Some(tip) if tip == *commit => return Ok(()),
            Some(tip) => format!("is at {tip}"),
            None => "does not exist".to_owned(),
        };
        let message = format!("{commit} was pushed, but {branch} {found} on {}", self.remote.url);
        Err(Failure::new(FailureKind::Git, message))
    }
}

/// Pushes, and returns where the remote then has the branch. Only that counts, since a push may
/// fail after it took effect, or be undone.
async fn push_once(
    connection: &Connection,
    repository: &Repository,
    commit: &CommitId,
    branch: &str,
) -> Result<Option<CommitId>, RemoteError> {
    let pushed = connection.push(repository, commit, branch).await;
    match connection.tip_of(repository, branch).await {
        Ok(Some(tip)) if tip == *commit => Ok(Some(tip)),
        tip => pushed.and(tip),
    }
}

fn may_pass(error: &RemoteError) -> bool {
    !matches!(error.cause, GitError::Rejected { .. })
}

/// Says where a commit adds one of `secrets`, even if a later one takes it out again.
/// `log` is from `Repository::log_with_patches`.
fn find_secret(log: &str, secrets: &Secrets) -> Option<String> {
    const MESSAGE: &str = "a commit message";
    let mut file = MESSAGE;
    for line in log.lines().filter(|line| !line.starts_with(['-', '@'])) {
        if let Some(names) = line.strip_prefix("diff --git ") {
            file = names.rsplit_once(" b/").map_or(names, |(_, name)| name);
        }
        if secrets.found_in(line)
            && let Some((mask, _)) = secrets.masks_in(&secrets.mask(line)).first()
        {
            let place = if line.starts_with(' ') { MESSAGE } else { file };
            return Some(format!("{} holds {mask}", secrets.mask(place)));
        }
    }
    None
}
