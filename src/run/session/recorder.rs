//! The one way out of a run: each record is masked, journalled, counted and then told.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc::{self, Receiver, Sender};

use super::ledger::Ledger;
use crate::environment::Secrets;
use crate::event::{Event, EventKind, Failure, FailureKind, Outcome, now_ms};
use crate::journal::{Journal, Record};

/// The run pauses between steps while more events than this are unread.
const BACKLOG: usize = 256;
/// Fragments of text are dropped past this. The whole text follows them in any case.
const DELTA_BACKLOG: usize = 50_000;
/// A server's progress and stderr are dropped past this.
const SERVER_BACKLOG: usize = 2000;
const QUEUE: usize = 1_000_000;

pub(crate) struct Recorder {
    run_id: String,
    secrets: Secrets,
    events: Sender<Event>,
    books: Mutex<Books>,
}

struct Books {
    /// Given up before the last event, so that whoever hears it can resume at once.
    journal: Option<Journal>,
    ledger: Ledger,
}

impl Recorder {
    pub(crate) fn new(
        run_id: &str,
        journal: Journal,
        ledger: Ledger,
        secrets: &Secrets,
    ) -> (Self, Receiver<Event>) {
        let (events, receiver) = mpsc::channel(QUEUE);
        let books = Mutex::new(Books { journal: Some(journal), ledger });
        (Self { run_id: run_id.to_owned(), secrets: secrets.clone(), events, books }, receiver)
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn with_ledger<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.books().ledger)
    }

    /// Returns the record masked, unless it is a reply: the provider signed that as it stands, and
    /// has nothing to learn from it.
    pub(crate) fn record(&self, record: Record) -> Result<Record, Failure> {
        let original = matches!(record, Record::Reply { .. }).then(|| record.clone());
        let mut record = self.secrets.mask_all(record);
        if let (
            Record::Reply { reply, masked, .. },
            Some(Record::Reply { reply: as_written, .. }),
        ) = (&mut record, &original)
        {
            *masked = reply != as_written;
        }
        let mut books = self.books();
        // What was spent was spent, even if it cannot be written down.
        books.ledger.apply(&record);
        books.append(&record)?;
        record.events(books.ledger.iterations).into_iter().for_each(|event| self.send(event));
        Ok(original.unwrap_or(record))
    }

    /// A warning is told even if the journal cannot take it.
    pub(crate) fn warn(&self, message: String) {
        if self.record(Record::Warning { message: message.clone() }).is_err() {
            self.show(EventKind::Warning { message });
        }
    }

    pub(crate) fn show(&self, event: EventKind) {
        match event {
            // These come masked.
            EventKind::TextDelta { .. } if QUEUE - self.events.capacity() > DELTA_BACKLOG => {}
            EventKind::TextDelta { .. } => self.send(event),
            event => self.send(self.secrets.mask_all(event)),
        }
    }

    /// An event from an MCP server, which may talk faster than anyone reads.
    pub(crate) fn hear(&self, event: EventKind) {
        match event {
            EventKind::Warning { message } => self.warn(message),
            _ if QUEUE - self.events.capacity() > SERVER_BACKLOG => {}
            event => self.show(event),
        }
    }

    pub(crate) async fn wait_for_reader(&self) {
        let _ = self.events.reserve_many(QUEUE - BACKLOG).await;
    }

    /// The last word, which is told whatever the journal says.
    pub(crate) async fn finish(&self, outcome: Outcome) {
        let outcome = self.secrets.mask_all(outcome);
        let written = {
            let mut books = self.books();
            let written = books.append(&Record::Finished(outcome.clone()));
            books.journal = None;
            written
        };
        if let Err(failure) = written
            && outcome.error.as_ref() != Some(&failure)
        {
            self.show(EventKind::Warning {
                message: format!("the outcome is not in the journal: {failure}"),
            });
        }
        let _ = self.events.send(self.stamp(EventKind::RunFinished(outcome))).await;
    }

    fn stamp(&self, kind: EventKind) -> Event {
        Event { kind, run_id: self.run_id.clone(), ts: now_ms() }
    }

    fn send(&self, kind: EventKind) {
        // Fails only if nobody listens any more.
        let _ = self.events.try_send(self.stamp(kind));
    }
}

impl Books {
    fn append(&mut self, record: &Record) -> Result<(), Failure> {
        let appended = self.journal.as_mut().map_or(Ok(()), |journal| journal.append(record));
        appended.map_err(|error| Failure::new(FailureKind::Io, error.to_string()))
    }
}
