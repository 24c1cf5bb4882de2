//! The keys of a git config that make git run a program, and how to take back changes to them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::git::{Git, GitError, fields};
use crate::workspace::file_backup::{FileBackup, put};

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
];

/// Config keys, each with its values.
type Keys = BTreeMap<String, Vec<String>>;

fn is_risky(key: &str, value: &str) -> bool {
    let section = key.split('.').next().unwrap_or_default();
    RISKY_SECTIONS.contains(&section)
        || RISKY_ENDINGS.iter().any(|ending| key.ends_with(ending))
        || value.starts_with('!')
        || value.starts_with("ext::")
}

pub(super) struct ConfigEditor {
    pub(super) git: Git,
    /// Where an old config is written, so that git can read it.
    pub(super) scratch: PathBuf,
}

impl ConfigEditor {
    /// Puts back the risky keys and returns their names. Harmless changes, such as a new remote,
    /// stay. A config that is new may keep what the user had in any of its `namesakes`.
    pub(super) async fn restore(
        &self,
        path: &Path,
        old: Option<&FileBackup>,
        namesakes: &[&FileBackup],
    ) -> io::Result<Vec<String>> {
        let Ok(now) = self.risky_keys_at(path).await else {
            put(path, old)?;
            return Ok(vec!["everything".to_owned()]);
        };
        let before = match old {
            Some(old) => self.risky_keys_of(old).await?,
            None => self.also_in_any(&now, namesakes).await,
        };
        let keys = before.keys().chain(now.keys());
        let changed: BTreeSet<_> = keys.filter(|key| before.get(*key) != now.get(*key)).collect();
        let _ = std::fs::remove_file(path.with_added_extension("lock"));
        let file = path.to_string_lossy();
        for key in &changed {
            if now.contains_key(*key)
                && self.git.run(&["config", "--file", &file, "--unset-all", key]).await.is_err()
            {
                put(path, old)?;
                break;
            }
            for value in before.get(*key).into_iter().flatten() {
                self.git.run(&["config", "--file", &file, "--add", key, value]).await?;
            }
        }
        Ok(changed.into_iter().cloned().collect())
    }

    /// Those of `keys` that one of `configs` has with the same values.
    async fn also_in_any(&self, keys: &Keys, configs: &[&FileBackup]) -> Keys {
        let mut shared = Keys::new();
        for config in configs {
            let theirs = self.risky_keys_of(config).await.unwrap_or_default();
            shared.extend(theirs.into_iter().filter(|(key, values)| keys.get(key) == Some(values)));
        }
        shared
    }

    async fn risky_keys_of(&self, config: &FileBackup) -> io::Result<Keys> {
        put(&self.scratch, Some(config))?;
        Ok(self.risky_keys_at(&self.scratch).await?)
    }

    async fn risky_keys_at(&self, path: &Path) -> Result<Keys, GitError> {
        let mut args = Vec::from(["config", "--list", "-z", "--file"].map(OsStr::new));
        args.push(path.as_os_str());
        let listing = self.git.run(&args).await?;
        let mut keys = Keys::new();
        for entry in fields(&listing).map(String::from_utf8_lossy) {
            let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
            if is_risky(key, value) {
                keys.entry(key.to_owned()).or_default().push(value.to_owned());
            }
        }
        Ok(keys)
    }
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
            ("remote.origin.url", "https://git.test/o/r", false),
            ("submodule.lib.update", "rebase", false),
            ("branch.alias.remote", "origin", false),
            ("user.name", "A. Name", false),
        ] {
            assert_eq!(is_risky(key, value), wanted, "{key}={value}");
        }
    }
}
