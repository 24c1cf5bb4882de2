//! The jobs that a worker holds, and their reports until the server has stored them. Outlasts
//! every connection.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use prost::Message;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinSet;

use super::wire;
use super::wire::{Attempt, Health, from_worker, to_worker};
use crate::event::Failure;
use crate::jobs::{Lease, Local, Order, Report};
use crate::run::Canceller;
use crate::workflow::TaskOutcome;

/// A job pauses while so many bytes of its reports are not yet stored.
const BACKLOG: u32 = 32 << 20;
/// Little enough that the answer to a health check never waits long behind it.
const ON_THE_WAY: usize = 512 << 10;
const REPORTS_ON_THE_WAY: usize = 256;

pub(super) type Outbox = UnboundedSender<wire::FromWorker>;

#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    pub(crate) slots: u32,
    pub(crate) queue: u32,
}

/// From a job to the connection.
pub(super) enum Note {
    Report(wire::Report, OwnedSemaphorePermit),
    MayPublish(Attempt, oneshot::Sender<Option<String>>),
}

struct Held {
    order: Order,
    canceller: Canceller,
    unstored: VecDeque<(wire::Report, OwnedSemaphorePermit)>,
    /// How many of those were sent over this connection.
    sent: usize,
    question: Option<oneshot::Sender<Option<String>>>,
    /// Dropped to let the job's task remove its files.
    _unforgotten: oneshot::Sender<()>,
}

pub(super) struct HeldAttempts {
    local: Local,
    capacity: Capacity,
    slots: Arc<Semaphore>,
    held: HashMap<Attempt, Held>,
    tasks: JoinSet<()>,
    /// Bounded by each job's backlog.
    notes: UnboundedSender<Note>,
    pub(super) noted: UnboundedReceiver<Note>,
    tell: fn(&str),
}

impl HeldAttempts {
    pub(super) fn new(local: Local, capacity: Capacity, tell: fn(&str)) -> Self {
        let ((notes, noted), slots) =
            (mpsc::unbounded_channel(), Arc::new(Semaphore::new(capacity.slots as usize)));
        Self {
            local,
            capacity,
            slots,
            held: HashMap::new(),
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

    /// Whatever went over an earlier connection may not have arrived.
    pub(super) fn repeat_all(&mut self, outbox: &Outbox) {
        for (key, held) in &mut self.held {
            held.sent = 0;
            if held.question.is_some() {
                let _ = outbox.send(from_worker::Kind::MayPublish(key.clone()).into());
            }
        }
    }

    pub(super) fn note(&mut self, note: Note, outbox: &Outbox) {
        match note {
            Note::Report(report, permit) => {
                if let Some(held) = report.attempt.as_ref().and_then(|key| self.held.get_mut(key)) {
                    held.unstored.push_back((report, permit));
                }
            }
            Note::MayPublish(key, answer) => {
                if let Some(held) = self.held.get_mut(&key) {
                    held.question = Some(answer);
                    let _ = outbox.send(from_worker::Kind::MayPublish(key).into());
                }
            }
        }
    }

    /// Each job may always send one report, so that a loud one silences no other.
    pub(super) fn send_reports(&mut self, outbox: &Outbox) {
        let underway = self.held.values().flat_map(|held| held.unstored.iter().take(held.sent));
        let (mut count, mut bytes) = underway
            .fold((0, 0), |(count, bytes), (_, permit)| (count + 1, bytes + permit.num_permits()));
        for held in self.held.values_mut() {
            while let Some((report, permit)) = held
                .unstored
                .get(held.sent)
                .filter(|_| held.sent == 0 || (count < REPORTS_ON_THE_WAY && bytes < ON_THE_WAY))
            {
                (count, bytes) = (count + 1, bytes + permit.num_permits());
                let _ = outbox.send(from_worker::Kind::Report(report.clone()).into());
                held.sent += 1;
            }
        }
    }

    pub(super) fn obey(&mut self, message: to_worker::Kind, outbox: &Outbox) -> Result<(), String> {
        while self.tasks.try_join_next().is_some() {}
        match message {
            to_worker::Kind::HealthCheck(_) => {
                drop(outbox.send(from_worker::Kind::Health(self.health()).into()))
            }
            to_worker::Kind::OrderJson(json) => {
                let unreadable = |error| {
                    format!("an order of the server cannot be read ({error}); upgrade this worker")
                };
                self.take(serde_json::from_str(&json).map_err(unreadable)?);
            }
            to_worker::Kind::Stored(stored) => {
                if let Some(held) = stored.attempt.and_then(|key| self.held.get_mut(&key)) {
                    while held
                        .unstored
                        .pop_front_if(|(report, _)| report.number <= stored.number)
                        .is_some()
                    {
                        held.sent = held.sent.saturating_sub(1);
                    }
                }
            }
            to_worker::Kind::Permit(permit) => {
                let question =
                    permit.attempt.and_then(|key| self.held.get_mut(&key)?.question.take());
                let _ = question.map(|answer| answer.send(permit.refusal));
            }
            to_worker::Kind::Cancel(key) => {
                self.held.get(&key).iter().for_each(|held| held.canceller.cancel())
            }
            to_worker::Kind::Forget(key) => {
                if let Some(held) = self.held.remove(&key) {
                    held.canceller.cancel();
                    (self.tell)(&format!("job {} is over here", held.order.id));
                }
            }
        }
        Ok(())
    }

    /// The server sends no more than `health` says, so that bounds the queue.
    fn take(&mut self, order: Order) {
        let key = Attempt::of(&order);
        if self.held.contains_key(&key) {
            return;
        }
        (self.tell)(&format!("job {} taken, for {}", order.id, order.repo));
        let (canceller, (_unforgotten, forgotten)) = (Canceller::new(), oneshot::channel());
        let courier = Arc::new(Courier { key: key.clone(), notes: self.notes.clone() });
        let (local, slots) = (self.local.clone(), Arc::clone(&self.slots));
        let held = Held {
            order: order.clone(),
            canceller: canceller.clone(),
            unstored: VecDeque::new(),
            sent: 0,
            question: None,
            _unforgotten,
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
            let _ = forgotten.await;
            local.discard(&order);
        });
    }

    /// Stops every job, and waits until their workspaces are gone.
    pub(super) async fn abandon(mut self) {
        self.held.drain().for_each(|(_, held)| held.canceller.cancel());
        drop(self.noted);
        while self.tasks.join_next().await.is_some() {}
    }
}

fn cancelled_in_the_queue(id: &str) -> mpsc::Receiver<Report> {
    let ((report, reports), task_outcome) =
        (mpsc::channel(1), TaskOutcome::failed(Failure::cancelled()));
    let _ = report.try_send(Report::ending(id, task_outcome));
    reports
}

struct Courier {
    key: Attempt,
    notes: UnboundedSender<Note>,
}

impl Courier {
    async fn carry(&self, mut reports: mpsc::Receiver<Report>) {
        let (backlog, mut number) = (Arc::new(Semaphore::new(BACKLOG as usize)), 0);
        while let Some(report) = reports.recv().await {
            number += 1;
            let report = wire::Report {
                attempt: Some(self.key.clone()),
                number,
                content: Some(report.into()),
            };
            let size = u32::try_from(report.encoded_len()).unwrap_or(BACKLOG).min(BACKLOG);
            if let Ok(permit) = Arc::clone(&backlog).acquire_many_owned(size).await {
                let _ = self.notes.send(Note::Report(report, permit));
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
        answered
            .await
            .unwrap_or(Some("this worker no longer holds it".to_owned()))
            .map_or(Ok(()), Err)
    }
}
