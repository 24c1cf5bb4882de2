//! What is kept of each job, and its workspace for as long as it runs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::environment::{Environment, Secrets, StreamMask};
use crate::event::{Failure, FailureKind};
use crate::files::{self, Stored};
use crate::git::Repository;
use crate::process::remove_tree;
use crate::workflow::{Checkout, GeneratedFiles, TaskOutcome};

/// `job.json`. Every later release must read it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct JobRecord {
    pub(super) id: String,
    pub(super) created_ms: u64,
    pub(super) repo: String,
    pub(super) prompt: String,
    pub(super) branch: String,
    /// What the patch applies to.
    pub(super) base_commit: Option<String>,
    /// What the set-up made, which is no part of the patch.
    #[serde(default)]
    #[serde(rename = "leftovers")]
    pub(super) generated_files: GeneratedFiles,
    pub(super) outcome: Option<TaskOutcome>,
}

/// An attempt that was given up may still be winding down, so the next has folders of its own.
pub(super) fn folder_name(id: &str, attempt: u32) -> String {
    let id = crate::config::legal_name(id);
    if attempt > 1 { format!("{id}-{attempt}") } else { id }
}

/// A job's folders, which this process alone holds.
pub(super) struct JobFolder {
    kept: PathBuf,
    pub(super) workspace: PathBuf,
    _lock: File,
}

impl JobFolder {
    /// The lock comes first, so that a workspace with a free lock is an orphan.
    pub(super) fn hold(home: &Path, id: &str) -> io::Result<Self> {
        let home = files::resolve(home)?;
        let (kept, workspace) = (home.join("jobs").join(id), home.join("workspaces").join(id));
        let _lock = files::lock_folder(&kept)?;
        Ok(Self { kept, workspace, _lock })
    }

    pub(super) fn log(&self) -> PathBuf {
        self.kept.join("log.jsonl")
    }

    pub(super) fn record(&self) -> Stored {
        Stored::at(self.kept.join("job.json"))
    }

    pub(super) fn bare(&self) -> PathBuf {
        self.workspace.join("bare.git")
    }

    /// Where the agent writes. An item has its checkout under the same name.
    pub(super) fn checkout(&self) -> PathBuf {
        self.workspace.join(crate::items::CHECKOUT_FOLDER)
    }

    /// Keeps the plain files of a phased job's item.
    pub(super) fn keep_item(&self, item: &Path) {
        for entry in item.read_dir().into_iter().flatten().flatten().take(100) {
            if entry.file_type().is_ok_and(|kind| kind.is_file())
                && let Ok(bytes) = files::read_regular(&entry.path(), files::MIB)
            {
                let _ =
                    files::write_private(&self.kept.join("item").join(entry.file_name()), &bytes);
            }
        }
    }

    /// Writes the work so far as a patch, once. Returns its path and the files in it, if there is any.
    pub(super) async fn keep_patch(
        &self,
        record: &JobRecord,
        generated_files: &GeneratedFiles,
        env: &Environment,
        secrets: &Secrets,
    ) -> io::Result<Option<(PathBuf, Vec<String>)>> {
        let (patch, repository) =
            (self.kept.join("changes.patch"), Repository::bare(&self.bare(), env));
        if patch.exists() {
            return Ok(Some((patch, Vec::new())));
        }
        let checkout = Checkout::at(self.checkout(), &repository);
        let work = if checkout.exists() {
            Some(checkout.tree(generated_files).await?)
        } else {
            repository.tip_of(&record.branch).await
        };
        let Some((base, work)) = record.base_commit.as_ref().zip(work) else { return Ok(None) };
        let changed = repository.changed_paths(base, &work).await?;
        if changed.is_empty() {
            return Ok(None);
        }
        let raw = self.workspace.join("raw.patch");
        repository
            .diff(base, &work, &["--patch", "--binary", &format!("--output={}", raw.display())])
            .await?;
        let masked = tempfile::NamedTempFile::new_in(&self.kept)?;
        mask_additions(
            BufReader::new(File::open(raw)?),
            BufWriter::new(masked.as_file()),
            secrets,
        )?;
        masked.persist(&patch)?;
        Ok(Some((patch, changed)))
    }

    /// For work that git cannot make a patch of. Returns a sentence on where it is.
    pub(super) fn rescue(&self, why: &io::Error) -> String {
        let files = self.kept.join("files");
        match std::fs::rename(self.checkout(), &files) {
            Ok(()) => format!(
                "no patch can be made ({why}), so the files are kept in {}",
                files.display()
            ),
            Err(_) => format!("the work could not be kept: {why}"),
        }
    }

    pub(super) fn remove_workspace(&self) {
        remove_tree(&self.workspace);
    }

    /// For a job that never started.
    pub(super) fn discard(&self) {
        self.remove_workspace();
        remove_tree(&self.kept);
    }
}

/// The other lines must stay as they are, or the patch would not apply.
fn mask_additions(
    mut patch: impl BufRead,
    mut masked: impl Write,
    secrets: &Secrets,
) -> io::Result<()> {
    let (mut mask, mut is_addition) = (StreamMask::new(secrets), None);
    loop {
        let buffer = patch.fill_buf()?;
        let end = memchr::memchr(b'\n', buffer);
        let piece = &buffer[..end.map_or(buffer.len(), |end| end + 1)];
        let Some(first) = piece.first() else { return masked.flush() };
        match is_addition.get_or_insert(*first == b'+') {
            true => masked.write_all(&mask.push(piece))?,
            false => masked.write_all(piece)?,
        }
        if end.is_some() {
            masked.write_all(&mask.finish())?;
            is_addition = None;
        }
        let length = piece.len();
        patch.consume(length);
    }
}

/// Ends each job whose process died: keeps its patch, and removes its workspace. Returns a
/// sentence for each.
pub(crate) async fn sweep(env: &Environment, secrets: &Secrets) -> Vec<String> {
    let Ok(home) = env.reckon_home() else { return Vec::new() };
    let mut notes = Vec::new();
    for entry in home.join("workspaces").read_dir().into_iter().flatten().flatten() {
        let id = entry.file_name().to_string_lossy().into_owned();
        let Ok(folder) = JobFolder::hold(&home, &id) else { continue };
        if let Ok(Some(mut record)) = folder.record().load::<JobRecord>()
            && record.outcome.is_none()
        {
            let kept = folder.keep_patch(&record, &record.generated_files, env, secrets).await;
            notes.push(match &kept {
                Ok(Some((patch, _))) => {
                    format!("job {id} was killed; its work is in {}", patch.display())
                }
                Ok(None) => format!("job {id} was killed before it changed anything"),
                Err(error) => {
                    format!("job {id} was killed; {}", folder.rescue(error))
                }
            });
            let mut task_outcome = TaskOutcome::on(&record.branch);
            (task_outcome.patch, task_outcome.log) =
                (kept.ok().flatten().map(|(patch, _)| patch), Some(folder.log()));
            task_outcome.end(Err(Failure::new(
                FailureKind::Interrupted,
                "reckon was killed during the job",
            )));
            record.outcome = Some(task_outcome);
            let _ = folder.record().save(&record);
        }
        folder.remove_workspace();
    }
    notes
}
