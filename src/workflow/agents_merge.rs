//! Whether the agent has merged a commit into its branch.

use super::agents_git::AgentsGit;
use super::checkout::Checkout;
use super::error::FileError;
use crate::event::Failure;
use crate::git::CommitId;
use crate::process::remove_tree;

impl Checkout<'_> {
    /// That is only the agent's claim. Its files may lack what `commit` has changed.
    pub(crate) async fn has_merged(&self, commit: &CommitId) -> Result<bool, Failure> {
        let cannot_read = FileError::on("read the agent's repository in", self.path());
        let agents_git = AgentsGit::of(self.path()).map_err(&cannot_read)?;
        let Some(head) = agents_git.head().map_err(&cannot_read)? else { return Ok(false) };
        let store = self.path().with_added_extension("objects");
        agents_git.lend_objects(&store, &self.repository.git_dir).map_err(&cannot_read)?;
        let repository = self.repository.with_objects(&store);
        // The agent may have broken its repository.
        let has_merged = repository.is_ancestor(commit, &head.commit).await;
        remove_tree(&store);
        Ok(has_merged.unwrap_or(false))
    }
}
