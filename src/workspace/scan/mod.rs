//! Lists the workspace with the stamp of each path, on several threads. It reads no content, never
//! enters an ignored folder, and needs nothing of `.git`.

pub(crate) mod ignore_rules;
pub(crate) mod ignored_files;
pub(crate) mod in_order;
mod open_folder;

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio_util::sync::CancellationToken;

use self::ignore_rules::{FolderRules, Holds, IgnoreRules, Matcher, RuleSource};
use self::open_folder::OpenFolder;
use super::listings::{Entry, Listings};
use super::off_thread::{check_not_stopped, off_thread};
use super::version::{CLOCK_TICK, Nanos, Stamp, nanos};
use crate::files;
use crate::git::{key_of, path_of};

const MAX_PATHS: usize = 2_000_000;
/// Each writes a rule that ignores it. They count as ignored even if that rule is new.
const TOOL_CACHES: [&str; 4] = [".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
const MAX_THREADS: usize = 8;
const FOLDERS_WORTH_A_THREAD: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub(crate) stamp: Stamp,
    /// Not every file system knows.
    pub(crate) born: Option<Nanos>,
}

impl Found {
    /// `None` for a pipe, a socket or a device.
    pub(crate) fn of(metadata: &Metadata) -> Option<Self> {
        let stamp = Stamp::of(metadata);
        let born = metadata.created().ok().map(nanos).filter(|born| *born > 0);
        Self { stamp, born }.unless_special()
    }

    fn unless_special(self) -> Option<Self> {
        let stamp = self.stamp;
        (stamp.is_file() || stamp.is_folder() || stamp.is_link()).then_some(self)
    }
}

/// Tells what was moved into view from what was made there.
pub(crate) struct KnownInodes {
    pub(crate) since: Nanos,
    /// The key at which each was.
    pub(crate) keys: HashMap<u64, String>,
}

impl KnownInodes {
    fn is_old(&self, found: &Found) -> bool {
        found.born.is_some_and(|born| born < self.since)
    }

    pub(crate) fn was_moved_in(&self, found: &Found) -> bool {
        self.is_old(found) && !self.keys.contains_key(&found.stamp.inode)
    }

    /// A new file may have the inode of one that was removed, so its age must fit too.
    pub(crate) fn earlier_key(&self, found: &Found) -> Option<&String> {
        let is_new = found.born.is_none_or(|born| born >= self.since + CLOCK_TICK);
        if is_new { None } else { self.keys.get(&found.stamp.inode) }
    }
}

#[derive(Clone)]
pub(crate) struct Scanner {
    pub(crate) root: PathBuf,
    pub(crate) rules: RuleSource,
    /// reckon's own folder, which may lie in the workspace.
    pub(crate) left_out: Option<PathBuf>,
    /// A folder that was moved in is listed, but not entered. It could be `node_modules`.
    pub(crate) known_folders: Option<Arc<KnownInodes>>,
    pub(crate) listings: Listings,
}

/// Everything is named by its key from the top of the workspace, which is itself `""`.
pub(crate) struct Scan {
    /// In the order of the keys, so that a map is quick to build.
    pub(crate) found: Vec<(String, Found)>,
    pub(crate) ignored: Vec<String>,
    pub(crate) unreadable: Vec<String>,
    pub(crate) rules: IgnoreRules,
    pub(crate) repositories: Vec<String>,
}

struct Folder {
    key: String,
    stamp: Stamp,
    /// A folder that was renamed takes its rules along.
    earlier_key: Option<String>,
    matcher: Matcher,
}

/// What one thread saw.
#[derive(Default)]
struct Seen {
    /// By the key of the folder that holds them.
    found: Vec<(String, Vec<(String, Found)>)>,
    /// Of the paths, ignored ones too.
    count: usize,
    ignored: Vec<String>,
    unreadable: Vec<String>,
    rules: Vec<(String, FolderRules)>,
    repositories: Vec<String>,
    to_enter: Vec<Folder>,
}

impl Scanner {
    pub(crate) async fn scan(self) -> io::Result<Scan> {
        off_thread(move |stop| self.walk(stop)).await
    }

    fn walk(&self, stop: &CancellationToken) -> io::Result<Scan> {
        let top = Found::of(&self.root.metadata()?).ok_or(io::ErrorKind::NotADirectory)?;
        let mut all = Seen::default();
        let matcher = Matcher::default();
        let mut level =
            vec![Folder { key: String::new(), stamp: top.stamp, earlier_key: None, matcher }];
        while !level.is_empty() {
            for seen in self.read_level(&level, stop) {
                all.found.extend(seen.found);
                all.count += seen.count;
                all.ignored.extend(seen.ignored);
                all.unreadable.extend(seen.unreadable);
                all.rules.extend(seen.rules);
                all.repositories.extend(seen.repositories);
                all.to_enter.extend(seen.to_enter);
            }
            check_not_stopped(stop)?;
            if all.count > MAX_PATHS {
                let why = format!("the workspace has more than {MAX_PATHS} files; ignore some");
                return Err(io::Error::other(why));
            }
            level = std::mem::take(&mut all.to_enter);
        }
        let mut rules = self.rules.blank();
        for (folder, of_folder) in all.rules {
            rules.note(folder, of_folder);
        }
        all.ignored.sort();
        all.repositories.sort();
        let mut found = Vec::with_capacity(all.count + 1);
        found.push((String::new(), top));
        in_order::merge(all.found.into_iter().collect(), &mut found);
        let Seen { ignored, unreadable, repositories, .. } = all;
        Ok(Scan { found, ignored, unreadable, rules, repositories })
    }

