//! The jobs that a worker holds, and their reports until the server has stored them. Outlasts
//! every connection.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinSet;

use super::error::WorkerError;
use super::wire;
use super::wire::{Attempt, Health, from_worker, to_worker};
use crate::event::Failure;
use crate::jobs::{Delivered, Lease, Local, Order, Report};
use crate::run::Canceller;
use crate::workflow::TaskOutcome;

/// A job pauses while so many bytes of its reports are not yet stored.
const BACKLOG: u32 = 32 << 20;
/// The most that is sent and not yet acknowledged. It is little enough that the answer to a health
/// check never waits long behind it.
const BYTES_IN_FLIGHT: usize = 512 << 10;
const REPORTS_IN_FLIGHT: usize = 256;

pub(super) type Outbox = UnboundedSender<wire::FromWorker>;

#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    pub(crate) slots: u32,
    pub(crate) queue: u32,
}

/// A report that the server has not stored yet.
pub(super) struct Unstored {
    report: wire::Report,
    is_last: bool,
    /// Its share of the job's backlog, with one permit for each byte.
    bytes: OwnedSemaphorePermit,
}

/// A message from a job to the connection.
pub(super) enum Note {
    Report(Unstored),
    /// The answer is why the job may not, or `None` if it may.
    MayPublish(Attempt, oneshot::Sender<Option<String>>),
    /// An attempt has ended, and the server has not stored all of its reports.
    EndedUnheard,
}

struct Held {
    order: Order,
    canceller: Canceller,
    steering: Arc<Mutex<Vec<String>>>,
    unstored: VecDeque<Unstored>,
    /// How many of those were sent over this connection.
    sent: usize,
    /// Where the answer goes, while the job waits for leave to publish.
    question: Option<oneshot::Sender<Option<String>>>,
    /// Tells the job's task that the server has its patches, so that it may remove its files.
    delivered: oneshot::Sender<()>,
}

pub(super) struct HeldAttempts {
    local: Local,
    capacity: Capacity,
    slots: Arc<Semaphore>,
    held: HashMap<Attempt, Held>,
    /// How many reports may be in flight. It starts small on each connection, so that one which
    /// soon breaks has brought some answers first, and the next need not repeat it all.
    window: usize,
    tasks: JoinSet<()>,
    /// Bounded by each job's backlog.
    notes: UnboundedSender<Note>,
    pub(super) noted: UnboundedReceiver<Note>,
    tell: fn(&str),
}

impl HeldAttempts {
    pub(super) fn new(local: Local, capacity: Capacity, tell: fn(&str)) -> Self {
        let (notes, noted) = mpsc::unbounded_channel();
        let slots = Arc::new(Semaphore::new(capacity.slots as usize));
        Self {
            local,
            capacity,
            slots,
            held: HashMap::new(),
            window: 1,
            tasks: JoinSet::new(),
            notes,
            noted,
            tell,
        }
    }

    /// Takes no more, and hands back the jobs that have not begun.
    pub(super) fn drain(&self) {
        self.slots.close();
    }

    pub(super) fn is_draining(&self) -> bool {
        self.slots.is_closed()
    }

    pub(super) fn health(&self) -> Health {
        let Capacity { slots, queue } = self.capacity;
        if self.is_draining() { Health::default() } else { Health { slots, queue } }
    }

    pub(super) fn attempts(&self) -> Vec<Attempt> {
        self.held.keys().cloned().collect()
    }

    pub(super) fn is_drained(&self) -> bool {
        self.is_draining() && self.held.is_empty()
    }

    /// Starts again with all that is unanswered, as an earlier connection may have lost it.
    pub(super) fn repeat_all(&mut self, outbox: &Outbox) {
        self.window = 1;
        for (key, held) in &mut self.held {
            held.sent = 0;
            if held.question.is_some() {
                let _ = outbox.send(from_worker::Kind::MayPublish(key.clone()).into());
            }
        }
        self.offer_late_patches(outbox);
    }

