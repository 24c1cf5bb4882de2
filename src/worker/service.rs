//! The server's end of one worker's stream.

use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tonic::{Request, Response, Status, Streaming};

use super::pool::{Outbox, Pool};
use super::wire::dispatch_server::{Dispatch, DispatchServer};
use super::wire::{
    Acknowledgement, CHECK_EVERY, FromWorker, HealthCheck, LatePatch, MAX_MESSAGE, Permit, Report,
    SILENCE, ToWorker, from_worker, to_worker,
};
use crate::event::{Failure, FailureKind};
use crate::jobs::{self, Gatekeeper};
use crate::text;
use crate::workflow::TaskOutcome;

const OUTBOX: usize = 4096;
const REFUSED: &str =
    "the server takes no such worker token; make one there with `reckon token create --worker`";

/// With no pool, the server runs its jobs elsewhere, and tells a worker so.
pub(crate) fn routes(pool: Option<Pool>, gatekeeper: Arc<dyn Gatekeeper>) -> axum::Router {
    let service =
        DispatchServer::new(Service { pool, gatekeeper }).max_decoding_message_size(MAX_MESSAGE);
    axum::Router::new().route_service("/reckon.worker.v1.Dispatch/Attach", service)
}

struct Service {
    pool: Option<Pool>,
    gatekeeper: Arc<dyn Gatekeeper>,
}

#[async_trait]
impl Dispatch for Service {
    type AttachStream = BoxStream<'static, Result<ToWorker, Status>>;

    async fn attach(
        &self,
        request: Request<Streaming<FromWorker>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let token =
            header.and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default().to_owned();
        admit(&*self.gatekeeper, &token).await?;
        let pool = self.pool.clone().ok_or_else(|| {
            Status::failed_precondition(
                "the server takes no workers; start it with --executor workers",
            )
        })?;
        let mut inbox = request.into_inner();
        let Ok(Ok(Some(FromWorker { kind: Some(from_worker::Kind::Hello(mut hello)) }))) =
            timeout(SILENCE, inbox.message()).await
        else {
            return Err(Status::aborted("a worker says hello first"));
        };
        hello.name = text::head(&hello.name, 100).to_owned();
        let (outbox, mut sent) = mpsc::channel(OUTBOX);
        let session = Session {
            pool,
            gatekeeper: Arc::clone(&self.gatekeeper),
            token,
            instance: hello.instance.clone(),
            outbox,
        };
        session.pool.join(hello, session.outbox.clone());
        tokio::spawn(async move {
            let ended = session.exchange_messages(inbox).await;
            session.pool.disconnect(&session.instance, &session.outbox);
            if let Err(status) = ended {
                let _ = session.outbox.try_send(Err(status));
            }
        });
        Ok(Response::new(futures::stream::poll_fn(move |context| sent.poll_recv(context)).boxed()))
    }
}

async fn admit(gatekeeper: &dyn Gatekeeper, token: &str) -> Result<(), Status> {
    let is_admitted = gatekeeper.admits(token).await.map_err(Status::unavailable)?;
    if is_admitted { Ok(()) } else { Err(Status::unauthenticated(REFUSED)) }
}

struct Session {
    pool: Pool,
    gatekeeper: Arc<dyn Gatekeeper>,
    token: String,
    instance: String,
    outbox: Outbox,
}

impl Session {
    fn send(&self, kind: to_worker::Kind) -> Result<(), Status> {
        self.outbox
            .try_send(Ok(kind.into()))
            .map_err(|_| Status::unavailable("the worker reads nothing"))
    }

    async fn exchange_messages(&self, mut inbox: Streaming<FromWorker>) -> Result<(), Status> {
        let mut heard_at = Instant::now();
        // When the oldest unanswered health check was sent.
        let mut asked_at = None;
        let mut ticks = interval(CHECK_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let message = tokio::select! {
                message = inbox.message() => message?,
                _ = ticks.tick() => {
                    if heard_at.elapsed() > SILENCE {
                        return Err(Status::unavailable("the worker missed its health check"));
                    }
                    // A revoked token ends the stream too.
                    admit(&*self.gatekeeper, &self.token).await?;
                    self.send(to_worker::Kind::HealthCheck(HealthCheck {}))?;
                    asked_at.get_or_insert_with(Instant::now);
                    continue;
                }
            };
            let Some(FromWorker { kind }) = message else { return Ok(()) };
            match kind {
                Some(from_worker::Kind::Report(report)) => self.take(report).await?,
                Some(from_worker::Kind::MayPublish(key)) => {
                    let refusal = match self.pool.attempt_of(&self.instance, &key) {
                        Some(attempt) => attempt.may_publish().await.err(),
                        None => Some("it was given to another worker".to_owned()),
                    };
                    self.send(to_worker::Kind::Permit(Permit { attempt: Some(key), refusal }))?;
                }
                Some(from_worker::Kind::Health(health)) => self.pool.note_health(
                    &self.instance,
                    health,
                    asked_at.take().map(|at| at.elapsed()),
                ),
                Some(from_worker::Kind::LatePatch(late)) => self.take_late(late).await?,
                Some(from_worker::Kind::Leave(_)) => return self.take_back_jobs().await,
                Some(from_worker::Kind::Hello(_)) | None => {}
            }
            heard_at = Instant::now();
        }
    }

    /// Ends the attempts of a worker that leaves, as if it had reported them cancelled.
    async fn take_back_jobs(&self) -> Result<(), Status> {
        for (key, attempt) in self.pool.leave(&self.instance) {
            let cancelled = TaskOutcome::failed(Failure::cancelled());
            let report = jobs::Report::ending(&key.job_id, cancelled);
            attempt.take(u64::MAX, report).await.map_err(Status::unavailable)?;
            self.pool.end(&key);
        }
        Ok(())
    }

    /// Without an answer the worker keeps the patch, and offers it again later.
    async fn take_late(&self, LatePatch { attempt, bytes }: LatePatch) -> Result<(), Status> {
        let key = attempt.unwrap_or_default();
        match self.gatekeeper.keep_late_patch(&key.job_id, key.number, bytes).await {
            Ok(true) => self.send(to_worker::Kind::LatePatchStored(key)),
            Ok(false) | Err(_) => Ok(()),
        }
    }

    /// Stores a report, and only then acknowledges it. After an error the worker sends it again.
    async fn take(&self, Report { attempt: key, number, content }: Report) -> Result<(), Status> {
        let key = key.unwrap_or_default();
        let Some(attempt) = self.pool.attempt_of(&self.instance, &key) else {
            return self.send(to_worker::Kind::Forget(key));
        };
        let mut is_last = false;
        if let Some(report) = content.and_then(|content| content.read()) {
            // A job whose first report is this failure could not start here, but may elsewhere.
            if number == 1
                && let Some(failure) = report.failure()
                && failure.kind == FailureKind::Config
                && self.pool.pass_on(&self.instance, &key, &failure.message)
            {
                return self.send(to_worker::Kind::Forget(key));
            }
            is_last = report.is_last();
            attempt.take(number, report).await.map_err(Status::unavailable)?;
        }
        if is_last {
            // The worker must hear this before the order that takes the freed room.
            let told = self.send(to_worker::Kind::Forget(key.clone()));
            self.pool.end(&key);
            return told;
        }
        self.send(to_worker::Kind::Stored(Acknowledgement { attempt: Some(key), number }))
    }
}
