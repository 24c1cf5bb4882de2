//! Keeps the log and the patches of an attempt that another follows.

use async_trait::async_trait;
use rusqlite::Connection;

use super::kept_work::{EarlierAttempt, UNHEARD};
use super::problem::{Problem, ProblemKind};
use super::store::database::{Database, Durability};
use super::store::error::StoreError;
use super::store::patches::Patches;
use super::store::tasks::Row;
use crate::jobs::{Archive, PatchPiece};
use crate::text;

const MAX_EARLIER_ATTEMPTS: usize = 10;

impl Row {
    /// Adds the attempt that has just ended to the earlier ones. Call it before the task is queued
    /// again. `message` says how it ended.
    pub(super) fn archive_attempt(
        &mut self,
        db: &Connection,
        database: &Database,
        message: &str,
    ) -> Result<(), StoreError> {
        let mut ended = self.current_attempt();
        ended.message = text::abridge(message, 300).into_owned();
        if !ended.has_patch {
            ended.other_work.why_no_patch.get_or_insert_with(|| UNHEARD.to_owned());
        }
        self.attempt_after_event = self.last_event;
        if !self.task.log_expired {
            self.task.earlier_attempts.push(ended);
        }
        if self.task.earlier_attempts.len() > MAX_EARLIER_ATTEMPTS {
            let oldest = self.task.earlier_attempts.remove(0);
            self.remove_events_up_to(db, oldest.last_event)?;
            Patches::of(database, &self.task.id).remove_oldest(oldest.attempt);
        }
        Ok(())
    }

    /// In the form that it will have once another follows it.
    fn current_attempt(&self) -> EarlierAttempt {
        EarlierAttempt {
            attempt: self.task.attempt,
            message: self.task.message.clone(),
            worker: self.task.worker.clone(),
            has_patch: self.task.has_patch,
            other_work: self.task.other_work.clone(),
            after_event: self.attempt_after_event,
            last_event: self.last_event,
        }
    }

    /// The current attempt, or an earlier one.
    pub(super) fn attempt(&self, number: u32) -> Result<EarlierAttempt, Problem> {
        if number == self.task.attempt {
            return Ok(self.current_attempt());
        }
        let earlier = self.task.earlier_attempts.iter().find(|earlier| earlier.attempt == number);
        earlier.cloned().ok_or_else(|| {
            ProblemKind::NotFound.because(format!(
                "nothing is kept of an attempt {number}; \
                 the task's `earlier_attempts` lists those that are"
            ))
        })
    }
}

#[async_trait]
impl Archive for Database {
    async fn keep_late_patch(
        &self,
        id: &str,
        attempt: u32,
        patch: Vec<u8>,
    ) -> Result<bool, String> {
        let database = self.clone();
        let id = id.to_owned();
        let keep = self.write(Durability::Synced, move |db| -> Result<bool, StoreError> {
            let Some(mut row) = Row::of_any_project(db, &id)? else { return Ok(false) };
            let task = &mut row.task;
            let earlier = task.earlier_attempts.iter_mut().find(|one| one.attempt == attempt);
            let (has_patch, other_work) = match earlier {
                Some(earlier) => (&mut earlier.has_patch, &mut earlier.other_work),
                None if attempt == task.attempt && !task.log_expired => {
                    (&mut task.has_patch, &mut task.other_work)
                }
                // It would have been removed by now.
                None => return Ok(attempt <= task.attempt),
            };
            if !*has_patch {
                *has_patch =
                    Patches::of(&database, &id).store(attempt, &PatchPiece::whole(patch))?;
                other_work.why_no_patch = None;
                row.save(db)?;
            }
            Ok(true)
        });
        keep.await.map_err(|error| error.to_string())
    }
}
