//! A worker's connection to its server, made again whenever it breaks.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status, Streaming};

use super::error::{AddressError, WorkerError};
use super::held_attempts::{Capacity, HeldAttempts, Outbox};
use super::wire::dispatch_client::DispatchClient;
use super::wire::{
    FromWorker, Hello, LONGEST_WAIT, Leave, MAX_MESSAGE, SILENCE, ToWorker, from_worker,
};
use crate::jobs::Local;
use crate::net;

const FIRST_WAIT: Duration = Duration::from_millis(250);
/// The waits between tries to connect. `backon`'s own jitter would lengthen them past
/// `LONGEST_WAIT`, on which the server counts, so `shortened_at_random` shortens them.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(FIRST_WAIT)
    .with_max_delay(LONGEST_WAIT)
    .without_max_times();

pub(crate) struct ServerAddress {
    endpoint: Endpoint,
    authorization: AsciiMetadataValue,
}

impl ServerAddress {
    /// `authority` is a certificate in PEM, to be trusted in place of the system's.
    pub(crate) fn at(
        url: &reqwest::Url,
        token: &str,
        authority: Option<Vec<u8>>,
    ) -> Result<Self, AddressError> {
        let mut endpoint = Endpoint::from_shared(url.origin().ascii_serialization())?
            .connect_timeout(net::CONNECT_TIMEOUT);
        if url.scheme() == "https" {
            let tls = match authority {
                Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
                None => ClientTlsConfig::new().with_native_roots(),
            };
            endpoint = endpoint.tls_config(tls)?;
        }
        let authorization = format!("Bearer {token}").parse().map_err(|_| AddressError::Token)?;
        Ok(Self { endpoint, authorization })
    }

    /// Opens the stream that carries `outgoing` to the server, and returns what the server sends.
    async fn attach(
        &self,
        mut outgoing: mpsc::UnboundedReceiver<FromWorker>,
    ) -> Result<Streaming<ToWorker>, Disconnect> {
        let channel =
            self.endpoint.connect().await.map_err(|error| {
                Disconnect::Transient(net::explain_tls(net::root_cause(&error)))
            })?;
        let mut request =
            Request::new(futures::stream::poll_fn(move |context| outgoing.poll_recv(context)));
        request.metadata_mut().insert("authorization", self.authorization.clone());
        let mut client = DispatchClient::new(channel).max_decoding_message_size(MAX_MESSAGE);
        Ok(client.attach(request).await?.into_inner())
    }
}

/// Why a connection ended, other than by the worker's own choice.
enum Disconnect {
    Transient(String),
    Permanent(WorkerError),
}

impl Disconnect {
    fn silence() -> Self {
        Self::Transient("it is silent".to_owned())
    }
}

impl From<Status> for Disconnect {
    fn from(status: Status) -> Self {
        let message = status.message().to_owned();
        match status.code() {
            Code::Unauthenticated | Code::FailedPrecondition => {
                Self::Permanent(WorkerError::Refused(message))
            }
            Code::Unimplemented => Self::Permanent(WorkerError::NotReckon),
            _ => Self::Transient(message),
        }
    }
}

pub(crate) struct Worker {
    server: ServerAddress,
    name: String,
    /// Tells this process from any other of the same name, over all its connections.
    instance: String,
    held_attempts: HeldAttempts,
    waits: <ExponentialBuilder as BackoffBuilder>::Backoff,
    tell: fn(&str),
}

impl Worker {
    /// `tell` gets a line for each thing that an operator would want to know.
    pub(crate) fn new(
        server: ServerAddress,
        name: String,
        capacity: Capacity,
        local: Local,
        tell: fn(&str),
    ) -> Self {
        Self {
            server,
            name,
            instance: format!("{:032x}", fastrand::u128(..)),
            held_attempts: HeldAttempts::new(local, capacity, tell),
            waits: BACKOFF.build(),
            tell,
        }
    }

