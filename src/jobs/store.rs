//! What is kept of each job, and its workspace for as long as it runs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::environment::{Environment, Secrets, StreamMask};
use crate::event::{Failure, FailureKind};
use crate::files::{self, Stored};
use crate::git::{CommitId, Repository};
use crate::process::remove_tree;
use crate::workflow::{Checkout, FileError, GeneratedFiles, TaskOutcome};

/// `job.json`. Every later release must read it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct JobRecord {
    pub(super) id: String,
    pub(super) created_ms: u64,
    pub(super) repo: String,
    pub(super) prompt: String,
    pub(super) branch: String,
    /// What the patch applies to.
    pub(super) base_commit: Option<CommitId>,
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

pub(super) struct KeptPatch {
    pub(super) path: PathBuf,
    pub(super) files_changed: Vec<String>,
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
        let kept = home.join("jobs").join(id);
        let workspace = home.join("workspaces").join(id);
        let _lock = files::lock_folder(&kept)?;
        Ok(Self { kept, workspace, _lock })
    }

    pub(super) fn log(&self) -> PathBuf {
        self.kept.join("log.jsonl")
    }

    fn record_path(&self) -> PathBuf {
        self.kept.join("job.json")
    }

    /// `None` also if it cannot be read.
    pub(super) fn load_record(&self) -> Option<JobRecord> {
        Stored::at(self.record_path()).load().ok()?
    }

    pub(super) fn save_record(&self, record: &JobRecord) -> Result<(), FileError> {
        let path = self.record_path();
        Stored::at(path.clone()).save(record).map_err(FileError::on("write", &path))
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

    /// Writes the work so far as a patch, once. `None` if there is no work.
    pub(super) async fn keep_patch(
        &self,
        record: &JobRecord,
        generated_files: &GeneratedFiles,
        env: &Environment,
        secrets: &Secrets,
    ) -> Result<Option<KeptPatch>, Failure> {
        let path = self.kept.join("changes.patch");
        if path.exists() {
            return Ok(Some(KeptPatch { path, files_changed: Vec::new() }));
        }
        let Some(base) = &record.base_commit else { return Ok(None) };
        let repository = Repository::bare(&self.bare(), env);
        let checkout = Checkout::at(self.checkout(), &repository);
        let work = if checkout.exists() {
            checkout.tree(generated_files).await?
        } else if let Some(tip) = repository.tip_of(&record.branch).await? {
            repository.tree_of(&tip).await?
        } else {
            return Ok(None);
        };
        let files_changed = repository.changed_paths(base, &work).await?;
        if files_changed.is_empty() {
            return Ok(None);
        }
        let raw = self.workspace.join("raw.patch");
        let output = format!("--output={}", raw.display());
        repository.diff(base, &work, &["--patch", "--binary", &output]).await?;
        self.copy_masked(&raw, &path, secrets).map_err(FileError::on("write", &path))?;
        Ok(Some(KeptPatch { path, files_changed }))
    }

    fn copy_masked(&self, raw: &Path, patch: &Path, secrets: &Secrets) -> io::Result<()> {
        let raw = BufReader::new(File::open(raw)?);
        let masked = tempfile::NamedTempFile::new_in(&self.kept)?;
        mask_additions(raw, BufWriter::new(masked.as_file()), secrets)?;
        masked.persist(patch)?;
        Ok(())
    }

    /// For work that git cannot make a patch of. Returns a sentence on where it is.
    pub(super) fn rescue(&self, why: &Failure) -> String {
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

/// Masks the lines that a patch adds. The others must stay as they are, or it would not apply.
fn mask_additions(
    mut patch: impl BufRead,
    mut masked: impl Write,
    secrets: &Secrets,
) -> io::Result<()> {
    let mut mask = StreamMask::new(secrets);
    let mut is_addition = None;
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
        if let Some(mut record) = folder.load_record()
            && record.outcome.is_none()
        {
            let kept = folder.keep_patch(&record, &record.generated_files, env, secrets).await;
            notes.push(match &kept {
                Ok(Some(patch)) => {
                    format!("job {id} was killed; its work is in {}", patch.path.display())
                }
                Ok(None) => format!("job {id} was killed before it changed anything"),
                Err(error) => {
                    format!("job {id} was killed; {}", folder.rescue(error))
                }
            });
            let mut task_outcome = TaskOutcome::on(&record.branch);
            task_outcome.patch = kept.ok().flatten().map(|patch| patch.path);
            task_outcome.log = Some(folder.log());
            task_outcome.end(Err(Failure::new(
                FailureKind::Interrupted,
                "reckon was killed during the job",
            )));
            record.outcome = Some(task_outcome);
            let _ = folder.save_record(&record);
        }
        folder.remove_workspace();
    }
    notes
}
