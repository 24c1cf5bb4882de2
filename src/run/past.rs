//! Runs that have ended: what they changed, and which can be removed.

use std::io;
use std::time::Duration;

use super::{StartError, StartErrorKind, checked_folder};
use crate::environment::Environment;
use crate::journal::{Journal, RunFolder, Standing, Store};
use crate::workspace::Changes;

/// A run's changes. The run cannot be resumed while this lives.
pub(crate) struct PastChanges {
    pub(crate) changes: Changes,
    _lock: Journal,
}

impl PastChanges {
    pub(crate) async fn open(run: &RunFolder, env: &Environment) -> Result<Self, StartError> {
        let lock = Journal::lock(run)?;
        let header = run.header()?;
        if let Some(owner) = &header.options.part_of
            && !header.workspace.exists()
        {
            return Err(StartError::usage(format!(
                "this run was part of {owner}, whose checkout is gone; the work is on its branch, \
                 or in its patch"
            )));
        }
        checked_folder(&header.workspace)?;
        let mut changes = Changes::load(run, &header.workspace, env).map_err(snapshot_error)?;
        changes.settle().await.map_err(snapshot_error)?;
        if changes.is_unknown() {
            return Err(StartError::usage(format!(
                "run {} has no snapshot; one is taken only in a git repository, with git installed",
                run.id
            )));
        }
        Ok(Self { changes, _lock: lock })
    }
}

pub(crate) fn snapshot_error(error: io::Error) -> StartError {
    StartError::new(StartErrorKind::Journal, format!("cannot use the run's snapshot: {error}"))
}

/// The runs that are not going. With a `min_age`, only those not written to for that long.
pub(crate) fn idle_runs(store: &Store, min_age: Option<Duration>) -> Vec<RunFolder> {
    let mut runs = store.all();
    if let Some(min_age) = min_age {
        runs.retain(|run| run.last_written().elapsed().is_ok_and(|age| age >= min_age));
    }
    runs.retain(|run| !matches!(run.standing(), Standing::Running));
    runs
}
