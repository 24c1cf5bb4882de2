//! The last reports of a job: its patches, and then its outcome.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use tokio::sync::mpsc::Sender;

use super::{PatchPiece, Report};
use crate::evidence::Evidence;
use crate::files::MIB;
use crate::text;
use crate::workflow::{TaskEvent, TaskEventKind, TaskOutcome};

pub(crate) const MAX_PATCH: u64 = 64 * MIB;
pub(super) const MAX_FILES_NAMED: usize = 1000;
const PATCH_PIECE: u64 = 256 * 1024;
/// Of one string in an event, such as a file that the agent writes.
const MAX_STRING: usize = 64 * 1024;

pub(super) fn abridged(event: TaskEvent) -> Report {
    let cut = |text: &str| {
        (text.len() > MAX_STRING).then(|| text::abridge(text, MAX_STRING).into_owned())
    };
    Report::Event(Box::new(text::rewrite_strings(event, &cut)))
}

fn is_too_large(patch: &Path) -> bool {
    patch.metadata().is_ok_and(|about| about.len() > MAX_PATCH)
}

/// The folder with work that neither the server nor the remote will have, if there is any.
pub(super) fn stays_here(task_outcome: &TaskOutcome) -> Option<&Path> {
    let mut patches: Vec<&Path> =
        task_outcome.side_patches.iter().filter_map(|side| side.patch.as_deref()).collect();
    if !task_outcome.pushed {
        patches.extend(task_outcome.patch.as_deref());
    }
    let too_large = patches.into_iter().find(|patch| is_too_large(patch));
    task_outcome.rescued_files.as_deref().or(too_large.and_then(Path::parent))
}

/// The outcome names no path of this machine, but for what stays here.
pub(super) async fn conclude(id: &str, mut task_outcome: TaskOutcome, reports: &Sender<Report>) {
    task_outcome.rescued_files = stays_here(&task_outcome).map(Path::to_owned);
    if let Some(path) = task_outcome.patch.take()
        && let Err(why) = send_patch(&path, None, reports).await
    {
        let mut message = format!("the patch cannot be fetched, as {why}");
        if !task_outcome.pushed && is_too_large(&path) {
            message += &format!("; it stays in {}", path.display());
        }
        let _ = reports.send(Report::warning(id, message)).await;
    }
    for mut side in std::mem::take(&mut task_outcome.side_patches) {
        let Some(path) = side.patch.take() else { continue };
        match send_patch(&path, Some(&side.name), reports).await {
            Ok(()) => task_outcome.side_patches.push(side),
            Err(why) => {
                let message = format!("the side patch {} cannot be fetched, as {why}", side.name);
                let _ = reports.send(Report::warning(id, message)).await;
            }
        }
    }
    task_outcome.log = None;
    task_outcome.outcome.files_changed.truncate(MAX_FILES_NAMED);
    let evidence = &mut task_outcome.outcome.evidence;
    *evidence = evidence.as_ref().map(|evidence| evidence.abridged(Evidence::MAX_NAMES));
    let last = TaskEvent::of_job(id, TaskEventKind::JobFinished(Box::new(task_outcome)));
    let _ = reports.send(abridged(last)).await;
}

async fn send_patch(path: &Path, side: Option<&str>, reports: &Sender<Report>) -> io::Result<()> {
    if is_too_large(path) {
        let message = format!("it is larger than the limit of {} MiB", MAX_PATCH / MIB);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    let patch = File::open(path)?;
    let size = patch.metadata()?.len();
    for offset in (0..size).step_by(PATCH_PIECE as usize) {
        let mut bytes = Vec::new();
        (&patch).take(PATCH_PIECE).read_to_end(&mut bytes)?;
        let has_more = offset + PATCH_PIECE < size;
        let piece = PatchPiece { side: side.map(str::to_owned), offset, bytes, has_more };
        let _ = reports.send(Report::Patch(piece)).await;
    }
    Ok(())
}
