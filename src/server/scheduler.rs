//! Gives waiting tasks to the executor, and sees each attempt to its end.

use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::Connection;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Shared;
use super::problem::{Problem, ProblemKind};
use super::store::database::Durability;
use super::store::tasks::Row;
use super::task::{NewTask, TaskStatus};
use crate::event::{EventKind, Failure, FailureKind, Status, millis, now_ms};
use crate::jobs::{Attempt, Lease, Lost, MAX_PATCH, Report};
use crate::run::Canceller;
use crate::text;
use crate::workflow::{TaskEvent, TaskEventKind};

/// A task that takes its worker down with it must not go round for ever.
const MAX_LOSSES: u32 = 3;
/// After a failure of the database.
const TRY_AGAIN: Duration = Duration::from_secs(1);
const EXPIRED_AT_ONCE: u32 = 20;

pub(super) struct Scheduler {
    server: Shared,
    pub(super) attempts: JoinSet<()>,
}

impl Scheduler {
    /// Takes up the tasks that were running when the server last stopped.
    pub(super) async fn resume(server: &Shared) -> Result<Self, Problem> {
        let mut scheduler = Self { server: server.clone(), attempts: JoinSet::new() };
        let running = server.database.read(|db| {
            Row::running(db)?
                .into_iter()
                .map(|row| Ok((row.request(db)?, row)))
                .collect::<Result<Vec<_>, Problem>>()
        });
        for (request, row) in running.await? {
            scheduler.launch(Running::of(server, &row, Some(row.reported)), &row, request);
        }
        Ok(scheduler)
    }

    /// Until the server drains.
    pub(super) async fn run(&mut self) {
        let server = self.server.clone();
        while !server.draining.is_cancelled() {
            while self.attempts.try_join_next().is_some() {}
            if self.attempts.len() < server.limits.jobs as usize && server.executor.has_room() {
                match self.start_next().await {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(problem) => {
                        (server.tell)(&format!("no task can be started: {problem}"));
                        sleep(TRY_AGAIN).await;
                        continue;
                    }
                }
            }
            tokio::select! {
                () = server.queue_changed.notified() => {}
                () = server.executor.room_made() => {}
                Some(_) = self.attempts.join_next() => {}
                () = server.draining.cancelled() => {}
            }
        }
    }

    async fn start_next(&mut self) -> Result<bool, Problem> {
        let server = self.server.clone();
        let claim = self.server.database.write(Durability::Written, move |db| {
            let Some(mut row) =
                Row::next_to_run(db, server.limits.per_project, server.limits.per_user)?
            else {
                return Ok(None);
            };
            (row.task.status, row.task.started_at, row.task.message) =
                (TaskStatus::Running, Some(now_ms()), "starting".to_owned());
            row.save(db)?;
            // Inside the transaction, so that no cancellation falls between the two.
            Ok(Some((row.request(db)?, Running::of(&server, &row, None), row)))
        });
        Ok(claim
            .await?
            .map(|(request, running, row)| self.launch(running, &row, request))
            .is_some())
    }

    fn launch(&mut self, running: Arc<Running>, row: &Row, request: NewTask) {
        let execution = self.server.policy.order(&row.task, request).map(|mut order| {
            row.deduct_from(&mut order.settings.budget);
            self.server.executor.execute(order, running.clone())
        });
        self.attempts.spawn(async move {
            let ending = match execution {
                Ok(execution) => execution
                    .await
                    .err()
                    .map(|Lost(why)| Failure::new(FailureKind::Interrupted, why)),
                Err(problem) => Some(Failure::new(FailureKind::Config, problem.to_string())),
            };
            if let Some(failure) = ending {
                while let Err(problem) = running.give_up(failure.clone()).await {
                    (running.server.tell)(&format!(
                        "the end of task {} cannot be stored: {problem}",
                        running.id
                    ));
                    sleep(TRY_AGAIN).await;
                }
            }
            running
                .server
                .running()
                .retain(|id, (attempt, _)| (id, *attempt) != (&running.id, running.attempt));
        });
    }
}

struct Running {
    server: Shared,
    project: String,
    id: String,
    attempt: u32,
    canceller: Canceller,
    reported_before: Option<u64>,
}

impl Running {
    fn of(server: &Shared, Row { task, .. }: &Row, reported_before: Option<u64>) -> Arc<Self> {
        let canceller = Canceller::new();
        if task.cancel_requested {
            canceller.cancel();
        }
        server.running().insert(task.id.clone(), (task.attempt, canceller.clone()));
        Arc::new(Self {
            server: server.clone(),
            project: task.project.clone(),
            id: task.id.clone(),
            attempt: task.attempt,
            canceller,
            reported_before,
        })
    }

