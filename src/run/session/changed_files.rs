//! The session's snapshot, and the comparison with it that must fit into the time for stopping.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::run::Canceller;
use crate::run::recorder::Ledger;
use crate::workspace::Changes;

/// How long a run that must stop may still read files. After that it compares their stamps alone.
const TIME_TO_READ: Duration = Duration::from_millis(800);
/// From the stop. The command line gives a run five seconds in all.
const TIME_TO_COMPARE: Duration = Duration::from_secs(4);

pub(super) struct ChangedFiles {
    pub(super) paths: Vec<String>,
    /// What commands changed may be missing.
    pub(super) is_partial: bool,
}

impl Shared {
    /// Only the first call does anything.
    pub(super) async fn take_snapshot(&self) {
        let take = async || {
            // Or the snapshot would take what they left for the user's own.
            self.guards.restore_after_neighbours().await;
            let mut changes = self.changes.lock().await;
            let is_needed = self.spec.checks.asks_for_evidence() || self.spec.has_tries;
            changes.open(self.spec.workspace.snapshot_bytes, is_needed).await;
            self.pass_on_warnings(&mut changes);
        };
        self.snapshot_taken.get_or_init(take).await;
    }

    /// Without a snapshot, whether the turn has done anything that may write.
    pub(super) async fn has_turn_changed_files(&self) -> bool {
        self.snapshot_taken.initialized() && !self.changes.lock().await.is_part_empty().await
    }

    fn pass_on_warnings(&self, changes: &mut Changes) {
        for warning in changes.take_warnings() {
            self.recorder.warn(warning);
        }
    }

    /// The files that the run changed. Without a snapshot, only those that Write and Edit touched.
    pub(super) async fn changed_files(
        &self,
        stopped_at: Option<Instant>,
        canceller: &Canceller,
    ) -> ChangedFiles {
        let in_turn = self.written_by_file_tools(|ledger| &ledger.written_in_turn);
        let mut changes = self.changes.lock().await;
        let hurry = CancellationToken::new();
        let time_runs_out = async {
            let stopped_at = match stopped_at {
                Some(time) => time,
                None => self.wait_for_stop(canceller).await,
            };
            let hurry_soon = async {
                sleep(TIME_TO_READ).await;
                hurry.cancel();
            };
            tokio::join!(hurry_soon, sleep_until(stopped_at + TIME_TO_COMPARE));
        };
        let closed = tokio::select! {
            closed = changes.close(&in_turn, &hurry) => closed.map_err(|error| error.to_string()),
            () = time_runs_out => Err("there was no time to look".to_owned()),
        };
        self.pass_on_warnings(&mut changes);
        match closed {
            Ok(()) if changes.is_partial() => {}
            Ok(()) => return ChangedFiles { paths: changes.paths(), is_partial: false },
            Err(why) => {
                self.recorder.warn(format!("files_changed may lack what commands changed: {why}"));
            }
        }
        let mut written = self.written_by_file_tools(|ledger| &ledger.written);
        written.extend(changes.paths());
        ChangedFiles { paths: written.into_iter().collect(), is_partial: true }
    }

    async fn wait_for_stop(&self, canceller: &Canceller) -> Instant {
        tokio::select! {
            () = canceller.cancelled() => {}
            () = self.deadline_passes() => {}
        }
        Instant::now()
    }

    /// Relative to the workspace. Files outside it are left out.
    pub(super) fn written_by_file_tools(
        &self,
        which: fn(&Ledger) -> &BTreeSet<String>,
    ) -> BTreeSet<String> {
        let relative = |path: &String| {
            let path = Path::new(path).strip_prefix(&self.spec.workspace.root).ok()?;
            path.to_str().map(str::to_owned)
        };
        self.recorder.with_ledger(|ledger| which(ledger).iter().filter_map(relative).collect())
    }
}
