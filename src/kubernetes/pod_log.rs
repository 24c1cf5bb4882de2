//! Carries a Pod's log to the server. Each event has its number, so the log can be read again
//! from its start, after a break or the server's restart, and nothing is doubled.

use std::time::Duration;

use futures::{AsyncBufReadExt, AsyncReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use tokio_util::sync::CancellationToken;

use super::api::ask;
use super::objects::CONTAINER;
use crate::jobs::{Attempt, Report};
use crate::workflow::{TaskEvent, TaskEventKind};

/// Numbers from here on are for what follows the log.
pub(super) const AFTER_THE_LOG: u64 = 1 << 40;
const MAX_LINE: u64 = 16 << 20;
const READ_AGAIN: Duration = Duration::from_secs(2);
/// A stream that is silent for this long may be dead, and is opened anew.
const SILENCE: Duration = Duration::from_mins(5);

pub(super) struct PodLog<'a> {
    pub(super) pods: Api<Pod>,
    pub(super) attempt: &'a dyn Attempt,
    pub(super) job_id: &'a str,
    /// The number of the last event that the server has.
    pub(super) last: u64,
}

impl PodLog<'_> {
    /// Stores the log up to the job's last event. Once the session has `ended`, it tries once more.
    pub(super) async fn follow(
        mut self,
        pod: &str,
        ended: &CancellationToken,
    ) -> Result<(), String> {
        loop {
            let is_last_try = ended.is_cancelled();
            match self.read(pod).await {
                Ok(true) => return Ok(()),
                read if is_last_try => return read.map(drop),
                _ => {}
            }
            let _ = tokio::time::timeout(READ_AGAIN, ended.cancelled()).await;
        }
    }

    /// Reads the log from its start. Returns whether the job's last event came.
    async fn read(&mut self, pod: &str) -> Result<bool, String> {
        let options = LogParams {
            container: Some(CONTAINER.to_owned()),
            follow: true,
            ..LogParams::default()
        };
        let stream =
            ask(self.pods.log_stream(pod, &options)).await.map_err(|error| error.to_string())?;
        let mut stream = std::pin::pin!(stream);
        loop {
            let mut line = Vec::new();
            // A longer line parses as no event, and is reported below as a missing one.
            let mut bounded = stream.as_mut().take(MAX_LINE);
            let read = tokio::time::timeout(SILENCE, bounded.read_until(b'\n', &mut line)).await;
            if read.unwrap_or(Ok(0)).map_err(|error| error.to_string())? == 0 {
                return Ok(false);
            }
            let Ok(mut event) = serde_json::from_slice::<TaskEvent>(&line) else { continue };
            let Some(number) = event.seq.take().filter(|number| *number < AFTER_THE_LOG) else {
                continue;
            };
            if number.saturating_sub(self.last) > 1 {
                let message = format!(
                    "{} events are missing, as the node has dropped that part of the log",
                    number - self.last - 1
                );
                self.attempt.take(number - 1, Report::warning(self.job_id, message)).await?;
            }
            if matches!(event.kind, TaskEventKind::JobFinished(_)) {
                return Ok(true);
            }
            if number > self.last {
                self.attempt.take(number, Report::Event(Box::new(event))).await?;
                self.last = number;
            }
        }
    }
}
