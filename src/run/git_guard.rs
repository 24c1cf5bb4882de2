//! Commands may write `.git`, or they could not commit. But a hook, or config that names a program,
//! would later run outside the sandbox with the user's next git command. This undoes such changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::changes::Stored;
use super::snapshot::{Snapshots, key_of, path_of};
use crate::environment::Environment;
use crate::event::{millis, now_ms};
use crate::files;
use crate::process::git::{Git, fields};
use crate::sandbox::git_common_dir;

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

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    File {
        mode: u32,
        base64: String,
    },
    Link(String),
    /// Too large, or no regular file.
    Other,
}

#[derive(Serialize, Deserialize)]
struct Baseline {
    git_dir: PathBuf,
    /// Those of repositories inside the workspace, which `git status` enters.
    nested: BTreeSet<PathBuf>,
    taken_ms: u64,
    entries: BTreeMap<String, Entry>,
}

pub(super) struct GitGuard {
    workspace: PathBuf,
    stored: Stored,
    scratch: PathBuf,
    git: Git,
    snapshots: Snapshots,
}

impl GitGuard {
    pub(super) fn new(workspace: &Path, folder: &Path, env: &Environment) -> Self {
        // From outside the repository, whose config may be broken.
        let git = Git::at(workspace, env).in_subfolder(Path::new("/"));
        Self {
            workspace: workspace.to_owned(),
            stored: Stored::at(folder.join("git-guard.json")),
            scratch: folder.join("git-config"),
            snapshots: Snapshots::new(workspace, folder, env),
            git,
        }
    }

    /// Notes how things stand, unless a crash left an earlier note unused.
    pub(super) async fn arm(&self) -> io::Result<()> {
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
            let pointer = files::open_regular(&folder.join(".git"))
                .and_then(|file| files::read_bounded(file, files::MIB));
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

    /// Returns what was undone. No command may be running.
    pub(super) async fn restore(&self) -> io::Result<Vec<String>> {
        let Some(Baseline { git_dir, mut nested, taken_ms, entries: before }) =
            self.stored.load()?
        else {
            return Ok(Vec::new());
        };
        let mut undone = Vec::new();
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
        let mut now = self.survey(&git_dir, &nested);
        // What was put in a folder's place goes first, so that nothing is written through a link.
        for (key, _) in now.iter().filter(|(key, entry)| {
            !matches!(entry, Entry::File { .. }) && before.get(*key) != Some(entry)
        }) {
            put(&path_of(key), None)?;
            undone.push(key.clone());
        }
        if !undone.is_empty() {
            now = self.survey(&git_dir, &nested);
        }
        for key in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
            let (path, old, new) = (path_of(key), before.get(key), now.get(key));
            let is_config = CONFIG_FILES.iter().any(|name| path.ends_with(name));
            // A work tree or a whole repository may be removed.
            let folder_is_gone = !path
                .ancestors()
                .nth(if path.parent().is_some_and(|p| p.ends_with("hooks")) { 2 } else { 1 })
                .is_some_and(Path::is_dir);
            if old == new || folder_is_gone || old == Some(&Entry::Other) {
                continue;
            }
            if is_config && new.is_some() && !matches!(old, Some(Entry::Link(_))) {
                let keys = self.restore_config(&path, old).await?;
                undone.extend(keys.iter().map(|name| format!("{name} in {key}")));
            } else {
                put(&path, old)?;
                undone.push(key.clone());
            }
        }
        self.stored.remove()?;
        let prefix = format!("{}/", self.workspace.display());
        Ok(undone
            .iter()
            .map(|what| what.replace(&prefix, ""))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect())
    }

    /// Puts back the risky keys, and keeps harmless changes such as a new remote.
    async fn restore_config(&self, path: &Path, old: Option<&Entry>) -> io::Result<Vec<String>> {
        put(
            &self.scratch,
            Some(old.unwrap_or(&Entry::File { mode: 0o600, base64: String::new() })),
        )?;
        let (Ok(before), Ok(now)) =
            (self.risky_keys(&self.scratch).await, self.risky_keys(path).await)
        else {
            put(path, old)?;
            return Ok(vec!["everything".to_owned()]);
        };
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

    async fn risky_keys(&self, config: &Path) -> io::Result<BTreeMap<String, Vec<String>>> {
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
    fn survey(&self, git_dir: &Path, nested: &BTreeSet<PathBuf>) -> BTreeMap<String, Entry> {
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
            let is_usual = folder.parent().is_some_and(|parent| parent.ends_with("worktrees")) && entry_at(&common).is_some_and(|entry| matches!(entry, Entry::File { base64, .. } if base64 == BASE64_STANDARD.encode("../..\n")));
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
            .filter_map(|path| Some((key_of(path.as_os_str().as_bytes()), entry_at(path)?)))
            .collect()
    }
}

/// `None` for a folder, and for nothing.
fn entry_at(path: &Path) -> Option<Entry> {
    let found = path.symlink_metadata().ok().filter(|found| !found.is_dir())?;
    if let Ok(target) = path.read_link() {
        return Some(Entry::Link(key_of(target.as_os_str().as_bytes())));
    }
    let bytes =
        files::open_regular(path).and_then(|file| files::read_bounded(file, 4 * files::MIB));
    Some(bytes.map_or(Entry::Other, |bytes| Entry::File {
        mode: found.permissions().mode() & 0o7777,
        base64: BASE64_STANDARD.encode(bytes),
    }))
}

fn put(path: &Path, entry: Option<&Entry>) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path)?,
        Ok(_) => std::fs::remove_file(path)?,
        Err(_) => std::fs::create_dir_all(path.parent().unwrap_or(path))?,
    }
    match entry {
        Some(Entry::File { mode, base64 }) => {
            std::fs::write(path, BASE64_STANDARD.decode(base64).map_err(io::Error::other)?)?;
            std::fs::set_permissions(path, PermissionsExt::from_mode(*mode))
        }
        Some(Entry::Link(target)) => std::os::unix::fs::symlink(path_of(target), path),
        Some(Entry::Other) | None => Ok(()),
    }
}
