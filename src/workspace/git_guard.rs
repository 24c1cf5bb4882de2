//! Commands may write `.git`, or they could not commit. But a hook, or config that names a program,
//! would later run outside the sandbox with the user's next git command. This undoes such changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::changes::changed_at;
use super::file_backup::{FileBackup, backup_of, put};
use super::snapshot::Snapshots;
use crate::environment::Environment;
use crate::event::{millis, now_ms};
use crate::files::Stored;
use crate::git::{Git, fields, key_of, path_of};
use crate::sandbox::git_common_dir;
use crate::{files, text};

/// File times lag behind the clock by up to this much.
const CLOCK_TICK_MS: u64 = 10;
const CONFIG_FILES: [&str; 2] = ["config", "config.worktree"];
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

#[derive(Serialize, Deserialize)]
struct Baseline {
    git_dir: PathBuf,
    /// Those of repositories inside the workspace, which `git status` enters.
    nested: BTreeSet<PathBuf>,
    taken_ms: u64,
    entries: BTreeMap<String, FileBackup>,
}

/// Config keys, each with its values.
type Keys = BTreeMap<String, Vec<String>>;

#[derive(Default)]
struct Report {
    undone: BTreeSet<String>,
    spared: BTreeSet<String>,
}

pub(crate) struct GitGuard {
    /// Keeps a copy of whatever is undone.
    backup_dir: PathBuf,
    workspace: PathBuf,
    stored: Stored,
    scratch: PathBuf,
    git: Git,
    snapshots: Snapshots,
}

impl GitGuard {
    pub(crate) fn new(workspace: &Path, folder: &Path, env: &Environment) -> Self {
        // From outside the repository, whose config may be broken.
        let git = Git::at(workspace, env).in_subfolder(Path::new("/"));
        Self {
            workspace: workspace.to_owned(),
            stored: Stored::at(folder.join("git-guard.json")),
            scratch: folder.join("git-config"),
            backup_dir: folder.join("undone-in-git"),
            snapshots: Snapshots::new(workspace, folder, env),
            git,
        }
    }

    /// Notes how things stand, unless a crash left an earlier note unused.
    pub(crate) async fn arm(&self) -> io::Result<()> {
        if self.stored.load::<Baseline>()?.is_some() {
            return Ok(());
        }
        let git_dir =
            git_common_dir(&self.workspace).unwrap_or_else(|| self.workspace.join(".git"));
        let (nested, taken_ms) = (self.nested_git_dirs().await, now_ms());
        self.stored.save(&Baseline {
            entries: self.survey(&git_dir, &nested),
            git_dir,
            nested,
            taken_ms,
        })
    }

    async fn nested_git_dirs(&self) -> BTreeSet<PathBuf> {
        let listed = match files::git_root(&self.workspace) {
            Some(_) => self.snapshots.list_with_repositories().await.unwrap_or_default(),
            None => Default::default(),
        };
        let git_dirs = listed.1.into_iter().filter_map(|folder| {
            let pointer = files::read_regular(&folder.join(".git"), files::MIB);
            let pointer = String::from_utf8(pointer.unwrap_or_default()).ok()?;
            folder
                .join(pointer.strip_prefix("gitdir:").unwrap_or(".git").trim())
                .canonicalize()
                .ok()
        });
        git_dirs
            .filter(|git_dir| git_dir.starts_with(&self.workspace) && git_dir.to_str().is_some())
            .collect()
    }

