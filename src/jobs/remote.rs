//! The repository that a job comes from and goes back to, and git's way there.

use std::io;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Url;

use crate::environment::Environment;
use crate::git::{Git, Repository};

/// Under this name a password from a URL joins the secrets that reckon knows.
pub(super) const PASSWORD_VARIABLE: &str = "RECKON_REMOTE_PASSWORD";

#[derive(Clone)]
pub(crate) struct Remote {
    /// Without a password or token.
    pub(crate) url: String,
    pub(super) place: Place,
    /// The parts of its path, without a final `.git`.
    pub(super) path: Vec<String>,
    /// A user name and a password for HTTP.
    pub(super) login: Option<(String, String)>,
}

#[derive(Clone)]
pub(super) enum Place {
    Local,
    Http(Url),
    /// By ssh or git's own protocol.
    Host(String),
}

impl Remote {
    /// A relative path starts at `cwd`.
    pub(crate) fn parse(given: &str, cwd: &Path, env: &Environment) -> Result<Self, String> {
        let given = given.trim();
        if given.is_empty() || given.starts_with('-') || given.contains(char::is_control) {
            return Err("the repository must be a URL or a path".to_owned());
        }
        let remote = |url: &str, place, path: &str| {
            let path = path.trim_end_matches('/').trim_end_matches(".git").split('/');
            let path = path.filter(|part| !part.is_empty()).map(str::to_owned).collect();
            Self { url: url.to_owned(), place, path, login: None }
        };
        if given.contains("://") {
            let mut url = Url::parse(given)
                .map_err(|error| format!("the repository's URL is not valid: {error}"))?;
            return match url.scheme() {
                "http" | "https" => {
                    let login = take_login(&mut url);
                    Ok(Self { login, ..remote(url.as_str(), Place::Http(url.clone()), url.path()) })
                }
                "ssh" | "git" if url.password().is_none() => {
                    Ok(remote(given, Place::Host(url.host_str().unwrap_or_default().to_lowercase()), url.path()))
                }
                "file" => Ok(remote(given, Place::Local, url.path())),
                _ => Err("the repository's URL must start with https://, http://, ssh://, git:// or file://".to_owned()),
            };
        }
        if let Some((host, path)) = given
            .split_once(':')
            .filter(|(host, path)| !host.contains('/') && !path.starts_with(':'))
        {
            return Ok(remote(
                given,
                Place::Host(host.rsplit('@').next().unwrap_or(host).to_lowercase()),
                path,
            ));
        }
        let path = env.locate(cwd, Path::new(given)).canonicalize();
        let path = path.map_err(|error| {
            format!("cannot find the repository {given}: {error}; give a URL or a path")
        })?;
        let path = path.to_str().ok_or("the repository's path is not UTF-8")?;
        Ok(remote(path, Place::Local, path))
    }

    pub(crate) async fn origin_of(project_dir: &Path, env: &Environment) -> Result<Self, String> {
        let git = Git::at(project_dir, env);
        // In the checkout of a fork, that is where branches go.
        let url =
            match git.line(&["config", "--local", "--includes", "remote.origin.pushurl"]).await {
                Err(_) => git.line(&["config", "--local", "--includes", "remote.origin.url"]).await,
                url => url,
            };
        Self::parse(
            &url.map_err(|_| {
                format!("{} is no git checkout with a remote named origin", project_dir.display())
            })?,
            project_dir,
            env,
        )
    }

    pub(super) fn host(&self) -> Option<&str> {
        match &self.place {
            Place::Local => None,
            Place::Http(url) => url.host_str(),
            Place::Host(host) => Some(host),
        }
    }

