//! Finds a project's settings for vendors' CLIs, which those load only with the user's trust.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Kind, TrustRequest};
use crate::{files, text};

const MAX_LISTED: usize = 10_000;

/// Where a folder of a project may have settings, hooks and servers for a vendor's CLI.
fn cli_project_names(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Claude => &[".claude/settings.json", ".claude/settings.local.json"],
        Kind::Codex => &[".codex/config.toml", ".codex/hooks.json"],
        Kind::Opencode => &[
            "opencode.json",
            "opencode.jsonc",
            ".opencode/opencode.json",
            ".opencode/opencode.jsonc",
            ".opencode/plugin",
            ".opencode/plugins",
            ".opencode/tool",
            ".opencode/tools",
            ".opencode/agent",
            ".opencode/agents",
            ".opencode/mode",
            ".opencode/modes",
        ],
        Kind::Amp => &[".amp/settings.json", ".amp/settings.jsonc", ".amp/plugins"],
        Kind::Rlm | Kind::Mock | Kind::Process => &[],
    }
}

/// The project's settings for a vendor's CLI, from `cwd` up. Not all need exist.
pub(crate) fn cli_project_paths(kind: Kind, cwd: &Path) -> Vec<PathBuf> {
    let names = cli_project_names(kind);
    let folders = files::up_to_workspace(cwd);
    folders.flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
}

/// One request for each of the project's settings for a vendor's CLI that exists.
pub(crate) fn cli_project_trust(kind: Kind, cwd: &Path) -> Vec<TrustRequest> {
    let present = cli_project_paths(kind, cwd).into_iter().filter(|path| path.exists());
    present
        .map(|file| {
            let content = if file.is_dir() { listing_of(&file) } else { text_of(&file) };
            TrustRequest { file, keys: [("content".to_owned(), content.into())].into() }
        })
        .collect()
}

fn text_of(file: &Path) -> String {
    let bytes = files::read_regular(file, 16 * files::MIB);
    bytes.map_or_else(|error| error.to_string(), |bytes| text::decode(&bytes).into_owned())
}

/// The name and digest of each file in a folder of plugins.
fn listing_of(folder: &Path) -> String {
    let entries = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut lines =
        entries.flatten().filter(|entry| !entry.path().is_dir()).take(MAX_LISTED).map(|entry| {
            let name = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            format!("{} {}", name.display(), text::digest(text_of(entry.path())))
        });
    lines.join("\n")
}
