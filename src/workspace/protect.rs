//! `--protect`: notices any change to the files that a glob names, in git or outside it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use super::{ChangedFile, FileVersion};
use crate::config::ConfigError;
use crate::files::Stored;
use crate::git::path_of;
use crate::{files, text};

const BASELINES: &str = "protected.json";
/// Running the tests writes these beside them, whether or not the project ignores them.
const NEVER_PROTECTED: &[&str] = &[".git", "__pycache__", ".pytest_cache"];

/// Globs as in a `.gitignore` at the top of the workspace, and as in one in the current folder.
#[derive(Clone)]
pub(crate) struct Patterns {
    globs: Vec<String>,
    matcher: Gitignore,
    workspace: PathBuf,
    cwd: PathBuf,
}

impl Patterns {
    pub(crate) fn new(globs: &[String], workspace: &Path, cwd: &Path) -> Result<Self, ConfigError> {
        let invalid = |error| ConfigError::invalid(format!("a glob of files is invalid: {error}"));
        let mut builder = GitignoreBuilder::new(workspace);
        for glob in globs {
            let (negation, path) = glob.split_at(usize::from(glob.starts_with('!')));
            if !path.trim_end_matches('/').contains('/') {
                builder.add_line(None, glob).map_err(invalid)?;
                continue;
            }
            let (folder, rest) = files::split_glob(path);
            let places = [workspace.join(folder.trim_start_matches('/')), cwd.join(folder)];
            let inside = places.iter().filter_map(|place| {
                Some(without_dots(place).strip_prefix(workspace).ok()?.to_owned())
            });
            let inside: Vec<_> = inside.collect();
            if inside.is_empty() {
                return Err(ConfigError::invalid(format!(
                    "a glob can name only files of the workspace, and {glob} is outside it"
                )));
            }
            for folder in inside {
                let line =
                    Path::new("/").join(globset::escape(&folder.to_string_lossy())).join(rest);
                builder
                    .add_line(None, &format!("{negation}{}", line.display()))
                    .map_err(invalid)?;
            }
        }
        let matcher = builder.build().map_err(invalid)?;
        Ok(Self {
            globs: globs.to_vec(),
            matcher,
            workspace: workspace.to_owned(),
            cwd: cwd.to_owned(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    /// `file` is from the top of the workspace.
    pub(crate) fn covers(&self, file: &Path) -> bool {
        self.matcher.matched_path_or_any_parents(file, false).is_ignore()
    }

    /// Build folders are passed over, unless a glob names one.
    fn names(&self, folder: &Path) -> bool {
        let name = folder.file_name().unwrap_or_default();
        self.globs.iter().any(|glob| glob.split('/').any(|part| name == part))
    }
}

/// Links stay as they are written, since the survey follows them.
fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, part| {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
        plain
    })
}

/// The protected files as they were before the agent first started.
#[derive(Default, Serialize, Deserialize)]
struct Baseline {
    globs: Vec<String>,
    /// The `.gitignore` files of that time, by folder. The agent's later rules hide nothing.
    ignore_rules: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
}

impl Baseline {
    fn go_back_before(&mut self, work: &[ChangedFile], patterns: &Patterns) {
        for ChangedFile { key, before, .. } in work {
            let name = path_of(key).to_string_lossy().into_owned();
            let path = patterns.workspace.join(path_of(key));
            self.files.remove(&name);
            if let Some(before) = before.as_ref().filter(|_| patterns.covers(&path)) {
                self.files.insert(name, fingerprint_of(before, &path));
            }
        }
    }
}

/// A resume that adds globs adds a baseline, and the earlier ones still hold.
pub(crate) struct Protection(Arc<Vec<(Patterns, Baseline)>>);

impl Protection {
    /// `tracked` holds the files that git tracks although it would ignore them. Those of
    /// `earlier_work` are held to what they were before it.
    pub(crate) async fn begin(
        patterns: &Patterns,
        tracked: Vec<String>,
        earlier_work: Vec<ChangedFile>,
        folder: &Path,
    ) -> io::Result<Self> {
        let patterns = patterns.clone();
        let stored = Stored::at(folder.join(BASELINES));
        let begin = move || {
            let mut baselines: Vec<Baseline> = stored.load()?.unwrap_or_default();
            if baselines.iter().all(|baseline| baseline.globs != patterns.globs) {
                let mut baseline = survey(&patterns, None, &tracked);
                baseline.go_back_before(&earlier_work, &patterns);
                baselines.push(baseline);
                stored.save(&baselines)?;
            }
            let paired = baselines.into_iter().map(|baseline| {
                let own = Patterns::new(&baseline.globs, &patterns.workspace, &patterns.cwd);
                Ok((own.map_err(io::Error::other)?, baseline))
            });
            Ok(Self(Arc::new(paired.collect::<io::Result<_>>()?)))
        };
        tokio::task::spawn_blocking(begin).await?
    }

    /// Has the next `begin` look at the files anew, if none has changed.
    pub(crate) async fn end_if_intact(patterns: &Patterns, folder: &Path) {
        if let Ok(protection) = Self::begin(patterns, Vec::new(), Vec::new(), folder).await
            && protection.violations().await.is_none()
        {
            let _ = Stored::at(folder.join(BASELINES)).remove();
        }
    }

    /// The globs that protect no file, and so are probably mistakes.
    pub(crate) fn idle_globs(&self) -> Vec<&str> {
        let Some((patterns, baseline)) = self.0.last() else { return Vec::new() };
        let is_idle = |glob: &&String| {
            let alone =
                Patterns::new(std::slice::from_ref(glob), &patterns.workspace, &patterns.cwd);
            alone.is_ok_and(|alone| {
                !baseline.files.keys().any(|file| alone.covers(&alone.workspace.join(file)))
            })
        };
        patterns
            .globs
            .iter()
            .filter(|glob| !glob.starts_with('!'))
            .filter(is_idle)
            .map(String::as_str)
            .collect()
    }

    /// A report of what has changed, if anything has.
    pub(crate) async fn violations(&self) -> Option<String> {
        let shared = Arc::clone(&self.0);
        let compare = move || {
            // A file is held to the earliest baseline that covers it.
            let mut changes = BTreeSet::new();
            for (index, (patterns, before)) in shared.iter().enumerate() {
                let now = survey(patterns, Some(before), before.files.keys());
                let is_ours = |path: &&String| {
                    !shared[..index]
                        .iter()
                        .any(|(earlier, _)| earlier.covers(&earlier.workspace.join(path)))
                };
                for path in before.files.keys().chain(now.files.keys()).filter(is_ours) {
                    changes.extend(match (before.files.get(path), now.files.get(path)) {
                        (None, _) => Some(format!("{path} (added)")),
                        (_, None) => Some(format!("{path} (deleted)")),
                        (old, new) => (old != new).then(|| format!("{path} (changed)")),
                    });
                }
            }
            let changes = Vec::from_iter(changes).join("\n");
            let heading = "Protected files must be as they were, and these are not:";
            (!changes.is_empty()).then(|| format!("{heading}\n{}", text::abridge(&changes, 4000)))
        };
        let failed = |error| Some(format!("the protected files could not be compared: {error}"));
        tokio::task::spawn_blocking(compare).await.unwrap_or_else(failed)
    }
}

/// The protected files now, under the ignore rules of `before` if there is one. No rule hides
/// those in `always`.
fn survey<'a>(
    patterns: &Patterns,
    before: Option<&Baseline>,
    always: impl IntoIterator<Item = &'a String>,
) -> Baseline {
    let mut found = Baseline { globs: patterns.globs.clone(), ..Baseline::default() };
    let name = |path: &Path| {
        path.strip_prefix(&patterns.workspace).unwrap_or(path).to_string_lossy().into_owned()
    };
    for path in always.into_iter().map(|name| patterns.workspace.join(name)) {
        if patterns.covers(&path) && path.symlink_metadata().is_ok() {
            found.files.insert(name(&path), fingerprint(&path));
        }
    }
    let mut linked = BTreeSet::new();
    let mut folders = vec![(patterns.workspace.clone(), Vec::<Arc<Gitignore>>::new())];
    while let Some((folder, mut rules)) = folders.pop() {
        let lines = match before {
            Some(before) => before.ignore_rules.get(&name(&folder)).cloned(),
            None => files::read_regular(&folder.join(".gitignore"), files::MIB)
                .ok()
                .map(|bytes| text::decode(&bytes).into_owned()),
        };
        if let Some(lines) = lines {
            let mut builder = GitignoreBuilder::new(&folder);
            for line in lines.lines() {
                let _ = builder.add_line(None, line);
            }
            rules.extend(builder.build().map(Arc::new));
            found.ignore_rules.insert(name(&folder), lines);
        }
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let is_ignored = || {
                rules
                    .iter()
                    .rev()
                    .map(|rules| rules.matched(&path, is_dir))
                    .find(|verdict| !verdict.is_none())
                    .is_some_and(|verdict| verdict.is_ignore())
            };
            if NEVER_PROTECTED.iter().any(|never| entry.file_name() == *never) {
                continue;
            }
            let follows = !is_dir
                && (patterns.names(&path) || patterns.covers(&path))
                && path.is_dir()
                && !is_ignored();
            if follows
                && path
                    .canonicalize()
                    .is_ok_and(|real| !patterns.workspace.starts_with(&real) && linked.insert(real))
            {
                folders.push((path.clone(), rules.clone()));
            }
            if is_dir {
                if !is_ignored() || patterns.names(&path) {
                    folders.push((path, rules.clone()));
                }
            } else if patterns.covers(&path) {
                let is_new = before.is_some_and(|before| !before.files.contains_key(&name(&path)));
                if !is_new || !is_ignored() || patterns.names(&path) {
                    found.files.insert(name(&path), fingerprint(&path));
                }
            }
        }
    }
    found
}

/// Covers the content, whether the file may be run, and where it leads if it is a link.
fn fingerprint(path: &Path) -> String {
    let content = files::open_regular(path).and_then(files::digest).unwrap_or_default();
    let runnable = path.metadata().is_ok_and(|metadata| metadata.mode() & 0o100 != 0);
    format!("{content} {runnable} {}", path.read_link().unwrap_or_default().display())
}

/// What `fingerprint` would give, if `version` were at `path`.
fn fingerprint_of(version: &FileVersion, path: &Path) -> String {
    let Some(copy) = &version.copy else { return version.id.clone() };
    if FileType::from_raw_mode(version.mode as _) != FileType::Symlink {
        return fingerprint(copy);
    }
    let target = std::fs::read_to_string(copy).unwrap_or_default();
    fingerprint(&path.with_file_name(&target)) + &target
}
