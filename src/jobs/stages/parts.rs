//! Fetches what a clone does not bring: the files in Git LFS, and the submodules.

use super::Job;
use crate::event::{Failure, FailureKind};
use crate::git::{CommitId, Connection, Repository};
use crate::process::remove_tree;

const MAX_NESTING: usize = 5;

struct Part {
    repository: Repository,
    connection: Connection,
    commit: CommitId,
    depth: usize,
}

impl Job {
    /// A submodule that cannot be had stays empty, with a warning, as the task may not need it.
    pub(super) async fn fetch_parts(&self, base: &CommitId) -> Result<(), Failure> {
        let repository = self.repository.clone();
        let mut parts = vec![Part {
            repository,
            connection: self.connection(),
            commit: base.clone(),
            depth: 0,
        }];
        while let Some(part) = parts.pop() {
            fetch_lfs(&part).await?;
            let submodules = part.repository.submodules(&part.commit).await?;
            for submodule in submodules.into_iter().filter(|_| part.depth < MAX_NESTING) {
                let url = resolve(&submodule.url, part.connection.url());
                let connection = part.connection.to(&url);
                let folder = part.repository.folder_for(&submodule.key);
                let repository = Repository::bare(&folder, &part.repository.env);
                // A follow-up needs those of several commits.
                let is_there = folder.exists()
                    && repository.commit_named(submodule.commit.as_ref()).await?.is_some();
                if !is_there {
                    remove_tree(&folder);
                }
                let cloned = match refusal(&url, &self.destination.remote.url, self.spec.is_hosted)
                {
                    Some(why) => Err(why.to_owned()),
                    None if is_there => Ok(()),
                    None => connection
                        .clone_with(&folder, &submodule.commit)
                        .await
                        .map_err(|it| it.to_string()),
                };
                if let Err(why) = cloned {
                    remove_tree(&folder);
                    let warning = format!("the submodule {} stays empty: {why}", submodule.key);
                    self.group.reporter.warn(warning).await;
                    continue;
                }
                parts.push(Part {
                    repository,
                    connection,
                    commit: submodule.commit,
                    depth: part.depth + 1,
                });
            }
        }
        Ok(())
    }
}

async fn fetch_lfs(part: &Part) -> Result<(), Failure> {
    // Also where there is no such file yet, as the task may add the first.
    let is_installed = part.repository.enable_lfs().await?;
    if !part.repository.uses_lfs(&part.commit).await? {
        return Ok(());
    }
    if !is_installed {
        let url = part.connection.url();
        let message = format!("{url} uses Git LFS, and git-lfs is not installed; install it");
        return Err(Failure::new(FailureKind::Git, message));
    }
    Ok(part.connection.fetch_lfs(&part.repository, &part.commit).await?)
}

/// A relative `url` starts from that of its `parent`.
fn resolve(mut url: &str, parent: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let mut folder = format!("{}/", parent.trim_end_matches('/'));
    loop {
        if let Some(rest) = url.strip_prefix("../") {
            folder = above(&folder).to_owned();
            url = rest;
        } else if let Some(rest) = url.strip_prefix("./") {
            url = rest;
        } else {
            return folder + url;
        }
    }
}

/// `url` without its last part, such as `git@host:team/`.
fn above(url: &str) -> &str {
    let url = url.trim_end_matches('/');
    &url[..url.rfind(['/', ':']).map_or(0, |place| place + 1)]
}

/// A repository must not have reckon read what its author could not.
fn refusal(url: &str, job_url: &str, is_hosted: bool) -> Option<&'static str> {
    let is_local = |url: &str| {
        url.starts_with("file:") || url.split('/').next().is_some_and(|start| !start.contains(':'))
    };
    let is_beside = url.strip_prefix(above(job_url)).is_some_and(|name| {
        !name.contains("..") && name.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c))
    });
    if is_local(url) && !is_local(job_url) {
        Some("it names a folder on this machine")
    } else if is_hosted && !is_beside {
        Some(
            "a server fetches only submodules of the repository's own owner; an environment's set-up can fetch others",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_a_submodule_is_fetched_from() {
        const HTTP: &str = "https://forge.test/team/app.git";
        for (url, parent, resolved, alone, hosted) in [
            ("../lib.git", HTTP, "https://forge.test/team/lib.git", true, true),
            ("../../other/lib", HTTP, "https://forge.test/other/lib", true, false),
            (
                "../x/../../other/lib",
                HTTP,
                "https://forge.test/team/x/../../other/lib",
                true,
                false,
            ),
            ("../../other/lib", "git@forge.test:team/app", "git@forge.test:other/lib", true, false),
            ("/srv/secret", HTTP, "/srv/secret", false, false),
            ("file:///srv/secret", HTTP, "file:///srv/secret", false, false),
            ("../lib", "/srv/git/app", "/srv/git/lib", true, true),
        ] {
            assert_eq!(resolve(url, parent), resolved);
            let is_fetched = |is_hosted| refusal(resolved, parent, is_hosted).is_none();
            assert_eq!((is_fetched(false), is_fetched(true)), (alone, hosted), "{url}");
        }
    }
}