    /// Git with the user's credentials and config. Our own go to this remote alone.
    fn git(&self, folder: &Path, env: &Environment) -> Git {
        let mut settings = Vec::new();
        if let (Some((user, password)), Place::Http(url)) = (&self.login, &self.place) {
            let scope = format!("http.{}/", url.origin().ascii_serialization());
            let header = format!(
                "Authorization: Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{password}"))
            );
            // An empty value drops the headers of the user's config.
            settings.extend(
                [String::new(), header].map(|value| (format!("{scope}.extraHeader"), value)),
            );
            // After a redirect, git would send the header to the new host.
            settings.push((format!("{scope}.followRedirects"), "false".to_owned()));
        }
        let env = env.filtered(|name| {
            name != PASSWORD_VARIABLE && !super::forge::detect::TOKEN_VARIABLES.contains(&name)
        });
        Git::for_remotes(folder, &env, settings)
    }

    fn failed(&self, action: &str, error: &io::Error) -> io::Error {
        let said = error.to_string();
        let advice = match () {
            () if said.contains("could not read Username")
                || said.contains("Authentication failed") =>
            {
                match self.login {
                    Some(_) => "; the token was refused",
                    None => {
                        "; no token was sent: pass --forge for this host, or give git credentials of its own"
                    }
                }
            }
            () if said.contains("returned error: 30") => "; it has moved, so give its new URL",
            () => "",
        };
        io::Error::other(format!("cannot {action} {}: {said}{advice}", self.url))
    }

    /// A bare clone of `base`, or else of the default branch, at `git_dir`.
    pub(super) async fn clone_into(
        &self,
        git_dir: &Path,
        base: Option<&str>,
        env: &Environment,
    ) -> io::Result<()> {
        let (branch, target) =
            (base.map(|base| format!("--branch={base}")), git_dir.to_string_lossy());
        let mut args =
            vec!["clone", "--quiet", "--bare", "--single-branch", "--no-local", "--template="];
        args.extend(branch.as_deref().into_iter().chain(["--", &self.url, &target]));
        let git = self.git(git_dir.parent().unwrap_or(git_dir), env);
        git.run(&args).await.map(drop).map_err(|error| self.failed("clone", &error))
    }

    async fn run(
        &self,
        action: &str,
        repository: &Repository,
        args: &[&str],
        env: &Environment,
    ) -> io::Result<Vec<u8>> {
        let git = self.git(&repository.git_dir, env).with([("GIT_DIR", &repository.git_dir)]);
        git.run(args).await.map_err(|error| self.failed(action, &error))
    }

    /// Where the remote has `branch` now.
    pub(super) async fn tip_of(
        &self,
        repository: &Repository,
        branch: &str,
        env: &Environment,
    ) -> io::Result<Option<String>> {
        let name = format!("refs/heads/{branch}");
        let listed =
            self.run("ask", repository, &["ls-remote", "--", &self.url, &name], env).await?;
        let listed = String::from_utf8_lossy(&listed);
        let mut entries = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(entries.find(|(_, listed)| *listed == name).map(|(commit, _)| commit.to_owned()))
    }

    pub(super) async fn fetch(
        &self,
        repository: &Repository,
        branch: &str,
        env: &Environment,
    ) -> io::Result<()> {
        let name = format!("refs/heads/{branch}");
        let args = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
            "--",
            &self.url,
            &name,
        ];
        self.run("fetch from", repository, &args, env).await.map(drop)
    }

    /// Never forces, and sends nothing but `commit`.
    pub(super) async fn push(
        &self,
        repository: &Repository,
        commit: &str,
        branch: &str,
        env: &Environment,
    ) -> io::Result<()> {
        let target = format!("{commit}:refs/heads/{branch}");
        let args = [
            "push",
            "--quiet",
            "--no-follow-tags",
            "--no-recurse-submodules",
            "--",
            &self.url,
            &target,
        ];
        self.run("push to", repository, &args, env).await.map(drop)
    }
}

/// A name with no password is a token, unless it is too short for one.
fn take_login(url: &mut Url) -> Option<(String, String)> {
    let decoded =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match url.password() {
        Some(password) => (decoded(url.username()), decoded(password)),
        None if url.username().len() >= 20 => {
            ("x-access-token".to_owned(), decoded(url.username()))
        }
        None => return None,
    };
    let _ = (url.set_username(""), url.set_password(None));
    Some(login)
}
