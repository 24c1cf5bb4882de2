//! Git LFS in a repository. `remote.rs` moves its objects.

use std::path::PathBuf;

use super::{CommitId, Git, GitError, Repository, TreeId};

impl Repository {
    /// Whether the attributes of `commit` give some files to LFS.
    pub(crate) async fn uses_lfs(&self, commit: &CommitId) -> Result<bool, GitError> {
        let rule = "^[^#].*[[:space:]]filter=lfs";
        let args =
            ["grep", "--quiet", "-E", rule, commit.as_ref(), "--", ":(glob)**/.gitattributes"];
        Ok(self.git.with([("GIT_LITERAL_PATHSPECS", "0")]).ask(&args).await?.is_some())
    }

    /// Has the checkouts of a bare clone hold files in place of pointers. Returns whether git-lfs is
    /// installed.
    pub(crate) async fn enable_lfs(&self) -> Result<bool, GitError> {
        self.git.install_lfs(&self.git_dir).await
    }

    /// The objects to which those of `paths` point that are in LFS, as paths from `lfs_objects`.
    pub(crate) async fn lfs_objects_of(
        &self,
        tree: &TreeId,
        paths: &[String],
    ) -> Result<Vec<String>, GitError> {
        let mut objects = Vec::new();
        for some in paths.chunks(200) {
            let mut args = vec!["grep", "-hIE", "^oid sha256:[0-9a-f]{64}$", tree.as_ref(), "--"];
            args.extend(some.iter().map(String::as_str));
            let lines = match self.git.run(&args).await {
                Err(error) if error.is_refusal() => continue,
                lines => String::from_utf8_lossy(&lines?).into_owned(),
            };
            let ids = lines
                .lines()
                .filter_map(|line| line.rsplit(':').next())
                .filter(|id| id.len() == 64);
            objects.extend(ids.map(|id| format!("{}/{}/{id}", &id[..2], &id[2..4])));
        }
        Ok(objects)
    }

    /// Where its LFS objects lie, if it has any.
    pub(crate) fn lfs_objects(&self) -> Option<PathBuf> {
        Some(self.git_dir.join("lfs/objects")).filter(|folder| folder.is_dir())
    }
}

impl Git {
    /// Sets the filters of the repository in `git_dir`. Returns whether git-lfs is installed.
    pub(crate) async fn install_lfs(&self, git_dir: &std::path::Path) -> Result<bool, GitError> {
        // It insists on writing its hooks. reckon's own git never runs them.
        let hooks = format!("core.hooksPath={}", git_dir.join("hooks").display());
        let args = ["-c", &hooks, "lfs", "install", "--local"];
        Ok(self.line_unless_refused(&args).await?.is_some())
    }
}
