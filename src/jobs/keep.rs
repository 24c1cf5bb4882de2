//! Takes a job's work out of its workspace: as patches if it can, and else as files.

use std::path::PathBuf;
use std::time::Duration;

use itertools::Itertools;

use super::full_disk::{WrittenFile, drop_bulk, size_of};
use super::store::{JobFolder, JobRecord};
use crate::advice::Front;
use crate::environment::{Environment, Secrets};
use crate::event::{Failure, FailureKind};
use crate::files::MIB;
use crate::git::{Repository, TreeId};
use crate::process::remove_tree;
use crate::text;
use crate::workflow::{Checkout, Diff, GeneratedFiles, PatchWriter, TaskOutcome, keep_side_work};

/// How long a job that has ended may still spend on its patch, and again on its side patches.
const DEADLINE: Duration = Duration::from_secs(120);
const MAX_DROPPED_NAMED: usize = 100;

pub(super) struct Keeper<'a> {
    pub(super) folder: &'a JobFolder,
    pub(super) record: &'a JobRecord,
    pub(super) generated_files: &'a GeneratedFiles,
    pub(super) env: &'a Environment,
    pub(super) secrets: &'a Secrets,
    pub(super) front: Front,
    /// Gains where the work went.
    pub(super) task_outcome: &'a mut TaskOutcome,
    /// What the user must be told of it.
    pub(super) warnings: Vec<String>,
}

impl Keeper<'_> {
    /// Keeps all the work as patches, and leaves the workspace as it is.
    pub(super) async fn keep_patches(&mut self) -> Result<(), Failure> {
        self.keep_patch(&[]).await?;
        self.keep_side_patches().await
    }

    /// Keeps all that can be kept of a workspace that is about to go. An error says why the job's
    /// patch is missing or incomplete.
    pub(super) async fn salvage(&mut self) -> Result<(), Failure> {
        let Err(first) = self.keep_patches().await else { return Ok(()) };
        let had_patch = self.task_outcome.patch.is_some();
        let dropped = self.make_room();
        let patch = match first.kind {
            FailureKind::Timeout if !had_patch => Err(first),
            _ => self.keep_patch(&dropped).await,
        };
        let side_patches = self.keep_side_patches().await;
        if let Err(why) = patch.as_ref().and(side_patches.as_ref()) {
            self.rescue(why);
        }
        if !had_patch && !dropped.is_empty() {
            let message = "the disk is full, so the largest files of the job were dropped; \
                           free some space, or have the task write less";
            return Err(Failure::new(FailureKind::Io, message));
        }
        patch
    }

    fn repository(&self) -> Repository {
        Repository::bare(&self.folder.bare(), self.env)
    }

    /// Writes the work so far as a patch, once. The files `dropped` are no part of it.
    async fn keep_patch(&mut self, dropped: &[PathBuf]) -> Result<(), Failure> {
        let path = self.folder.patch();
        if !path.exists() {
            self.task_outcome.outcome.files_changed = in_time(self.write_patch(dropped)).await?;
        }
        if path.exists() {
            self.task_outcome.patch = Some(path);
        }
        Ok(())
    }

    /// Returns the files that it changes. If there are none, there is no patch.
    async fn write_patch(&self, dropped: &[PathBuf]) -> Result<Vec<String>, Failure> {
        let Some(base) = &self.record.base_commit else { return Ok(Vec::new()) };
        let repository = self.repository();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        let work = if checkout.exists() {
            checkout.tree_despite(dropped, self.generated_files).await?
        } else if let Some(tip) = repository.tip_of(&self.record.branch).await? {
            repository.tree_of(&tip).await?
        } else {
            return Ok(Vec::new());
        };
        let files_changed = repository.changed_paths(base, &work).await?;
        if !files_changed.is_empty() {
            let writer = PatchWriter {
                repository: &repository,
                secrets: self.secrets,
                checkout: checkout.path(),
            };
            writer.write(&self.folder.patch(), "", &[Diff::between(base, &work)]).await?;
            self.keep_lfs_objects(&repository, &work, &files_changed).await?;
        }
        Ok(files_changed)
    }

    /// A patch holds only the pointers to files in Git LFS.
    async fn keep_lfs_objects(
        &self,
        repository: &Repository,
        work: &TreeId,
        paths: &[String],
    ) -> Result<(), Failure> {
        let Some(objects) = repository.lfs_objects() else { return Ok(()) };
        for object in repository.lfs_objects_of(work, paths).await? {
            let kept = self.folder.kept.join("lfs/objects").join(&object);
            std::fs::create_dir_all(kept.parent().unwrap_or(&kept))?;
            // An old pointer may only have been moved.
            if objects.join(&object).exists() {
                std::fs::copy(objects.join(&object), kept)?;
            }
        }
        Ok(())
    }

    pub(super) async fn keep_side_patches(&mut self) -> Result<(), Failure> {
        let Some(base) = &self.record.base_commit else { return Ok(()) };
        let repository = self.repository();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        let patches = &mut self.task_outcome.side_patches;
        let told = patches.len();
        let folder = &self.folder.kept;
        let keep = keep_side_work(
            &checkout,
            base,
            self.generated_files,
            folder,
            self.secrets,
            patches,
            &mut self.warnings,
        );
        let kept = in_time(keep).await;
        for patch in patches.iter().skip(told) {
            self.warnings.push(patch.notice(self.front));
        }
        kept
    }

    /// Returns the files of the checkout that it had to delete.
    fn make_room(&mut self) -> Vec<PathBuf> {
        remove_tree(&self.folder.caches());
        let repository = self.repository();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        let Ok(since) = checkout.settled_at() else { return Vec::new() };
        let dropped = drop_bulk(checkout.path(), &checkout.temps().worktrees(), since);
        if !dropped.is_empty() {
            let name = |file: &WrittenFile| file.path.to_string_lossy().into_owned();
            self.warnings.push(format!(
                "the disk is full, so {} of {} MiB had to be dropped, the largest first: {}",
                text::counted(dropped.len(), "file"),
                size_of(&dropped).div_ceil(MIB),
                dropped.iter().take(10).map(name).join(", ")
            ));
            self.task_outcome.dropped_files =
                dropped.iter().take(MAX_DROPPED_NAMED).map(name).collect();
            if let Some(evidence) = &mut self.task_outcome.outcome.evidence {
                evidence.mark_outdated();
            }
        }
        dropped.into_iter().map(|file| file.path).collect()
    }

    /// For work that git cannot make a patch of. What cannot be moved stays where it is.
    fn rescue(&mut self, why: &Failure) {
        let repository = self.repository();
        let checkout = Checkout::at(self.folder.checkout(), &repository);
        let place = if checkout.path().is_dir() {
            checkout.move_into(&self.folder.kept).unwrap_or_else(|_| self.folder.checkout())
        } else {
            // The commits of a phased job outlast its checkout.
            let moved = self.folder.kept.join("commits.git");
            std::fs::rename(self.folder.bare(), &moved).map_or(self.folder.bare(), |()| moved)
        };
        let why = why.clone().worded(self.front);
        self.warnings.push(format!(
            "no patch can be made ({why}), so the files are kept in {}",
            place.display()
        ));
        self.task_outcome.rescued_files = Some(place);
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::time::timeout(DEADLINE, work).await.unwrap_or_else(|_| {
        let message = format!("git took more than {} s over the patch", DEADLINE.as_secs());
        Err(Failure::new(FailureKind::Timeout, message))
    })
}