    fn offer_late_patches(&self, outbox: &Outbox) {
        let is_held =
            |id: &str, number| self.held.contains_key(&Attempt { job_id: id.to_owned(), number });
        for late in self.local.leftovers().late_patches(is_held) {
            let attempt = Some(Attempt { job_id: late.id, number: late.attempt });
            let late = wire::LatePatch { attempt, bytes: late.bytes };
            let _ = outbox.send(from_worker::Kind::LatePatch(late).into());
        }
    }

    pub(super) fn note(&mut self, note: Note, outbox: &Outbox) {
        match note {
            Note::Report(unstored) => {
                if let Some(key) = &unstored.report.attempt
                    && let Some(held) = self.held.get_mut(key)
                {
                    held.unstored.push_back(unstored);
                }
            }
            Note::MayPublish(key, answer) => {
                if let Some(held) = self.held.get_mut(&key) {
                    held.question = Some(answer);
                    let _ = outbox.send(from_worker::Kind::MayPublish(key).into());
                }
            }
            Note::EndedUnheard => self.offer_late_patches(outbox),
        }
    }

    /// Sends as many waiting reports as may be in flight. Each job may always have one in flight,
    /// so that a loud job silences no other.
    pub(super) fn send_reports(&mut self, outbox: &Outbox) {
        let mut count = 0;
        let mut bytes = 0;
        for sent in self.held.values().flat_map(|held| held.unstored.iter().take(held.sent)) {
            count += 1;
            bytes += sent.bytes.num_permits();
        }
        for held in self.held.values_mut() {
            while let Some(next) = held.unstored.get(held.sent) {
                let has_room = count < self.window && bytes < BYTES_IN_FLIGHT;
                if held.sent > 0 && !has_room {
                    break;
                }
                count += 1;
                bytes += next.bytes.num_permits();
                let _ = outbox.send(from_worker::Kind::Report(next.report.clone()).into());
                held.sent += 1;
            }
        }
    }

    /// Acts on a message of the server.
    pub(super) fn obey(
        &mut self,
        message: to_worker::Kind,
        outbox: &Outbox,
    ) -> Result<(), WorkerError> {
        while self.tasks.try_join_next().is_some() {}
        match message {
            to_worker::Kind::HealthCheck(_) => {
                let _ = outbox.send(from_worker::Kind::Health(self.health()).into());
            }
            to_worker::Kind::OrderJson(json) => {
                self.take(serde_json::from_str(&json).map_err(WorkerError::UnreadableOrder)?);
            }
            to_worker::Kind::Stored(stored) => {
                self.window = REPORTS_IN_FLIGHT.min(self.window + 1);
                if let Some(held) = stored.attempt.and_then(|key| self.held.get_mut(&key)) {
                    let is_stored = |first: &mut Unstored| first.report.number <= stored.number;
                    while held.unstored.pop_front_if(is_stored).is_some() {
                        held.sent = held.sent.saturating_sub(1);
                    }
                }
            }
            to_worker::Kind::Permit(permit) => {
                if let Some(held) = permit.attempt.and_then(|key| self.held.get_mut(&key))
                    && let Some(answer) = held.question.take()
                {
                    let _ = answer.send(permit.refusal);
                }
            }
            to_worker::Kind::Cancel(key) => {
                if let Some(held) = self.held.get(&key) {
                    held.canceller.cancel();
                }
            }
            to_worker::Kind::Steering(wire::Steering { attempt, messages }) => {
                if let Some(held) = attempt.and_then(|key| self.held.get(&key)) {
                    *held.steering.lock() = messages;
                }
            }
            to_worker::Kind::Forget(key) => {
                if let Some(held) = self.held.remove(&key) {
                    held.canceller.cancel();
                    (self.tell)(&format!("job {} is over here", held.order.id));
                    // The server answers the last report with this, and not with `Stored`.
                    if held.unstored.front().is_some_and(|first| first.is_last) {
                        let _ = held.delivered.send(());
                    }
                }
            }
            to_worker::Kind::LatePatchStored(Attempt { job_id, number }) => {
                self.local.leftovers().discard(&job_id, number, Delivered::OnlyThePatch);
            }
        }
        Ok(())
    }

