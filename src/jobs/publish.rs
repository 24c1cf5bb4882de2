//! Takes verified commits to the remote, and to a pull request.

use std::time::Duration;

use super::Lease;
use super::forge::api::{ForgeApi, NewPullRequest, PullRequest};
use super::forge::description::{Provenance, describe};
use super::forge::detect::{Forge, TOKEN_VARIABLES};
use super::remote::{PASSWORD_VARIABLE, Remote};
use crate::config::Settings;
use crate::event::{Failure, FailureKind};
use crate::git::Repository;
use crate::run::StartError;
use crate::workflow::commit_text::headline;
use crate::workflow::{RunGroup, RunTemplate};

const PUSH_ATTEMPTS: u32 = 3;

#[derive(Clone)]
pub(crate) struct Destination {
    pub(crate) remote: Remote,
    forge: Option<Forge>,
}

pub(crate) struct Publication<'a> {
    pub(crate) repository: &'a Repository,
    pub(crate) base_branch: &'a str,
    pub(crate) base_commit: &'a str,
    pub(crate) commit: &'a str,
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
            .map_err(StartError::usage)?;
        template
            .input
            .env
            .extend(remote.login.iter().map(|(_, password)| (PASSWORD_VARIABLE, password)));
        let tokens =
            TOKEN_VARIABLES.iter().chain([&PASSWORD_VARIABLE]).map(|name| (*name).to_owned());
        template.isolation.withheld.extend(tokens);
        if let Some(forge) = forge.as_ref().filter(|forge| forge.hosts(&remote)) {
            remote.login.get_or_insert_with(|| ("x-access-token".to_owned(), forge.token.clone()));
        }
        Ok(Self { remote, forge })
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
        if let Some(found) = group
            .bounded(repository.find_secret(base_commit, commit, &group.reporter.secrets))
            .await?
        {
            return Err(Failure::new(
                FailureKind::Secret,
                format!("the push was stopped, as {found}, which is a secret"),
            ));
        }
        let ask = async |group: &RunGroup| {
            let refused = |why| {
                Failure::new(FailureKind::Fenced, format!("the job may no longer publish: {why}"))
            };
            group.bounded(async { lease.may_publish().await.map_err(refused) }).await
        };
        ask(group).await?;
        group.bounded(self.push(group, repository, commit)).await?;
        (group.task_outcome.commit, group.task_outcome.pushed) = (Some(commit.to_owned()), true);

        let Some(api) = self.api(group) else { return Ok(()) };
        ask(group).await?;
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

    /// Only the remote's own word counts: a push may fail after it took effect, or be undone.
    async fn push(
        &self,
        group: &RunGroup,
        repository: &Repository,
        commit: &str,
    ) -> Result<(), Failure> {
        let (remote, branch, env) =
            (&self.remote, &group.task_outcome.branch, group.template.env());
        let mut attempt = 1;
        loop {
            let pushed = remote.push(repository, commit, branch, env).await;
            let error = match (remote.tip_of(repository, branch, env).await, pushed) {
                (Ok(Some(tip)), _) if tip == commit => return Ok(()),
                (_, Err(error)) | (Err(error), _) => error,
                (Ok(tip), Ok(())) => {
                    let found =
                        tip.map_or("does not exist".to_owned(), |tip| format!("is at {tip}"));
                    let message =
                        format!("{commit} was pushed, but {branch} {found} on {}", remote.url);
                    return Err(Failure::new(FailureKind::Git, message));
                }
            };
            if attempt == PUSH_ATTEMPTS || error.to_string().contains("rejected]") {
                return Err(error.into());
            }
            tokio::time::sleep(Duration::from_secs(attempt.into())).await;
            attempt += 1;
        }
    }
}
