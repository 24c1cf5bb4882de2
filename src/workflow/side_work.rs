//! Keeps as patches what an agent left in its `.git` and not in its files: other branches, stashes,
//! linked worktrees, and commits that it reset away or made on a detached `HEAD`.

use std::collections::{BTreeSet, HashSet};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::agents_git::{AgentsGit, Pointer, WorktreeRecord};
use super::checkout::{Checkout, GeneratedFiles};
use super::error::FileError;
use super::outcome::SidePatch;
use super::patch::{Diff, PatchWriter};
use crate::environment::Secrets;
use crate::event::{Failure, FailureKind};
use crate::files::{self, MIB};
use crate::git::{CommitId, GitError, Repository, TreeId};
use crate::process::remove_tree;
use crate::text;

const MAX_PATCHES: usize = 50;
const MAX_WORKTREES: usize = 50;
const MAX_BYTES: u64 = 256 * MIB;
const PREFIX: &str = "side-";
/// Starts a patch's first line.
const SOURCE: &str = "Source: ";

/// The end of a line of work that the checkout's `HEAD` lacks.
struct Tip {
    /// A commit, or the tree of a linked worktree.
    object: String,
    /// The last commit of the line. A worktree may have none.
    commit: Option<CommitId>,
    /// Such as "a stash".
    source: String,
    /// For a stash, the commit with its untracked files.
    untracked: Option<CommitId>,
}

/// Writes the patches into `folder`, and adds them to `kept`. The checkout was made from `base`.
/// `warnings` gains a line for each worktree that is gone.
/// After an error, some of the work may be in the checkout's `.git` alone.
pub(crate) async fn keep_side_work(
    checkout: &Checkout<'_>,
    base: &CommitId,
    generated_files: &GeneratedFiles,
    folder: &Path,
    secrets: &Secrets,
    kept: &mut Vec<SidePatch>,
    warnings: &mut Vec<String>,
) -> Result<(), Failure> {
    let cannot_read = FileError::on("read the agent's repository in", checkout.path());
    let agents_git = AgentsGit::of(checkout.path()).map_err(&cannot_read)?;
    let worktrees = agents_git.worktrees().map_err(&cannot_read)?;
    if !agents_git.has_objects() && worktrees.is_empty() {
        return Ok(());
    }
    let store = checkout.path().with_added_extension("objects");
    let repository = checkout.repository.with_objects(&store);
    let keep = async {
        agents_git.lend_objects(&store, &checkout.repository.git_dir).map_err(&cannot_read)?;
        let pointers = agents_git.pointers().map_err(&cannot_read)?;
        let mut tips = tips_among(&repository, pointers.into_iter().collect(), base).await?;
        tips.extend(tips_of_worktrees(checkout, &worktrees, &store, secrets, warnings).await?);
        if tips.is_empty() {
            return Ok(());
        }
        // Without it, nothing is known to be in the result, and so all is kept.
        let result = checkout.tree(generated_files).await.ok();
        let writer = PatchWriter { repository: &repository, secrets, checkout: checkout.path() };
        write_patches(&writer, &tips, base, result.as_ref(), folder, kept).await
    };
    let ending = keep.await;
    remove_tree(&store);
    ending
}

async fn tips_among(
    repository: &Repository,
    pointers: Vec<(String, Pointer)>,
    base: &CommitId,
) -> Result<Vec<Tip>, GitError> {
    let objects: Vec<_> = pointers.iter().map(|(object, _)| object.as_str()).collect();
    let commits = repository.commits_of(&objects).await?;
    let mut known = vec![base];
    let mut candidates = Vec::new();
    for (commit, (_, pointer)) in commits.iter().zip(&pointers) {
        let Some(commit) = commit else { continue };
        match pointer {
            Pointer::Head | Pointer::Remote => known.push(commit),
            _ => candidates.push((commit, pointer)),
        }
    }
    candidates.sort_by_key(|(_, pointer)| *pointer);
    let ends: Vec<_> = candidates.iter().map(|(commit, _)| *commit).collect();
    let unknown = repository.commits_only_in(&ends, &known).await?;
    let with_child: HashSet<&str> = unknown.values().flatten().map(CommitId::as_ref).collect();

    let mut tips = Vec::new();
    for (commit, pointer) in candidates {
        let id: &str = commit.as_ref();
        let Some(parents) = unknown.get(id) else { continue };
        if *pointer == Pointer::Trace && with_child.contains(id) {
            continue;
        }
        let untracked = if *pointer == Pointer::Stash { parents.get(2).cloned() } else { None };
        let source = source_of(pointer);
        tips.push(Tip { object: id.to_owned(), commit: Some(commit.clone()), source, untracked });
    }
    Ok(tips)
}