    /// Works until `stop`, or until its jobs are done after `drain`, or until it is refused.
    pub(crate) async fn work(
        mut self,
        drain: &CancellationToken,
        stop: &CancellationToken,
    ) -> Result<(), WorkerError> {
        let ending = loop {
            let why = match self.connect_once(drain, stop).await {
                Ok(()) => break Ok(()),
                Err(Disconnect::Permanent(error)) => break Err(error),
                Err(Disconnect::Transient(why)) => why,
            };
            let wait = shortened_at_random(self.waits.next().unwrap_or(LONGEST_WAIT));
            (self.tell)(&format!(
                "no connection to the server ({why}); trying again in {:.1} s",
                wait.as_secs_f64()
            ));
            let is_idle = self.held_attempts.attempts().is_empty();
            tokio::select! {
                () = sleep(wait) => {}
                () = stop.cancelled() => break Ok(()),
                () = drain.cancelled(), if is_idle => break Ok(()),
            }
        };
        self.held_attempts.abandon().await;
        ending
    }

    /// Works over one connection. `Ok` means that the worker has left.
    async fn connect_once(
        &mut self,
        drain: &CancellationToken,
        stop: &CancellationToken,
    ) -> Result<(), Disconnect> {
        if drain.is_cancelled() {
            self.held_attempts.drain();
        }
        let hello = Hello {
            name: self.name.clone(),
            instance: self.instance.clone(),
            health: Some(self.held_attempts.health()),
            held: self.held_attempts.attempts(),
            knows_newer_orders: true,
        };
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let _ = outbox.send(from_worker::Kind::Hello(hello).into());
        let attach = timeout(net::CONNECT_TIMEOUT + SILENCE, self.server.attach(outgoing));
        let Some(attached) = stop.run_until_cancelled(attach).await else { return Ok(()) };
        let mut inbox = attached.map_err(|_| Disconnect::silence())??;
        (self.tell)(&format!("connected as {}", self.name));

        self.held_attempts.repeat_all(&outbox);
        self.exchange_messages(&mut inbox, &outbox, drain, stop).await?;

        let _ = outbox.send(from_worker::Kind::Leave(Leave {}).into());
        // The server closes the stream once it has taken back the worker's jobs.
        let _ = timeout(SILENCE, async { while let Ok(Some(_)) = inbox.message().await {} }).await;
        Ok(())
    }

    /// Returns at `stop`, or when the last job is over after `drain`.
    async fn exchange_messages(
        &mut self,
        inbox: &mut Streaming<ToWorker>,
        outbox: &Outbox,
        drain: &CancellationToken,
        stop: &CancellationToken,
    ) -> Result<(), Disconnect> {
        let connected_at = Instant::now();
        let mut heard_at = connected_at;
        while !self.held_attempts.is_drained() {
            self.held_attempts.send_reports(outbox);
            tokio::select! {
                message = inbox.message() => {
                    let Some(message) = message? else {
                        return Err(Disconnect::Transient("it closed the stream".to_owned()));
                    };
                    if let Some(kind) = message.kind {
                        self.held_attempts.obey(kind, outbox).map_err(Disconnect::Permanent)?;
                    }
                    heard_at = Instant::now();
                    // Only a connection that has lasted makes the waits short again.
                    if connected_at.elapsed() > FIRST_WAIT {
                        self.waits = BACKOFF.build();
                    }
                }
                Some(note) = self.held_attempts.noted.recv() => {
                    self.held_attempts.note(note, outbox);
                }
                () = drain.cancelled(), if !self.held_attempts.is_draining() => {
                    self.held_attempts.drain();
                    let health = self.held_attempts.health();
                    let _ = outbox.send(from_worker::Kind::Health(health).into());
                    (self.tell)("finishing the jobs in hand; a second signal hands them back");
                }
                () = stop.cancelled() => break,
                () = sleep_until(heard_at + SILENCE * 2) => return Err(Disconnect::silence()),
            }
        }
        Ok(())
    }
}

/// Takes up to a quarter off, so that workers which lost the server together come back apart.
fn shortened_at_random(wait: Duration) -> Duration {
    wait.mul_f64(1.0 - fastrand::f64() / 4.0)
}
