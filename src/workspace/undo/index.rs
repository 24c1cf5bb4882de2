//! Puts git's index back, where it is still as the run left it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use itertools::Itertools;

use super::{Refused, Undone};
use crate::git::{Git, Staged, WorkTree, path_of};
use crate::workspace::scan::{key_in, shown};
use crate::workspace::snapshot::staged::IndexChange;
use crate::workspace::storage::Storage;
use crate::workspace::version::Doubt;

/// Returns the changes that are left.
pub(super) async fn undo(
    storage: &Storage,
    changes: &[IndexChange],
    force: bool,
    undone: &mut Undone,
) -> Vec<IndexChange> {
    let mut left = Vec::new();
    let by_folder = changes.iter().into_group_map_by(|change| &change.folder);
    for (folder, changes) in BTreeMap::from_iter(by_folder) {
        let tree = WorkTree::at(&storage.root.join(path_of(folder)), &storage.env);
        for (change, result) in restage(&changes, tree.git(), storage, force).await {
            let path = shown(&key_in(folder, &change.key));
            let Err(why) = result else {
                undone.restaged.push(path);
                continue;
            };
            let mut reason = format!("it was not staged as before: {}", why.trim_end_matches('.'));
            if let Some(copy) = change.content.as_ref().and_then(|it| storage.copies.path_of(it)) {
                reason += &format!(". What was staged is in {}", copy.display());
            }
            undone.refused.push(Refused { path, reason });
            left.push(change.clone());
        }
    }
    left
}

/// Returns, for each change of one repository that needed it, nothing or the reason why it was left.
async fn restage<'a>(
    changes: &[&'a IndexChange],
    git: &Git,
    storage: &Storage,
    force: bool,
) -> Vec<(&'a IndexChange, Result<(), String>)> {
    let index = git.staged().await.unwrap_or_default();
    let mut results = Vec::new();
    let mut accepted = Vec::new();
    for &change in changes {
        let now = index.get(&change.key).unwrap_or(&Staged::Nothing);
        if *now == change.before {
            continue;
        }
        let staged_since = (*now != change.after).then_some("it was staged anew since");
        match staged_since.or(change.doubt.map(Doubt::reason)) {
            Some(reason) if !force => {
                // Nothing of the user's is lost while only the run's own staging stays.
                if change.was_staged {
                    results.push((change, Err(reason.to_owned())));
                }
            }
            _ => accepted.push(change),
        }
    }
    if accepted.is_empty() {
        return results;
    }
    let staged = stage(&accepted, git, storage).await;
    for change in accepted {
        let result = match &staged {
            Ok(keys) if keys.contains(&change.key) => Ok(()),
            Ok(_) => Err("no copy of it is left".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        results.push((change, result));
    }
    results
}

/// Returns the keys that were set. An entry without its content would break the next commit.
async fn stage<'a>(
    changes: &[&'a IndexChange],
    git: &Git,
    storage: &Storage,
) -> io::Result<BTreeSet<&'a String>> {
    let copies = &storage.copies;
    let mut contents = Vec::new();
    let mut blobs = Vec::new();
    for change in changes {
        contents.extend(change.content.as_ref().and_then(|content| copies.path_of(content)));
        blobs.extend(change.before.blobs());
    }
    git.write_blobs(&contents).await?;
    let sizes = git.blob_sizes(&blobs).await?;
    let present = blobs.into_iter().zip(sizes).filter(|(_, size)| size.is_some());
    let present: BTreeSet<&str> = present.map(|(blob, _)| blob.as_ref()).collect();
    let mut paths = Vec::new();
    for &change in changes {
        if change.before.blobs().iter().all(|blob| present.contains(blob.as_ref())) {
            paths.push((&change.key, &change.before));
        }
    }
    git.restage(&paths, &storage.env.temp()).await?;
    Ok(paths.into_iter().map(|(key, _)| key).collect())
}
