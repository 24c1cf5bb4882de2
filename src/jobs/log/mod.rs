//! A job's log: its events in a file, and as lines of text for Redis.

#[cfg_attr(not(feature = "redis"), path = "no_redis.rs")]
pub(super) mod redis;

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

use crate::advice::Front;
use crate::event::{EventKind, Status, Stream};
use crate::evidence::EvidenceLevel;
use crate::text;
use crate::workflow::{TaskEvent, TaskEventKind, TaskOutcome};

const MAX_LINE: usize = 4000;

/// One line of text. The JSON form is a public format.
#[derive(Serialize)]
pub(super) struct LogEntry {
    timestamp: u64,
    line: String,
    stream: Stream,
}

/// Counts lines up to a limit.
pub(super) struct Cap {
    limit: usize,
    seen: usize,
}

pub(super) enum Admission {
    Keep,
    Notice(String),
    Drop,
}

impl Cap {
    pub(super) fn of(limit: usize) -> Self {
        Self { limit, seen: 0 }
    }

    pub(super) fn admit(&mut self, is_outcome: bool) -> Admission {
        if is_outcome && self.seen >= self.limit {
            return Admission::Keep;
        }
        self.seen = self.seen.saturating_add(1);
        match self.seen.saturating_sub(self.limit) {
            0 => Admission::Keep,
            1 => Admission::Notice(format!(
                "the log is cut at its limit of {} lines (maxLogLines); only the outcome follows",
                self.limit
            )),
            _ => Admission::Drop,
        }
    }
}

pub(super) struct Log {
    file: File,
    events: Cap,
    lines: Cap,
}

impl Log {
    pub(super) fn open(path: &Path, limit: usize) -> io::Result<Self> {
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        Ok(Self { file, events: Cap::of(limit), lines: Cap::of(limit) })
    }

    /// Writes the event down, and returns its lines. A full disk must not end the job.
    pub(super) fn take(&mut self, event: &TaskEvent) -> Vec<LogEntry> {
        if matches!(event.kind, TaskEventKind::OfRun(EventKind::TextDelta { .. })) {
            return Vec::new();
        }
        let is_outcome = matches!(event.kind, TaskEventKind::JobFinished(_));
        let json = match self.events.admit(is_outcome) {
            Admission::Keep => serde_json::to_string(event).ok(),
            Admission::Notice(message) => {
                let kind = TaskEventKind::OfRun(EventKind::Warning { message });
                serde_json::to_string(&TaskEvent { kind, ..event.clone() }).ok()
            }
            Admission::Drop => None,
        };
        let _ = json.map(|json| self.file.write_all((json + "\n").as_bytes()));

        let Some((stream, said)) = as_text(&event.kind) else { return Vec::new() };
        let entry = |line: &str| {
            let (line, stream) = match self.lines.admit(is_outcome) {
                Admission::Keep => (text::abridge(line, MAX_LINE).into_owned(), stream),
                Admission::Notice(notice) => (notice, Stream::Stderr),
                Admission::Drop => return None,
            };
            Some(LogEntry { timestamp: event.ts, line, stream })
        };
        said.lines().filter_map(entry).collect()
    }
}

fn as_text(event: &TaskEventKind) -> Option<(Stream, String)> {
    let of = |is_bad: bool| if is_bad { Stream::Stderr } else { Stream::Stdout };
    let TaskEventKind::OfRun(event) = event else {
        return Some(match event {
            TaskEventKind::JobFinished(task_outcome) => {
                (of(task_outcome.outcome.error.is_some()), ending(task_outcome))
            }
            event => (Stream::Stdout, event.headline()?),
        });
    };
    Some(match event {
        EventKind::RunStarted(started) => (
            Stream::Stdout,
            format!("agent: {} {}", started.agent, started.model.as_deref().unwrap_or_default()),
        ),
        EventKind::Text { text } => (Stream::Stdout, text.clone()),
        EventKind::Output { stream, message, .. } => (*stream, message.clone()),
        EventKind::ToolStarted { tool, input, .. } => (Stream::Stdout, format!("{tool} {input}")),
        EventKind::ToolFinished { output, is_error, .. } => (of(*is_error), output.clone()),
        EventKind::CheckStarted { command, .. } => (Stream::Stdout, format!("$ {command}")),
        EventKind::CheckFinished(check) => {
            let result = if check.passed { "passed" } else { "failed" };
            (
                of(!check.passed),
                format!("{}\ncheck {result}: {}", check.output.trim_end(), check.name)
                    .trim_start()
                    .to_owned(),
            )
        }
        // A failure here is often the wanted result, and its output is in the event.
        EventKind::EvidenceRunStarted { command, tree, .. } => {
            (Stream::Stdout, format!("$ {command} ({})", tree.described()))
        }
        EventKind::EvidenceRunFinished(run) => {
            (Stream::Stdout, format!("extra run: {} {}", run.name, run.result_in_words()))
        }
        EventKind::RepairStarted { evidence } => {
            (Stream::Stderr, format!("sent back, as the evidence is {}", evidence.level.in_words()))
        }
        EventKind::CheckSkipped(check) => {
            (Stream::Stdout, format!("check skipped: {}", check.name))
        }
        EventKind::HookFinished(run) => (Stream::Stderr, run.remark()?),
        EventKind::HostRefused(refused) => {
            (Stream::Stderr, format!("refused: {}", refused.message))
        }
        EventKind::ModelSwitched(switch) => {
            (Stream::Stderr, format!("fallback: {}", switch.message))
        }
        EventKind::Retry { message, .. } => (Stream::Stderr, format!("retry: {message}")),
        EventKind::Warning { message } => (Stream::Stderr, format!("warning: {message}")),
        _ => return None,
    })
}

fn ending(task_outcome: &TaskOutcome) -> String {
    let parts = [
        Some(format!("job {}", task_outcome.verdict())),
        task_outcome.outcome.error.as_ref().map(ToString::to_string),
        // Whoever reads the log has no command line, and every job takes config keys.
        task_outcome.whereabouts(Front::Service),
    ];
    let mut line = parts.into_iter().flatten().join(": ");
    if task_outcome.outcome.status == Status::NoChanges {
        line += "; nothing was changed";
    } else if task_outcome.level() != EvidenceLevel::None {
        line += &format!("; the evidence is {}", task_outcome.level().in_words());
    }
    line.replace(['\n', '\r'], " ")
}
