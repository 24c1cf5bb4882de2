//! A worker's connection to its server, made again whenever it breaks.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

use super::held_attempts::{Capacity, HeldAttempts};
use super::wire::dispatch_client::DispatchClient;
use super::wire::{Hello, LONGEST_WAIT, Leave, MAX_MESSAGE, SILENCE, from_worker};
use crate::jobs::Local;
use crate::net;

const FIRST_WAIT: Duration = Duration::from_millis(250);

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
    ) -> Result<Self, String> {
        let invalid = |error: tonic::transport::Error| {
            format!("cannot use the server's URL or certificate: {}", net::root_cause(&error))
        };
        let mut endpoint = Endpoint::from_shared(url.origin().ascii_serialization())
            .map_err(invalid)?
            .connect_timeout(net::CONNECT_TIMEOUT);
        if url.scheme() == "https" {
            let tls = match authority {
                Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
                None => ClientTlsConfig::new().with_native_roots(),
            };
            endpoint = endpoint.tls_config(tls).map_err(invalid)?;
        }
        let authorization = format!("Bearer {token}")
            .parse()
            .map_err(|_| "RECKON_TOKEN holds characters that no token has")?;
        Ok(Self { endpoint, authorization })
    }
}

enum Break {
    Transient(String),
    Permanent(String),
}

impl From<Status> for Break {
    fn from(status: Status) -> Self {
        match status.code() {
            Code::Unauthenticated | Code::FailedPrecondition => {
                Self::Permanent(status.message().to_owned())
            }
            Code::Unimplemented => Self::Permanent(
                "that is no reckon server, or one built without the feature grpc".to_owned(),
            ),
            _ => Self::Transient(status.message().to_owned()),
        }
    }
}

struct Worker<'a> {
    server: &'a ServerAddress,
    hello: Hello,
    held_attempts: HeldAttempts,
    drain: &'a CancellationToken,
    stop: &'a CancellationToken,
    wait: Duration,
    tell: fn(&str),
}

/// Works until `stop`, or until its jobs are done after `drain`, or until the server refuses it.
pub(crate) async fn work(
    server: &ServerAddress,
    name: String,
    capacity: Capacity,
    local: Local,
    [drain, stop]: &[CancellationToken; 2],
    tell: fn(&str),
) -> Result<(), String> {
    let hello =
        Hello { name, instance: format!("{:032x}", fastrand::u128(..)), ..Hello::default() };
    let mut worker = Worker {
        server,
        hello,
        held_attempts: HeldAttempts::new(local, capacity, tell),
        drain,
        stop,
        wait: FIRST_WAIT,
        tell,
    };
    let ending = loop {
        let why = match worker.converse().await {
            Ok(()) => break Ok(()),
            Err(Break::Permanent(why)) => break Err(why),
            Err(Break::Transient(why)) => why,
        };
        // Workers that lost the server together must not come back together.
        let wait = worker.wait.mul_f64(1.0 - fastrand::f64() / 4.0);
        worker.wait = (worker.wait * 2).min(LONGEST_WAIT);
        tell(&format!(
            "no connection to the server ({why}); trying again in {:.1} s",
            wait.as_secs_f64()
        ));
        let is_idle = worker.held_attempts.attempts().is_empty();
        tokio::select! {
            () = sleep(wait) => {}
            () = stop.cancelled() => break Ok(()),
            () = drain.cancelled(), if is_idle => break Ok(()),
        }
    };
    worker.held_attempts.abandon().await;
    ending
}

impl Worker<'_> {
    async fn converse(&mut self) -> Result<(), Break> {
        let (outbox, mut sent) = mpsc::unbounded_channel();
        if self.drain.is_cancelled() {
            self.held_attempts.drain();
        }
        let hello = Hello {
            health: Some(self.held_attempts.health()),
            held: self.held_attempts.attempts(),
            ..self.hello.clone()
        };
        let _ = outbox.send(from_worker::Kind::Hello(hello).into());
        let mut request =
            Request::new(futures::stream::poll_fn(move |context| sent.poll_recv(context)));
        request.metadata_mut().insert("authorization", self.server.authorization.clone());
        let attach =
            async {
                let channel =
                    self.server.endpoint.connect().await.map_err(|error| {
                        Break::Transient(net::explain_tls(net::root_cause(&error)))
                    })?;
                Ok::<_, Break>(
                    DispatchClient::new(channel)
                        .max_decoding_message_size(MAX_MESSAGE)
                        .attach(request)
                        .await?
                        .into_inner(),
                )
            };
        let silent = || Break::Transient("it is silent".to_owned());
        let Some(attached) =
            self.stop.run_until_cancelled(timeout(net::CONNECT_TIMEOUT + SILENCE, attach)).await
        else {
            return Ok(());
        };
        let mut inbox = attached.map_err(|_| silent())??;
        (self.tell)(&format!("connected as {}", self.hello.name));

        self.held_attempts.repeat_all(&outbox);
        let (connected_at, mut heard_at) = (Instant::now(), Instant::now());
        while !self.held_attempts.is_drained() {
            self.held_attempts.send_reports(&outbox);
            tokio::select! {
                message = inbox.message() => {
                    let message = message?.ok_or_else(|| Break::Transient("it closed the stream".to_owned()))?;
                    message.kind.map_or(Ok(()), |kind| self.held_attempts.obey(kind, &outbox)).map_err(Break::Permanent)?;
                    heard_at = Instant::now();
                    // A connection that breaks at once is no reason to hurry.
                    if connected_at.elapsed() > FIRST_WAIT {
                        self.wait = FIRST_WAIT;
                    }
                }
                Some(note) = self.held_attempts.noted.recv() => self.held_attempts.note(note, &outbox),
                () = self.drain.cancelled(), if !self.held_attempts.is_draining() => {
                    self.held_attempts.drain();
                    let _ = outbox.send(from_worker::Kind::Health(self.held_attempts.health()).into());
                    (self.tell)("finishing the jobs in hand; a second signal hands them back");
                }
                () = self.stop.cancelled() => break,
                () = sleep_until(heard_at + SILENCE * 2) => return Err(silent()),
            }
        }
        let _ = outbox.send(from_worker::Kind::Leave(Leave {}).into());
        let _ = timeout(SILENCE, async { while let Ok(Some(_)) = inbox.message().await {} }).await;
        Ok(())
    }
}
