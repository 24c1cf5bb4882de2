//! The server's end of one attempt at a task. It stores what the executor reports, for as long as
//! the attempt is the task's current one.

use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::Connection;

use super::state::Shared;
use super::store::database::Durability;
use super::store::error::StoreError;
use super::store::patches::Patches;
use super::store::tasks::Row;
use super::task::{Task, TaskStatus};
use crate::event::{EventKind, Failure, FailureKind, Status};
use crate::jobs::{Attempt, Lease, PatchPiece, Report};
use crate::run::Canceller;
use crate::text;
use crate::workflow::{TaskEvent, TaskEventKind};

/// A task that takes its worker down with it must not go round for ever.
const MAX_LOSSES: u32 = 3;

pub(super) struct RunningAttempt {
    server: Shared,
    project: String,
    task_id: String,
    number: u32,
    canceller: Canceller,
    reported_before: Option<u64>,
}

impl RunningAttempt {
    /// The current attempt of `task`, which can be cancelled through the server from now on.
    pub(super) fn register(
        server: &Shared,
        task: &Task,
        reported_before: Option<u64>,
    ) -> Arc<Self> {
        let canceller = Canceller::new();
        if task.cancel_requested {
            canceller.cancel();
        }
        server.running.insert(task, canceller.clone());
        Arc::new(Self {
            server: server.clone(),
            project: task.project.clone(),
            task_id: task.id.clone(),
            number: task.attempt,
            canceller,
            reported_before,
        })
    }

    /// Ends an attempt that will never report its own end. A task that was only interrupted goes
    /// back into the queue. From here on, the attempt's holder can neither report nor publish.
    pub(super) async fn give_up(&self, failure: Failure) -> Result<(), StoreError> {
        let end = self.update(move |db, server, row| {
            row.losses += 1;
            if row.task.cancel_requested {
                row.fail(db, Failure::cancelled())
            } else if failure.kind != FailureKind::Interrupted {
                row.fail(db, failure)
            } else if row.losses < MAX_LOSSES {
                start_again(db, server, row, &failure.message)
            } else {
                let message = format!("{failure}, for the third time; retry the task");
                row.fail(db, Failure::new(failure.kind, message))
            }
        });
        end.await?;
        Ok(())
    }

    /// Changes the task if this is still its running attempt, and says whether it is.
    async fn update<F>(&self, change: F) -> Result<bool, StoreError>
    where
        F: FnOnce(&Connection, &Shared, &mut Row) -> Result<(), StoreError> + Send + 'static,
    {
        let server = self.server.clone();
        let project = self.project.clone();
        let task_id = self.task_id.clone();
        let number = self.number;
        let update = move |db: &Connection| -> Result<Option<Row>, StoreError> {
            let Some(mut row) = Row::find(db, &project, &task_id)? else { return Ok(None) };
            if row.task.status != TaskStatus::Running || row.task.attempt != number {
                return Ok(None);
            }
            change(db, &server, &mut row)?;
            row.save(db)?;
            Ok(Some(row))
        };
        let Some(row) = self.server.database.write(Durability::Written, update).await? else {
            return Ok(false);
        };
        let _ = self.server.changes.send(row.task.id.as_str().into());
        if !row.task.status.is_active() {
            self.server.metrics.note_finished(&row.task, row.spent_before);
            (self.server.tell)(&ending_line(&row.task));
        }
        Ok(true)
    }
}

/// The line in the server's log for a task that has ended.
fn ending_line(task: &Task) -> String {
    let Task { id, creator, project, message, .. } = task;
    let mut line = format!("task {id} of {creator} in {project}: {message}");
    if let Some(error) = &task.error {
        line += ": ";
        line += &text::abridge(&error.message, 300).replace('\n', " ");
    }
    line
}

fn start_again(
    db: &Connection,
    server: &Shared,
    row: &mut Row,
    why: &str,
) -> Result<(), StoreError> {
    let message = format!("the task starts again, as {why}");
    let warning = TaskEventKind::OfRun(EventKind::Warning { message });
    row.add_event(db, &TaskEvent::of_job(&row.task.id, warning))?;
    row.archive_attempt(db, &server.database, why)?;
    row.requeue();
    Ok(())
}

fn store_patch(server: &Shared, row: &mut Row, piece: &PatchPiece) -> Result<(), StoreError> {
    let is_whole = Patches::of(&server.database, &row.task.id).store(row.task.attempt, piece)?;
    if piece.side.is_none() {
        row.task.has_patch = is_whole;
    }
    Ok(())
}

fn store_event(
    db: &Connection,
    server: &Shared,
    row: &mut Row,
    mut event: TaskEvent,
) -> Result<(), StoreError> {
    if let TaskEventKind::JobFinished(task_outcome) = &mut event.kind {
        let outcome = &task_outcome.outcome;
        let is_fenced = outcome.error.as_ref().is_some_and(|it| it.kind == FailureKind::Fenced);
        if row.task.cancel_requested && is_fenced {
            // The job learnt of the cancellation only when it asked for leave to publish.
            task_outcome.end(Err(Failure::cancelled()));
        } else if !row.task.cancel_requested && outcome.status == Status::Cancelled {
            row.task.note_whereabouts(task_outcome);
            return start_again(db, server, row, "it was stopped with the machine that had it");
        }
    }
    row.add_event(db, &event)
}

#[async_trait]
impl Lease for RunningAttempt {
    async fn may_publish(&self) -> Result<(), String> {
        let is_current = self.update(|_, _, _| Ok(())).await;
        if self.canceller.is_cancelled() {
            return Err("it was cancelled".to_owned());
        }
        match is_current {
            Ok(true) => Ok(()),
            Ok(false) => Err("it was given out again".to_owned()),
            Err(error) => Err(error.to_string()),
        }
    }
}

#[async_trait]
impl Attempt for RunningAttempt {
    fn canceller(&self) -> &Canceller {
        &self.canceller
    }

    fn reported_before(&self) -> Option<u64> {
        self.reported_before
    }

    async fn place(&self, worker: &str, waiting: &str) {
        let worker = worker.to_owned();
        let waiting = waiting.to_owned();
        let place = self.update(move |_, _, row| {
            if row.task.stage.is_none() {
                row.task.message = waiting;
            }
            row.task.worker = Some(worker);
            Ok(())
        });
        let _ = place.await;
    }

    async fn take(&self, number: u64, report: Report) -> Result<(), String> {
        let store = self.update(move |db, server, row| {
            if number <= row.reported {
                return Ok(());
            }
            row.reported = number;
            match report {
                Report::Event(event) => store_event(db, server, row, *event),
                Report::Patch(piece) => store_patch(server, row, &piece),
            }
        });
        store.await.map_err(|error| error.to_string())?;
        Ok(())
    }
}
