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
use tokio::sync::broadcast;
use tokio::time::{Instant, timeout_at};

use super::access::Member;
use super::transit::open_stream;
use crate::server::problem::{Problem, ProblemKind};
use crate::server::shares::Share;
use crate::server::state::Shared;
use crate::server::store::tasks::StoredEvent;

/// How often a stream sends a comment, to show that it lives, and checks its token again.
const PULSE: Duration = Duration::from_secs(5);

#[derive(serde::Deserialize)]
pub(crate) struct StreamOptions {
    /// False for only the events so far.
    follow: Option<bool>,
    /// For only the events of this attempt. By default, all since the last retry.
    attempt: Option<u32>,
}

struct Reader {
    server: Shared,
    member: Arc<Member>,
    last_id: i64,
    follow: bool,
    attempt: Option<u32>,
    changes: broadcast::Receiver<Arc<str>>,
    next_pulse: Instant,
    _share: Share,
}

/// The next few stored events.
struct Batch {
    events: Vec<StoredEvent>,
    /// The task has not ended, so more can come after the stored ones.
    is_active: bool,
}

pub(crate) async fn events(
    State(server): State<Shared>,
    member: Member,
    headers: HeaderMap,
    options: Result<Query<StreamOptions>, QueryRejection>,
) -> Result<impl IntoResponse, Problem> {
    let Query(StreamOptions { follow, attempt }) =
        options.map_err(|error| ProblemKind::Invalid.because(error.body_text()))?;
    let last_id = last_event_id(&headers)?;
    let _share = open_stream(&server, &member.caller.user)?;
    let reader = Reader {
        changes: server.changes.subscribe(),
        server,
        member: Arc::new(member),
        last_id,
        follow: follow.unwrap_or(true),
        attempt,
        next_pulse: Instant::now(),
        _share,
    };
    // A task that does not exist is refused now, while a status can still be sent.
    reader.read_batch().await?;
    let batches =
        futures::stream::unfold(reader, async |mut reader| Some((reader.next().await?, reader)));
    // The header keeps nginx from holding events back.
    Ok((
        [("x-accel-buffering", "no")],
        Sse::new(batches.flat_map(futures::stream::iter).map(Ok::<_, Infallible>)),
    ))
}

/// The id of the last event that the client has, or 0 if it has none.
fn last_event_id(headers: &HeaderMap) -> Result<i64, Problem> {
    let Some(header) = headers.get("last-event-id").filter(|id| !id.is_empty()) else {
        return Ok(0);
    };
    let id = header.to_str().ok().and_then(|id| id.trim().parse().ok());
    id.ok_or_else(|| ProblemKind::Invalid.because("Last-Event-ID must be the id of an event"))
}

impl Reader {
    async fn read_batch(&self) -> Result<Batch, Problem> {
        let member = Arc::clone(&self.member);
        let after = self.last_id;
        let attempt = self.attempt;
        let batch = self.server.database.read(move |db| {
            let row = member.task(db)?;
            let is_active = row.task.status.is_active();
            let Some(number) = attempt else {
                let events = row.events_after(db, after.max(row.log_after_event))?;
                return Ok(Batch { events, is_active });
            };
            let attempt = row.attempt(number)?;
            let mut events = row.events_after(db, after.max(attempt.after_event))?;
            events.retain(|event| event.id <= attempt.last_event);
            Ok(Batch { events, is_active: is_active && number == row.task.attempt })
        });
        batch.await
    }

    /// Waits for something to send. `None` ends the stream.
    async fn next(&mut self) -> Option<Vec<Event>> {
        loop {
            if Instant::now() >= self.next_pulse {
                let holder = self.server.database.holder_of(&self.member.caller.token).await;
                let Ok(Some(_)) = holder else { return None };
                self.next_pulse = Instant::now() + PULSE;
                return Some(vec![Event::default().comment("")]);
            }
            let Batch { events, is_active } = self.read_batch().await.ok()?;
            if let Some(last) = events.last() {
                self.last_id = last.id;
                let as_sse =
                    |StoredEvent { id, json }| Event::default().id(id.to_string()).data(json);
                return Some(events.into_iter().map(as_sse).collect());
            }
            if !is_active || !self.follow {
                return None;
            }
            // An error means that some changes were missed, and this task's may be among them.
            let changed = async {
                while self.changes.recv().await.is_ok_and(|id| *id != self.member.task_id) {}
            };
            let changed_or_pulse = timeout_at(self.next_pulse, changed);
            let _ = self.server.closing.run_until_cancelled(changed_or_pulse).await?;
        }
    }
}
