//! The files that a run works on: snapshots, what changed, undo, and the guards.
//! Knows no agent and no tool.

mod changes;
mod copies;
pub(crate) mod file_backup;
pub(crate) mod git_guard;
pub(crate) mod listings;
mod off_thread;
mod patch;
pub(crate) mod private_copy;
pub(crate) mod protect;
pub(crate) mod restorer;
mod scan;
pub(crate) mod set_aside;
mod snapshot;
pub(crate) mod sources;
mod storage;
mod undo;
pub(crate) mod unlocked;
mod version;

pub(crate) use changes::{ChangedFile, Changes, FileVersion, Fingerprint};
pub(crate) use copies::remove_unneeded_copies;
pub(crate) use off_thread::off_thread;
pub(crate) use patch::{Patch, own_patch, patch};
pub(crate) use undo::{Applied, EDITED, Undone, apply, undo, undo_turn};
