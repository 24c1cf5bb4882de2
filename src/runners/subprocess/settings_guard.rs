//! A vendor's CLI must be able to write its own folder, and so can its commands. A hook or server
//! that they put there would run outside the sandbox next time. This undoes such changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::Stored;
use crate::git::{key_of, path_of};
use crate::runners::CliSetup;
use crate::workspace::file_backup::{FileBackup, backup_of, changed_at, put};
use crate::{files, text};

const MAX_FILES: usize = 5000;

#[derive(Serialize, Deserialize)]
struct Baseline {
    entries: BTreeMap<String, FileBackup>,
    /// The servers in the account file, by their place in it.
    servers: BTreeMap<String, Value>,
}

pub(crate) struct SettingsGuard {
    paths: Vec<PathBuf>,
    /// The CLI rewrites this at every start, so only its servers are guarded.
    account_file: Option<PathBuf>,
    stored: Stored,
    backup_dir: PathBuf,
}

impl SettingsGuard {
    pub(crate) fn new(setup: &CliSetup, folder: &Path) -> Self {
        Self {
            paths: setup.settings_paths(),
            account_file: setup.account_file(),
            stored: Stored::at(folder.join("cli-settings.json")),
            backup_dir: folder.join("undone-settings"),
        }
    }

    pub(crate) fn arm(&self) -> io::Result<()> {
        self.stored.save(&Baseline { entries: self.survey(), servers: servers_in(&self.account()) })
    }

    /// Returns a warning for the user. What changed after `spare_after` is the user's own doing.
    pub(crate) fn restore(&self, spare_after: Option<SystemTime>) -> Option<String> {
        match self.try_restore(spare_after) {
            Ok(undone) if undone.is_empty() => None,
            Ok(undone) => Some(format!(
                "undid changes to the CLI's own settings: {} (copies are in {})",
                text::abridge(&undone.join(", "), 2000),
                self.backup_dir.display()
            )),
            Err(error) => Some(format!(
                "check the CLI's own settings, whose changes could not be undone: {error}"
            )),
        }
    }

    fn try_restore(&self, spare_after: Option<SystemTime>) -> io::Result<Vec<String>> {
        let Some(Baseline { entries, servers }) = self.stored.load()? else {
            return Ok(Vec::new());
        };
        let is_spared = |path: &Path| spare_after.is_some_and(|then| changed_at(path) > Some(then));
        let mut undone = self.restore_files(&entries, is_spared)?;
        if let Some(file) = &self.account_file
            && !is_spared(file)
            && self.restore_servers(file, &servers)?
        {
            undone.push(format!("mcpServers in {}", file.display()));
        }
        self.stored.remove()?;
        Ok(undone)
    }

    /// Returns the paths that the user should be told of.
    fn restore_files(
        &self,
        before: &BTreeMap<String, FileBackup>,
        is_spared: impl Fn(&Path) -> bool,
    ) -> io::Result<Vec<String>> {
        let now = self.survey();
        let mut undone = Vec::new();
        // In the order of paths, so that a link in a folder's place goes before anything is put in
        // the folder.
        for key in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
            let path = path_of(key);
            let old = before.get(key);
            let new = backup_of(&path);
            if old == new.as_ref() || old == Some(&FileBackup::Other) || is_spared(&path) {
                continue;
            }
            put(&self.backup_dir.join(key.replace(['/', '\0'], "_")), new.as_ref())?;
            put(&path, old)?;
            // opencode adds `$schema` to each config that it reads, which is no news.
            let meaning = old.and_then(meaning_of);
            if meaning.is_none() || meaning != new.as_ref().and_then(meaning_of) {
                undone.push(key.clone());
            }
        }
        Ok(undone)
    }

    /// Puts back the lists of servers in the account file. Returns whether any had changed.
    fn restore_servers(&self, file: &Path, before: &BTreeMap<String, Value>) -> io::Result<bool> {
        let mut account = self.account();
        let changed: Vec<_> = servers_in(&account)
            .into_iter()
            .filter(|(place, now)| before.get(place) != Some(now))
            .collect();
        if changed.is_empty() {
            return Ok(false);
        }
        for (place, _) in &changed {
            if let Some(list) = account.pointer_mut(place) {
                *list = before.get(place).cloned().unwrap_or(serde_json::json!({}));
            }
        }
        let backup = self.backup_dir.join("mcpServers.json");
        files::write_private(&backup, &serde_json::to_vec(&changed)?)?;
        files::write_private(file, format!("{account:#}").as_bytes())?;
        Ok(true)
    }

    fn account(&self) -> Value {
        let bytes = self
            .account_file
            .as_ref()
            .and_then(|file| files::read_regular(file, 64 * files::MIB).ok());
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// A copy of all that is guarded. That includes a link in place of the folder above a path.
    fn survey(&self) -> BTreeMap<String, FileBackup> {
        let parents = self
            .paths
            .iter()
            .filter_map(|path| path.parent())
            .filter(|parent| parent.is_symlink())
            .map(Path::to_owned);
        let is_content = |entry: &ignore::DirEntry| {
            // Codex unpacks its own skills into `.system`.
            !["node_modules", ".git", ".system"].iter().any(|name| entry.file_name() == *name)
        };
        let walk = |root: &PathBuf| {
            let below = ignore::WalkBuilder::new(root)
                .standard_filters(false)
                .filter_entry(is_content)
                .sort_by_file_name(Ord::cmp)
                .build();
            below
                .flatten()
                .take(if root.is_symlink() { 0 } else { MAX_FILES })
                .map(ignore::DirEntry::into_path)
                .chain([root.clone()])
        };
        let all = self.paths.iter().flat_map(walk).chain(parents);
        all.filter_map(|path| Some((key_of(path.as_os_str().as_bytes()), backup_of(&path)?)))
            .collect()
    }
}

/// A JSON object without its `$schema`.
fn meaning_of(entry: &FileBackup) -> Option<Value> {
    let mut config = crate::config::parse_json(&text::decode(&entry.bytes()?), "").ok()?;
    config.as_object_mut()?.remove("$schema");
    Some(config)
}

/// Each list of servers that is not empty, by its JSON pointer.
fn servers_in(account: &Value) -> BTreeMap<String, Value> {
    let projects = account["projects"].as_object().into_iter().flatten();
    let places = projects.map(|(path, _)| {
        format!("/projects/{}/mcpServers", path.replace('~', "~0").replace('/', "~1"))
    });
    let lists = places
        .chain(["/mcpServers".to_owned()])
        .filter_map(|place| Some((account.pointer(&place)?.clone(), place)));
    lists
        .filter(|(list, _)| list.as_object().is_some_and(|list| !list.is_empty()))
        .map(|(list, place)| (place, list))
        .collect()
}
