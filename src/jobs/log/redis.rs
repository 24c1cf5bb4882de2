//! Streams a job's log to Redis, beside the job and never in its way.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::LogEntry;

const KEPT_SECONDS: i64 = 24 * 3600;
const CALL_DEADLINE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);
/// How long a job that has ended waits for its last lines.
const LAST_WAIT: Duration = Duration::from_secs(1);
const BATCH: usize = 500;

pub(crate) struct RedisLog {
    /// Bounded by the cap on a job's lines.
    entries: UnboundedSender<LogEntry>,
    trouble: watch::Receiver<Option<String>>,
    has_warned: bool,
    sender: JoinHandle<()>,
}

pub(crate) fn check_url(url: &str) -> Result<redis::Client, String> {
    redis::Client::open(url)
        .map_err(|_| "the address of Redis must be a URL such as redis://host:6379".to_owned())
}

impl RedisLog {
    pub(crate) fn start(url: &str, job_id: &str) -> Result<Self, String> {
        let client = check_url(url)?;
        let ((entries, queue), (complain, trouble)) =
            (mpsc::unbounded_channel(), watch::channel(None));
        let sender =
            tokio::spawn(send_all(client, format!("job:{job_id}:output"), queue, complain));
        Ok(Self { entries, trouble, has_warned: false, sender })
    }

    pub(crate) fn push(&self, entry: LogEntry) {
        let _ = self.entries.send(entry);
    }

    /// A warning, the first time that there is cause for one.
    pub(crate) fn warning(&mut self) -> Option<String> {
        if self.has_warned {
            return None;
        }
        let why = self.trouble.borrow().clone()?;
        self.has_warned = true;
        Some(format!(
            "the log cannot be sent to Redis ({why}); \
             it is sent if Redis is back before the job ends"
        ))
    }

    pub(crate) async fn finish(mut self) {
        drop(self.entries);
        let _ = timeout(LAST_WAIT, &mut self.sender).await;
        self.sender.abort();
    }
}

async fn send_all(
    client: redis::Client,
    key: String,
    mut queue: UnboundedReceiver<LogEntry>,
    complain: watch::Sender<Option<String>>,
) {
    let mut connection: Option<MultiplexedConnection> = None;
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, BATCH).await > 0 {
        let lines: Vec<_> =
            batch.drain(..).filter_map(|entry| serde_json::to_string(&entry).ok()).collect();
        let mut commands = redis::pipe();
        commands.rpush(&key, lines).expire(&key, KEPT_SECONDS);
        loop {
            let send = async {
                let mut open = match connection.take() {
                    Some(open) => open,
                    None => {
                        let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
                        client.get_multiplexed_async_connection_with_config(&config).await?
                    }
                };
                commands.exec_async(&mut open).await.map(|()| open)
            };
            let why = match timeout(CALL_DEADLINE, send).await {
                Ok(Ok(open)) => {
                    connection = Some(open);
                    break;
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it does not answer".to_owned(),
            };
            // Once the job has ended, a Redis that is down is not waited for.
            if complain.send_replace(Some(why)).is_some() && queue.is_closed() {
                return;
            }
            sleep(if queue.is_closed() { Duration::ZERO } else { RETRY }).await;
        }
    }
}
