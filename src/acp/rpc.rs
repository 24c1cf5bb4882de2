//! JSON-RPC 2.0 on stdin and stdout, with one message on each line.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agent_client_protocol_schema::v1::Error;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::files::MIB;
use crate::text;

const MAX_LINE: u64 = 64 * MIB;
const TIME_TO_FLUSH: Duration = Duration::from_secs(2);

/// A request, or with no `id` a notification.
pub(super) struct Incoming {
    pub(super) id: Option<Value>,
    pub(super) method: String,
    pub(super) params: Value,
}

#[derive(Deserialize)]
struct Message {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    result: Option<Value>,
}

enum Outgoing {
    Line(String),
    /// Is told once all before it are written.
    Flush(oneshot::Sender<()>),
}

/// The way to the editor.
#[derive(Clone)]
pub(super) struct Client {
    outgoing: mpsc::Sender<Outgoing>,
    /// Where the results of our own requests go.
    waiting: Arc<Mutex<HashMap<u64, oneshot::Sender<Value>>>>,
    last_id: Arc<AtomicU64>,
}

/// Each direction has a thread, since a read of stdin cannot be cancelled.
pub(super) fn connect() -> io::Result<(Client, mpsc::Receiver<Incoming>)> {
    let (outgoing, mut unsent) = mpsc::channel(256);
    let client = Client { outgoing, waiting: Arc::default(), last_id: Arc::default() };
    std::thread::Builder::new().spawn(move || {
        while let Some(next) = unsent.blocking_recv() {
            match next {
                // An editor that is gone also closes stdin.
                Outgoing::Line(line) => _ = io::stdout().write_all(line.as_bytes()),
                Outgoing::Flush(done) => _ = done.send(()),
            }
        }
    })?;
    let (incoming, received) = mpsc::channel(16);
    let reader = client.clone();
    std::thread::Builder::new().spawn(move || reader.read(&incoming))?;
    Ok((client, received))
}

pub(super) fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params)
        .map_err(|error| super::invalid(text::abridge(&error.to_string(), 500)))
}

fn line_of(mut message: Value) -> Outgoing {
    message["jsonrpc"] = "2.0".into();
    Outgoing::Line(format!("{message}\n"))
}

impl Client {
    fn read(&self, incoming: &mpsc::Sender<Incoming>) -> io::Result<()> {
        let mut stdin = io::stdin().lock();
        let refuse = |id: Option<Value>, error: Error| {
            _ = self.outgoing.blocking_send(line_of(json!({ "id": id, "error": error })));
        };
        loop {
            let mut line = Vec::new();
            if stdin.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            if line.len() as u64 == MAX_LINE && !line.ends_with(b"\n") {
                stdin.skip_until(b'\n')?;
                refuse(
                    None,
                    Error::invalid_request()
                        .data(json!(format!("a message may have {} MiB", MAX_LINE / MIB))),
                );
                continue;
            }
            if line.trim_ascii().is_empty() {
                continue;
            }
            match serde_json::from_slice(&line) {
                Ok(Message { id, method: Some(method), params, .. }) => {
                    if incoming.blocking_send(Incoming { id, method, params }).is_err() {
                        return Ok(());
                    }
                }
                Ok(Message { id: Some(id), result, .. }) => {
                    let waiter = id.as_u64().and_then(|id| self.waiting.lock().remove(&id));
                    if let Some((waiter, result)) = waiter.zip(result) {
                        let _ = waiter.send(result);
                    }
                }
                Err(error) if !error.is_data() => refuse(None, Error::parse_error()),
                _ => refuse(None, Error::invalid_request()),
            }
        }
    }

    async fn send(&self, message: Value) {
        let _ = self.outgoing.send(line_of(message)).await;
    }

    pub(super) async fn answer(&self, id: &Value, result: impl Serialize) {
        self.send(json!({ "id": id, "result": result })).await;
    }

    pub(super) async fn fail(&self, id: &Value, error: Error) {
        self.send(json!({ "id": id, "error": error })).await;
    }

    pub(super) async fn notify(&self, method: &str, params: impl Serialize) {
        self.send(json!({ "method": method, "params": params })).await;
    }

    /// The receiver gets nothing if the editor answers with an error.
    pub(super) async fn request(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> oneshot::Receiver<Value> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (waiter, result) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, waiter| !waiter.is_closed());
            waiting.insert(id, waiter);
        }
        self.send(json!({ "id": id, "method": method, "params": params })).await;
        result
    }

    pub(super) async fn flush(&self) {
        let (done, is_done) = oneshot::channel();
        let flush = async {
            let _ = self.outgoing.send(Outgoing::Flush(done)).await;
            is_done.await
        };
        let _ = tokio::time::timeout(TIME_TO_FLUSH, flush).await;
    }
}
