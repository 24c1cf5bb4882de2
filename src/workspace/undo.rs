//! Takes back what a run changed, leaving alone each file that someone has edited since.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use super::changes::{Change, Changes};
use super::snapshot::Version;
use crate::git::{nul_separated, path_of};

#[derive(Default, Serialize)]
pub(crate) struct Undone {
    pub(crate) restored: Vec<String>,
    pub(crate) refused: Vec<Refused>,
    /// Where the files that the run created now are. One may be an ignored file that it renamed.
    pub(crate) removed_to: Option<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Refused {
    pub(crate) path: String,
    pub(crate) reason: String,
}

/// With `force`, later edits are lost.
pub(crate) async fn undo(changes: &mut Changes, force: bool) -> io::Result<Undone> {
    if changes.all().is_empty() {
        return Ok(Undone::default());
    }
    let snapshots = &changes.snapshots;
    snapshots.prepare().await?;
    let now = snapshots.take(&changes.all().keys().cloned().collect()).await?;
    let mut undone = Undone::default();
    let backup_dir = changes.folder.join(format!("removed-{}", crate::event::now_ms()));
    let began = changes.folder.metadata().and_then(|folder| folder.created()).ok();
    let mut report = |key: &str, result: Result<(), String>| {
        let path = path_of(key).to_string_lossy().into_owned();
        match result {
            Ok(()) => undone.restored.push(path),
            Err(reason) => undone.refused.push(Refused { path, reason }),
        }
    };

    // Files are removed first, since one may stand where another's folder was.
    let mut to_restore = Vec::new();
    for (key, change) in
        changes.all().iter().filter(|(key, change)| now.get(*key) != change.before.as_ref())
    {
        if let Some(reason) = reason_to_refuse(change, now.get(key), force) {
            report(key, Err(reason.to_owned()));
        } else if let Some(version) = &change.before {
            to_restore.push((key, version));
        } else {
            let removed = remove(&snapshots.workspace, &path_of(key), &backup_dir, began);
            report(key, removed.map_err(|error| error.to_string()));
        }
    }
    let (git, _index) = snapshots.staged(to_restore.iter().copied()).await?;
    for (key, version) in to_restore {
        let path = snapshots.workspace.join(path_of(key));
        let Version::Copied { object, permissions, .. } = version else { continue };
        let restore = async {
            // Git would clear the way, and removes the file before it looks for the copy.
            let blocks = |part: &Path| {
                part.symlink_metadata().is_ok_and(|found| found.is_dir() == (part == path))
            };
            if path.ancestors().any(blocks) {
                return Err(io::Error::other("something else now stands at its path"));
            }
            if git.line_unless_refused(&["cat-file", "-e", object]).await?.is_none() {
                let why = "its copy was in the repository, which no longer has it";
                return Err(io::Error::other(why));
            }
            git.feed(&["checkout-index", "--force", "-z", "--stdin"], &nul_separated([key]))
                .await?;
            if path.is_symlink() {
                Ok(())
            } else {
                std::fs::set_permissions(&path, PermissionsExt::from_mode(*permissions))
            }
        };
        report(key, restore.await.map_err(|error| error.to_string()));
    }
    undone.restored.sort();
    undone.removed_to = backup_dir.exists().then_some(backup_dir);
    changes.forget(|key| {
        undone.refused.iter().all(|file| file.path != path_of(key).to_string_lossy())
    })?;
    Ok(undone)
}

/// Why a change is not taken back, when its file is as in `now`.
fn reason_to_refuse(change: &Change, now: Option<&Version>, force: bool) -> Option<&'static str> {
    let lacks_copy = |version: &Option<Version>| matches!(version, Some(Version::Noted { .. }));
    if !force && now != change.after.as_ref() {
        Some("it was edited after the run")
    } else if !force && change.shared {
        Some("it was also edited while the run was stopped")
    } else if lacks_copy(&change.before) {
        Some("no copy was kept, as it was too large or not readable")
    } else if !force && change.before.is_none() && lacks_copy(&change.after) {
        Some("it is large, and may be a file that was only moved")
    } else {
        None
    }
}

/// Moves a file to `backup_dir`. Removes the folders that the run made, if they are now empty.
fn remove(
    workspace: &Path,
    relative: &Path,
    backup_dir: &Path,
    run_began: Option<SystemTime>,
) -> io::Result<()> {
    let file = workspace.join(relative);
    let kept = backup_dir.join(relative);
    crate::files::create_private_dir(kept.parent().unwrap_or(backup_dir))?;
    if std::fs::rename(&file, &kept).is_err() {
        if !file.is_symlink() {
            std::fs::copy(&file, &kept)?;
        }
        std::fs::remove_file(&file)?;
    }
    let is_new = |folder: &&Path| {
        *folder != workspace
            && folder.metadata().and_then(|found| found.created()).ok() >= run_began
    };
    let _ = file.ancestors().skip(1).take_while(is_new).try_for_each(std::fs::remove_dir);
    Ok(())
}
