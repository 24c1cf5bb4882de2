//! The server's view of its workers: who is there, and who holds which attempt.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;

use super::wire::to_worker::Kind;
use super::wire::{self, Health, Hello, LONGEST_WAIT, ToWorker};
use crate::jobs::{Attempt, Executor, Gauge, Lost, Order};

const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(super) type Outbox = mpsc::Sender<Result<ToWorker, tonic::Status>>;

#[derive(Clone)]
pub(crate) struct Pool(Arc<Shared>);

struct Shared {
    /// How long a worker may be away before its jobs are given out again.
    grace: Duration,
    state: Mutex<PoolState>,
    room_made: Notify,
    tell: fn(&str),
}

#[derive(Default)]
struct PoolState {
    /// By instance.
    workers: HashMap<String, Link>,
    jobs: HashMap<wire::Attempt, PooledAttempt>,
}

struct Link {
    name: String,
    health: Health,
    answered_in: Duration,
    outbox: Outbox,
}

struct PooledAttempt {
    order: Order,
    attempt: Arc<dyn Attempt>,
    holder: Holder,
    /// The instances on which it could not start.
    unable: Vec<String>,
    /// When a connected worker last held it.
    held_at: Instant,
    ending: oneshot::Sender<Result<(), Lost>>,
}

#[derive(PartialEq)]
enum Holder {
    Nobody,
    /// It was given out before the server last started.
    Unknown,
    Instance(String),
}

impl Link {
    /// A worker that reads nothing is soon found silent, and is told all again if it comes back.
    fn send(&self, kind: Kind) {
        let _ = self.outbox.try_send(Ok(kind.into()));
    }

    fn hand(&self, entry: &PooledAttempt) {
        self.send(Kind::OrderJson(serde_json::to_string(&entry.order).unwrap_or_default()));
        let (attempt, name) = (Arc::clone(&entry.attempt), self.name.clone());
        tokio::spawn(async move { attempt.place(&name, &format!("in the queue of {name}")).await });
    }
}

impl PoolState {
    /// The one with the most free slots, of those that have a slot or a place in their queue.
    fn freest(&self, except: &[String]) -> Option<String> {
        let free = self.workers.iter().filter(|(instance, _)| !except.contains(instance)).map(
            |(instance, link)| {
                let held = self.jobs.values().filter(
                    |entry| matches!(&entry.holder, Holder::Instance(holder) if holder == instance),
                );
                (
                    i64::from(link.health.slots) - held.count() as i64,
                    i64::from(link.health.queue),
                    instance,
                )
            },
        );
        free.filter(|(slots, queue, _)| slots + queue > 0)
            .max()
            .map(|(.., instance)| instance.clone())
    }

    fn hand_out(&mut self, key: &wire::Attempt) {
        if let Some(instance) = self.jobs.get(key).and_then(|entry| self.freest(&entry.unable))
            && let Some(entry) = self.jobs.get_mut(key)
        {
            self.workers[&instance].hand(entry);
            entry.holder = Holder::Instance(instance);
        }
    }

    fn end(&mut self, key: &wire::Attempt, ending: Result<(), Lost>) {
        let _ = self.jobs.remove(key).map(|entry| entry.ending.send(ending));
    }
}

impl Pool {
    pub(crate) fn new(grace: Duration, tell: fn(&str)) -> Self {
        Self(Arc::new(Shared { grace, state: Mutex::default(), room_made: Notify::new(), tell }))
    }

    fn state(&self) -> MutexGuard<'_, PoolState> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Brings the worker's view and ours into line.
    pub(super) fn join(&self, hello: Hello, outbox: Outbox) {
        let Hello { name, instance, health, held } = hello;
        let link =
            Link { name, health: health.unwrap_or_default(), answered_in: Duration::ZERO, outbox };
        let (mut state, own) = (self.state(), || Holder::Instance(instance.clone()));
        for key in &held {
            match state
                .jobs
                .get_mut(key)
                .filter(|entry| entry.holder == own() || entry.holder == Holder::Unknown)
            {
                Some(entry) => entry.holder = own(),
                None => link.send(Kind::Forget(key.clone())),
            }
        }
        // These orders were lost on their way.
        state
            .jobs
            .iter()
            .filter(|(key, entry)| entry.holder == own() && !held.contains(key))
            .for_each(|(_, entry)| link.hand(entry));
        (self.0.tell)(&format!("worker {} is connected", link.name));
        state.workers.insert(instance, link);
        self.0.room_made.notify_one();
    }

    /// Does nothing if the worker has connected anew since.
    pub(super) fn part(&self, instance: &str, outbox: &Outbox) {
        let mut state = self.state();
        let gone = state
            .workers
            .extract_if(|other, link| other == instance && link.outbox.same_channel(outbox));
        gone.for_each(|(_, link)| (self.0.tell)(&format!("worker {} is disconnected", link.name)));
    }