    /// Queues a job. The server sends no more than `health` offers, so the queue is bounded.
    fn take(&mut self, order: Order) {
        let key = Attempt::of(&order);
        if self.held.contains_key(&key) {
            return;
        }
        (self.tell)(&format!("job {} taken, for {}", order.id, order.repo));
        let canceller = Canceller::new();
        let (delivered, is_delivered) = oneshot::channel();
        let courier = Arc::new(Courier {
            key: key.clone(),
            notes: self.notes.clone(),
            steering: Arc::default(),
        });
        let local = self.local.clone();
        let slots = Arc::clone(&self.slots);
        let held = Held {
            order: order.clone(),
            canceller: canceller.clone(),
            steering: Arc::clone(&courier.steering),
            unstored: VecDeque::new(),
            sent: 0,
            question: None,
            delivered,
        };
        self.held.insert(key, held);
        self.tasks.spawn(async move {
            let slot = tokio::select! {
                slot = slots.acquire() => slot.ok(),
                () = canceller.cancelled() => None,
            };
            let reports = match slot {
                Some(_) => local.run(order.clone(), courier.clone(), canceller),
                None => cancelled_in_the_queue(&order.id),
            };
            courier.carry(reports).await;
            drop(slot);
            if is_delivered.await.is_ok() {
                local.leftovers().discard(&order.id, order.attempt, Delivered::EveryReport);
            } else {
                let _ = courier.notes.send(Note::EndedUnheard);
            }
        });
    }

    /// Stops every job, and waits until their workspaces are gone.
    pub(super) async fn abandon(mut self) {
        for (_, held) in self.held.drain() {
            held.canceller.cancel();
        }
        drop(self.noted);
        while self.tasks.join_next().await.is_some() {}
    }
}

fn cancelled_in_the_queue(id: &str) -> mpsc::Receiver<Report> {
    let (sender, reports) = mpsc::channel(1);
    let _ = sender.try_send(Report::ending(id, TaskOutcome::failed(Failure::cancelled())));
    reports
}

/// A job's way to the connection, which may be down at any time.
struct Courier {
    key: Attempt,
    notes: UnboundedSender<Note>,
    steering: Arc<Mutex<Vec<String>>>,
}

impl Courier {
    /// Numbers the reports, and hands them to the connection as the backlog allows.
    async fn carry(&self, mut reports: mpsc::Receiver<Report>) {
        let backlog = Arc::new(Semaphore::new(BACKLOG as usize));
        let mut number = 0;
        while let Some(report) = reports.recv().await {
            number += 1;
            let is_last = report.is_last();
            let report = wire::Report {
                attempt: Some(self.key.clone()),
                number,
                content: Some(report.into()),
            };
            let size = u32::try_from(report.encoded_len()).unwrap_or(BACKLOG).min(BACKLOG);
            if let Ok(bytes) = Arc::clone(&backlog).acquire_many_owned(size).await {
                let _ = self.notes.send(Note::Report(Unstored { report, is_last, bytes }));
            }
        }
    }
}

#[async_trait]
impl Lease for Courier {
    /// Waits for as long as the server is away. The job's deadline bounds that.
    async fn may_publish(&self) -> Result<(), String> {
        let (answer, answered) = oneshot::channel();
        let _ = self.notes.send(Note::MayPublish(self.key.clone(), answer));
        match answered.await {
            Ok(None) => Ok(()),
            Ok(Some(refusal)) => Err(refusal),
            Err(_) => Err("this worker no longer holds it".to_owned()),
        }
    }

    fn steering(&self) -> Vec<String> {
        self.steering.lock().clone()
    }
}