/// One for each worktree with changes that are not committed. `store` has the agent's objects.
async fn tips_of_worktrees(
    checkout: &Checkout<'_>,
    worktrees: &[WorktreeRecord],
    store: &Path,
    secrets: &Secrets,
    warnings: &mut Vec<String>,
) -> Result<Vec<Tip>, Failure> {
    if worktrees.len() > MAX_WORKTREES {
        let message = format!("the agent's worktrees pass the limit of {MAX_WORKTREES}");
        return Err(Failure::new(FailureKind::Git, message));
    }
    let repository = checkout.repository.with_objects(store);
    let folders = checkout.worktree_folders(worktrees).await?;
    let mut tips = Vec::new();
    for worktree in worktrees {
        let folder = folders.get(&worktree.name);
        let place = folder.unwrap_or(&worktree.folder);
        let place = files::below(checkout.path(), place).unwrap_or(place);
        let source = format!("the worktree {}", place.display());
        if folder.is_none() {
            let warning = format!(
                "{} is gone, so only what was staged or committed there could be kept",
                one_line(&source, secrets)
            );
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        let commit = match &worktree.head {
            Some(head) => repository.commit_named(head).await?,
            None => None,
        };
        let head = match &commit {
            Some(commit) => repository.tree_of(commit).await?,
            None => repository.empty_tree().await?,
        };
        let tree = checkout.tree_of_worktree(worktree, folder, &head, store).await?;
        if tree != head {
            let object: &str = tree.as_ref();
            tips.push(Tip { object: object.to_owned(), commit, source, untracked: None });
        }
    }
    Ok(tips)
}

async fn write_patches(
    writer: &PatchWriter<'_>,
    tips: &[Tip],
    base: &CommitId,
    result: Option<&TreeId>,
    folder: &Path,
    kept: &mut Vec<SidePatch>,
) -> Result<(), Failure> {
    let repository = writer.repository;
    let nothing = repository.empty_tree().await?;
    let mut count = 0;
    let mut bytes = 0;
    for tip in tips {
        let name = format!("{PREFIX}{}", text::head(&tip.object, 10));
        if kept.iter().any(|patch| patch.name == name) {
            continue;
        }
        let fork = match &tip.commit {
            Some(commit) => repository.merge_base(base, commit).await?,
            None => None,
        };
        let mut diffs = vec![match &fork {
            Some(fork) => Diff::between(fork, &tip.object),
            None => Diff::between(&nothing, &tip.object),
        }];
        diffs.extend(tip.untracked.iter().map(|untracked| Diff::between(&nothing, untracked)));
        if !adds_to(repository, result, &diffs).await? {
            continue;
        }
        if count == MAX_PATCHES || bytes > MAX_BYTES {
            let message = format!(
                "the agent's other branches, stashes, worktrees and commits pass the limit of \
                 {MAX_PATCHES} patches or {} MiB",
                MAX_BYTES / MIB
            );
            return Err(Failure::new(FailureKind::Git, message));
        }
        let source = one_line(&tip.source, writer.secrets);
        let on_top_of = fork.as_ref().map_or("no commit", CommitId::as_ref);
        let heading = format!("{SOURCE}{source}\nApplies to: {on_top_of}\n\n");
        let path = folder.join(format!("{name}.patch"));
        writer.write(&path, &heading, &diffs).await?;
        count += 1;
        bytes += path.metadata().map_or(0, |patch| patch.len());
        kept.push(SidePatch { name, source, patch: Some(path) });
    }
    Ok(())
}

/// Whether `diffs` leave some file that they change other than `result` has it.
async fn adds_to(
    repository: &Repository,
    result: Option<&TreeId>,
    diffs: &[Diff],
) -> Result<bool, GitError> {
    for Diff { from, to } in diffs {
        let mut changed = repository.changed_paths(from, to).await?;
        if let Some(result) = result {
            let differing = BTreeSet::from_iter(repository.changed_paths(to, result).await?);
            changed.retain(|path| differing.contains(path));
        }
        if !changed.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn source_of(pointer: &Pointer) -> String {
    match pointer {
        Pointer::Ref(name) => match name.strip_prefix("refs/heads/") {
            Some(branch) => format!("the branch {branch}"),
            None => format!("the ref {name}"),
        },
        Pointer::Stash => "a stash".to_owned(),
        _ => "a commit on no branch".to_owned(),
    }
}

/// For text that the agent chose.
fn one_line(source: &str, secrets: &Secrets) -> String {
    text::head(&secrets.mask(source), 200).replace(char::is_control, " ")
}

/// The patches that `keep_side_work` has written into `folder`.
pub(crate) fn side_patches_in(folder: &Path) -> Vec<SidePatch> {
    let mut patches = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let file_name = entry.file_name().to_string_lossy().into_owned();
        if let Some(name) = file_name.strip_suffix(".patch")
            && name.starts_with(PREFIX)
            && let Ok(file) = files::open_regular(&entry.path())
            && let Some(Ok(first)) = BufReader::new(file.take(1024)).lines().next()
        {
            let source = first.trim_start_matches(SOURCE).to_owned();
            patches.push(SidePatch { name: name.to_owned(), source, patch: Some(entry.path()) });
        }
    }
    patches
}
