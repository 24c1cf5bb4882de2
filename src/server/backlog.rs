//! What a job has reported while the server's disk was full.
//!
//! A job in the server's own process cannot be made to wait for room: it may be the one that
//! filled the disk, and it frees that space only when it ends.

use rusqlite::Connection;

use super::store::error::StoreError;
use super::store::tasks::Row;
use crate::text::counted;
use crate::workflow::TaskEvent;

const MAX_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub(super) struct Backlog {
    events: Vec<TaskEvent>,
    bytes: usize,
    /// How many came after the backlog was full.
    dropped: usize,
}

impl Backlog {
    pub(super) fn hold(&mut self, event: &TaskEvent) {
        let size = serde_json::to_vec(event).map_or(0, |json| json.len());
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes <= MAX_BYTES {
            self.events.push(event.clone());
        } else {
            self.dropped += 1;
        }
    }

    /// The caller empties the backlog once this is committed.
    pub(super) fn store(&self, db: &Connection, row: &mut Row) -> Result<(), StoreError> {
        for event in &self.events {
            row.add_event(db, event)?;
        }
        if self.dropped > 0 {
            let lost = counted(self.dropped, "event");
            row.warn(db, format!("the log lacks {lost} here, as the server's disk was full"))?;
        }
        Ok(())
    }
}
