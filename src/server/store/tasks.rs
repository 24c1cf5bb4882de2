//! Tasks and their events in the database. Each function runs inside its caller's transaction.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Params, ToSql, params};
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use crate::config::BudgetSettings;
use crate::event::{Failure, Usage};
use crate::server::task::{Filter, NewTask, Task, TaskPage, TaskStatus};
use crate::workflow::{TaskEvent, TaskEventKind, TaskOutcome};

const EVENTS_AT_ONCE: u32 = 50;

/// A task, with what only the server needs to know of it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Row {
    /// Its key in the table, which rises with each new task.
    #[serde(skip)]
    place: i64,
    pub(crate) task: Task,
    /// The number of this attempt's last stored report.
    pub(crate) reported: u64,
    /// The id of its last event, over all attempts.
    pub(crate) last_event: i64,
    /// The id of the last event of the attempts before this one.
    pub(crate) attempt_after_event: i64,
    /// The id of its last event when a user last retried it. Its log starts after that.
    pub(crate) log_after_event: i64,
    /// What the attempts before this one spent.
    pub(crate) spent_before: Usage,
    /// What it had spent when a user last retried it.
    pub(crate) spent_at_retry: Usage,
    /// How many attempts were lost since it was submitted, or last retried.
    pub(crate) losses: u32,
    /// A service submitted it, so past the user's limit it waits and is not refused.
    pub(crate) may_queue: bool,
}

pub(crate) struct StoredEvent {
    pub(crate) id: i64,
    pub(crate) json: String,
}

fn rows(db: &Connection, condition: &str, values: impl Params) -> Result<Vec<Row>, StoreError> {
    let mut query =
        db.prepare_cached(&format!("SELECT place, state FROM tasks WHERE {condition}"))?;
    let found = query.query_and_then(values, |row| {
        Ok(Row { place: row.get(0)?, ..serde_json::from_str(&row.get::<_, String>(1)?)? })
    });
    found?.collect()
}

impl Row {
    pub(crate) fn insert(
        db: &Connection,
        task: Task,
        may_queue: bool,
        request: &NewTask,
        key: Option<&str>,
    ) -> Result<Self, StoreError> {
        let mut row = Self { task, may_queue, ..Self::default() };
        let Task { id, project, creator, repo, status, .. } = &row.task;
        let state = serde_json::to_string(&row)?;
        let mut insert = db.prepare_cached(
            "INSERT INTO tasks (id, project, creator, repo, status, idempotency_key, state)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
        )?;
        insert.execute(params![id, project, creator, repo, status.as_str(), key, state])?;
        row.place = db.last_insert_rowid();
        db.prepare_cached("INSERT INTO requests VALUES (?, ?)")?
            .execute(params![row.place, serde_json::to_string(request)?])?;
        Ok(row)
    }

    pub(crate) fn find(
        db: &Connection,
        project: &str,
        id: &str,
    ) -> Result<Option<Self>, StoreError> {
        Ok(rows(db, "id = ? AND project = ?", [id, project])?.pop())
    }

    pub(crate) fn of_any_project(db: &Connection, id: &str) -> Result<Option<Self>, StoreError> {
        Ok(rows(db, "id = ?", [id])?.pop())
    }

    pub(crate) fn with_key(
        db: &Connection,
        project: &str,
        creator: &str,
        key: &str,
    ) -> Result<Option<Self>, StoreError> {
        let condition = "project = ? AND creator = ? AND idempotency_key = ?";
        Ok(rows(db, condition, [project, creator, key])?.pop())
    }

    pub(crate) fn running(db: &Connection) -> Result<Vec<Self>, StoreError> {
        rows(db, "status = 'running'", [])
    }

