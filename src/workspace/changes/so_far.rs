//! What a run has changed up to this moment, with the content of both sides, while it goes on.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio_util::sync::CancellationToken;

use super::Changes;
use super::state::State;
use crate::workspace::copies::MAX_COPY;
use crate::workspace::scan::ignored_files::{GENERATED_MARKS, is_generated_file};
use crate::workspace::scan::{entries_below, folders_above, key_in, look_up};
use crate::workspace::version::{Change, Listing, Version};
use crate::{files, text};

/// What is in these was installed or cached, whether or not git ignores it.
const NEVER_WORK: [&str; 2] = ["node_modules", "__pycache__"];
/// The id of any folder.
const FOLDER: &str = "folder";

/// A file, a link, or a new folder that is empty.
#[derive(Clone)]
pub(crate) struct ChangedFile {
    pub(crate) key: String,
    /// `None` where there is no file.
    pub(crate) before: Option<FileVersion>,
    pub(crate) after: Option<FileVersion>,
    pub(crate) is_ignored: bool,
}

#[derive(Clone)]
pub(crate) struct FileVersion {
    /// The same for the same content and permissions.
    pub(crate) id: String,
    /// Holds the content, or a link's target. `None` if no copy could be kept.
    pub(crate) copy: Option<PathBuf>,
    pub(crate) mode: u32,
    pub(crate) modified: SystemTime,
}

impl FileVersion {
    /// The version whose content, or link target, lies in `copy`. A large one is known by `name`.
    pub(crate) fn held_in(copy: PathBuf, mode: u32, name: &str) -> io::Result<Self> {
        let found = copy.metadata()?;
        let modified = found.modified()?;
        if found.len() > MAX_COPY {
            return Ok(Self { id: name.to_owned(), copy: None, mode, modified });
        }
        let digest = files::digest(files::open_regular(&copy)?)?;
        Ok(Self { id: format!("{digest} {mode:o}"), copy: Some(copy), mode, modified })
    }
}

/// What `earlier` and then `later` change together, in the order of their keys.
fn joined(earlier: &[ChangedFile], later: Vec<ChangedFile>) -> Vec<ChangedFile> {
    let mut all: BTreeMap<_, _> = earlier.iter().map(|it| (it.key.clone(), it.clone())).collect();
    for file in later {
        let Some(mut whole) = all.remove(&file.key) else {
            all.insert(file.key.clone(), file);
            continue;
        };
        whole.after = file.after;
        if whole.before.as_ref().map(|it| &it.id) != whole.after.as_ref().map(|it| &it.id) {
            all.insert(file.key, whole);
        }
    }
    all.into_values().collect()
}

impl Changes {
    /// Has `so_far` count from before `earlier`, which was done before this run began.
    pub(crate) fn add_earlier_work(&mut self, earlier: Vec<ChangedFile>) {
        self.earlier_work = earlier;
    }

    pub(crate) fn earlier_work(&self) -> Vec<ChangedFile> {
        self.earlier_work.clone()
    }

    /// The same for as long as the files that a commit would hold are. `None` if that is not known.
    pub(crate) async fn digest_so_far(&mut self) -> Option<String> {
        let mut listing = String::new();
        for file in self.so_far().await.ok()??.iter().filter(|file| !file.is_ignored) {
            let after = file.after.as_ref().map_or("", |version| &version.id);
            if file.before.is_some() || after != FOLDER {
                listing.extend([&file.key, "\0", after, "\0"]);
            }
        }
        Some(text::digest(listing))
    }

    /// Over all of the run's parts. `None` if there is no snapshot to compare with.
    pub(crate) async fn so_far(&mut self) -> io::Result<Option<Vec<ChangedFile>>> {
        self.after_checks().await;
        let never = CancellationToken::new();
        let comparison = match self.compare(&never).await {
            Some(comparison) if !self.is_partial => comparison?,
            _ => return Ok(None),
        };
        let mut all = State { changes: self.state.own_changes(), ..State::default() };
        all.add(comparison.changes, Vec::new());
        all.changes.retain(|_, change| !change.changes_nothing());
        for key in comparison.new_ignored.into_iter().filter(|key| !is_generated_file(key)) {
            let Ok(Some(found)) = look_up(&self.storage.root, &key) else { continue };
            let after = Some(Version::of(found.stamp));
            let change = Change { before: None, after, doubt: None, listing: Listing::Ignored };
            all.changes.entry(key).or_insert(change);
        }

        let mut files = Vec::new();
        for (key, change) in all.changes.iter().filter(|(key, _)| !is_installed(key, &all.changes))
        {
            let is_ignored = match change.listing {
                Listing::ByName => false,
                Listing::Ignored => true,
                Listing::Within(_) => continue,
            };
            let is_new_and_empty =
                change.before.is_none() && entries_below(&all.changes, key).next().is_none();
            let side = |version: &Option<Version>| {
                let version = version.as_ref()?;
                (!version.stamp.is_folder() || is_new_and_empty).then(|| self.version(version))
            };
            let before = side(&change.before);
            let after = side(&change.after);
            if before.is_some() || after.is_some() {
                files.push(ChangedFile { key: key.clone(), before, after, is_ignored });
            }
        }
        Ok(Some(joined(&self.earlier_work, files)))
    }

    fn version(&self, version: &Version) -> FileVersion {
        let stamp = version.stamp;
        let id = match version.digest() {
            Some(digest) => format!("{digest} {:o}", stamp.mode),
            None if stamp.is_folder() => FOLDER.to_owned(),
            None => format!("{stamp:?}"),
        };
        let copy = if stamp.is_folder() {
            Some(PathBuf::from("/dev/null"))
        } else {
            self.storage.copies.path_of(version)
        };
        let modified = UNIX_EPOCH + Duration::from_nanos(stamp.modified.try_into().unwrap_or(0));
        FileVersion { id, copy, mode: stamp.mode, modified }
    }
}

fn is_installed(key: &str, changes: &BTreeMap<String, Change>) -> bool {
    [key].into_iter().chain(folders_above(key)).filter(|folder| !folder.is_empty()).any(|folder| {
        let is_new =
            |mark| changes.get(&key_in(folder, mark)).is_some_and(|it| it.before.is_none());
        NEVER_WORK.contains(&folder.rsplit('/').next().unwrap_or(folder))
            || (changes.get(folder).is_some_and(|it| it.before.is_none())
                && GENERATED_MARKS.into_iter().any(is_new))
    })
}
