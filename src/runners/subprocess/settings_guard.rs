//! A vendor's CLI must be able to write its own folder, and so can its commands. A hook or server
//! that they put there would run outside the sandbox next time. This undoes such changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::now_ms;
use crate::files::Stored;
use crate::runners::CliSetup;
use crate::workspace::file_backup::{Copier, Copies, FileBackup, PathKey, adopt};
use crate::workspace::restorer::{Change, Findings, Period, Report, Restorer};
use crate::workspace::unlocked::{MAX_TREE, Tree, Unlocked};
use crate::{files, text};

/// Where a CLI keeps what steers its later runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SettingsPlaces {
    paths: Vec<PathKey>,
    /// The CLI rewrites this at every start, so only its servers are guarded.
    account_file: Option<PathKey>,
}

impl SettingsPlaces {
    pub(crate) fn of(setup: &CliSetup) -> Self {
        Self {
            paths: setup.settings_paths().into_iter().map(PathKey).collect(),
            account_file: setup.account_file().map(PathKey),
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &PathKey> {
        self.paths.iter().chain(&self.account_file)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SettingsBaseline {
    entries: Copies,
    /// The servers in the account file, by their place in it.
    servers: BTreeMap<String, Value>,
    /// The first release did not store these.
    #[serde(default)]
    places: Option<SettingsPlaces>,
    #[serde(default)]
    taken_ms: u64,
    /// What cannot be guarded, and why.
    #[serde(skip)]
    pub(crate) gaps: Vec<String>,
}

impl SettingsBaseline {
    pub(crate) fn take(mut places: SettingsPlaces) -> Self {
        let taken_ms = now_ms();
        let mut unlocked = Unlocked::default();
        let mut copier = Copier::default();
        let mut gaps = Vec::new();
        places.paths.retain(|root| {
            let tree = list(root, &mut unlocked);
            if !tree.is_whole {
                gaps.push(format!("{} holds more than {MAX_TREE} files", root.display()));
                return false;
            }
            for path in &tree.paths {
                copier.copy(path);
            }
            true
        });
        let account = places.account_file.as_deref().map(account_in).unwrap_or_default();
        let servers = servers_in(&account);
        Self { entries: copier.copies, servers, places: Some(places), taken_ms, gaps }
    }

    /// Takes over what a run that began earlier noted of the same files. What that run has planted
    /// since must not pass for the user's own.
    pub(crate) fn inherit(&mut self, earlier: &Self) {
        let (Some(own), Some(theirs)) = (&self.places, &earlier.places) else { return };
        for root in own.paths.iter().filter(|root| theirs.paths.contains(root)) {
            adopt(&mut self.entries, &earlier.entries, root);
            let Some(folder) = root.parent() else { continue };
            match earlier.entries.get(folder) {
                Some(link) => self.entries.insert(folder.into(), link.clone()),
                None => self.entries.remove(folder),
            };
        }
        if own.account_file == theirs.account_file {
            self.servers.clone_from(&earlier.servers);
        }
    }
}

pub(crate) struct SettingsGuard {
    stored: Stored,
    backup_dir: PathBuf,
}

impl SettingsGuard {
    /// `folder` is the run's own.
    pub(crate) fn new(folder: &Path) -> Self {
        Self {
            stored: Stored::at(folder.join("cli-settings.json")),
            backup_dir: folder.join("undone-settings"),
        }
    }

    pub(crate) fn save(&self, baseline: &SettingsBaseline) -> io::Result<()> {
        self.stored.save(baseline)
    }

    /// `places` stand in for those of a baseline that names none.
    pub(crate) fn load(
        &self,
        places: Option<&SettingsPlaces>,
    ) -> io::Result<Option<SettingsBaseline>> {
        let mut baseline = self.stored.load::<SettingsBaseline>()?;
        if let Some(baseline) = &mut baseline
            && baseline.places.is_none()
        {
            baseline.places = places.cloned();
        }
        Ok(baseline)
    }

    pub(crate) fn forget(&self) {
        let _ = self.stored.remove();
    }

    /// What changed after `spare_after` is the user's own doing.
    pub(crate) fn restore(
        &self,
        baseline: &SettingsBaseline,
        spare_after: Option<SystemTime>,
    ) -> Report {
        let period = Period { began_ms: baseline.taken_ms, ended: spare_after };
        let mut restorer = Restorer::new(&self.backup_dir, period);
        let Some(places) = &baseline.places else { return restorer.report };
        restore_files(&mut restorer, &places.paths, &baseline.entries);
        if let Some(file) = &places.account_file
            && let Err(error) = self.restore_servers(&mut restorer, file, &baseline.servers)
        {
            restorer.give_up(file, error);
        }
        restorer.report
    }

    pub(crate) fn worded(&self, report: &Report, workspace: &Path) -> Findings {
        report.worded("changes to the CLI's own settings", workspace, &self.backup_dir)
    }

    /// Puts back the lists of servers in the account file.
    fn restore_servers(
        &self,
        restorer: &mut Restorer,
        file: &Path,
        before: &BTreeMap<String, Value>,
    ) -> io::Result<()> {
        restorer.unlocked.open_way_to(file);
        if file.is_file() {
            // One that was made unreadable may hold anything.
            files::open_regular(file)?;
        }
        let mut account = account_in(file);
        let changed: Vec<_> = servers_in(&account)
            .into_iter()
            .filter(|(place, now)| before.get(place) != Some(now))
            .collect();
        if changed.is_empty() || restorer.spares(&Change { path: file, old: None, new: None }) {
            return Ok(());
        }
        for (place, _) in &changed {
            if let Some(list) = account.pointer_mut(place) {
                *list = before.get(place).cloned().unwrap_or(serde_json::json!({}));
            }
        }
        let backup = self.backup_dir.join("mcpServers.json");
        let _ = files::write_private(&backup, &serde_json::to_vec(&changed)?);
        restorer.unlocked.open(file.parent().unwrap_or(file), rustix::fs::Access::WRITE_OK);
        files::write_private(file, format!("{account:#}").as_bytes())?;
        restorer.report.undone.insert(format!("mcpServers in {}", file.display()));
        Ok(())
    }
}

fn restore_files(restorer: &mut Restorer, roots: &[PathKey], before: &Copies) {
    let mut paths: BTreeSet<_> = before.keys().cloned().collect();
    for root in roots {
        let tree = list(root, &mut restorer.unlocked);
        if !tree.is_whole {
            restorer.give_up(root, format!("it now holds more than {MAX_TREE} files"));
        }
        paths.extend(tree.paths.into_iter().map(PathKey));
    }
    // In the order of paths, so that a link in a folder's place goes before anything is put there.
    for path in &paths {
        let Some(change) = restorer.change_at(path, before.get(path)) else { continue };
        if restorer.spares(&change) {
            continue;
        }
        // opencode adds `$schema` to each config that it reads, which is no news.
        let meaning = change.old.and_then(meaning_of);
        if meaning.is_some() && meaning == change.new.as_ref().and_then(meaning_of) {
            restorer.replace(&change, change.old);
        } else {
            restorer.restore(&change);
        }
    }
}

/// All that is guarded at `root`. That includes a link in place of the folder above it.
fn list(root: &Path, unlocked: &mut Unlocked) -> Tree {
    // Codex unpacks its own skills into `.system`.
    let is_content =
        |path: &Path| !["node_modules", ".git", ".system"].iter().any(|name| path.ends_with(name));
    let mut tree = unlocked.tree(root, is_content);
    tree.paths.extend(root.parent().filter(|folder| folder.is_symlink()).map(Path::to_owned));
    tree
}

fn account_in(file: &Path) -> Value {
    let bytes = files::read_regular(file, 64 * files::MIB).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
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
