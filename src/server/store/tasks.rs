//! Tasks and their events in the database. Each function runs inside its caller's transaction.

use rusqlite::{Connection, OptionalExtension, Params, ToSql, params};
use serde::{Deserialize, Serialize};

use crate::config::BudgetSettings;
use crate::event::{Failure, Usage};
use crate::server::problem::{Problem, ProblemKind};
use crate::server::task::{Filter, NewTask, Task, TaskPage, TaskStatus};
use crate::workflow::{TaskEvent, TaskEventKind, TaskOutcome};

const EVENTS_AT_ONCE: u32 = 50;

/// A task, with what only the server needs to know of it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Row {
    #[serde(skip)]
    place: i64,
    pub(crate) task: Task,
    /// The number of this attempt's last stored report.
    pub(crate) reported: u64,
    pub(crate) last_event: i64,
    pub(crate) spent_before: Usage,
    /// What it had spent when it was last asked for.
    pub(crate) spent_at_retry: Usage,
    /// How often it was given out again since it was last asked for.
    pub(crate) losses: u32,
    /// A service made it.
    pub(crate) may_queue: bool,
}

fn rows(db: &Connection, condition: &str, values: impl Params) -> Result<Vec<Row>, Problem> {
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
    ) -> Result<Self, Problem> {
        let mut row = Self { task, may_queue, ..Self::default() };
        let Task { id, project, creator, repo, status, .. } = &row.task;
        db.prepare_cached("INSERT INTO tasks (id, project, creator, repo, status, idempotency_key, state) VALUES (?, ?, ?, ?, ?, ?, ?)")?
            .execute(params![id, project, creator, repo, status.as_str(), key, serde_json::to_string(&row)?])?;
        row.place = db.last_insert_rowid();
        db.prepare_cached("INSERT INTO requests VALUES (?, ?)")?
            .execute(params![row.place, serde_json::to_string(request)?])?;
        Ok(row)
    }

    pub(crate) fn find(db: &Connection, project: &str, id: &str) -> Result<Self, Problem> {
        let found = rows(db, "id = ? AND project = ?", [id, project])?.pop();
        found.ok_or_else(|| {
            ProblemKind::NotFound.because(format!("the project {project} has no such task"))
        })
    }

    pub(crate) fn with_key(
        db: &Connection,
        project: &str,
        creator: &str,
        key: &str,
    ) -> Result<Option<Self>, Problem> {
        Ok(rows(
            db,
            "project = ? AND creator = ? AND idempotency_key = ?",
            [project, creator, key],
        )?
        .pop())
    }

    pub(crate) fn running(db: &Connection) -> Result<Vec<Self>, Problem> {
        rows(db, "status = 'running'", [])
    }

    /// The oldest that waits, of those whose project and creator are below their limits.
    pub(crate) fn next_to_run(
        db: &Connection,
        per_project: u32,
        per_user: u32,
    ) -> Result<Option<Self>, Problem> {
        let condition = "place = (SELECT place FROM tasks INDEXED BY tasks_by_status WHERE status = 'queued'
            AND project NOT IN (SELECT project FROM tasks INDEXED BY tasks_by_status WHERE status = 'running' GROUP BY project HAVING count(*) >= ?)
            AND creator NOT IN (SELECT creator FROM tasks INDEXED BY tasks_by_status WHERE status = 'running' GROUP BY creator HAVING count(*) >= ?)
            ORDER BY place LIMIT 1)";
        Ok(rows(db, condition, [per_project, per_user])?.pop())
    }

    /// One of the creator's active tasks, if there are `limit` of them.
    pub(crate) fn in_the_way_of(
        db: &Connection,
        creator: &str,
        limit: u32,
    ) -> Result<Option<Self>, Problem> {
        let condition = "place = (SELECT place FROM tasks INDEXED BY tasks_by_creator WHERE creator = ? AND status IN ('queued', 'running') LIMIT 1 OFFSET ?)";
        Ok(rows(db, condition, params![creator, limit - 1])?.pop())
    }

    pub(crate) fn with_log_before(
        db: &Connection,
        time: u64,
        most: u32,
    ) -> Result<Vec<Self>, Problem> {
        rows(db, "log_since < ? LIMIT ?", params![time.cast_signed(), most])
    }

    pub(crate) fn request(&self, db: &Connection) -> Result<NewTask, Problem> {
        let request: String = db
            .prepare_cached("SELECT request FROM requests WHERE task = ?")?
            .query_row([self.place], |row| row.get(0))?;
        Ok(serde_json::from_str(&request)?)
    }

    /// With its whole prompt.
    pub(crate) fn whole(self, db: &Connection) -> Result<Task, Problem> {
        Ok(Task { prompt: self.request(db)?.prompt, ..self.task })
    }

    pub(crate) fn save(&self, db: &Connection) -> Result<(), Problem> {
        let log_since =
            self.task.finished_at.filter(|_| !self.task.log_expired).map(u64::cast_signed);
        db.prepare_cached("UPDATE tasks SET status = ?, log_since = ?, state = ? WHERE place = ?")?
            .execute(params![
                self.task.status.as_str(),
                log_since,
                serde_json::to_string(self)?,
                self.place
            ])?;
        Ok(())
    }

    pub(crate) fn delete(&self, db: &Connection) -> Result<(), Problem> {
        Ok(db.execute("DELETE FROM tasks WHERE place = ?", [self.place]).map(drop)?)
    }

    /// The row is still to be saved.
    pub(crate) fn add_event(&mut self, db: &Connection, event: &TaskEvent) -> Result<(), Problem> {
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
    pub(crate) fn fail(&mut self, db: &Connection, failure: Failure) -> Result<(), Problem> {
        let kind = TaskEventKind::JobFinished(Box::new(TaskOutcome::failed(failure)));
        self.add_event(db, &TaskEvent::of_job(&self.task.id, kind))
    }

    pub(crate) fn requeue(&mut self) {
        self.task.requeue();
        (self.reported, self.spent_before) = (0, self.task.usage);
    }

    /// An attempt that nobody asked for gets only what those before it left of `budget`.
    pub(crate) fn deduct_from(&self, budget: &mut BudgetSettings) {
        let (now, then) = (self.spent_before, self.spent_at_retry);
        let tokens = now.total_tokens().saturating_sub(then.total_tokens());
        let usd = now.cost_usd.unwrap_or(0.0) - then.cost_usd.unwrap_or(0.0);
        budget.tokens = budget.tokens.map(|limit| limit.saturating_sub(tokens).max(1));
        budget.usd = budget.usd.map(|limit| (limit - usd.max(0.0)).max(0.0));
    }

    pub(crate) fn remove_events(&self, db: &Connection) -> Result<(), Problem> {
        Ok(db.execute("DELETE FROM events WHERE task = ?", [self.place]).map(drop)?)
    }

    /// The next few, each as its id and its JSON.
    pub(crate) fn events_after(
        &self,
        db: &Connection,
        id: i64,
    ) -> Result<Vec<(i64, String)>, Problem> {
        let mut query = db.prepare_cached(
            "SELECT id, event FROM events WHERE task = ? AND id > ? ORDER BY id LIMIT ?",
        )?;
        let events = query.query_map(params![self.place, id, EVENTS_AT_ONCE], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?;
        Ok(events.collect::<Result<_, _>>()?)
    }
}

pub(crate) fn page(
    db: &Connection,
    project: &str,
    filter: &Filter,
    before: i64,
    limit: u32,
) -> Result<TaskPage, Problem> {
    let (status, one_more) = (filter.status.map(TaskStatus::as_str), limit + 1);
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
    let next_cursor = found.last().filter(|_| has_more).map(|row| row.place.to_string());
    Ok(TaskPage { tasks: found.into_iter().map(|row| row.task).collect(), next_cursor })
}

pub(crate) fn queue_has(db: &Connection, project: &str, count: u32) -> Result<bool, Problem> {
    let mut query = db.prepare_cached(
        "SELECT 1 FROM tasks WHERE project = ? AND status = 'queued' LIMIT 1 OFFSET ?",
    )?;
    Ok(query.query_row(params![project, count - 1], |_| Ok(())).optional()?.is_some())
}

pub(crate) fn counts_by_status(db: &Connection) -> Result<Vec<(String, i64)>, Problem> {
    let mut query = db.prepare_cached("SELECT status, count(*) FROM tasks GROUP BY status")?;
    Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
}

pub(crate) fn projects(db: &Connection) -> Result<Vec<String>, Problem> {
    let mut query = db.prepare_cached("SELECT DISTINCT project FROM tasks LIMIT 1000")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