    /// The oldest that waits, of those whose project and creator are below their limits.
    pub(crate) fn next_to_run(
        db: &Connection,
        per_project: u32,
        per_user: u32,
    ) -> Result<Option<Self>, StoreError> {
        let condition = "place = (
            SELECT place FROM tasks INDEXED BY tasks_by_status WHERE status = 'queued'
            AND project NOT IN (
                SELECT project FROM tasks INDEXED BY tasks_by_status WHERE status = 'running'
                GROUP BY project HAVING count(*) >= ?)
            AND creator NOT IN (
                SELECT creator FROM tasks INDEXED BY tasks_by_status WHERE status = 'running'
                GROUP BY creator HAVING count(*) >= ?)
            ORDER BY place LIMIT 1)";
        Ok(rows(db, condition, [per_project, per_user])?.pop())
    }

    /// One of the creator's active tasks, if there are `limit` of them.
    pub(crate) fn in_the_way_of(
        db: &Connection,
        creator: &str,
        limit: u32,
    ) -> Result<Option<Self>, StoreError> {
        let condition = "place = (
            SELECT place FROM tasks INDEXED BY tasks_by_creator
            WHERE creator = ? AND status IN ('queued', 'running') LIMIT 1 OFFSET ?)";
        Ok(rows(db, condition, params![creator, limit - 1])?.pop())
    }

    /// Tasks that ended before `time`, and still have their logs.
    pub(crate) fn with_log_before(
        db: &Connection,
        time: u64,
        most: u32,
    ) -> Result<Vec<Self>, StoreError> {
        rows(db, "log_since < ? LIMIT ?", params![time.cast_signed(), most])
    }

    pub(crate) fn request(&self, db: &Connection) -> Result<NewTask, StoreError> {
        let request: String = db
            .prepare_cached("SELECT request FROM requests WHERE task = ?")?
            .query_row([self.place], |row| row.get(0))?;
        Ok(serde_json::from_str(&request)?)
    }

    /// The task with its whole prompt. The row has only the prompt's start.
    pub(crate) fn whole(self, db: &Connection) -> Result<Task, StoreError> {
        Ok(Task { prompt: self.request(db)?.prompt, ..self.task })
    }

    pub(crate) fn save(&self, db: &Connection) -> Result<(), StoreError> {
        let log_since = if self.task.log_expired { None } else { self.task.finished_at };
        db.prepare_cached("UPDATE tasks SET status = ?, log_since = ?, state = ? WHERE place = ?")?
            .execute(params![
                self.task.status.as_str(),
                log_since.map(u64::cast_signed),
                serde_json::to_string(self)?,
                self.place
            ])?;
        Ok(())
    }

    pub(crate) fn delete(&self, db: &Connection) -> Result<(), StoreError> {
        db.execute("DELETE FROM tasks WHERE place = ?", [self.place])?;
        Ok(())
    }

    /// Stores the event, and folds it into the task. The caller must then save the row.
    pub(crate) fn add_event(
        &mut self,
        db: &Connection,
        event: &TaskEvent,
    ) -> Result<(), StoreError> {
        self.last_event += 1;
        self.task.apply(&event.kind, self.spent_before);
        db.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?.execute(params![
            self.place,
            self.last_event,
            serde_json::to_string(event)?
        ])?;
        Ok(())
    }

    /// Ends a task that no job will report on.
    pub(crate) fn fail(&mut self, db: &Connection, failure: Failure) -> Result<(), StoreError> {
        let kind = TaskEventKind::JobFinished(Box::new(TaskOutcome::failed(failure)));
        self.add_event(db, &TaskEvent::of_job(&self.task.id, kind))
    }

    pub(crate) fn requeue(&mut self) {
        self.task.requeue();
        self.reported = 0;
        self.spent_before = self.task.usage;
    }

    /// Queues the task again at a user's request, with its whole budget and no earlier results.
    pub(crate) fn reset_for_retry(&mut self) {
        self.requeue();
        self.log_after_event = self.last_event;
        self.spent_at_retry = self.spent_before;
        self.losses = 0;
        self.task.checks.clear();
        self.task.output.clear();
        self.task.mock = false;
    }

    /// Takes from `budget` what lost attempts have spent since the last retry.
    pub(crate) fn deduct_from(&self, budget: &mut BudgetSettings) {
        let now = self.spent_before;
        let then = self.spent_at_retry;
        let tokens = now.total_tokens().saturating_sub(then.total_tokens());
        let usd = now.cost_usd.unwrap_or(0.0) - then.cost_usd.unwrap_or(0.0);
        budget.tokens = budget.tokens.map(|limit| limit.saturating_sub(tokens).max(1));
        budget.usd = budget.usd.map(|limit| (limit - usd.max(0.0)).max(0.0));
    }

    pub(crate) fn remove_events(&self, db: &Connection) -> Result<(), StoreError> {
        db.execute("DELETE FROM events WHERE task = ?", [self.place])?;
        Ok(())
    }

    pub(crate) fn remove_events_up_to(&self, db: &Connection, id: i64) -> Result<(), StoreError> {
        db.execute("DELETE FROM events WHERE task = ? AND id <= ?", [self.place, id])?;
        Ok(())
    }

    /// The next few events after the one with this `id`.
    pub(crate) fn events_after(
        &self,
        db: &Connection,
        id: i64,
    ) -> Result<Vec<StoredEvent>, StoreError> {
        let mut query = db.prepare_cached(
            "SELECT id, event FROM events WHERE task = ? AND id > ? ORDER BY id LIMIT ?",
        )?;
        let events = query.query_map(params![self.place, id, EVENTS_AT_ONCE], |row| {
            Ok(StoredEvent { id: row.get(0)?, json: row.get(1)? })
        })?;
        Ok(events.collect::<Result<_, _>>()?)
    }
}

