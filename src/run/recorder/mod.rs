//! The one way out of a run: each record is masked, counted, journalled and then shown.
//! Any number of tasks may record at once.

mod ledger;
mod queue;

use parking_lot::Mutex;

pub(super) use ledger::Ledger;
pub(super) use queue::EventReceiver;

use self::queue::EventSender;
use super::Budget;
use crate::environment::Secrets;
use crate::event::{Event, EventKind, Failure, FailureKind, Outcome, now_ms};
use crate::journal::{Journal, Record};

/// The run pauses between steps while more events than this are unread.
const PAUSE_BACKLOG: usize = 256;
/// A server's progress and stderr are dropped past this.
const SERVER_BACKLOG: usize = 2000;
/// Fragments of text are dropped past this. The whole text follows them in any case.
const DELTA_BACKLOG: usize = 50_000;
/// Past this, only the outcome is still queued. The journal has the rest.
const MAX_BACKLOG: usize = 1_000_000;

pub(crate) struct Recorder {
    run_id: String,
    secrets: Secrets,
    budget: Budget,
    events: EventSender,
    /// One lock for both, so that events come in the journal's order.
    log: Mutex<Log>,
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
        (Self { run_id: run_id.to_owned(), secrets, budget, events, log }, receiver)
    }

    pub(super) fn with_ledger<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.log.lock().ledger)
    }

    /// Returns the record masked, unless it is a reply: the provider signed that as it stands, and
    /// has nothing to learn from it.
    pub(super) fn record(&self, record: Record) -> Result<Record, Failure> {
        let Record::Reply { reply, usage, .. } = &record else {
            let masked = self.secrets.mask_all(record);
            self.write(&masked)?;
            return Ok(masked);
        };
        let masked_reply = self.secrets.mask_all(reply.clone());
        let masked = masked_reply != *reply;
        self.write(&Record::Reply { reply: masked_reply, usage: *usage, masked })?;
        Ok(record)
    }

    fn write(&self, record: &Record) -> Result<(), Failure> {
        let mut log = self.log.lock();
        // What was spent was spent, even if it cannot be written down.
        log.ledger.apply(record);
        let spent = log.ledger.spent();
        self.budget.report(&self.run_id, spent);
        log.append(record)?;
        for event in record.events(spent.iterations) {
            self.send(event, MAX_BACKLOG);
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
        match event {
            // These come masked.
            EventKind::TextDelta { .. } => self.send(event, DELTA_BACKLOG),
            event => self.send(self.secrets.mask_all(event), MAX_BACKLOG),
        }
    }

    /// Shows an event from an MCP server, which may talk faster than anyone reads.
    pub(super) fn show_from_server(&self, event: EventKind) {
        match event {
            EventKind::Warning { message } => self.warn(message),
            event => self.send(self.secrets.mask_all(event), SERVER_BACKLOG),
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
        self.send(EventKind::RunFinished(outcome), usize::MAX);
    }

    fn send(&self, kind: EventKind, max_backlog: usize) {
        if self.events.unread() <= max_backlog {
            self.events.send(Event { kind, run_id: self.run_id.clone(), ts: now_ms() });
        }
    }
}

impl Log {
    fn append(&mut self, record: &Record) -> Result<(), Failure> {
        let Some(journal) = &mut self.journal else { return Ok(()) };
        journal.append(record).map_err(|error| Failure::new(FailureKind::Io, error.to_string()))
    }
}
