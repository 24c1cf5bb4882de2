//! The keys of a git config that make git run a program, and how to take back changes to them.
//! Git only ever sees a copy, so no pipe, lock or mode in the repository can stop it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::files;
use crate::git::{Git, GitError, fields};
use crate::workspace::file_backup::{FileBackup, MAX_FILE};
use crate::workspace::restorer::Change;

/// Each takes a git process. With more, the whole file is put back.
const MAX_EDITS: usize = 64;
/// An exit code of `git config`.
const NO_SUCH_KEY: i32 = 5;

const RISKY_BEGINNINGS: &[&str] = &["lfs.extension.", "lfs.customtransfer."];
const RISKY_SECTIONS: &[&str] = &[
    "alias",
    "credential",
    "filter",
    "hook",
    "include",
    "includeif",
    "pager",
    "protocol",
    "url",
    "sendemail",
    "instaweb",
    "trailer",
    "attr",
];
/// The last part of keys such as `core.sshCommand` and `diff.NAME.textconv` ends in one of these.
const RISKY_ENDINGS: &[&str] = &[
    "command",
    "cmd",
    "program",
    "path",
    "helper",
    "editor",
    "pager",
    "browser",
    "driver",
    "external",
    "textconv",
    "askpass",
    "fsmonitor",
    "gitproxy",
    "uploadpack",
    "receivepack",
    "hook",
    "templatedir",
    "difffilter",
    "vcs",
    "tunnel",
    "attributesfile",
    "prog",
    // Git reads the script of that name, and the name may be a path.
    "tool",
    // These name a merge strategy, which is a program.
    "twohead",
    "octopus",
    "mergeoptions",
];

/// Config keys, each with its values.
type Keys = BTreeMap<String, Vec<String>>;

pub(super) fn is_risky(key: &str, value: &str) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    RISKY_SECTIONS.contains(&section)
        || RISKY_BEGINNINGS.iter().any(|beginning| key.starts_with(beginning))
        || RISKY_ENDINGS.iter().any(|ending| key.ends_with(ending))
        || value.starts_with('!')
        || value.starts_with("ext::")
}

/// Whether it sends pushes to a folder on this machine, whose hooks would then run.
fn pushes_to_a_folder(key: &str, value: &str) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    let name = key.rsplit('.').next().unwrap_or_default();
    let names_a_host = value.split('/').next().is_some_and(|start| start.contains(':'));
    let is_local = !names_a_host || value.starts_with("file:");
    match (section, name) {
        ("remote", "url" | "pushurl") => is_local,
        // These usually hold the name of a remote.
        ("remote", "pushdefault") | ("branch", "remote" | "pushremote") => {
            is_local && value.contains('/')
        }
        _ => false,
    }
}

#[derive(Clone)]
pub(super) struct Setting {
    pub(super) key: String,
    pub(super) value: String,
}

pub(super) struct ConfigReader(Git);

impl ConfigReader {
    pub(super) fn new(git: &Git) -> Self {
        // From outside the repository, whose config may be broken.
        let git = git.in_subfolder(Path::new("/"));
        Self(git.with([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]))
    }

    pub(super) async fn settings_in(&self, config: &[u8]) -> Result<Vec<Setting>, GitError> {
        let args = ["config", "--list", "-z", "--no-includes", "--file", "-"];
        let listing = self.0.feed(&args, config).await?;
        let mut settings = Vec::new();
        for entry in fields(&listing).map(String::from_utf8_lossy) {
            let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
            settings.push(Setting { key: key.to_owned(), value: value.to_owned() });
        }
        Ok(settings)
    }
}

/// A config with its risky keys as they were.
pub(super) struct Repair {
    pub(super) bytes: Vec<u8>,
    /// Those that had changed.
    pub(super) keys: Vec<String>,
}

pub(super) struct ConfigEditor {
    reader: ConfigReader,
    /// Where git edits the copy.
    folder: PathBuf,
}

impl ConfigEditor {
    pub(super) fn new(git: &Git, folder: &Path) -> Self {
        Self { reader: ConfigReader::new(git), folder: folder.to_owned() }
    }