    /// Returns warnings for the user. What changed after `spare_after` is the user's own doing.
    pub(crate) async fn restore(&self, spare_after: Option<SystemTime>) -> Vec<String> {
        let prefix = format!("{}/", self.workspace.display());
        let list = |items: BTreeSet<String>| {
            text::abridge(&Vec::from_iter(items).join(", ").replace(&prefix, ""), 2000).into_owned()
        };
        let Report { undone, spared } = match self.try_restore(spare_after).await {
            Ok(report) => report,
            Err(error) => {
                return vec![format!(
                    "check .git/hooks and .git/config, whose changes could not be undone: {error}"
                )];
            }
        };
        let backup_dir = self.backup_dir.display();
        let undone = (!undone.is_empty()).then(|| format!("undid changes that would make git run programs outside the sandbox: {} (copies are in {backup_dir})", list(undone)));
        let spared = (!spared.is_empty()).then(|| {
            format!(
                "these changed after the run was killed, and are left as they are: {}",
                list(spared)
            )
        });
        undone.into_iter().chain(spared).collect()
    }

    async fn try_restore(&self, spare_after: Option<SystemTime>) -> io::Result<Report> {
        let mut report = Report::default();
        let Some(Baseline { git_dir, mut nested, taken_ms, entries: before }) =
            self.stored.load()?
        else {
            return Ok(report);
        };
        // A repository that was ignored until now is not the run's work.
        let is_new = |git_dir: &PathBuf| {
            let created =
                git_dir.metadata().and_then(|found| found.created().or_else(|_| found.modified()));
            created
                .ok()
                .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
                .is_some_and(|time| millis(time) + CLOCK_TICK_MS >= taken_ms)
        };
        nested.extend(self.nested_git_dirs().await.into_iter().filter(is_new));
        // A nested repository may become a submodule, which leaves a file in its place.
        nested.retain(|git_dir| git_dir.is_dir());
        let is_spared = |path: &Path| spare_after.is_some_and(|then| changed_at(path) > Some(then));

        let mut now = self.survey(&git_dir, &nested);
        // What was put in a folder's place goes first, so that nothing is written through a link.
        let is_odd = |(key, entry): &(&String, &FileBackup)| {
            !matches!(entry, FileBackup::File { .. }) && before.get(*key) != Some(entry)
        };
        for (key, _) in now.iter().filter(is_odd).filter(|(key, _)| !is_spared(&path_of(key))) {
            put(&path_of(key), None)?;
            report.undone.insert(key.clone());
        }
        if !report.undone.is_empty() {
            now = self.survey(&git_dir, &nested);
        }
        for key in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
            let (path, old, new) = (path_of(key), before.get(key), now.get(key));
            let mut namesakes = before
                .iter()
                .filter(|(other, _)| path_of(other).file_name() == path.file_name())
                .map(|(_, entry)| entry);
            // A work tree or a whole repository may be removed or moved.
            let repository = path.ancestors().skip(1).find(|folder| !folder.ends_with("hooks"));
            let has_moved = old.is_none()
                && repository != Some(&git_dir)
                && namesakes.clone().any(|entry| Some(entry) == new);
            if old == new
                || has_moved
                || !repository.is_some_and(Path::is_dir)
                || old == Some(&FileBackup::Other)
            {
                continue;
            }
            if is_spared(&path) {
                report.spared.insert(key.clone());
                continue;
            }
            put(
                &self.backup_dir.join(
                    path.strip_prefix(&self.workspace)
                        .unwrap_or(&path)
                        .to_string_lossy()
                        .replace('/', "_"),
                ),
                new,
            )?;
            if CONFIG_FILES.iter().any(|name| path.ends_with(name))
                && new.is_some()
                && !matches!(old, Some(FileBackup::Link(_)))
            {
                let keys = self.restore_config(&path, old, &mut namesakes).await?;
                report.undone.extend(keys.iter().map(|name| format!("{name} in {key}")));
            } else {
                put(&path, old)?;
                report.undone.insert(key.clone());
            }
        }
        self.stored.remove()?;
        Ok(report)
    }

    async fn risky_keys_of(&self, config: &FileBackup) -> io::Result<Keys> {
        put(&self.scratch, Some(config))?;
        self.risky_keys(&self.scratch).await
    }

    /// Puts back the risky keys, and keeps harmless changes such as a new remote.
    /// A config that is new may keep what the user had in any of the `others`.
    async fn restore_config(
        &self,
        path: &Path,
        old: Option<&FileBackup>,
        others: &mut (dyn Iterator<Item = &FileBackup> + Send),
    ) -> io::Result<Vec<String>> {
        let Ok(now) = self.risky_keys(path).await else {
            put(path, old)?;
            return Ok(vec!["everything".to_owned()]);
        };
        let mut before = Keys::new();
        match old {
            Some(old) => before = self.risky_keys_of(old).await?,
            None => {
                for other in others {
                    let theirs = self.risky_keys_of(other).await.unwrap_or_default();
                    before.extend(
                        theirs.into_iter().filter(|(key, values)| now.get(key) == Some(values)),
                    );
                }
            }
        }
        let changed: BTreeSet<_> = before
            .keys()
            .chain(now.keys())
            .filter(|key| before.get(*key) != now.get(*key))
            .collect();
        let _ = std::fs::remove_file(path.with_added_extension("lock"));
        let config = async |args: &[&str]| {
            self.git.run(&[&["config", "--file", &path.to_string_lossy()], args].concat()).await
        };
        for key in &changed {
            if now.contains_key(*key) && config(&["--unset-all", key]).await.is_err() {
                put(path, old)?;
                break;
            }
            for value in before.get(*key).into_iter().flatten() {
                config(&["--add", key, value]).await?;
            }
        }
        Ok(changed.into_iter().cloned().collect())
    }

    async fn risky_keys(&self, config: &Path) -> io::Result<Keys> {
        let listing = self
            .git
            .run(&[
                OsStr::new("config"),
                "--list".as_ref(),
                "-z".as_ref(),
                "--file".as_ref(),
                config.as_ref(),
            ])
            .await?;
        let mut keys: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in fields(&listing).map(String::from_utf8_lossy) {
            let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
            let is_risky = RISKY_SECTIONS.contains(&key.split('.').next().unwrap_or_default())
                || RISKY_ENDINGS.iter().any(|ending| key.ends_with(ending))
                || value.starts_with('!')
                || value.starts_with("ext::");
            if is_risky {
                keys.entry(key.to_owned()).or_default().push(value.to_owned());
            }
        }
        Ok(keys)
    }

    /// The hooks and config of the repository, its submodules and its work trees, and whatever
    /// could point git elsewhere.
    fn survey(&self, git_dir: &Path, nested: &BTreeSet<PathBuf>) -> BTreeMap<String, FileBackup> {
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let children = |path: &Path| {
            let entries =
                is_folder(path).then(|| path.read_dir()).into_iter().flatten().flatten().flatten();
            entries.map(|entry| entry.path()).collect::<Vec<_>>()
        };
        let mut paths = vec![self.workspace.join(".git")];
        let mut folders = Vec::from_iter(nested.iter().cloned().chain([git_dir.to_owned()]));
        while let Some(folder) = folders.pop() {
            paths.push(folder.clone());
            if !is_folder(&folder) {
                continue;
            }
            if folder != git_dir && !folder.join("HEAD").exists() {
                folders.extend(children(&folder));
                continue;
            }
            paths.extend(CONFIG_FILES.iter().chain(&["hooks"]).map(|name| folder.join(name)));
            let common = folder.join("commondir");
            let is_usual = folder.parent().is_some_and(|parent| parent.ends_with("worktrees"))
                && backup_of(&common)
                    .and_then(|entry| entry.bytes())
                    .is_some_and(|bytes| bytes == b"../..\n");
            paths.extend((!is_usual).then_some(common));
            paths.extend(
                children(&folder.join("hooks"))
                    .into_iter()
                    .filter(|hook| hook.extension() != Some("sample".as_ref())),
            );
            folders.extend([folder.join("modules"), folder.join("worktrees")]);
        }
        paths
            .iter()
            .filter_map(|path| Some((key_of(path.as_os_str().as_bytes()), backup_of(path)?)))
            .collect()
    }
}
