//! The repository that a job comes from and goes back to: its URL, taken apart.

use std::path::Path;

use reqwest::Url;

use crate::environment::Environment;
use crate::git::{Git, Login};

#[derive(Clone)]
pub(crate) struct Remote {
    /// Without a password or token.
    pub(crate) url: String,
    pub(super) place: Place,
    /// The parts of its path, without a final `.git`.
    pub(super) path: Vec<String>,
    pub(super) login: Option<Login>,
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
                "ssh" | "git" if url.password().is_none() => Ok(remote(
                    given,
                    Place::Host(url.host_str().unwrap_or_default().to_lowercase()),
                    url.path(),
                )),
                "file" => Ok(remote(given, Place::Local, url.path())),
                _ => Err("the repository's URL must start with https://, http://, ssh://, git:// \
                          or file://"
                    .to_owned()),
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
        // In the checkout of a fork, branches go to the push URL.
        for key in ["remote.origin.pushurl", "remote.origin.url"] {
            let url = git.line_unless_refused(&["config", "--local", "--includes", key]).await;
            if let Some(url) = url.map_err(|error| error.to_string())? {
                return Self::parse(&url, project_dir, env);
            }
        }
        Err(format!("{} is no git checkout with a remote named origin", project_dir.display()))
    }

    pub(super) fn host(&self) -> Option<&str> {
        match &self.place {
            Place::Local => None,
            Place::Http(url) => url.host_str(),
            Place::Host(host) => Some(host),
        }
    }
}

/// A name with no password is a token, unless it is too short for one.
fn take_login(url: &mut Url) -> Option<Login> {
    let decoded =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match url.password() {
        Some(password) => Login { user: decoded(url.username()), password: decoded(password) },
        None if url.username().len() >= 20 => Login::with_token(decoded(url.username())),
        None => return None,
    };
    let _ = url.set_username("");
    let _ = url.set_password(None);
    Some(login)
}
