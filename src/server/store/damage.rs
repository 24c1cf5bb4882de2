//! The damaged rows that have been met since the database was opened.
//!
//! They are noted in a table in memory, so that a note needs no room on the disk, and is rolled
//! back with the repair that it tells of.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, params};

use super::error::StoreError;
use crate::config::keywords;

pub(super) const CREATE_TABLE: &str = "
    PRAGMA temp_store = MEMORY;
    CREATE TEMP TABLE damage (
        subject TEXT NOT NULL,
        id TEXT NOT NULL,
        message TEXT NOT NULL,
        ended_task INTEGER NOT NULL,
        is_new INTEGER NOT NULL DEFAULT 1,
        UNIQUE (subject, id, ended_task)
    )";

keywords! {
    /// Whose row it is.
    pub(crate) enum Subject {
        Task = "task",
        Token = "token",
    }
}

pub(crate) struct Damage {
    /// Of the task or the token.
    pub(crate) id: String,
    pub(crate) message: String,
    /// The task was ended for it, so no job should still work on it.
    pub(crate) ended_task: bool,
}

impl Damage {
    pub(super) fn note(&self, db: &Connection, subject: Subject) -> Result<(), StoreError> {
        let mut insert = db.prepare_cached(
            "INSERT OR IGNORE INTO damage (subject, id, message, ended_task) VALUES (?, ?, ?, ?)",
        )?;
        insert.execute(params![subject.as_str(), self.id, self.message, self.ended_task])?;
        Ok(())
    }
}

/// What has been noted since the last call.
pub(crate) fn take_new(db: &Connection) -> Result<Vec<Damage>, StoreError> {
    let mut query = db.prepare_cached(
        "UPDATE damage SET is_new = 0 WHERE is_new RETURNING id, message, ended_task",
    )?;
    let new = query.query_map([], |row| {
        Ok(Damage { id: row.get(0)?, message: row.get(1)?, ended_task: row.get(2)? })
    })?;
    Ok(new.collect::<Result<_, _>>()?)
}

pub(crate) fn forget_task(db: &Connection, id: &str) -> Result<(), StoreError> {
    db.execute("DELETE FROM damage WHERE subject = ? AND id = ?", [Subject::Task.as_str(), id])?;
    Ok(())
}

/// The first hundred of a subject. Another process may have revoked a token since its note.
pub(crate) fn ids(db: &Connection, subject: Subject) -> Result<Vec<String>, StoreError> {
    let mut query = db.prepare_cached(
        "SELECT DISTINCT id FROM damage WHERE subject = ?
         AND NOT (subject = ? AND id IN (SELECT id FROM tokens WHERE revoked))
         ORDER BY id LIMIT 100",
    )?;
    let ids = query.query_map([subject.as_str(), Subject::Token.as_str()], |row| row.get(0))?;
    Ok(ids.collect::<Result<_, _>>()?)
}

/// The text of a column. It is empty if the column holds anything but UTF-8.
pub(super) fn text_or_empty<'a>(row: &'a rusqlite::Row, column: usize) -> &'a str {
    match row.get_ref(column) {
        Ok(ValueRef::Text(bytes)) => str::from_utf8(bytes).unwrap_or_default(),
        _ => "",
    }
}
