//! Which repositories a project's tasks may name.

use reqwest::Url;

use super::problem::{Problem, ProblemKind};
use crate::text;

const MAX_LENGTH: usize = 2000;

pub(super) struct RepoRules<'a> {
    /// The project's `repos`. With none, it takes any repository over https or ssh.
    pub(super) patterns: &'a [String],
    pub(super) allows_local: bool,
    /// The forge that is configured is trusted even over http.
    pub(super) forge_url: Option<&'a str>,
}

impl RepoRules<'_> {
    pub(super) fn check(&self, repo: &str) -> Result<(), Problem> {
        let url = if repo.contains("://") { Url::parse(repo).ok() } else { None };
        let is_local = repo.starts_with('/') || text::head(repo, 5).eq_ignore_ascii_case("file:");
        let has_known_form = is_local || url.is_some() || is_scp_like(repo);
        if !has_known_form || is_ambiguous(repo, is_local) {
            return Err(ProblemKind::Invalid.because(
                "`repo` must be a plain URL, such as https://github.com/team/app or \
                 git@github.com:team/app.git",
            ));
        }
        if url.as_ref().is_some_and(holds_login) {
            return Err(ProblemKind::Invalid.because(
                "`repo` must hold no login, as the task is shown to others; \
                 the server has its own token",
            ));
        }
        if is_local && !self.allows_local {
            return Err(ProblemKind::Forbidden.because(
                "the server takes a local path only if it is started with --allow-local-repos",
            ));
        }
        if !self.patterns.is_empty() {
            if self.patterns.iter().any(|pattern| matches_pattern(pattern, repo)) {
                return Ok(());
            }
            return Err(ProblemKind::Forbidden.because(format!(
                "the project allows only these repositories: {}",
                self.patterns.join(", ")
            )));
        }
        if !is_local
            && let Some(url) = &url
            && !matches!(url.scheme(), "https" | "ssh")
            && !self.is_on_forge(url)
        {
            return Err(ProblemKind::Forbidden.because(format!(
                "the project allows https and ssh, and not {repo}; to allow that, list it under the \
                 project's `repos` in the server's config"
            )));
        }
        Ok(())
    }

    fn is_on_forge(&self, url: &Url) -> bool {
        let forge = self.forge_url.and_then(|forge| Url::parse(forge).ok());
        forge.is_some_and(|forge| forge.origin() == url.origin())
    }
}

/// Git's short form for ssh, as in `git@github.com:team/app.git`.
fn is_scp_like(repo: &str) -> bool {
    let Some((host, path)) = repo.split_once(':') else { return false };
    !host.is_empty()
        && !host.contains('/')
        && !path.is_empty()
        && !path.starts_with([':', '-'])
        && !path.starts_with("//")
}

/// Whether git or a web server could read `repo` in another way than a pattern does.
fn is_ambiguous(repo: &str, is_local: bool) -> bool {
    // Only in a plain path is `%` an ordinary character. Elsewhere it may only spell a space.
    let has_escape = !repo.starts_with('/') && repo.replace("%20", "").contains('%');
    repo.len() > MAX_LENGTH
        || repo.starts_with('-')
        || repo.contains(char::is_control)
        || repo.contains(['\\', '?', '#'])
        || (!is_local && repo.contains(char::is_whitespace))
        || has_escape
        || repo.split(['/', ':']).any(|part| part == ".." || part == ".")
}

/// With ssh, a user's name is part of the address and no secret.
fn holds_login(url: &Url) -> bool {
    url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty())
}

/// The host and the path are matched apart, so that a `*` in the host cannot reach into the path.
fn matches_pattern(pattern: &str, repo: &str) -> bool {
    let (host, path) = split_at_path(pattern);
    let (given_host, given_path) = split_at_path(repo);
    pattern == "*"
        || (text::wildcard(&host.to_lowercase(), &given_host.to_lowercase())
            && text::wildcard(path, given_path))
}

/// The scheme and the host, and then the path without `.git`.
fn split_at_path(repo: &str) -> (&str, &str) {
    let repo = repo.trim_end_matches('/').trim_end_matches(".git");
    let path_start = match repo.find("://") {
        Some(scheme) => repo[scheme + 3..].find('/').map(|slash| scheme + 3 + slash),
        None => repo.find([':', '/']),
    };
    repo.split_at(path_start.unwrap_or(repo.len()))
}

#[cfg(test)]
mod tests {
    use super::ProblemKind::{Forbidden, Invalid};
    use super::*;

    #[test]
    fn each_repository_gets_its_verdict() {
        let open = RepoRules { patterns: &[], allows_local: false, forge_url: None };
        let local = RepoRules { allows_local: true, ..open };
        let with_forge = RepoRules { forge_url: Some("http://forge.test:3000/api"), ..open };
        let patterns = ["https://*.git.test/team/*".to_owned(), "git@git.test:team/app".to_owned()];
        let listed = RepoRules { patterns: &patterns, ..open };
        let cases = [
            (&open, "https://git.test/team/app", Ok(())),
            (&open, "https://git.test/my%20team/app", Ok(())),
            (&open, "ssh://git@git.test/team/app", Ok(())),
            (&open, "git@git.test:team/app.git", Ok(())),
            (&open, "http://git.test/team/app", Err(Forbidden)),
            (&open, "/srv/app", Err(Forbidden)),
            (&open, "FILE:///srv/app", Err(Forbidden)),
            (&open, "app", Err(Invalid)),
            (&open, "-x:team/app", Err(Invalid)),
            (&open, "ext::command", Err(Invalid)),
            (&open, "https://git.test/a b", Err(Invalid)),
            (&open, "https://git.test/team/../app", Err(Invalid)),
            (&open, "https://git.test/team/%2e%2e/app", Err(Invalid)),
            (&open, "https://git.test/team/app?x", Err(Invalid)),
            (&open, "https://ann@git.test/team/app", Err(Invalid)),
            (&open, "ssh://git:word@git.test/team/app", Err(Invalid)),
            (&local, "/srv/100% done", Ok(())),
            (&local, "file:///srv/%2e%2e/app", Err(Invalid)),
            (&with_forge, "http://forge.test:3000/team/app", Ok(())),
            (&with_forge, "http://forge.test/team/app", Err(Forbidden)),
            (&listed, "https://EU.git.test/team/app.git/", Ok(())),
            (&listed, "git@git.test:team/app.git", Ok(())),
            (&listed, "https://eu.git.test/other/app", Err(Forbidden)),
            (&listed, "https://other.test/eu.git.test/team/app", Err(Forbidden)),
        ];
        for (rules, repo, expected) in cases {
            assert_eq!(rules.check(repo).map_err(|problem| problem.error.kind), expected, "{repo}");
        }
    }
}
