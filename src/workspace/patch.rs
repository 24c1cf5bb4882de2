//! A run's changes as a patch that `git apply` takes.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use super::changes::Changes;
use super::copies::MAX_COPY;
use super::copies::borrowed::Borrowed;
use super::scan::{look_up, shown};
use super::storage::Storage;
use super::version::{Change, Listing, Version};
use crate::files;
use crate::git::{Git, Slot, Staged, path_of};

#[derive(Default)]
pub(crate) struct Patch {
    pub(crate) bytes: Vec<u8>,
    /// Those of `files_changed` that it does not show, for lack of a copy.
    pub(crate) left_out: Vec<String>,
}

struct File<'a> {
    key: &'a String,
    mode: &'static str,
    copy: PathBuf,
}

pub(crate) async fn patch(changes: &Changes) -> io::Result<Patch> {
    patch_of(&changes.state.changes, &changes.storage).await
}

/// Without what the user has edited between the run's parts.
pub(crate) async fn own_patch(changes: &Changes) -> io::Result<Patch> {
    patch_of(&changes.state.own_changes(), &changes.storage).await
}

async fn patch_of(changes: &BTreeMap<String, Change>, storage: &Storage) -> io::Result<Patch> {
    let mut patch = Patch::default();
    let mut before = Vec::new();
    let mut after = Vec::new();
    for (key, change) in changes {
        let file = |side: &Option<Version>| match side {
            Some(version) if !version.stamp.is_folder() => Some(Some(File {
                key,
                mode: git_mode(version),
                copy: content_of(key, version, storage)?,
            })),
            _ => Some(None),
        };
        match (&change.listing, file(&change.before).zip(file(&change.after))) {
            (Listing::ByName, Some((old, new))) => {
                before.extend(old);
                after.extend(new);
            }
            (Listing::ByName, None) => patch.left_out.push(shown(key)),
            (Listing::Within(folder), _) if folder == key => patch.left_out.push(shown(key) + "/"),
            _ => {}
        }
    }
    if before.is_empty() && after.is_empty() {
        return Ok(patch);
    }

    let scratch = tempfile::tempdir_in(storage.run.baseline())?;
    let repository = Borrowed::at(scratch.path().to_owned(), &storage.env);
    repository.create()?;
    // The objects are read once, and thrown away.
    let uncompressed = [("GIT_CONFIG_PARAMETERS", "'core.looseCompression=0'")];
    let git = repository.git().with(uncompressed);
    let with_index = |name| git.with_index(&scratch.path().join(name));
    let (before, after) = tokio::try_join!(
        tree_of(&before, with_index("before")),
        tree_of(&after, with_index("after"))
    )?;
    let args =
        ["diff-tree", "--patch", "--binary", "--no-ext-diff", "--no-textconv", &before, &after];
    patch.bytes = git.run(&args).await?;
    Ok(patch)
}

/// A run that ended in a hurry copied nothing, but its file may still be as it left it.
fn content_of(key: &str, version: &Version, storage: &Storage) -> Option<PathBuf> {
    storage.copies.path_of(version).or_else(|| {
        let now = look_up(&storage.root, key).ok()??.stamp;
        let is_usable = now == version.stamp && now.is_file() && now.size <= MAX_COPY;
        let path = storage.root.join(path_of(key));
        (is_usable && files::open_regular(&path).is_ok()).then_some(path)
    })
}

async fn tree_of(files: &[File<'_>], git: Git) -> io::Result<String> {
    let copies: Vec<_> = files.iter().map(|file| file.copy.clone()).collect();
    let mut slots = Vec::new();
    for (file, blob) in files.iter().zip(git.write_blobs(&copies).await?) {
        slots.push((file.key, Staged::One(Slot::new(file.mode, blob))));
    }
    git.stage(&slots.iter().map(|(key, staged)| (*key, staged)).collect::<Vec<_>>()).await?;
    Ok(git.line(&["write-tree"]).await?)
}

fn git_mode(version: &Version) -> &'static str {
    if version.stamp.is_link() {
        "120000"
    } else if version.stamp.mode & 0o100 != 0 {
        "100755"
    } else {
        "100644"
    }
}
