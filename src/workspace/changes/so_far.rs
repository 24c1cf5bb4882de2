//! What a run has changed up to this moment, with the content of both sides, while it goes on.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio_util::sync::CancellationToken;

use super::Changes;
use super::state::State;
use crate::workspace::scan::ignored_files::{GENERATED_MARKS, is_generated_file};
use crate::workspace::scan::{entries_below, folders_above, key_in, look_up};
use crate::workspace::version::{Change, Listing, Version};

/// What is in these was installed or cached, whether or not git ignores it.
const NEVER_WORK: [&str; 2] = ["node_modules", "__pycache__"];

/// A file, a link, or a new folder that is empty.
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

impl Changes {
    /// Over all of the run's parts. `None` if there is no snapshot to compare with.
    pub(crate) async fn so_far(&mut self) -> io::Result<Option<Vec<ChangedFile>>> {
        self.after_checks().await;
        let never = CancellationToken::new();
        let comparison = match self.compare(&never).await {
            Some(comparison) if !self.is_partial => comparison?,
            _ => return Ok(None),
        };
        let mut all = State { changes: self.state.changes.clone(), ..State::default() };
        all.add(comparison.changes, Vec::new());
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
        Ok(Some(files))
    }

    fn version(&self, version: &Version) -> FileVersion {
        let stamp = version.stamp;
        let id = match version.digest() {
            Some(digest) => format!("{digest} {:o}", stamp.mode),
            None if stamp.is_folder() => "folder".to_owned(),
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
