//! A run that has started. The session holds what outlives a turn: the processes, the MCP servers,
//! the snapshot, the guards and the journal. Closing it winds all that down, however a turn ended.

mod guards;
mod services;
#[cfg(test)]
mod tests;
mod turn;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, timeout};

pub(crate) use services::{Connected, Services};

use self::guards::Guards;
use self::turn::Turn;
use super::recorder::Recorder;
use super::{Canceller, RunSpec};
use crate::event::{Outcome, Status, millis};
use crate::runners::{Message, Runner};
use crate::text;
use crate::workspace::Changes;

/// How long a run that must stop may still spend on listing its changes.
const HURRIED_SNAPSHOT: Duration = Duration::from_millis(800);

pub(super) struct Session {
    runner: Box<dyn Runner>,
    shared: Shared,
}

/// The part of a session that its runner reaches, through a `Turn`.
struct Shared {
    spec: RunSpec,
    services: Services,
    recorder: Arc<Recorder>,
    guards: Guards,
    changes: Mutex<Changes>,
    snapshot_taken: OnceCell<()>,
    began: Instant,
}

struct ChangedFiles {
    paths: Vec<String>,
    /// There is no snapshot, so what commands changed is missing.
    is_partial: bool,
}

impl Session {
    pub(super) fn new(
        spec: RunSpec,
        services: Services,
        runner: Box<dyn Runner>,
        recorder: Arc<Recorder>,
        changes: Changes,
        began: Instant,
    ) -> Self {
        let shared = Shared {
            guards: Guards::new(&spec, changes.last_active, Arc::clone(&recorder)),
            spec,
            services,
            recorder,
            changes: Mutex::new(changes),
            snapshot_taken: OnceCell::new(),
            began,
        };
        Self { runner, shared }
    }

    /// Has the agent answer `message`, and then checks and repairs its work. With no message, goes
    /// on from where the run left off. `canceller` ends this turn, and another may follow.
    pub(super) async fn take_turn(
        &mut self,
        message: Option<Message>,
        canceller: &Canceller,
    ) -> Outcome {
        Turn::new(&self.shared, canceller).run(&mut *self.runner, message).await
    }

    /// Ends the run with the `outcome` of its last turn, and the totals of all turns.
    pub(super) async fn close(mut self, mut outcome: Outcome) {
        let shared = &self.shared;
        tokio::join!(self.runner.shut_down(), shared.services.shut_down());
        // If the journal cannot take these records, a resume writes them.
        let _ = self.runner.interrupt(&Turn::new(shared, &Canceller::new()));
        shared.guards.restore(&mut outcome).await;

        let is_hurried = matches!(outcome.status, Status::Cancelled | Status::TimedOut);
        let changed = shared.changed_files(is_hurried).await;
        outcome.files_changed = changed.paths;
        outcome.files_changed_partial = changed.is_partial;
        let spent = shared.recorder.with_ledger(|ledger| ledger.spent());
        outcome.iterations = spent.iterations;
        outcome.usage = spent.usage;
        outcome.duration_ms = millis(shared.began.elapsed());
        shared.recorder.finish(outcome);
    }
}

impl Shared {
    /// Only the first call does anything.
    async fn take_snapshot(&self) {
        let take = async || {
            if let Err(error) = self.changes.lock().await.open().await {
                self.recorder
                    .warn(format!("no snapshot was taken, so this run cannot be undone: {error}"));
            }
        };
        self.snapshot_taken.get_or_init(take).await;
    }

    /// The files that the run changed. Without a snapshot, only those that Write and Edit touched.
    async fn changed_files(&self, is_hurried: bool) -> ChangedFiles {
        let mut written = self.written_by_file_tools();
        let mut changes = self.changes.lock().await;
        let limit = if is_hurried { HURRIED_SNAPSHOT } else { Duration::MAX };
        let closed = match timeout(limit, changes.close(&written)).await {
            Ok(closed) => closed.map_err(|error| error.to_string()),
            Err(_) => Err("timed out".to_owned()),
        };
        match closed {
            Ok(_) if changes.is_unknown() => {}
            Ok(ignored) => {
                if !ignored.is_empty() {
                    self.recorder.warn(format!(
                        "ignored files were written or removed, which files_changed and undo do \
                         not cover: {}",
                        text::abridge(&ignored.join(", "), 500)
                    ));
                }
                return ChangedFiles { paths: changes.paths(), is_partial: false };
            }
            Err(why) => {
                self.recorder.warn(format!("files_changed may lack what commands changed: {why}"));
            }
        }
        written.extend(changes.paths());
        ChangedFiles { paths: written.into_iter().collect(), is_partial: true }
    }

    /// Relative to the workspace. Files outside it are left out.
    fn written_by_file_tools(&self) -> BTreeSet<String> {
        let relative = |path: &String| {
            let path = Path::new(path).strip_prefix(&self.spec.workspace.root).ok()?;
            path.to_str().map(str::to_owned)
        };
        self.recorder.with_ledger(|ledger| ledger.written.iter().filter_map(relative).collect())
    }
}
