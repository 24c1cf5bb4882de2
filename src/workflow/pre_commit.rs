//! The repository's pre-commit hook. reckon's commits bypass `git commit`, so the hook runs as a
//! check: in the sandbox, and with a repair if it refuses.

use std::path::Path;

use crate::config::Check;
use crate::files;
use crate::git::{GitError, Repository};
pub(crate) use crate::run::PRE_COMMIT_HOOK;

/// The check for work in `checkout`, if there is a hook.
pub(super) async fn pre_commit_check(
    repository: &Repository,
    checkout: &Path,
) -> Result<Option<Check>, GitError> {
    let folder = match repository.hooks_path().await? {
        Some(path) => repository.work_tree.as_deref().unwrap_or(checkout).join(path),
        None => repository.git_dir.join("hooks"),
    };
    // The sandbox cannot read a job's bare clone.
    let is_in_reach = repository.work_tree.is_some() || !folder.starts_with(&repository.git_dir);
    let hook = folder.join("pre-commit");
    if !is_in_reach || !files::is_program(&hook) {
        return Ok(None);
    }
    Ok(hook.to_str().map(|hook| Check::Named {
        name: Some(PRE_COMMIT_HOOK.to_owned()),
        command: format!("git add --all && '{}'", hook.replace('\'', r"'\''")),
        timeout_seconds: None,
    }))
}
