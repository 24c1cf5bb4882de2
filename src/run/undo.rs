//! Takes back what a run changed, leaving alone each file that someone has edited since.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;

use super::changes::Changes;
use super::snapshot::{Version, nul_separated, path_of};

#[derive(Default, Serialize)]
pub(crate) struct Undone {
    pub(crate) restored: Vec<String>,
    pub(crate) refused: Vec<Refused>,
}

#[derive(Serialize)]
pub(crate) struct Refused {
    pub(crate) path: String,
    pub(crate) reason: String,
}

/// With `force`, later edits are lost.
pub(crate) async fn undo(changes: &Changes, force: bool) -> io::Result<Undone> {
    if changes.all().is_empty() {
        return Ok(Undone::default());
    }
    let snapshots = &changes.snapshots;
    snapshots.prepare().await?;
    let now = snapshots.take(&changes.all().keys().cloned().collect()).await?;
    let mut undone = Undone::default();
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
        match &change.before {
            _ if !force && now.get(key) != change.after.as_ref() => {
                report(key, Err("it was edited after the run".to_owned()))
            }
            _ if !force && change.shared => {
                report(key, Err("it was also edited while the run was stopped".to_owned()))
            }
            Some(Version::Noted { .. }) => {
                report(key, Err("no copy was kept, as it was too large or not readable".to_owned()))
            }
            Some(version) => to_restore.push((key, version)),
            None => report(
                key,
                remove(&snapshots.workspace, &path_of(key)).map_err(|error| error.to_string()),
            ),
        }
    }
    let (git, _index) = snapshots.staged(to_restore.iter().copied()).await?;
    for (key, version) in to_restore {
        let path = snapshots.workspace.join(path_of(key));
        let Version::Copied { object, .. } = version else { continue };
        let restore = async {
            // Git would clear the way, and removes the file before it looks for the copy.
            let blocks = |part: &Path| {
                part.symlink_metadata().is_ok_and(|found| found.is_dir() == (part == path))
            };
            if path.ancestors().any(blocks) {
                return Err(io::Error::other("something else now stands at its path"));
            }
            let missing =
                |_| io::Error::other("its copy was in the repository, which no longer has it");
            git.run(&["cat-file", "-e", object]).await.map_err(missing)?;
            let old = path.symlink_metadata().ok().filter(|found| found.is_file());
            git.feed(&["checkout-index", "--force", "-z", "--stdin"], &nul_separated([key]))
                .await?;
            // Git knows only whether a file may be run, and a private file must stay private.
            match (old, path.symlink_metadata()?) {
                (Some(old), new) if new.is_file() => {
                    let access = old.permissions().mode() & 0o666;
                    let runnable = if new.permissions().mode() & 0o100 == 0 {
                        0
                    } else {
                        (access & 0o444) >> 2
                    };
                    std::fs::set_permissions(&path, PermissionsExt::from_mode(access | runnable))
                }
                _ => Ok(()),
            }
        };
        report(key, restore.await.map_err(|error| error.to_string()));
    }
    undone.restored.sort();
    Ok(undone)
}

/// Also removes the folders that this leaves empty.
fn remove(workspace: &Path, relative: &Path) -> io::Result<()> {
    std::fs::remove_file(workspace.join(relative))?;
    let folders = relative.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    let _ = folders.map(|folder| workspace.join(folder)).try_for_each(std::fs::remove_dir);
    Ok(())
}
