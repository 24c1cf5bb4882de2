//! A run that has started. The session holds what outlives a turn: the processes, the MCP servers,
//! the snapshot, the guards and the journal. Closing it winds all that down, however a turn ended.

mod between_turns;
mod changed_files;
mod guards;
mod late_changes;
mod listening;
mod opening;
mod protected_files;
mod resources;
mod services;
mod turn;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

pub(super) use opening::{Pending, command_in};
pub(crate) use services::{Connected, Services};
pub(super) use turn::Goal;

use self::guards::Guards;
use self::turn::Turn;
use super::recorder::{Recorder, outdate};
use super::{Canceller, RunSpec};
use crate::event::{Failure, Outcome, Status, millis};
use crate::hooks::Occasion;
use crate::journal::Inbox;
use crate::runners::{Host, Message, Runner, run_hooks};
use crate::tools::Toolbox;
use crate::workspace::{Changes, Fingerprint};

/// What the hooks for a session's end get after a signal or the deadline.
const HURRIED_HOOKS: Duration = Duration::from_millis(1500);

pub(super) struct Session {
    runner: Box<dyn Runner>,
    shared: Shared,
    /// In a conversation, the files as the last checks left them, if a command ran on after those.
    checked_files: Option<Fingerprint>,
}

/// Who works in a session, and with what.
pub(super) struct Worker {
    pub(super) runner: Box<dyn Runner>,
    pub(super) toolbox: Arc<Toolbox>,
    pub(super) pending: Pending,
}

/// The part of a session that its runner reaches, through a `Turn`.
struct Shared {
    spec: RunSpec,
    services: Services,
    toolbox: Arc<Toolbox>,
    pending: parking_lot::Mutex<Pending>,
    recorder: Arc<Recorder>,
    guards: Guards,
    changes: Mutex<Changes>,
    snapshot_taken: OnceCell<()>,
    /// A digest of the work as the last round of checks left it.
    judged_files: Mutex<Option<String>>,
    inbox: Inbox,
    /// How many messages of its job or its tries have been put there.
    shared_messages: AtomicUsize,
    /// A conversation can switch them off.
    runs_checks: bool,
    /// In a conversation, that is the turn.
    began: Instant,
}

impl Session {
    pub(super) fn new(
        spec: RunSpec,
        services: Services,
        Worker { runner, toolbox, pending }: Worker,
        recorder: Arc<Recorder>,
        changes: Changes,
        began: Instant,
    ) -> Self {
        let shared = Shared {
            guards: Guards::new(&spec, &changes, Arc::clone(&recorder)),
            inbox: Inbox::of(&spec.workspace.run_folder),
            shared_messages: AtomicUsize::new(0),
            runs_checks: true,
            spec,
            services,
            toolbox,
            pending: parking_lot::Mutex::new(pending),
            recorder,
            changes: Mutex::new(changes),
            snapshot_taken: OnceCell::new(),
            judged_files: Mutex::new(None),
            began,
        };
        Self { runner, shared, checked_files: None }
    }

    /// Has the agent answer `message`, and then checks and repairs its work. With no message, goes
    /// on from where the run left off. `canceller` ends this turn, and another may follow.
    pub(super) async fn take_turn(
        &mut self,
        message: Option<Message>,
        canceller: &Canceller,
    ) -> Outcome {
        Turn::new(&self.shared, canceller).run(&mut *self.runner, Goal::Answer(message)).await
    }

    /// Takes messages that steer the run, even before its turn has begun.
    pub(super) fn listen(&self) {
        self.shared.listen();
    }

    pub(super) fn spec(&self) -> &RunSpec {
        &self.shared.spec
    }

    pub(super) fn recorder(&self) -> Arc<Recorder> {
        Arc::clone(&self.shared.recorder)
    }

    pub(super) fn deadline(&self) -> Instant {
        self.shared.deadline()
    }

    /// Puts back what killed runs left in the workspace, as a turn does first.
    pub(super) async fn restore_after_crash(&mut self) -> Result<(), Failure> {
        self.shared.guards.restore_after_crash().await
    }

    /// For a change to the workspace outside a turn. It is guarded and undone like any other.
    pub(super) async fn before_write(&mut self) {
        Turn::new(&self.shared, &Canceller::new()).before_write().await;
    }

    /// Ends a conversation as its turns have left it.
    pub(super) async fn close_conversation(mut self) {
        self.shared.began = Instant::now();
        self.shared.snapshot_taken.take();
        let standing = self.shared.recorder.with_ledger(|ledger| ledger.standing.clone());
        let outcome = standing.unwrap_or_else(|| Outcome::of(Err(Failure::cancelled())));
        self.close(outcome, &Canceller::new()).await;
    }

    /// Ends the run with the `outcome` of its last turn, and the totals of all turns. `canceller`
    /// hurries it.
    pub(super) async fn close(mut self, mut outcome: Outcome, canceller: &Canceller) {
        let shared = &self.shared;
        let has_stopped = matches!(outcome.status, Status::Cancelled | Status::TimedOut);
        let stopped_at = has_stopped.then(Instant::now);
        shared.run_last_hooks(has_stopped, canceller).await;
        tokio::join!(self.runner.shut_down(), shared.services.shut_down());
        // If the journal cannot take these records, a resume writes them.
        let _ = self.runner.interrupt(&Turn::new(shared, &Canceller::new()));
        shared.guards.restore(&mut outcome).await;
        shared.note_late_changes(&mut outcome).await;
        if self.checked_files.is_some()
            && self.checked_files != shared.changes.lock().await.fingerprint_at_rest().await
        {
            outdate(&mut outcome);
        }

        let changed = shared.changed_files(stopped_at, canceller).await;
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
    /// The time for which the user is asked does not count.
    fn deadline(&self) -> Instant {
        let waited = self.spec.attendant.as_ref().map(|attendant| attendant.waited());
        self.spec.deadline(self.began) + waited.unwrap_or_default()
    }

    async fn deadline_passes(&self) {
        while Instant::now() < self.deadline() {
            tokio::time::sleep_until(self.deadline()).await;
        }
    }

    /// They can change nothing of the outcome.
    async fn run_last_hooks(&self, has_stopped: bool, canceller: &Canceller) {
        let turn = Turn::new(self, canceller);
        let occasion = Occasion::SessionEnd { reason: "other" };
        let hurry = async {
            if !has_stopped {
                canceller.cancelled().await;
            }
            tokio::time::sleep(HURRIED_HOOKS).await;
        };
        tokio::select! {
            _ = run_hooks(&self.services.hooks, &occasion, None, &turn) => {}
            () = hurry => self.recorder.warn("a SessionEnd hook was stopped, as the run must end".to_owned()),
        }
    }
}
