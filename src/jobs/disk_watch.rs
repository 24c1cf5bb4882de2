//! Stops a job that has filled the disk that it shares with a server and with other jobs.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};

use super::full_disk::{ALWAYS_KEPT, free_bytes, share_a_disk, size_of, written_in};
use crate::event::{Failure, FailureKind, Status};
use crate::files::MIB;
use crate::run::Canceller;
use crate::workflow::RunTemplate;

/// With less than this free, the disk is full. A server's reserve, once it is drawn, frees less.
const MIN_FREE: u64 = 10 * MIB;
/// A job is to blame if it has written this part of what was free at its start.
const SHARE: u64 = 4;
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// To add up a job's files takes a walk through them.
const WALK_EVERY: Duration = Duration::from_secs(2);
/// How long a job that is not to blame waits for the one that is.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(5);

pub(super) struct DiskWatch {
    workspace: PathBuf,
    /// The system's temp folder, and how the names of the job's folders in it start.
    temp: PathBuf,
    temp_prefix: Option<String>,
    began: SystemTime,
    /// What the job may write, and not be blamed.
    allowance: u64,
}

impl DiskWatch {
    pub(super) fn start(workspace: &Path, template: &RunTemplate) -> Self {
        Self {
            workspace: workspace.to_owned(),
            temp: template.env().temp(),
            temp_prefix: template.isolation.temp_prefix.clone(),
            began: SystemTime::now(),
            allowance: ALWAYS_KEPT.max(free_bytes(workspace).unwrap_or(u64::MAX) / SHARE),
        }
    }

    /// Runs the job's `work`, and stops it through `canceller` if it fills the disk.
    pub(super) async fn guard(
        &self,
        work: impl Future<Output = Result<Status, Failure>>,
        canceller: &Canceller,
    ) -> Result<Status, Failure> {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            ending = &mut work => {
                self.wait_for_room().await;
                return ending;
            }
            () = self.filled() => {}
        }
        if canceller.is_cancelled() {
            return work.await;
        }
        canceller.cancel();
        let message = "the disk is full, and the job wrote much of it, so it was stopped; \
                       free some space, or have the task write less";
        work.await.map_err(|_| Failure::new(FailureKind::Io, message))
    }

    fn is_full(&self) -> bool {
        free_bytes(&self.workspace).is_some_and(|free| free < MIN_FREE)
    }

    fn is_to_blame(&self) -> bool {
        let mut written = written_in(&self.workspace, self.began);
        for folder in self.temp_folders() {
            written.extend(written_in(&folder, self.began));
        }
        size_of(&written) > self.allowance
    }

    /// Those of the job's runs, if they are on the disk that the workspace is on.
    fn temp_folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        if let Some(prefix) = &self.temp_prefix
            && share_a_disk(&self.temp, &self.workspace)
        {
            for entry in self.temp.read_dir().into_iter().flatten().flatten() {
                let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if is_folder && entry.file_name().to_string_lossy().starts_with(prefix) {
                    folders.push(entry.path());
                }
            }
        }
        folders
    }

    /// Returns once the job has filled the disk.
    async fn filled(&self) {
        loop {
            if !self.is_full() {
                sleep(LOOK_EVERY).await;
            } else if self.is_to_blame() {
                return;
            } else {
                sleep(WALK_EVERY).await;
            }
        }
    }

    /// If something else has filled the disk, gives that a little time to free it, so that there is
    /// room for this job's patch.
    async fn wait_for_room(&self) {
        if !self.is_full() || self.is_to_blame() {
            return;
        }
        let deadline = Instant::now() + WAIT_FOR_ROOM;
        while self.is_full() && Instant::now() < deadline {
            sleep(LOOK_EVERY).await;
        }
    }
}
