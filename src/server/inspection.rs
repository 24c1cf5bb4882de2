//! Looks for damaged rows, and acts on those that any query has met.

use std::time::Duration;

use rusqlite::Connection;
use tokio::time::sleep;

use super::state::Shared;
use super::store::error::StoreError;
use super::store::{damage, tasks};

const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);

/// Reads every token and every task's own row: now, and then every hour. Requests and events are
/// too large for that, so damage to them is found when they are used.
pub(super) async fn inspect_rows(server: Shared) {
    loop {
        let _ = server.database.tokens().await;
        let mut next = Some(i64::MIN);
        while let Some(place) = next {
            let checked = server.database.read(move |db| tasks::check_after(db, place)).await;
            next = checked.unwrap_or(None);
        }
        sleep(Duration::from_hours(1)).await;
    }
}

pub(super) async fn announce_damage(server: Shared) {
    loop {
        let shared = server.clone();
        let _ = server.database.read(move |db| announce_new(db, &shared)).await;
        sleep(ANNOUNCE_EVERY).await;
    }
}

/// Puts new damage into the server's log, and stops the job of each task that it has ended.
fn announce_new(db: &Connection, server: &Shared) -> Result<(), StoreError> {
    for damage in damage::take_new(db)? {
        (server.tell)(&damage.message);
        if damage.ended_task {
            server.running.cancel(&damage.id);
            server.queue_changed.notify_one();
            let _ = server.changes.send(damage.id.into());
        }
    }
    Ok(())
}

/// For a task that is deleted or retried: its damage no longer counts against the server's health.
pub(super) fn dismiss(db: &Connection, server: &Shared, task_id: &str) -> Result<(), StoreError> {
    announce_new(db, server)?;
    damage::forget_task(db, task_id)
}
