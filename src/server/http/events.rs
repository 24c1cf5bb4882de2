//! A task's events as server-sent events, read from the database and so the same for everyone.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, broadcast};
use tokio::time::{Instant, timeout_at};

use super::access::Member;
use crate::server::Shared;
use crate::server::problem::{Problem, ProblemKind};
use crate::server::store::tasks::Row;

pub(crate) const MAX_STREAMS: usize = 1000;
/// So often a quiet stream shows that it lives, and any stream checks its token.
const PULSE: Duration = Duration::from_secs(5);

#[derive(serde::Deserialize)]
pub(crate) struct StreamOptions {
    /// False for only the events so far.
    follow: Option<bool>,
}

struct Reader {
    server: Shared,
    member: Member,
    last_id: i64,
    follow: bool,
    changes: broadcast::Receiver<Arc<str>>,
    next_pulse: Instant,
    _place: OwnedSemaphorePermit,
}

pub(crate) async fn events(
    State(server): State<Shared>,
    member: Member,
    headers: HeaderMap,
    options: Result<Query<StreamOptions>, QueryRejection>,
) -> Result<impl IntoResponse, Problem> {
    let Query(StreamOptions { follow }) =
        options.map_err(|error| ProblemKind::Invalid.because(error.body_text()))?;
    let last_id = headers
        .get("last-event-id")
        .filter(|id| !id.is_empty())
        .map_or(Some(0), |id| id.to_str().ok()?.trim().parse().ok());
    let last_id = last_id
        .ok_or_else(|| ProblemKind::Invalid.because("Last-Event-ID must be the id of an event"))?;
    let _place = Arc::clone(&server.streams).try_acquire_owned().map_err(|_| {
        ProblemKind::TooMany.because(format!("{MAX_STREAMS} streams are open, which is the limit"))
    })?;
    let reader = Reader {
        changes: server.changes.subscribe(),
        server,
        member,
        last_id,
        follow: follow.unwrap_or(true),
        next_pulse: Instant::now(),
        _place,
    };
    reader.look().await?;
    let batches =
        futures::stream::unfold(reader, async |mut reader| Some((reader.next().await?, reader)));
    // The header keeps nginx from holding events back.
    Ok((
        [("x-accel-buffering", "no")],
        Sse::new(batches.flat_map(futures::stream::iter).map(Ok::<_, Infallible>)),
    ))
}

impl Reader {
    /// The next events, and whether more can come after the stored ones.
    async fn look(&self) -> Result<(Vec<(i64, String)>, bool), Problem> {
        let (project, id, after) =
            (self.member.project.clone(), self.member.task_id.clone(), self.last_id);
        let look = self.server.database.read(move |db| {
            let row = Row::find(db, &project, &id)?;
            Ok((row.events_after(db, after)?, row.task.status.is_active()))
        });
        look.await
    }

    async fn next(&mut self) -> Option<Vec<Event>> {
        loop {
            if Instant::now() >= self.next_pulse {
                self.server.database.holder_of(&self.member.caller.token).await.ok()??;
                self.next_pulse = Instant::now() + PULSE;
                return Some(vec![Event::default().comment("")]);
            }
            let (events, is_active) = self.look().await.ok()?;
            if let Some((id, _)) = events.last() {
                self.last_id = *id;
                return Some(
                    events
                        .into_iter()
                        .map(|(id, json)| Event::default().id(id.to_string()).data(json))
                        .collect(),
                );
            }
            if !is_active || !self.follow {
                return None;
            }
            // After a lag, anything may have changed.
            let changed = async {
                while self.changes.recv().await.is_ok_and(|id| *id != self.member.task_id) {}
            };
            let _ = self
                .server
                .closing
                .run_until_cancelled(timeout_at(self.next_pulse, changed))
                .await?;
        }
    }
}
