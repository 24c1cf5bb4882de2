//! What the server keeps in SQLite: tasks, their events, and tokens.

pub(super) mod database;
pub(super) mod error;
pub(super) mod patches;
pub(super) mod tasks;
pub(super) mod tokens;