/// Up to `limit` tasks that fit `filter`, newest first, from before the cursor `before`.
pub(crate) fn page(
    db: &Connection,
    project: &str,
    filter: &Filter,
    before: i64,
    limit: u32,
) -> Result<TaskPage, StoreError> {
    let status = filter.status.map(TaskStatus::as_str);
    // The extra row shows whether there is a next page.
    let one_more = limit + 1;
    let mut condition = "project = ? AND place < ?".to_owned();
    let mut values: Vec<&dyn ToSql> = vec![&project, &before];
    let given = [
        ("status", status),
        ("creator", filter.creator.as_deref()),
        ("repo", filter.repo.as_deref()),
    ];
    for (column, value) in given.iter().filter(|(_, value)| value.is_some()) {
        condition += &format!(" AND {column} = ?");
        values.push(value);
    }
    values.push(&one_more);
    let mut found = rows(db, &(condition + " ORDER BY place DESC LIMIT ?"), &*values)?;
    let has_more = found.len() > limit as usize;
    found.truncate(limit as usize);
    let next_cursor = if has_more { found.last().map(|row| row.place.to_string()) } else { None };
    Ok(TaskPage { tasks: found.into_iter().map(|row| row.task).collect(), next_cursor })
}

/// Whether at least `count` tasks of the project wait.
pub(crate) fn queue_has(db: &Connection, project: &str, count: u32) -> Result<bool, StoreError> {
    let mut query = db.prepare_cached(
        "SELECT 1 FROM tasks WHERE project = ? AND status = 'queued' LIMIT 1 OFFSET ?",
    )?;
    Ok(query.query_row(params![project, count - 1], |_| Ok(())).optional()?.is_some())
}

pub(crate) fn counts_by_status(db: &Connection) -> Result<BTreeMap<String, i64>, StoreError> {
    let mut query = db.prepare_cached("SELECT status, count(*) FROM tasks GROUP BY status")?;
    Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
}

pub(crate) fn projects(db: &Connection) -> Result<Vec<String>, StoreError> {
    let mut query = db.prepare_cached("SELECT DISTINCT project FROM tasks LIMIT 1000")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Fails unless the table of tasks can be read.
pub(crate) fn probe(db: &Connection) -> Result<(), StoreError> {
    Ok(db.execute_batch("SELECT 1 FROM tasks LIMIT 0")?)
}
