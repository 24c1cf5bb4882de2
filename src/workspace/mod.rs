//! The files that a run works on: snapshots, what changed, undo, and the guards.
//! Knows no agent and no tool.

pub(crate) mod changes;
pub(crate) mod file_backup;
pub(crate) mod git_guard;
pub(crate) mod protect;
pub(crate) mod restorer;
mod reuse_index;
mod snapshot;
mod undo;
pub(crate) mod unlocked;

pub(crate) use changes::Changes;
pub(crate) use undo::undo;
