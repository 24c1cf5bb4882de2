//! The server's view of its workers: who is there, and who holds which attempt.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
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

/// A worker that is connected.
struct Link {
    name: String,
    health: Health,
    knows_newer_orders: bool,
    /// How long its last health check took.
    answered_in: Duration,
    outbox: Outbox,
}

struct PooledAttempt {
    order: Order,
    needs_newer_worker: bool,
    attempt: Arc<dyn Attempt>,
    holder: Holder,
    /// The instances on which it could not start.
    unable: Vec<String>,
    /// When a connected worker last held it.
    held_at: Instant,
    /// How many of the messages that steer it were sent over its holder's connection.
    steering_sent: usize,
    ending: oneshot::Sender<Result<(), Lost>>,
}

#[derive(PartialEq)]
enum Holder {
    Nobody,
    /// It was given out before the server last started.
    Unknown,
    Instance(String),
}

impl Holder {
    fn is(&self, instance: &str) -> bool {
        matches!(self, Self::Instance(holder) if holder == instance)
    }
}

impl Link {
    /// A full outbox loses the message. Such a worker soon fails its health check, and is told
    /// everything again if it comes back.
    fn send(&self, kind: Kind) {
        let _ = self.outbox.try_send(Ok(kind.into()));
    }

    fn send_steering(&self, entry: &mut PooledAttempt) {
        let messages = entry.attempt.steering();
        if messages.len() > entry.steering_sent {
            entry.steering_sent = messages.len();
            let attempt = Some(wire::Attempt::of(&entry.order));
            self.send(Kind::Steering(wire::Steering { attempt, messages }));
        }
    }

    fn send_order(&self, entry: &mut PooledAttempt) {
        self.send(Kind::OrderJson(serde_json::to_string(&entry.order).unwrap_or_default()));
        entry.steering_sent = 0;
        self.send_steering(entry);
        let attempt = Arc::clone(&entry.attempt);
        let name = self.name.clone();
        tokio::spawn(async move { attempt.place(&name, &format!("in the queue of {name}")).await });
    }
}

impl PoolState {
    /// The worker with the most free slots, of those that have a slot or a place in their queue.
    fn freest(&self, except: &[String]) -> Option<String> {
        let with_room = self.workers.iter().filter_map(|(instance, link)| {
            let held = self.jobs.values().filter(|entry| entry.holder.is(instance)).count();
            // Below zero if jobs wait in its queue.
            let free_slots = i64::from(link.health.slots) - held as i64;
            let queue = i64::from(link.health.queue);
            let is_candidate = free_slots + queue > 0 && !except.contains(instance);
            is_candidate.then_some((free_slots, queue, instance))
        });
        with_room.max().map(|(.., instance)| instance.clone())
    }

    fn hand_out(&mut self, key: &wire::Attempt) {
        if let Some(instance) = self.jobs.get(key).and_then(|entry| self.freest(&entry.unable))
            && let Some(entry) = self.jobs.get_mut(key)
        {
            self.workers[&instance].send_order(entry);
            entry.holder = Holder::Instance(instance);
        }
    }

    fn end(&mut self, key: &wire::Attempt, ending: Result<(), Lost>) {
        if let Some(entry) = self.jobs.remove(key) {
            let _ = entry.ending.send(ending);
        }
    }
}

impl Pool {
    pub(crate) fn new(grace: Duration, tell: fn(&str)) -> Self {
        Self(Arc::new(Shared { grace, state: Mutex::default(), room_made: Notify::new(), tell }))
    }

