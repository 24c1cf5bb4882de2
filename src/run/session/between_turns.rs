//! What a conversation does with its session between turns, when the workspace is the user's again.

use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Session;
use super::turn::{Goal, Turn};
use crate::event::{Outcome, Status, millis};
use crate::journal::Record;
use crate::run::attachments::{Attached, Attachment, Presentation};
use crate::run::{Canceller, StartError};
use crate::runners::ContextUse;
use crate::text;
use crate::workspace::{self, Patch, Undone};

/// A command that was stopped has this long to end, so that its last writes count as the turn's.
const TIME_TO_END: Duration = Duration::from_millis(1500);
const LOOK_EVERY: Duration = Duration::from_millis(50);

impl Session {
    /// A turn with its own time limit, snapshot and guards. `files_changed` has only its own files.
    pub(in crate::run) async fn converse(
        &mut self,
        goal: Goal,
        runs_checks: bool,
        canceller: &Canceller,
    ) -> Outcome {
        let shared = &mut self.shared;
        shared.began = Instant::now();
        shared.runs_checks = runs_checks;
        shared.snapshot_taken.take();
        if let Some(attendant) = &shared.spec.attendant {
            attendant.begin_turn();
        }
        shared.changes.get_mut().keep_turns();
        // They were kept armed for the commands that ran on.
        let mut earlier = Outcome::of(Ok(String::new()));
        shared.guards.restore(&mut earlier).await;
        shared.guards.allow_arming_again();
        let is_shown = !matches!(goal, Goal::Compact);
        let mut outcome = match earlier.error {
            Some(_) => earlier,
            None => Turn::new(shared, canceller).run(&mut *self.runner, goal).await,
        };
        self.hand_back_workspace(&mut outcome).await;
        if is_shown {
            // The next turn fails at its first record, if the journal is broken.
            if let Err(failure) = self.shared.recorder.record(Record::TurnFinished(outcome.clone()))
            {
                self.shared.recorder.warn(failure.message);
            }
        }
        outcome
    }

    async fn hand_back_workspace(&mut self, outcome: &mut Outcome) {
        let shared = &mut self.shared;
        let has_stopped = matches!(outcome.status, Status::Cancelled | Status::TimedOut);
        let stopped_at = has_stopped.then(Instant::now);
        if has_stopped {
            self.runner.shut_down_turn().await;
        }
        if let Some(text) = shared.recorder.take_unfinished_text().filter(|_| has_stopped) {
            let text = format!("You were stopped in a reply, of which the user has seen:\n{text}");
            let _ = shared.recorder.record(Record::Note { text });
        }
        let _ = self.runner.interrupt(&Turn::new(shared, &Canceller::new()));
        let commands = shared.services.shell.supervisor();
        while stopped_at.is_some_and(|at| at.elapsed() < TIME_TO_END) && commands.is_busy().await {
            sleep(LOOK_EVERY).await;
        }
        shared.guards.restore(outcome).await;
        shared.guards.allow_arming_again();
        let has_background_work = commands.is_busy().await;
        if has_background_work {
            shared.guards.arm().await;
        }
        shared.release_protected_files().await;

        let written = shared.written_by_file_tools(|ledger| &ledger.written_in_turn);
        let is_partial = shared.changed_files(stopped_at, &Canceller::new()).await.is_partial;
        let compared = shared.changes.get_mut().take_latest_paths();
        outcome.files_changed_partial = is_partial && shared.snapshot_taken.initialized();
        outcome.files_changed = if is_partial { written.into_iter().collect() } else { compared };
        if !outcome.checks.is_empty() {
            self.checked_files = None;
            if has_background_work {
                self.checked_files = shared.changes.get_mut().fingerprint_at_rest().await;
            }
        }
        let spent = shared.recorder.with_ledger(|ledger| ledger.spent());
        outcome.iterations = spent.iterations;
        outcome.usage = spent.usage;
        outcome.duration_ms = millis(shared.began.elapsed());
    }

    /// They go with the next message.
    pub(in crate::run) fn attach(&mut self, given: &[Attachment]) -> Result<(), StartError> {
        if given.is_empty() {
            return Ok(());
        }
        let spec = &self.shared.spec;
        let pending = self.shared.pending.get_mut();
        let folder = &spec.workspace.run_folder.attachments();
        // Scripts know only the attachments that the session began with.
        let presentation =
            Presentation { folder, room: spec.tools.output.bytes / 2, has_code: false };
        let earlier = &pending.attachments;
        let Attached { all, text, images } =
            presentation.attach(given, earlier, earlier.len(), spec.secrets())?;
        pending.attachments = all;
        pending.attached += &text;
        self.runner.add_images(images);
        Ok(())
    }

    pub(in crate::run) fn context_use(&self) -> Option<ContextUse> {
        self.runner.context_use()
    }

    /// What the conversation has changed so far. `None` with no snapshot.
    pub(in crate::run) async fn diff(&mut self) -> io::Result<Option<Patch>> {
        let changes = self.shared.changes.get_mut();
        changes.settle().await?;
        if changes.is_partial() {
            return Ok(None);
        }
        workspace::own_patch(changes).await.map(Some)
    }

    /// Takes back the last turn that changed files, if one is known, and tells the agent.
    pub(in crate::run) async fn undo_turn(&mut self, force: bool) -> io::Result<Option<Undone>> {
        let changes = self.shared.changes.get_mut();
        changes.settle().await?;
        let Some(undone) = workspace::undo_turn(changes, force).await else { return Ok(None) };
        if !undone.restored.is_empty() {
            let files = text::abridge(&undone.restored.join(", "), 2000).into_owned();
            let text = format!("The user has undone your latest changes to: {files}");
            self.shared.recorder.record(Record::Undone { text }).map_err(io::Error::other)?;
        }
        Ok(Some(undone))
    }
}
