//! Gives waiting tasks to the executor, and sees each attempt to its end.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::attempt::RunningAttempt;
use super::state::Shared;
use super::store::database::Durability;
use super::store::error::StoreError;
use super::store::tasks::Row;
use super::task::{NewTask, TaskStatus};
use crate::event::{Failure, FailureKind, now_ms};
use crate::jobs::Lost;

/// The wait after a failure of the database.
const TRY_AGAIN: Duration = Duration::from_secs(1);

pub(super) struct Scheduler {
    server: Shared,
    attempts: JoinSet<()>,
}

/// A task that is stored as running, and is still to be given to the executor.
struct Claimed {
    row: Row,
    request: NewTask,
    attempt: Arc<RunningAttempt>,
}

impl Scheduler {
    /// Takes up the tasks that were running when the server last stopped.
    pub(super) async fn resume(server: &Shared) -> Result<Self, StoreError> {
        let shared = server.clone();
        let running = server.database.read(move |db| reclaim_running(db, &shared)).await?;
        let mut scheduler = Self { server: server.clone(), attempts: JoinSet::new() };
        for claimed in running {
            scheduler.launch(claimed);
        }
        Ok(scheduler)
    }

    /// Starts tasks as room allows, until the server drains.
    pub(super) async fn run(&mut self) {
        let server = self.server.clone();
        while !server.draining.is_cancelled() {
            while self.attempts.try_join_next().is_some() {}
            if self.attempts.len() < server.limits.jobs as usize && server.executor.has_room() {
                let shared = server.clone();
                let claim = move |db: &Connection| claim_next(db, &shared);
                match server.database.write(Durability::Written, claim).await {
                    Ok(Some(claimed)) => {
                        self.launch(claimed);
                        continue;
                    }
                    Ok(None) => {}
                    Err(error) => {
                        (server.tell)(&format!("no task can be started: {error}"));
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

    /// Returns when no attempt runs.
    pub(super) async fn wait_for_attempts(&mut self) {
        while self.attempts.join_next().await.is_some() {}
    }

    fn launch(&mut self, Claimed { row, request, attempt }: Claimed) {
        let server = self.server.clone();
        let execution = server.policy.order(&row.task, request).map(|mut order| {
            row.deduct_from(&mut order.settings.budget);
            server.executor.execute(order, attempt.clone())
        });
        self.attempts.spawn(async move {
            let ending = match execution {
                Ok(execution) => {
                    execution.await.map_err(|Lost(why)| Failure::new(FailureKind::Interrupted, why))
                }
                Err(problem) => Err(Failure::new(FailureKind::Config, problem.to_string())),
            };
            let task = row.task;
            if let Err(failure) = ending {
                while let Err(error) = attempt.give_up(failure.clone()).await {
                    let id = &task.id;
                    (server.tell)(&format!("the end of task {id} cannot be stored: {error}"));
                    sleep(TRY_AGAIN).await;
                }
            }
            server.running.remove(&task.id, task.attempt);
        });
    }
}

fn reclaim_running(db: &Connection, server: &Shared) -> Result<Vec<Claimed>, StoreError> {
    let mut running = Vec::new();
    for row in Row::running(db)? {
        let request = row.request(db)?;
        let attempt = RunningAttempt::register(server, &row.task, Some(row.reported));
        running.push(Claimed { row, request, attempt });
    }
    Ok(running)
}

/// Marks the next waiting task as running, if the limits let one run.
fn claim_next(db: &Connection, server: &Shared) -> Result<Option<Claimed>, StoreError> {
    let limits = &server.limits;
    let Some(mut row) = Row::next_to_run(db, limits.per_project, limits.per_user)? else {
        return Ok(None);
    };
    row.task.status = TaskStatus::Running;
    row.task.started_at = Some(now_ms());
    row.task.message = "starting".to_owned();
    row.save(db)?;
    let request = row.request(db)?;
    // Inside the transaction, so that a request to cancel a running task always finds its attempt.
    let attempt = RunningAttempt::register(server, &row.task, None);
    Ok(Some(Claimed { row, request, attempt }))
}