    /// `None` if the changes are harmless, as a new remote is. A config that is new may keep what
    /// the user had in any of its `namesakes`.
    pub(super) async fn repair(
        &self,
        change: &Change<'_>,
        namesakes: &[&FileBackup],
    ) -> io::Result<Option<Repair>> {
        let bytes = change.new.as_ref().and_then(FileBackup::bytes).unwrap_or_default();
        let old_settings = self.settings_of(change.old).await?;
        let risky = |settings: &[Setting]| risky_keys_in(settings, change, &old_settings);
        let now = risky(&self.reader.settings_in(&bytes).await?);
        let mut before = risky(&old_settings);
        for namesake in namesakes {
            if change.old.is_some() || before == now {
                break;
            }
            let theirs = risky(&self.settings_of(Some(namesake)).await.unwrap_or_default());
            before.extend(theirs.into_iter().filter(|(key, values)| now.get(key) == Some(values)));
        }
        let keys = before.keys().chain(now.keys());
        let changed: BTreeSet<_> = keys.filter(|key| before.get(*key) != now.get(*key)).collect();
        if changed.is_empty() {
            return Ok(None);
        }
        if changed.len() > MAX_EDITS {
            return Err(io::Error::other("too many keys changed"));
        }

        files::create_private_dir(&self.folder)?;
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let copy = scratch.path().join("config");
        std::fs::write(&copy, bytes)?;
        let file = copy.to_string_lossy();
        let git = &self.reader.0;
        for key in &changed {
            match git.run(&["config", "--file", &file, "--unset-all", "--", key]).await {
                Ok(_) | Err(GitError::Exit { code: Some(NO_SUCH_KEY), .. }) => {}
                Err(error) => return Err(error.into()),
            }
            // With the harmless values too, such as the URL that a folder has replaced.
            for Setting { value, .. } in old_settings.iter().filter(|old| old.key == **key) {
                git.run(&["config", "--file", &file, "--add", "--", key, value]).await?;
            }
        }
        let bytes = files::read_regular(&copy, MAX_FILE)?;
        if risky(&self.reader.settings_in(&bytes).await?) != before {
            return Err(io::Error::other("git could not edit it"));
        }
        Ok(Some(Repair { bytes, keys: changed.into_iter().cloned().collect() }))
    }

    async fn settings_of(&self, config: Option<&FileBackup>) -> Result<Vec<Setting>, GitError> {
        match config.and_then(FileBackup::bytes) {
            Some(bytes) => self.reader.settings_in(&bytes).await,
            None => Ok(Vec::new()),
        }
    }
}

/// `settings` are those of some version of the file that has this `change`.
fn risky_keys_in(settings: &[Setting], change: &Change, old_settings: &[Setting]) -> Keys {
    // Elsewhere, `core.worktree` would have the next checkout write wherever it says.
    let names_its_work_tree = change.path.iter().any(|name| name == "modules");
    // A new clone of a folder needs its remote.
    let is_a_new_repository = change.old.is_none() && change.path.ends_with("config");
    let was_a_remote = |folder: &str| {
        old_settings.iter().any(|old| old.value == folder && pushes_to_a_folder(&old.key, folder))
    };
    let mut keys = Keys::new();
    for Setting { key, value } in settings {
        if is_risky(key, value)
            || (key == "core.worktree" && !names_its_work_tree)
            || (pushes_to_a_folder(key, value) && !is_a_new_repository && !was_a_remote(value))
        {
            keys.entry(key.clone()).or_default().push(value.clone());
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_risky_if_it_can_name_a_program() {
        for (key, value, wanted) in [
            ("alias.st", "status", true),
            ("includeif.gitdir:/a.path", "other", true),
            ("core.sshcommand", "ssh", true),
            ("core.hookspath", "hooks", true),
            ("diff.pdf.textconv", "pdftotext", true),
            ("submodule.lib.update", "!make", true),
            ("remote.origin.url", "ext::sh", true),
            ("core.attributesfile", "attributes", true),
            ("lfs.extension.a.clean", "sh", true),
            ("lfs.repositoryformatversion", "0", false),
            ("remote.origin.url", "https://git.test/o/r", false),
            ("submodule.lib.update", "rebase", false),
            ("branch.alias.remote", "origin", false),
            ("user.name", "A. Name", false),
        ] {
            assert_eq!(is_risky(key, value), wanted, "{key}={value}");
        }
    }

    #[test]
    fn a_push_goes_to_a_folder_unless_a_host_is_named() {
        for (key, value, wanted) in [
            ("remote.origin.url", "../other", true),
            ("remote.origin.pushurl", "file:///other", true),
            ("remote.origin.url", "./a:b", true),
            ("remote.origin.url", "git@git.test:o/r", false),
            ("remote.origin.url", "https://git.test/o/r", false),
            ("branch.main.remote", ".git/other", true),
            ("branch.main.remote", "origin", false),
            ("branch.main.remote", ".", false),
            ("submodule.lib.url", "../lib", false),
        ] {
            assert_eq!(pushes_to_a_folder(key, value), wanted, "{key}={value}");
        }
    }
}