    /// Changes the task if this is still its running attempt, and says whether it is.
    async fn update(
        &self,
        change: impl FnOnce(&Connection, &Shared, &mut Row) -> Result<(), Problem> + Send + 'static,
    ) -> Result<bool, Problem> {
        let (server, project, id, attempt) =
            (self.server.clone(), self.project.clone(), self.id.clone(), self.attempt);
        let update = self.server.database.write(Durability::Written, move |db| {
            let mut row = match Row::find(db, &project, &id) {
                Ok(row)
                    if (row.task.status, row.task.attempt) == (TaskStatus::Running, attempt) =>
                {
                    row
                }
                Err(problem) if problem.error.kind != ProblemKind::NotFound => return Err(problem),
                _ => return Ok(None),
            };
            change(db, &server, &mut row)?;
            row.save(db).map(|()| Some(row))
        });
        let Some(Row { task, spent_before, .. }) = update.await? else { return Ok(false) };
        let _ = self.server.changes.send(task.id.as_str().into());
        if !task.status.is_active() {
            self.server.metrics.note_finished(&task, spent_before);
            let why = task.error.map(|error| {
                format!(": {}", text::abridge(&error.message, 300).replace('\n', " "))
            });
            (self.server.tell)(&format!(
                "task {} of {} in {}: {}{}",
                task.id,
                task.creator,
                task.project,
                task.message,
                why.unwrap_or_default()
            ));
        }
        Ok(true)
    }

    /// From here on, the old holder can neither report nor publish.
    async fn give_up(&self, failure: Failure) -> Result<bool, Problem> {
        self.update(move |db, _, row| {
            row.losses += 1;
            match failure.kind {
                _ if row.task.cancel_requested => row.fail(db, Failure::cancelled()),
                FailureKind::Interrupted if row.losses < MAX_LOSSES => {
                    go_again(db, row, &failure.message)
                }
                FailureKind::Interrupted => row.fail(
                    db,
                    Failure::new(
                        failure.kind,
                        format!("{failure}, for the third time; retry the task"),
                    ),
                ),
                _ => row.fail(db, failure),
            }
        })
        .await
    }
}

fn go_again(db: &Connection, row: &mut Row, why: &str) -> Result<(), Problem> {
    let message = format!("the task starts again, as {why}");
    row.add_event(
        db,
        &TaskEvent::of_job(&row.task.id, TaskEventKind::OfRun(EventKind::Warning { message })),
    )?;
    row.requeue();
    Ok(())
}

fn store(db: &Connection, server: &Shared, row: &mut Row, report: Report) -> Result<(), Problem> {
    let mut event = match report {
        Report::Event(event) => event,
        Report::Patch { offset, .. } if offset > MAX_PATCH => return Ok(()),
        Report::Patch { offset, bytes } => {
            let file = std::fs::File::options()
                .write(true)
                .create(true)
                .truncate(offset == 0)
                .mode(0o600)
                .open(server.database.patch_of(&row.task.id))?;
            row.task.has_patch = true;
            return Ok(file.write_all_at(&bytes, offset)?);
        }
    };
    if let TaskEventKind::JobFinished(task_outcome) = &mut event.kind {
        let is_fenced = task_outcome
            .outcome
            .error
            .as_ref()
            .is_some_and(|failure| failure.kind == FailureKind::Fenced);
        if row.task.cancel_requested && is_fenced {
            task_outcome.end(Err(Failure::cancelled()));
        } else if !row.task.cancel_requested && task_outcome.outcome.status == Status::Cancelled {
            return go_again(db, row, "it was stopped with the machine that had it");
        }
    }
    row.add_event(db, &event)
}

#[async_trait]
impl Lease for Running {
    async fn may_publish(&self) -> Result<(), String> {
        match self.update(|_, _, _| Ok(())).await {
            _ if self.canceller.is_cancelled() => Err("it was cancelled".to_owned()),
            Ok(true) => Ok(()),
            Ok(false) => Err("it was given out again".to_owned()),
            Err(problem) => Err(problem.to_string()),
        }
    }
}

#[async_trait]
impl Attempt for Running {
    fn canceller(&self) -> &Canceller {
        &self.canceller
    }

    fn reported_before(&self) -> Option<u64> {
        self.reported_before
    }

    async fn place(&self, worker: &str, waiting: &str) {
        let (worker, waiting) = (worker.to_owned(), waiting.to_owned());
        let place = move |_: &Connection, _: &Shared, row: &mut Row| {
            if row.task.stage.is_none() {
                row.task.message = waiting;
            }
            row.task.worker = Some(worker);
            Ok(())
        };
        let _ = self.update(place).await;
    }

    async fn take(&self, number: u64, report: Report) -> Result<(), String> {
        let taken = self.update(move |db, server, row| {
            if number <= row.reported {
                return Ok(());
            }
            row.reported = number;
            store(db, server, row, report)
        });
        taken.await.map(drop).map_err(|problem| problem.to_string())
    }
}

/// Removes the events and patches of tasks that ended long ago, now and every hour.
pub(super) async fn expire_logs(server: Shared) {
    loop {
        let (own, before) =
            (server.clone(), now_ms().saturating_sub(millis(server.limits.keep_logs)));
        let expire = server.database.write(Durability::Written, move |db| {
            let mut rows = Row::with_log_before(db, before, EXPIRED_AT_ONCE)?;
            for row in &mut rows {
                (row.task.log_expired, row.task.has_patch) = (true, false);
                row.remove_events(db).and_then(|()| row.save(db))?;
                let _ = std::fs::remove_file(own.database.patch_of(&row.task.id));
            }
            Ok(rows.len())
        });
        if !matches!(expire.await, Ok(1..)) {
            sleep(Duration::from_hours(1)).await;
        }
    }
}
