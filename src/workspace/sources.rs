//! A copy of the files that git does not ignore, to tell what a round of checks does to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::files::{self, MIB};
use crate::text::wildcard;

/// A larger file is hardly one that a formatter would touch.
const MAX_FILE: u64 = 2 * MIB;
const MAX_TOTAL: u64 = 512 * MIB;
const MAX_PATHS: usize = 500_000;
/// Folders that only tools fill. They are noted, and not entered.
const BUILT_FOLDERS: &[&str] = &["node_modules", "__pycache__", "*.egg-info", ".gradle"];
#[rustfmt::skip]
const BUILT_FILES: &[&str] = &[
    "*.o", "*.a", "*.class", "*.pyc", "*.gcda", "*.gcno", "*.tsbuildinfo", ".coverage",
    ".coverage.*", ".eslintcache", ".phpunit.result.cache",
];
#[rustfmt::skip]
const LOCKFILES: &[&str] = &["*.lock", "*.lockb", "package-lock.json", "pnpm-lock.yaml", "go.sum"];

/// A user may make these too while the checks run, so they count only beside one of these words.
const MAKERS: &[(&[&str], &[&str])] = &[
    (&["Cargo.lock", "target"], &["cargo", "mvn", "mvnw"]),
    (&["yarn.lock"], &["yarn"]),
    (&["Gemfile.lock"], &["bundle"]),
    (&["composer.lock", "vendor"], &["composer"]),
    (&["node_modules"], &["npm", "pnpm", "yarn", "bun"]),
];

pub(crate) struct Sources {
    root: PathBuf,
    /// The contents, one after another.
    pack: File,
    copied: BTreeMap<PathBuf, Copied>,
    others: BTreeSet<PathBuf>,
}

struct Copied {
    offset: u64,
    found: Metadata,
}

/// A file as it was before it was changed or removed.
pub(crate) struct Original {
    /// From the top of the workspace.
    pub(crate) path: PathBuf,
    pub(crate) content: Vec<u8>,
    pub(crate) mode: u32,
}

impl Original {
    pub(crate) fn is_lockfile(&self) -> bool {
        is_named(&self.path, LOCKFILES)
    }
}

impl Sources {
    /// Takes the files `also`, though they are ignored. `scratch` is a folder for the copy, which has no name there.
    pub(crate) fn copy(root: &Path, also: Vec<PathBuf>, scratch: &Path) -> io::Result<Self> {
        files::create_private_dir(scratch)?;
        let pack = tempfile::tempfile_in(scratch)?;
        let mut sources =
            Self { root: root.to_owned(), pack, copied: BTreeMap::new(), others: BTreeSet::new() };
        let mut offset = 0;
        for path in walk(root).chain(also) {
            let found =
                path.symlink_metadata().ok().filter(|it| it.is_file() && offset < MAX_TOTAL);
            let content = found.as_ref().and_then(|_| files::read_regular(&path, MAX_FILE).ok());
            match found.zip(content).filter(|(found, content)| found.len() == content.len() as u64)
            {
                Some((found, content)) => {
                    sources.pack.write_all(&content)?;
                    sources.copied.insert(path, Copied { offset, found });
                    offset += content.len() as u64;
                }
                None => drop(sources.others.insert(path)),
            }
        }
        Ok(sources)
    }

    /// Those that have since been changed or removed, but for what a compiler made.
    pub(crate) fn rewritten(&self) -> io::Result<Vec<Original>> {
        let mut originals = Vec::new();
        for (path, Copied { offset, found }) in &self.copied {
            let stamp = |it: &Metadata| (it.ino(), it.len(), files::changed_at(it));
            if path.symlink_metadata().is_ok_and(|now| stamp(&now) == stamp(found)) {
                continue;
            }
            let mut content = vec![0; found.len() as usize];
            self.pack.read_exact_at(&mut content, *offset)?;
            let is_same = files::read_regular(path, MAX_FILE).is_ok_and(|now| now == content)
                && path.metadata().is_ok_and(|now| now.mode() == found.mode());
            if !is_same && !is_named(path, BUILT_FILES) && !content.starts_with(b"\x7fELF") {
                let path = path.strip_prefix(&self.root).unwrap_or(path).to_owned();
                originals.push(Original { path, content, mode: found.mode() });
            }
        }
        Ok(originals)
    }

    /// What is new, is not ignored, and is of a kind that `commands` build. From the top of the workspace.
    pub(crate) fn litter(&self, commands: &str) -> Vec<PathBuf> {
        if self.copied.len() + self.others.len() >= MAX_PATHS {
            return Vec::new();
        }
        let is_new =
            |path: &PathBuf| !self.copied.contains_key(path) && !self.others.contains(path);
        let is_program = |path: &Path| {
            let mut start = [0; 4];
            files::open_regular(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok()
                && start == *b"\x7fELF"
        };
        let words: Vec<_> = commands.split(|c: char| !c.is_alphanumeric()).collect();
        let runs = |tools: &[&str]| tools.iter().any(|tool| words.contains(tool));
        let is_built = |path: &PathBuf| {
            let mut makers = MAKERS.iter().filter(|(names, _)| is_named(path, names));
            match makers.next() {
                Some((_, tools)) => {
                    runs(tools) && (is_named(path, LOCKFILES) || is_built_folder(path))
                }
                None if is_program(path) => runs(&["make", "just", "task"]),
                None => is_built_folder(path) || is_named(path, BUILT_FILES),
            }
        };
        // An older one has only been moved in, or was ignored until now.
        let is_fresh = |path: &PathBuf| {
            let born = |it: Metadata| it.created().or(it.modified()).ok();
            path.symlink_metadata().ok().and_then(born)
                >= self.pack.metadata().ok().and_then(|it| it.created().ok())
        };
        let litter = walk(&self.root).filter(is_new).filter(is_built).filter(is_fresh);
        litter.filter_map(|path| Some(path.strip_prefix(&self.root).ok()?.to_owned())).collect()
    }
}

fn is_named(path: &Path, patterns: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    patterns.iter().any(|pattern| wildcard(pattern, &name))
}

fn is_built_folder(path: &Path) -> bool {
    let is_of = |name: &str, manifests: &[&str]| {
        path.ends_with(name) && manifests.iter().any(|it| path.with_file_name(it).exists())
    };
    is_named(path, BUILT_FOLDERS)
        || is_of("target", &["Cargo.toml", "pom.xml"])
        || (is_of("build", &["build.gradle", "build.gradle.kts"]) && path.join("tmp").is_dir())
        || (is_of("vendor", &["composer.json"]) && path.join("autoload.php").exists())
}

fn walk(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let top = root.to_owned();
    let is_wanted = move |entry: &ignore::DirEntry| {
        let is_in_built = entry.path().parent().is_some_and(|it| it != top && is_built_folder(it));
        entry.file_name() != ".git" && !is_in_built
    };
    let mut walk = ignore::WalkBuilder::new(root);
    let walk = walk.hidden(false).ignore(false).require_git(false).filter_entry(is_wanted).build();
    walk.flatten().skip(1).take(MAX_PATHS).map(ignore::DirEntry::into_path)
}
