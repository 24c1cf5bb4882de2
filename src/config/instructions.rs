//! Finds the project's AGENTS.md files.

use std::path::{Path, PathBuf};

use super::TrustRequest;
use crate::files;

pub(crate) struct InstructionFile {
    pub(crate) path: PathBuf,
    /// A link that leaves the repository could send any of the user's files to the model.
    pub(crate) needs_trust: Option<TrustRequest>,
}

/// One file for each folder from the top of the workspace down to `cwd`, where there is one.
pub(crate) fn instruction_files(cwd: &Path) -> Vec<InstructionFile> {
    let workspace = files::workspace_of(cwd);
    let folders = cwd.ancestors().take_while(|folder| folder.starts_with(workspace));
    let found = folders.filter_map(|folder| {
        let mut candidates = ["AGENTS.md", "CLAUDE.md"].into_iter().map(|name| folder.join(name));
        let path = candidates.find(|path| path.is_file())?;
        let target = path.canonicalize().ok()?;
        let leaves = !target.starts_with(workspace) || target.starts_with(workspace.join(".git"));
        let keys = [("link".to_owned(), target.to_string_lossy().into())].into();
        let needs_trust = leaves.then(|| TrustRequest { file: path.clone(), keys });
        Some(InstructionFile { path, needs_trust })
    });
    let mut found: Vec<_> = found.collect();
    found.reverse();
    found
}