    fn read_level(&self, level: &[Folder], stop: &CancellationToken) -> Vec<Seen> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut seen = Seen::default();
            while let Some(folder) = level.get(next.fetch_add(1, Ordering::Relaxed)) {
                if stop.is_cancelled() || seen.count > MAX_PATHS {
                    break;
                }
                if self.read_folder(folder, &mut seen).is_err() {
                    seen.unreadable.push(folder.key.clone());
                }
            }
            seen
        };
        let mut threads = (level.len() / FOLDERS_WORTH_A_THREAD).min(MAX_THREADS);
        if threads > 1 {
            threads = threads.min(std::thread::available_parallelism().map_or(1, usize::from));
        }
        std::thread::scope(|scope| {
            // At a limit on threads, this one does all the work.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..threads).filter_map(spawn).collect();
            let mut seen = vec![work()];
            for other in others {
                seen.push(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            seen
        })
    }

    fn read_folder(&self, folder: &Folder, seen: &mut Seen) -> io::Result<()> {
        let path = path_at(&self.root, &folder.key);
        let listing = match self.listings.recall(&path, &folder.stamp) {
            Some(listing) => listing,
            None => self.listings.read(&path, Some(folder.stamp))?,
        };
        let has = |name: &str| listing.iter().any(|entry| entry.name == name);
        let holds = Holds {
            gitignore: has(".gitignore"),
            repository: has(".git") && files::git_root(&path) == Some(&path),
        };

        let mut matcher = folder.matcher.clone();
        let rules_key = folder.earlier_key.as_ref().unwrap_or(&folder.key);
        if let Some(rules) = self.rules.rules_of(rules_key, &path, holds) {
            let ignores_itself = rules.ignore_their_whole_folder();
            matcher.enter(&path, &rules, &self.rules);
            seen.rules.push((folder.key.clone(), rules));
            if ignores_itself {
                seen.ignored.push(format!("{}/", folder.key));
                return Ok(());
            }
        }
        if holds.repository {
            seen.repositories.push(folder.key.clone());
        }

        let mut inside = Vec::with_capacity(listing.len());
        let mut result = Ok(());
        let opened = OpenFolder::at(&path)?;
        for entry in listing.iter().filter(|entry| entry.name != ".git") {
            let key = key_in(&folder.key, &key_of(entry.name.as_bytes()));
            seen.count += 1;
            match self.read_entry(&key, entry, &opened, &matcher, seen) {
                Ok(found) => inside.extend(found.map(|found| (key, found))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => result = Err(error),
            }
        }
        seen.found.push((folder.key.clone(), inside));
        result
    }

    /// `None` for what is not listed.
    fn read_entry(
        &self,
        key: &str,
        entry: &Entry,
        folder: &OpenFolder,
        matcher: &Matcher,
        seen: &mut Seen,
    ) -> io::Result<Option<Found>> {
        let is_folder = entry.is_folder;
        let path = || folder.path.join(&entry.name);
        if is_folder
            && self.left_out.as_ref().is_some_and(|own| own.as_os_str() == path().as_os_str())
        {
            return Ok(None);
        }
        let is_tool_cache = is_folder && TOOL_CACHES.iter().any(|name| entry.name == *name);
        if is_tool_cache || (!matcher.is_empty() && matcher.ignores(&path(), is_folder)) {
            seen.ignored.push(if is_folder { format!("{key}/") } else { key.to_owned() });
            return Ok(None);
        }
        let Some(found) = folder.look_at(&entry.name)? else { return Ok(None) };
        let was_moved_in = |known: &Arc<KnownInodes>| known.was_moved_in(&found);
        if found.stamp.is_folder() && !self.known_folders.as_ref().is_some_and(was_moved_in) {
            let earlier_key = self.known_folders.as_ref().and_then(|it| it.earlier_key(&found));
            seen.to_enter.push(Folder {
                key: key.to_owned(),
                stamp: found.stamp,
                earlier_key: earlier_key.cloned(),
                matcher: matcher.clone(),
            });
        }
        Ok(Some(found))
    }
}

/// With no slash at its end, also for the top of the workspace.
fn path_at(root: &Path, key: &str) -> PathBuf {
    if key.is_empty() { root.to_owned() } else { root.join(path_of(key)) }
}

/// A key as people read it.
pub(crate) fn shown(key: &str) -> String {
    path_of(key).to_string_lossy().into_owned()
}

/// The key of `name` in `folder`.
pub(crate) fn key_in(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { [folder, "/", name].concat() }
}

/// The keys of the folders above `key`, from the nearest to `""`.
pub(crate) fn folders_above(key: &str) -> impl Iterator<Item = &str> {
    let top = if key.is_empty() { None } else { Some("") };
    key.rmatch_indices('/').map(|(at, _)| &key[..at]).chain(top)
}

/// The entries of `map` that lie below `folder`.
pub(crate) fn entries_below<'a, T>(
    map: &'a BTreeMap<String, T>,
    folder: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    // `0` is the character after `/`.
    map.range(format!("{folder}/")..format!("{folder}0"))
}

/// What stands at one key. What lies beyond a link is not in the workspace.
pub(crate) fn look_up(root: &Path, key: &str) -> io::Result<Option<Found>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let path = path_at(root, key);
    let is_beyond_a_link = || {
        path.ancestors().skip(1).take_while(|above| above.starts_with(root)).any(Path::is_symlink)
    };
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        _ if is_beyond_a_link() => Ok(None),
        metadata => Ok(Found::of(&metadata?)),
    }
}