    /// Returns what the worker held.
    pub(super) fn leave(&self, instance: &str) -> Vec<(wire::Attempt, Arc<dyn Attempt>)> {
        let (mut state, own) = (self.state(), Holder::Instance(instance.to_owned()));
        state
            .workers
            .remove(instance)
            .iter()
            .for_each(|link| (self.0.tell)(&format!("worker {} has left", link.name)));
        let held = state.jobs.iter().filter(|(_, entry)| entry.holder == own);
        held.map(|(key, entry)| (key.clone(), Arc::clone(&entry.attempt))).collect()
    }

    /// Takes a job from a worker that cannot start it, if there is another worker left to try.
    pub(super) fn pass_on(&self, instance: &str, key: &wire::Attempt, why: &str) -> bool {
        let mut guard = self.state();
        let PoolState { workers, jobs } = &mut *guard;
        let Some((entry, link)) = jobs.get_mut(key).zip(workers.get(instance)) else {
            return false;
        };
        entry.unable.push(instance.to_owned());
        let has_other = workers.keys().any(|other| !entry.unable.contains(other));
        if has_other {
            entry.holder = Holder::Nobody;
            (self.0.tell)(&format!(
                "worker {} cannot start task {}: {why}",
                link.name, entry.order.id
            ));
        }
        has_other
    }

    pub(super) fn note_health(
        &self,
        instance: &str,
        health: Health,
        answered_in: Option<Duration>,
    ) {
        if let Some(link) = self.state().workers.get_mut(instance) {
            (link.health, link.answered_in) = (health, answered_in.unwrap_or(link.answered_in));
        }
    }

    /// `None` unless this worker holds it.
    pub(super) fn attempt_of(
        &self,
        instance: &str,
        key: &wire::Attempt,
    ) -> Option<Arc<dyn Attempt>> {
        let state = self.state();
        let entry = state
            .jobs
            .get(key)
            .filter(|entry| entry.holder == Holder::Instance(instance.to_owned()))?;
        Some(Arc::clone(&entry.attempt))
    }

    pub(super) fn end(&self, key: &wire::Attempt) {
        self.state().end(key, Ok(()));
    }

    /// Finds a job its worker, repeats a cancellation, and gives up on a worker that stays away.
    fn tend(&self, key: &wire::Attempt) {
        let mut guard = self.state();
        let state = &mut *guard;
        let Some(entry) = state.jobs.get_mut(key) else { return };
        let link = match &entry.holder {
            Holder::Instance(instance) => state.workers.get(instance),
            Holder::Nobody | Holder::Unknown => None,
        };
        // After the server's restart, a worker may be at the longest of its waits.
        let least = if entry.holder == Holder::Unknown { LONGEST_WAIT * 2 } else { Duration::ZERO };
        if entry.holder == Holder::Nobody
            && state.workers.keys().any(|one| !entry.unable.contains(one))
        {
            entry.held_at = Instant::now();
        }
        if let Some(link) = link {
            entry.held_at = Instant::now();
            if entry.attempt.canceller().is_cancelled() {
                link.send(Kind::Cancel(key.clone()));
            }
        } else if entry.held_at.elapsed() > self.0.grace.max(least)
            || entry.attempt.canceller().is_cancelled()
        {
            state.end(key, Err(Lost("its worker is gone".to_owned())));
        } else if entry.holder == Holder::Nobody {
            state.hand_out(key);
        }
    }
}

#[async_trait]
impl Executor for Pool {
    fn has_room(&self) -> bool {
        self.state().freest(&[]).is_some()
    }

    async fn room_made(&self) {
        self.0.room_made.notified().await;
    }

    fn execute(
        &self,
        order: Order,
        attempt: Arc<dyn Attempt>,
    ) -> BoxFuture<'static, Result<(), Lost>> {
        let (key, (ending, mut ended)) = (wire::Attempt::of(&order), oneshot::channel());
        let holder =
            if attempt.reported_before().is_some() { Holder::Unknown } else { Holder::Nobody };
        self.state().jobs.insert(
            key.clone(),
            PooledAttempt {
                order,
                attempt,
                holder,
                unable: Vec::new(),
                held_at: Instant::now(),
                ending,
            },
        );
        self.tend(&key);
        let pool = self.clone();
        async move {
            loop {
                match tokio::time::timeout(LOOK_EVERY, &mut ended).await {
                    Ok(ending) => return ending.unwrap_or(Ok(())),
                    Err(_) => pool.tend(&key),
                }
            }
        }
        .boxed()
    }

    fn outlives_server(&self) -> bool {
        true
    }

    fn gauges(&self) -> Vec<Gauge> {
        let state = self.state();
        let slowest = state.workers.values().map(|link| link.answered_in).max().unwrap_or_default();
        vec![
            Gauge {
                name: "reckon_workers",
                help: "Workers that are connected.",
                value: state.workers.len() as f64,
            },
            Gauge {
                name: "reckon_worker_health_check_seconds",
                help: "The slowest of the workers' latest answers.",
                value: slowest.as_secs_f64(),
            },
        ]
    }
}
