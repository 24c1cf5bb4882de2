//! The route to the patches of a task's attempts.

use std::fs::File;
use std::io::{self, Read};

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::IntoResponse;

use super::access::Member;
use super::transit::open_stream;
use crate::server::problem::{Problem, ProblemKind};
use crate::server::shares::Share;
use crate::server::state::Shared;
use crate::server::store::error::StoreError;
use crate::server::store::patches::Patches;
use crate::server::store::tasks::Row;

const PIECE: u64 = 64 * 1024;

#[derive(serde::Deserialize)]
pub(crate) struct WhichPatch {
    /// The current one by default.
    attempt: Option<u32>,
    /// The name of a side patch, in place of the attempt's own.
    side: Option<String>,
}

pub(crate) async fn patch(
    State(server): State<Shared>,
    member: Member,
    which: Result<Query<WhichPatch>, QueryRejection>,
) -> Result<impl IntoResponse, Problem> {
    let Query(WhichPatch { attempt, side }) =
        which.map_err(|error| ProblemKind::Invalid.because(error.body_text()))?;
    let share = open_stream(&server, &member.caller.user)?;
    let row = server.database.read(move |db| member.task(db)).await?;
    let number = attempt.unwrap_or(row.task.attempt);
    ensure_is_kept(&row, number, side.as_deref())?;
    let path = Patches::of(&server.database, &row.task.id).find(number, side.as_deref());
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(ProblemKind::NotFound.because("the task has no patch: its file is gone"));
        }
        file => file.map_err(StoreError::File)?,
    };
    Ok(([(header::CONTENT_TYPE, "text/x-diff")], file_body(file, share)))
}

/// Reads in place, a small piece at a time. `tokio::fs` would start a thread, and panic without one.
fn file_body(file: File, share: Share) -> Body {
    let pieces = std::iter::from_fn(move || {
        let _held_until_the_end = &share;
        let mut piece = Vec::new();
        match (&file).take(PIECE).read_to_end(&mut piece) {
            Ok(0) => None,
            read => Some(read.map(|_| piece)),
        }
    });
    Body::from_stream(futures::stream::iter(pieces))
}

fn ensure_is_kept(row: &Row, number: u32, side: Option<&str>) -> Result<(), Problem> {
    let task = &row.task;
    let none = |why: &str| ProblemKind::NotFound.because(format!("the task has no patch: {why}"));
    if task.log_expired {
        return Err(none("it has expired"));
    }
    if number == task.attempt && task.status.is_active() {
        return Err(none("it has not ended"));
    }
    let attempt = row.attempt(number)?;
    let work = attempt.other_work;
    match (side, work.why_no_patch) {
        (Some(name), _) if work.side_patches.iter().any(|side| side.name == name) => Ok(()),
        (Some(_), _) => Err(none("none of its `side_patches` has that name")),
        (None, _) if attempt.has_patch => Ok(()),
        (None, Some(why)) => Err(none(&why)),
        // An earlier release stored no reason.
        (None, None) if task.files_changed.is_empty() => Err(none("it reported no change")),
        (None, None) => Err(none("it was too large to keep, or was lost")),
    }
}
