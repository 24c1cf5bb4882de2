//! Runs JavaScript in a confined child process, whose variables last from script to script. The only
//! module that knows QuickJS. Knows no tool and no model: a script's requests go to the caller.

mod engine;
mod protocol;

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::protocol::{ListedTool, Order, Report, Request, Setup};
use self::protocol::{MARKER, OUT_OF_MEMORY};
use crate::files::MIB;
use crate::process::{own_program, why_not_started};

const MAX_LINE: u64 = 256 * MIB;

/// Why an interpreter can no longer be used. Its variables are gone.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Lost {
    #[error("the interpreter could not start: {0}")]
    NotStarted(String),
    #[error("the script ran for more than {}, not counting its calls", humantime::format_duration(*.0))]
    OutOfTime(Duration),
    #[error("the script ran out of memory, of which it may use {} MiB", .0 / MIB)]
    OutOfMemory(u64),
    #[error("the script printed, stored and answered more than {} MiB in all", .0 / MIB)]
    TooMuchOutput(u64),
    #[error("the interpreter crashed: {0}")]
    Crashed(String),
}

/// Dropping it kills the process.
pub(crate) struct Interpreter {
    process: Child,
    orders: ChildStdin,
    reports: BufReader<ChildStdout>,
    /// The part of a line that has arrived.
    line: Vec<u8>,
    heap_bytes: u64,
    time_limit: Duration,
    /// What the script under way has left of that.
    time_left: Duration,
    /// While the engine is working: when its time is up.
    deadline: Option<Instant>,
}

impl Interpreter {
    /// `time_limit` is for each script.
    pub(crate) async fn start(setup: &Setup, time_limit: Duration) -> Result<Self, Lost> {
        let cannot = |error| Lost::NotStarted(why_not_started(&error));
        let mut process = own_program("run-interpreter", MARKER)
            .map_err(cannot)?
            .env("TZ", "UTC")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C is for reckon, which then ends it.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot)?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (orders, reports) = pipes.expect("both were asked for");
        let mut interpreter = Self {
            process,
            orders,
            reports: BufReader::new(reports),
            line: Vec::new(),
            heap_bytes: setup.heap_bytes,
            time_limit,
            time_left: time_limit,
            deadline: None,
        };
        interpreter.write(setup).await?;
        Ok(interpreter)
    }

    /// Whether it waits for an order.
    pub(crate) fn is_idle(&self) -> bool {
        self.deadline.is_none()
    }

    /// Only while it is idle.
    pub(crate) async fn send(&mut self, order: &Order) -> Result<(), Lost> {
        if matches!(order, Order::Run { .. }) {
            self.time_left = self.time_limit;
        }
        self.write(order).await?;
        self.deadline = Some(Instant::now() + self.time_left);
        Ok(())
    }

    /// Counts a pause that the script asks for against its time.
    pub(crate) fn charge(&mut self, pause: Duration) -> Result<(), Lost> {
        let left = self.time_left.checked_sub(pause);
        self.time_left = left.ok_or(Lost::OutOfTime(self.time_limit))?;
        Ok(())
    }

    /// Only while it is not idle. Nothing is lost if the future is dropped.
    pub(crate) async fn receive(&mut self) -> Result<Report, Lost> {
        let late = Lost::OutOfTime(self.time_limit);
        let Some(deadline) = self.deadline.filter(|deadline| Instant::now() < *deadline) else {
            return Err(late);
        };
        let mut reports = (&mut self.reports).take(MAX_LINE.saturating_sub(self.line.len() as u64));
        let read = timeout_at(deadline, reports.read_until(b'\n', &mut self.line)).await;
        read.map_err(|_| late)?.map_err(crashed)?;
        if !self.line.ends_with(b"\n") {
            return Err(self.why_it_ended(deadline).await);
        }
        let report = serde_json::from_slice(&std::mem::take(&mut self.line)).map_err(crashed)?;
        if matches!(report, Report::Idle { .. } | Report::Ended { .. }) {
            self.time_left = deadline.saturating_duration_since(Instant::now());
            self.deadline = None;
        }
        Ok(report)
    }

    /// Unlike a drop, this also waits for the process, so that none is left to be reaped.
    pub(crate) async fn shut_down(mut self) {
        let _ = self.process.kill().await;
    }

    async fn write(&mut self, message: &impl Serialize) -> Result<(), Lost> {
        let mut line = serde_json::to_vec(message).map_err(crashed)?;
        line.push(b'\n');
        let written = timeout_at(Instant::now() + self.time_limit, self.orders.write_all(&line));
        // If the pipe is closed, `receive` finds out why.
        written.await.map(drop).map_err(|_| Lost::OutOfTime(self.time_limit))
    }

    async fn why_it_ended(&mut self, deadline: Instant) -> Lost {
        if self.line.len() as u64 >= MAX_LINE {
            return crashed(format!("it sent a value of more than {} MiB", MAX_LINE / MIB));
        }
        match timeout_at(deadline, self.process.wait()).await {
            Ok(Ok(status)) if status.code() == Some(OUT_OF_MEMORY) => {
                Lost::OutOfMemory(self.heap_bytes)
            }
            Ok(Ok(status)) if status.signal() == Some(libc::SIGKILL) => {
                crashed("it was killed, perhaps as the machine had no memory left")
            }
            Ok(Ok(status)) => crashed(status),
            Ok(Err(error)) => crashed(error),
            Err(_) => Lost::OutOfTime(self.time_limit),
        }
    }
}

fn crashed(why: impl ToString) -> Lost {
    Lost::Crashed(why.to_string())
}
