//! Finds what a project tells agents: its AGENTS.md files, and its settings for vendors' CLIs.

use std::path::{Path, PathBuf};

use super::{Kind, TrustRequest};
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

/// Where a project may have settings, hooks and servers for a vendor's CLI. Not all need exist.
pub(crate) fn cli_project_paths(kind: Kind, cwd: &Path) -> Vec<PathBuf> {
    let names: &[&str] = match kind {
        Kind::Claude => &[".claude/settings.json", ".claude/settings.local.json"],
        Kind::Codex => &[".codex/config.toml", ".codex/hooks.json"],
        Kind::Opencode => &[
            "opencode.json",
            "opencode.jsonc",
            ".opencode/opencode.json",
            ".opencode/opencode.jsonc",
        ],
        Kind::Amp => &[".amp/settings.json"],
        Kind::Rlm | Kind::Mock | Kind::Process => &[],
    };
    let folders = cwd.ancestors().take_while(|folder| folder.starts_with(files::workspace_of(cwd)));
    folders.flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
}

/// One request for each of those that does exist.
pub(crate) fn cli_project_trust(kind: Kind, cwd: &Path) -> Vec<TrustRequest> {
    let requests =
        cli_project_paths(kind, cwd).into_iter().filter(|file| file.exists()).map(|file| {
            let bytes =
                files::open_regular(&file).and_then(|file| files::read_bounded(file, files::MIB));
            let content = bytes.map_or_else(
                |error| error.to_string(),
                |bytes| crate::text::decode(&bytes).into_owned(),
            );
            TrustRequest { file, keys: [("content".to_owned(), content.into())].into() }
        });
    requests.collect()
}
