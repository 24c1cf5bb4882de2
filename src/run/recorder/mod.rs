//! The one way out of a run: each record is masked, counted, journalled and then shown.
//! Any number of tasks may record at once.

mod ledger;
mod queue;

use parking_lot::Mutex;

pub(super) use ledger::{Ledger, outdate};
pub(super) use queue::EventReceiver;

use self::queue::EventSender;
use super::Budget;
use crate::environment::Secrets;
use crate::event::{Event, EventKind, Failure, FailureKind, Outcome, Place, now_ms};
use crate::journal::{Journal, Record};

/// The run pauses between steps while more events than this are unread.
const PAUSE_BACKLOG: usize = 256;
/// A server's progress and stderr are dropped past this.
const SERVER_BACKLOG: usize = 2000;
/// Fragments of text are dropped past this. The whole text follows them in any case.
const DELTA_BACKLOG: usize = 50_000;
/// Past this, only the outcome is still queued. The journal has the rest.
const MAX_BACKLOG: usize = 1_000_000;
/// At least so many bytes are kept of a reply that is stopped.
const UNFINISHED_TEXT: usize = 8000;

pub(crate) struct Recorder {
    run_id: String,
    secrets: Secrets,
    budget: Budget,
    events: EventSender,
    /// One lock for both, so that events come in the journal's order.
    log: Mutex<Log>,
    /// The end of what the main agent has streamed of a reply that is not whole yet.
    unfinished_text: Mutex<String>,
}

struct Log {
    /// Given up before the last event, so that whoever hears it can resume at once.
    journal: Option<Journal>,
    ledger: Ledger,
}

impl Recorder {
    pub(super) fn new(
        run_id: &str,
        journal: Journal,
        ledger: Ledger,
        budget: Budget,
        secrets: Secrets,
    ) -> (Self, EventReceiver) {
        budget.report(run_id, ledger.spent());
        let (events, receiver) = queue::channel();
        let log = Mutex::new(Log { journal: Some(journal), ledger });
        let unfinished_text = Mutex::default();
        (
            Self { run_id: run_id.to_owned(), secrets, budget, events, log, unfinished_text },
            receiver,
        )
    }

    pub(super) fn with_ledger<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.log.lock().ledger)
    }

    /// Returns the record masked, unless it is a reply: the provider signed that as it stands, and
    /// has nothing to learn from it.
    pub(super) fn record(&self, record: Record) -> Result<Record, Failure> {
        if !matches!(record.inner(), Record::Reply { .. }) {
            let masked = self.secrets.mask_all(record);
            self.write(&masked)?;
            return Ok(masked);
        }
        let mut stored = self.secrets.mask_all(record.clone());
        if let Record::Reply { reply, masked, .. } = stored.inner_mut()
            && let Record::Reply { reply: original, .. } = record.inner()
        {
            *masked = reply != original;
        }
        self.write(&stored)?;
        Ok(record)
    }

    fn write(&self, record: &Record) -> Result<(), Failure> {
        let mut log = self.log.lock();
        // What was spent was spent, even if it cannot be written down.
        log.ledger.apply(record);
        let spent = log.ledger.spent();
        self.budget.report(&self.run_id, spent);
        log.append(record)?;
        let place = record.place();
        for event in record.events(spent.iterations) {
            self.send(&place, event, MAX_BACKLOG);
        }
        Ok(())
    }

    /// A warning is shown even if the journal cannot take it.
    pub(super) fn warn(&self, message: String) {
        if self.record(Record::Warning { message: message.clone() }).is_err() {
            self.show(EventKind::Warning { message });
        }
    }

    /// Shows an event that the journal does not keep.
    pub(super) fn show(&self, event: EventKind) {
        self.show_at(&Place::default(), event);
    }

    pub(super) fn show_at(&self, place: &Place, event: EventKind) {
        match event {
            // These come masked.
            EventKind::TextDelta { .. } => self.send(place, event, DELTA_BACKLOG),
            event => self.send(place, self.secrets.mask_all(event), MAX_BACKLOG),
        }
    }

    /// Shows an event from an MCP server, which may talk faster than anyone reads.
    pub(super) fn show_from_server(&self, event: EventKind) {
        match event {
            EventKind::Warning { message } => self.warn(message),
            event => self.send(&Place::default(), self.secrets.mask_all(event), SERVER_BACKLOG),
        }
    }

    pub(super) async fn wait_for_reader(&self) {
        self.events.wait_until_at_most(PAUSE_BACKLOG).await;
    }

    /// Closes the journal and sends `run_finished`, whether or not the journal took it.
    pub(super) fn finish(&self, outcome: Outcome) {
        let outcome = self.secrets.mask_all(outcome);
        let written = {
            let mut log = self.log.lock();
            let written = log.append(&Record::Finished(outcome.clone()));
            log.journal = None;
            written
        };
        if let Err(failure) = written
            && outcome.error.as_ref() != Some(&failure)
        {
            let message = format!("the outcome is not in the journal: {failure}");
            self.show(EventKind::Warning { message });
        }
        self.send(&Place::default(), EventKind::RunFinished(outcome), usize::MAX);
    }

    pub(super) fn take_unfinished_text(&self) -> Option<String> {
        Some(std::mem::take(&mut *self.unfinished_text.lock())).filter(|it| !it.trim().is_empty())
    }

    fn follow_stream(&self, kind: &EventKind) {
        let mut unfinished = self.unfinished_text.lock();
        match kind {
            EventKind::TextDelta { text } => {
                *unfinished += text;
                if unfinished.len() > 2 * UNFINISHED_TEXT {
                    *unfinished = crate::text::tail(&unfinished, UNFINISHED_TEXT).to_owned();
                }
            }
            EventKind::Text { .. } | EventKind::Retry { .. } | EventKind::ModelSwitched(_) => {
                unfinished.clear()
            }
            _ => {}
        }
    }

    fn send(&self, place: &Place, kind: EventKind, max_backlog: usize) {
        if place.agent_id.is_none() {
            self.follow_stream(&kind);
        }
        if self.events.unread() <= max_backlog {
            let Place { agent_id, parent_call_id } = place.clone();
            let run_id = self.run_id.clone();
            self.events.send(Event { kind, run_id, ts: now_ms(), agent_id, parent_call_id });
        }
    }
}

impl Log {
    fn append(&mut self, record: &Record) -> Result<(), Failure> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        journal.append(record).map_err(|error| Failure::new(FailureKind::Io, error.to_string()))
    }
}
