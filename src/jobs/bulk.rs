//! Notices work that holds more than a person would write, such as a package manager's store.

use itertools::Itertools;

use crate::files::MIB;
use crate::git::{BlobId, CommitId, GitError, Repository, fields};
use crate::text;

const MANY_FILES: usize = 200;
const LARGE_FILE: u64 = 5 * MIB;

pub(super) async fn warning(
    repository: &Repository,
    base: &CommitId,
    commit: &CommitId,
) -> Result<Option<String>, GitError> {
    let listing = repository.diff(base, commit, &["-z", "--diff-filter=AM"]).await?;
    let mut new_folders = Vec::new();
    let mut files = Vec::new();
    for (change, path) in fields(&listing).map(String::from_utf8_lossy).tuples() {
        let Some((_, _, _, blob, status)) = change.split(' ').collect_tuple() else { continue };
        if status == "A" {
            new_folders.push(path.split_once('/').map_or(".", |(top, _)| top).to_owned());
        }
        files.push((BlobId::new(blob), path));
    }
    let mut findings = Vec::new();
    let most = new_folders.iter().counts().into_iter().max_by_key(|(top, count)| (*count, *top));
    if let Some((top, count)) = most.filter(|_| new_folders.len() >= MANY_FILES) {
        findings.push(format!("{} new files, {count} of them in {top}/", new_folders.len()));
    }
    let sizes =
        repository.git().blob_sizes(&files.iter().map(|(blob, _)| blob).collect_vec()).await?;
    let large = files.iter().zip(sizes).filter(|(_, size)| *size >= Some(LARGE_FILE));
    let large = text::listed(large.map(|((_, path), _)| path));
    if !large.is_empty() {
        findings.push(format!("more than {} MiB in {large}", LARGE_FILE / MIB));
    }
    let advice = "if a tool made that, add it to .gitignore";
    Ok((!findings.is_empty())
        .then(|| format!("the push holds {}; {advice}", findings.join(", and "))))
}
