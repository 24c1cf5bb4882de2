//! `reckon serve`: the API, the page, and the queue of tasks behind them. Knows how a job is run
//! only as an `Executor`.

mod client;
mod http;
mod metrics;
mod policy;
mod problem;
mod scheduler;
mod store;
mod task;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ipnet::IpNet;
use rusqlite::Connection;
use tokio::sync::{Notify, Semaphore, broadcast};
use tokio_util::sync::CancellationToken;

pub(crate) use client::{Client, ClientError};
pub(crate) use http::listener::Listener;
pub(crate) use policy::Policy;
pub(crate) use store::database::Database;
pub(crate) use store::tokens::Role;
pub(crate) use task::{Filter, NewTask, Task, TaskStatus};

use self::http::{events, routes};
use self::metrics::Metrics;
use self::problem::{Problem, ProblemKind};
use self::scheduler::Scheduler;
use self::store::database::Durability;
use crate::jobs::Executor;
use crate::run::Canceller;
use crate::text::counted;

/// How long jobs have to wind down once a drain is cut short.
const WIND_DOWN: Duration = Duration::from_secs(25);

pub(crate) struct ServerLimits {
    pub(crate) per_user: u32,
    pub(crate) per_project: u32,
    pub(crate) jobs: u32,
    pub(crate) drain: Duration,
    pub(crate) keep_logs: Duration,
}

pub(crate) struct Server {
    database: Database,
    policy: Policy,
    limits: ServerLimits,
    executor: Arc<dyn Executor>,
    proxies: Vec<IpNet>,
    tell: fn(&str),
    metrics: Metrics,
    /// For each running task, its attempt and the way to stop that.
    running: Mutex<HashMap<String, (u32, Canceller)>>,
    queue_changed: Notify,
    /// The ids of tasks that changed.
    changes: broadcast::Sender<Arc<str>>,
    streams: Arc<Semaphore>,
    draining: CancellationToken,
    closing: CancellationToken,
}

#[derive(Clone)]
struct Shared(Arc<Server>);

impl std::ops::Deref for Shared {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.0
    }
}

impl Shared {
    /// Changes one task, and tells whoever waits for that. It goes on even if the client leaves.
    async fn change(
        &self,
        durability: Durability,
        work: impl FnOnce(&Connection, &Shared) -> Result<Task, Problem> + Send + 'static,
    ) -> Result<Task, Problem> {
        let server = self.clone();
        let change = self.database.write(durability, move |db| {
            let task = work(db, &server)?;
            // Those who hear this wait for the connection, and so for the commit.
            server.queue_changed.notify_one();
            let _ = server.changes.send(task.id.as_str().into());
            Ok(task)
        });
        change.await
    }
}

impl Server {
    /// `tell` gets a line for each thing that an operator would want to know.
    pub(crate) fn new(
        database: Database,
        policy: Policy,
        limits: ServerLimits,
        executor: Arc<dyn Executor>,
        tell: fn(&str),
    ) -> Result<Self, String> {
        let settings = &policy.settings.server;
        let proxies = settings.trusted_proxies.iter().flatten().map(|proxy| {
            let parsed = proxy.parse().or_else(|_| proxy.parse::<IpAddr>().map(IpNet::from));
            parsed.map_err(|_| format!("server.trustedProxies: `{proxy}` is no address such as 10.0.0.7, nor a network such as 10.0.0.0/24"))
        });
        policy.check()?;
        Ok(Self {
            proxies: proxies.collect::<Result<_, _>>()?,
            database,
            policy,
            limits,
            executor,
            tell,
            metrics: Metrics::default(),
            running: Mutex::default(),
            queue_changed: Notify::new(),
            changes: broadcast::Sender::new(1024),
            streams: Arc::new(Semaphore::new(events::MAX_STREAMS)),
            draining: CancellationToken::new(),
            closing: CancellationToken::new(),
        })
    }

    fn running(&self) -> MutexGuard<'_, HashMap<String, (u32, Canceller)>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refuse_if_draining(&self) -> Result<(), Problem> {
        if self.draining.is_cancelled() {
            Err(ProblemKind::Draining.because("the server is stopping; try again when it is back"))
        } else {
            Ok(())
        }
    }

    /// Serves until `drain`, and then until the running jobs have ended or `stop` comes.
    pub(crate) async fn serve(
        mut self,
        listener: Listener,
        for_workers: axum::Router,
        [drain, stop]: &[CancellationToken; 2],
    ) -> Result<(), String> {
        self.draining = drain.clone();
        let server = Shared(Arc::new(self));
        // Before any worker can come back and ask about its jobs.
        let mut scheduler =
            Scheduler::resume(&server).await.map_err(|problem| problem.to_string())?;
        let serving = tokio::spawn(
            listener.serve(routes::router(&server, for_workers), server.closing.clone()),
        );
        tokio::spawn(scheduler::expire_logs(server.clone()));
        scheduler.run().await;

        if !server.executor.outlives_server() {
            let running = server.running().len();
            if running > 0 {
                (server.tell)(&format!(
                    "waiting for {}; a second signal puts them back into the queue",
                    counted(running, "running task")
                ));
            }
            let mut ended =
                std::pin::pin!(async { while scheduler.attempts.join_next().await.is_some() {} });
            if !matches!(
                stop.run_until_cancelled(tokio::time::timeout(server.limits.drain, &mut ended))
                    .await,
                Some(Ok(()))
            ) {
                server.running().values().for_each(|(_, canceller)| canceller.cancel());
                let _ = tokio::time::timeout(WIND_DOWN, ended).await;
            }
        }
        server.closing.cancel();
        let _ = serving.await;
        Ok(())
    }
}