    fn state(&self) -> MutexGuard<'_, PoolState> {
        self.0.state.lock()
    }

    /// Adds a worker that has connected, and settles which attempts it holds.
    pub(super) fn join(&self, hello: Hello, outbox: Outbox) {
        let Hello { name, instance, health, held, knows_newer_orders } = hello;
        let link = Link {
            name,
            health: health.unwrap_or_default(),
            knows_newer_orders,
            answered_in: Duration::ZERO,
            outbox,
        };
        let mut state = self.state();
        for key in &held {
            match state.jobs.get_mut(key) {
                Some(entry) if entry.holder.is(&instance) || entry.holder == Holder::Unknown => {
                    entry.holder = Holder::Instance(instance.clone());
                    entry.steering_sent = 0;
                }
                _ => link.send(Kind::Forget(key.clone())),
            }
        }
        for (key, entry) in &mut state.jobs {
            let was_lost_on_its_way = entry.holder.is(&instance) && !held.contains(key);
            if was_lost_on_its_way {
                link.send_order(entry);
            }
        }
        (self.0.tell)(&format!("worker {} is connected", link.name));
        state.workers.insert(instance, link);
        self.0.room_made.notify_one();
    }

    /// Removes a worker whose stream has ended, unless it has connected anew since. It keeps its
    /// attempts for the grace period.
    pub(super) fn disconnect(&self, instance: &str, outbox: &Outbox) {
        let mut state = self.state();
        if let Some(link) = state.workers.get(instance)
            && link.outbox.same_channel(outbox)
        {
            (self.0.tell)(&format!("worker {} is disconnected", link.name));
            state.workers.remove(instance);
        }
    }

    /// Removes a worker that says it leaves, and returns the attempts that it held.
    pub(super) fn leave(&self, instance: &str) -> Vec<(wire::Attempt, Arc<dyn Attempt>)> {
        let mut state = self.state();
        if let Some(link) = state.workers.remove(instance) {
            (self.0.tell)(&format!("worker {} has left", link.name));
        }
        let held = state.jobs.iter().filter(|(_, entry)| entry.holder.is(instance));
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
            link.health = health;
            link.answered_in = answered_in.unwrap_or(link.answered_in);
        }
    }

    /// `None` unless this worker holds it.
    pub(super) fn attempt_of(
        &self,
        instance: &str,
        key: &wire::Attempt,
    ) -> Option<Arc<dyn Attempt>> {
        let state = self.state();
        let entry = state.jobs.get(key).filter(|entry| entry.holder.is(instance))?;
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
        let grace = match entry.holder {
            Holder::Unknown => self.0.grace.max(LONGEST_WAIT * 2),
            Holder::Nobody | Holder::Instance(_) => self.0.grace,
        };
        let mut why_lost = "its worker is gone";
        if entry.holder == Holder::Nobody && entry.needs_newer_worker {
            for (instance, _) in state.workers.iter().filter(|(_, link)| !link.knows_newer_orders) {
                why_lost = "the workers are too old for such a task, and must be upgraded";
                if !entry.unable.contains(instance) {
                    entry.unable.push(instance.clone());
                }
            }
        }
        // A job that only waits for room on an able worker is not lost.
        if entry.holder == Holder::Nobody
            && state.workers.keys().any(|one| !entry.unable.contains(one))
        {
            entry.held_at = Instant::now();
        }
        if let Some(link) = link {
            entry.held_at = Instant::now();
            link.send_steering(entry);
            if entry.attempt.canceller().is_cancelled() {
                link.send(Kind::Cancel(key.clone()));
            }
        } else if entry.held_at.elapsed() > grace || entry.attempt.canceller().is_cancelled() {
            state.end(key, Err(Lost(why_lost.to_owned())));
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

    fn why_tasks_wait(&self) -> Option<&'static str> {
        if self.state().workers.is_empty() {
            return Some("waiting for a worker: none is connected");
        }
        (!self.has_room()).then_some("waiting for a worker with room")
    }

    async fn room_made(&self) {
        self.0.room_made.notified().await;
    }

    fn execute(
        &self,
        order: Order,
        attempt: Arc<dyn Attempt>,
    ) -> BoxFuture<'static, Result<(), Lost>> {
        let key = wire::Attempt::of(&order);
        let (ending, mut ended) = oneshot::channel();
        let holder =
            if attempt.reported_before().is_some() { Holder::Unknown } else { Holder::Nobody };
        self.state().jobs.insert(
            key.clone(),
            PooledAttempt {
                needs_newer_worker: order.is_beyond_first_release(),
                order,
                attempt,
                holder,
                unable: Vec::new(),
                held_at: Instant::now(),
                steering_sent: 0,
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
