//! Cloning from, asking and pushing to another repository. Knows no forge.

use std::path::Path;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::command::{Git, OLDEST_GIT};
use super::error::GitError;
use super::ids::CommitId;
use super::repository::Repository;
use crate::advice::{Control, Hint};
use crate::environment::Environment;

/// For a remote that may be down for a moment.
pub(crate) const REMOTE_RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_secs(1)).with_max_times(2);
const PUSH: [&str; 4] = ["push", "--quiet", "--no-follow-tags", "--no-recurse-submodules"];

/// Credentials for HTTP.
#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: String,
}

impl Login {
    pub(crate) fn with_token(token: String) -> Self {
        Self { user: "x-access-token".to_owned(), password: token }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {url}: {cause}")]
pub(crate) struct RemoteError {
    action: &'static str,
    url: String,
    login: LoginUse,
    pub(crate) cause: GitError,
}

/// What became of reckon's login in a command that failed.
#[derive(Clone, Copy, Debug)]
enum LoginUse {
    HadNone,
    Sent,
    GitTooOld,
}

impl RemoteError {
    pub(crate) fn hint(&self) -> Option<Hint> {
        Some(match (&self.cause, self.login) {
            (GitError::Rejected { is_about_workflows: true, .. }, _) => Hint(|_| {
                "to change .github/workflows/, a token needs the `workflows` permission, or the \
                 `workflow` scope if it is a classic one; GitHub Actions' own token cannot have it"
                    .to_owned()
            }),
            (GitError::Auth { .. } | GitError::Forbidden { .. }, LoginUse::GitTooOld) => {
                Hint(|_| {
                    format!(
                        "this git is too old to send the token; install git {OLDEST_GIT} or later"
                    )
                })
            }
            (GitError::Auth { .. }, LoginUse::Sent) => Hint(|_| "the token was refused".to_owned()),
            (GitError::Auth { .. }, LoginUse::HadNone) => Hint(|front| {
                let name_forge = front.set(Control::Forge);
                format!(
                    "no token was sent: {name_forge} for this host, or give git credentials of its own"
                )
            }),
            (GitError::Forbidden { .. }, LoginUse::Sent) => Hint(|_| {
                "check that the token may read and write the repository's contents".to_owned()
            }),
            (GitError::Redirected { .. }, _) => {
                Hint(|_| "it has moved, so give its new URL".to_owned())
            }
            _ => return None,
        })
    }
}

/// Git's way to one remote, with the user's own credentials and config.
pub(crate) struct Connection {
    url: String,
    env: Environment,
    /// The config keys and values that make git send reckon's login.
    login_config: Vec<(String, String)>,
}

impl Connection {
    pub(crate) fn new(url: &str, env: Environment) -> Self {
        Self { url: url.to_owned(), env, login_config: Vec::new() }
    }

    /// Sends `login` to `origin`, such as `https://git.example.com`, and to no other.
    pub(crate) fn log_in(&mut self, origin: &str, login: &Login) {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", login.user, login.password));
        let key = |name: &str| format!("http.{origin}/.{name}");
        self.login_config = vec![
            // An empty value drops the headers of the user's config.
            (key("extraHeader"), String::new()),
            (key("extraHeader"), format!("Authorization: Basic {encoded}")),
            // After a redirect, git would send the header to the new host.
            (key("followRedirects"), "false".to_owned()),
        ];
    }

    /// Makes a bare clone of `branch`, or else of the default branch, at `git_dir`.
    pub(crate) async fn clone_to(
        &self,
        git_dir: &Path,
        branch: Option<&str>,
    ) -> Result<(), RemoteError> {
        let branch = branch.map(|branch| format!("--branch={branch}"));
        let target = git_dir.to_string_lossy();
        let mut args =
            vec!["clone", "--quiet", "--bare", "--single-branch", "--no-local", "--template="];
        args.extend(branch.as_deref());
        args.extend(["--", &self.url, &target]);
        let git = self.git(git_dir.parent().unwrap_or(git_dir));
        patiently(|| self.run_in(&git, "clone", &args)).await?;
        Ok(())
    }

    /// The same way to another repository. The login still goes only to its own origin.
    pub(crate) fn to(&self, url: &str) -> Self {
        Self { url: url.to_owned(), env: self.env.clone(), login_config: self.login_config.clone() }
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Makes a bare clone at `git_dir` that has `commit`, even if no branch has.
    pub(crate) async fn clone_with(
        &self,
        git_dir: &Path,
        commit: &CommitId,
    ) -> Result<(), RemoteError> {
        let target = git_dir.to_string_lossy();
        let args =
            ["clone", "--quiet", "--bare", "--no-local", "--template=", "--", &self.url, &target];
        let folder = git_dir.ancestors().find(|folder| folder.is_dir()).unwrap_or(git_dir);
        self.run_in(&self.git(folder), "clone", &args).await?;
        let repository = Repository::bare(git_dir, &self.env);
        if !matches!(repository.commit_named(commit.as_ref()).await, Ok(Some(_))) {
            let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
            self.run("fetch from", &repository, &fetch, commit.as_ref()).await?;
        }
        Ok(())
    }

    /// Downloads the LFS objects of `commit`.
    pub(crate) async fn fetch_lfs(
        &self,
        repository: &Repository,
        commit: &CommitId,
    ) -> Result<(), RemoteError> {
        self.lfs("fetch LFS files from", repository, "fetch", commit).await
    }

    /// Uploads the LFS objects that `commit` and its history need, and that the remote lacks.
    pub(crate) async fn push_lfs(
        &self,
        repository: &Repository,
        commit: &CommitId,
    ) -> Result<(), RemoteError> {
        self.lfs("push LFS files to", repository, "push", commit).await
    }

    async fn lfs(
        &self,
        action: &'static str,
        repository: &Repository,
        verb: &str,
        commit: &CommitId,
    ) -> Result<(), RemoteError> {
        // git-lfs takes a folder only as a URL.
        let scheme = if self.url.starts_with('/') { "file://" } else { "" };
        let mut settings = self.login_config.clone();
        settings.push(("remote.reckon.url".to_owned(), format!("{scheme}{}", self.url)));
        // The objects of older commits were never downloaded.
        settings.push(("lfs.allowIncompletePush".to_owned(), "true".to_owned()));
        let git = Git::for_remotes(&repository.git_dir, &self.env, settings);
        let git = git.with([("GIT_DIR", &repository.git_dir)]);
        self.run_in(&git, action, &["lfs", verb, "reckon", commit.as_ref()]).await?;
        Ok(())
    }

    /// Where the remote has `branch` now.
    pub(crate) async fn tip_of(
        &self,
        repository: &Repository,
        branch: &str,
    ) -> Result<Option<CommitId>, RemoteError> {
        let name = format!("refs/heads/{branch}");
        let listing = patiently(|| self.run("ask", repository, &["ls-remote"], &name)).await?;
        let listing = String::from_utf8_lossy(&listing);
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.find(|(_, listed)| *listed == name).map(|(commit, _)| CommitId::new(commit)))
    }

    /// The branch that the remote's `HEAD` names.
    pub(crate) async fn default_branch(
        &self,
        repository: &Repository,
    ) -> Result<Option<String>, RemoteError> {
        let listing =
            patiently(|| self.run("ask", repository, &["ls-remote", "--symref"], "HEAD")).await?;
        let listing = String::from_utf8_lossy(&listing);
        let named = |line: &str| {
            Some(line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD")?.to_owned())
        };
        Ok(listing.lines().find_map(named))
    }

    /// Fetches the commits of `branch`, and sets no ref.
    pub(crate) async fn fetch(
        &self,
        repository: &Repository,
        branch: &str,
    ) -> Result<(), RemoteError> {
        let command =
            ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
        let name = format!("refs/heads/{branch}");
        patiently(|| self.run("fetch from", repository, &command, &name)).await?;
        Ok(())
    }

    /// Never forces, and sends nothing but `commit`.
    pub(crate) async fn push(
        &self,
        repository: &Repository,
        commit: &CommitId,
        branch: &str,
    ) -> Result<(), RemoteError> {
        self.run("push to", repository, &PUSH, &format!("{commit}:refs/heads/{branch}")).await?;
        Ok(())
    }

    /// Begins a push and sends nothing, which shows whether the remote takes pushes from us at all.
    pub(crate) async fn rehearse_push(
        &self,
        repository: &Repository,
        commit: &CommitId,
        branch: &str,
    ) -> Result<(), RemoteError> {
        let command = [&PUSH[..], &["--dry-run"]].concat();
        let refspec = format!("{commit}:refs/heads/{branch}");
        match self.run("push to", repository, &command, &refspec).await {
            // The remote let us in, and has the branch at some other commit.
            Ok(_) | Err(RemoteError { cause: GitError::Rejected { .. }, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn run(
        &self,
        action: &'static str,
        repository: &Repository,
        command: &[&str],
        refspec: &str,
    ) -> Result<Vec<u8>, RemoteError> {
        let git = self.git(&repository.git_dir).with([("GIT_DIR", &repository.git_dir)]);
        let args = [command, &["--", &self.url, refspec]].concat();
        self.run_in(&git, action, &args).await
    }

    fn git(&self, folder: &Path) -> Git {
        Git::for_remotes(folder, &self.env, self.login_config.clone())
    }

    async fn run_in(
        &self,
        git: &Git,
        action: &'static str,
        args: &[&str],
    ) -> Result<Vec<u8>, RemoteError> {
        let cause = match git.run(args).await {
            Ok(output) => return Ok(output),
            Err(cause) => cause,
        };
        let login = if self.login_config.is_empty() {
            LoginUse::HadNone
        } else if git.ignores_settings().await {
            LoginUse::GitTooOld
        } else {
            LoginUse::Sent
        };
        Err(RemoteError { action, url: self.url.clone(), login, cause })
    }
}

/// Repeats a command that only reads, while the remote is down.
async fn patiently<F: Future<Output = Result<Vec<u8>, RemoteError>>>(
    read: impl FnMut() -> F,
) -> Result<Vec<u8>, RemoteError> {
    let is_down = |error: &RemoteError| matches!(error.cause, GitError::Unreachable { .. });
    read.retry(REMOTE_RETRIES).when(is_down).await
}
