//! What a run keeps of its tries on the disk: copies of the workspace while it goes, and patches
//! afterwards. A copy is removed only once its work is kept.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::environment::Environment;
use crate::event::Try;
use crate::files;
use crate::journal::{Journal, JournalError, Reader, Record, RunFolder, Standing, Store};
use crate::process::remove_tree;
use crate::workspace::{self, Changes, off_thread, set_aside};

#[derive(Clone)]
pub(super) struct Folders {
    top: PathBuf,
    /// The user's folder.
    pub(super) original: PathBuf,
}

/// What is kept of one try's work.
#[derive(Default)]
pub(super) struct Kept {
    /// `None` if it is not known what the try changed.
    pub(super) changes: Option<Changes>,
    pub(super) patch: Option<PathBuf>,
    pub(super) other_files: Option<PathBuf>,
    /// The new ignored files that Write and Edit made.
    pub(super) ignored: Vec<String>,
}

impl Folders {
    pub(super) fn of(run: &RunFolder, original: &Path) -> Self {
        Self { top: run.tries(), original: original.to_owned() }
    }

    fn copies(&self) -> PathBuf {
        self.top.join("copies")
    }

    /// The workspace as it was when the run began. No try works in it.
    pub(super) fn start(&self) -> PathBuf {
        self.copies().join("start")
    }

    fn place_of(&self, number: usize) -> PathBuf {
        self.copies().join(number.to_string())
    }

    /// It has the original's name, which some tools take for the project's.
    pub(super) fn copy_of(&self, number: usize) -> PathBuf {
        self.place_of(number).join(self.original.file_name().unwrap_or(OsStr::new("work")))
    }

    pub(super) fn caches_of(&self, number: usize) -> PathBuf {
        self.copy_of(number).with_added_extension("caches")
    }

    /// What applying the winner replaced in the user's folder.
    pub(super) fn replaced(&self) -> PathBuf {
        self.top.join("replaced")
    }

    fn patch_of(&self, name: &str) -> PathBuf {
        self.top.join(format!("{name}.patch"))
    }

    fn other_files_of(&self, number: usize) -> PathBuf {
        self.top.join(format!("{number}-files"))
    }

    /// `None` if there is nothing to show.
    pub(super) fn save_patch(&self, name: &str, bytes: &[u8]) -> io::Result<Option<PathBuf>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        files::write_private(&self.patch_of(name), bytes)?;
        Ok(Some(self.patch_of(name)))
    }

    /// Saves what the try `run` changed in its copy. If that fails, the whole copy is kept.
    pub(super) async fn keep_work(
        &self,
        number: usize,
        run: &RunFolder,
        env: &Environment,
    ) -> Kept {
        match self.save_changes(number, run, env).await {
            Ok(kept) => kept,
            Err(_) => self.keep_whole_copy(number),
        }
    }

    pub(super) fn keep_whole_copy(&self, number: usize) -> Kept {
        let mut kept = self.other_files_of(number);
        if kept.exists() {
            kept.push("all");
        }
        if std::fs::rename(self.copy_of(number), &kept).is_err() {
            kept = self.copy_of(number);
        }
        Kept { other_files: Some(kept), ..Kept::default() }
    }

    async fn save_changes(
        &self,
        number: usize,
        run: &RunFolder,
        env: &Environment,
    ) -> io::Result<Kept> {
        let copy = self.copy_of(number);
        set_aside::put_back(&copy)?;
        let mut changes = Changes::load(run, &copy, env)?;
        changes.settle().await?;
        if changes.is_partial() {
            return Err(io::Error::other("there is no snapshot"));
        }
        let patch = workspace::patch(&changes).await?;
        let saved = self.save_patch(&number.to_string(), &patch.bytes)?;

        let mut ignored = changes.written_unseen();
        ignored.retain(|path| self.original.join(path).symlink_metadata().is_err());
        let others = self.other_files_of(number);
        for path in patch.left_out.iter().chain(&ignored).map(|path| path.trim_end_matches('/')) {
            if copy.join(path).symlink_metadata().is_ok() {
                let kept = others.join(path);
                files::create_private_dir(kept.parent().unwrap_or(&others))?;
                std::fs::rename(copy.join(path), kept)?;
            }
        }
        let other_files = others.exists().then_some(others);
        Ok(Kept { changes: Some(changes), patch: saved, other_files, ignored })
    }

    /// In one step, so that nobody takes a half-removed copy for work. `empty_trash` does the rest.
    pub(super) fn discard(&self, number: usize) {
        let trash = self.copies().join("trash");
        let _ = files::create_private_dir(&trash)
            .and_then(|()| std::fs::rename(self.place_of(number), trash.join(number.to_string())));
    }

    pub(super) async fn empty_trash(&self) {
        remove(self.copies().join("trash")).await;
    }

    /// Leaves a copy whose work could be neither saved nor moved.
    pub(super) async fn remove_copies(&self) {
        self.empty_trash().await;
        remove(self.start()).await;
        let _ = std::fs::remove_dir(self.copies());
    }
}

async fn remove(folder: PathBuf) {
    let _ = off_thread(move |_| {
        remove_tree(&folder);
        Ok(())
    })
    .await;
}

fn tries_of(run: &RunFolder) -> Vec<Try> {
    let mut tries = Vec::new();
    if run.tries().exists()
        && let Ok((_, records)) = Reader::open(run)
    {
        for record in records.map_while(Result::ok) {
            if let Record::TryStarted(which) = record {
                tries.push(which);
            }
        }
    }
    tries
}

/// The runs that hold the transcripts of the tries of `run`.
pub(crate) fn runs_of_tries(store: &Store, run: &RunFolder) -> Vec<RunFolder> {
    let ids = tries_of(run).into_iter().filter_map(|which| which.try_run_id);
    ids.map(|id| store.at(&id)).filter(|run| run.journal().exists()).collect()
}

/// Removes a run, even if its copies hold folders that are read-only.
pub(crate) fn remove_run(run: &RunFolder) -> Result<(), JournalError> {
    if run.tries().exists() {
        let _held = Journal::lock(run)?;
        remove_tree(&run.tries());
    }
    run.remove()
}

/// Removes the copies that killed runs left. Returns a message for each try whose work it saved.
pub(crate) async fn clear_away_copies(store: &Store, env: &Environment) -> Vec<String> {
    let mut messages = Vec::new();
    for run in store.all() {
        let has_copies = Folders::of(&run, Path::new("")).copies().exists();
        if !has_copies || matches!(run.standing(), Standing::Running) {
            continue;
        }
        let (Ok(_held), Ok(header)) = (Journal::lock(&run), run.header()) else { continue };
        let folders = Folders::of(&run, &header.workspace);
        let mut is_all_kept = true;
        for Try { number, try_run_id, .. } in tries_of(&run) {
            let copy = folders.copy_of(number);
            let Some(id) = try_run_id.filter(|_| copy.exists()) else { continue };
            let kept = match store.at(&id) {
                of_try if of_try.journal().exists() => {
                    folders.keep_work(number, &of_try, env).await
                }
                _ => folders.keep_whole_copy(number),
            };
            is_all_kept &= kept.other_files != Some(copy);
            for path in kept.patch.iter().chain(&kept.other_files) {
                messages.push(format!(
                    "run {} was killed; the work of its try {number} is kept in {}",
                    run.id,
                    path.display()
                ));
            }
        }
        if is_all_kept {
            remove(folders.copies()).await;
        }
    }
    messages
}
