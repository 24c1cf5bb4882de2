//! The messages that steer a run. Any process of the run's owner can add one, and the run reads them
//! at its steps. The file only grows, and the journal says how many of them the agent has heard.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::RunFolder;
use crate::files::{self, MIB};

const MAX_STEERING: usize = 256 * 1024;
const MAX_FILE: u64 = 8 * MIB;
const VERSION: u32 = 1;
const TIME_TO_LOCK: Duration = Duration::from_secs(2);

/// Why a message was not stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SteerError {
    /// The agent has finished, or is between two turns of a conversation.
    #[error("the agent is not at work now, and so would not hear the message")]
    NotListening,
    #[error("the message is empty; say what the agent is to do")]
    Empty,
    #[error(
        "a message may have {} KiB, and those of one run {} MiB; put the bulk in a file and name that",
        MAX_STEERING / 1024,
        MAX_FILE / MIB
    )]
    TooLarge,
    #[error("cannot store the message: {0}")]
    Io(#[from] io::Error),
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    text: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Inbox {
    messages: PathBuf,
    /// It is there for as long as the agent will still hear a new message.
    marker: PathBuf,
}

impl Inbox {
    pub(crate) fn of(run: &RunFolder) -> Self {
        let beside = |name| run.journal().with_file_name(name);
        Self { messages: beside("steering.jsonl"), marker: beside("listening") }
    }

    pub(crate) fn post(&self, text: &str) -> Result<(), SteerError> {
        if text.trim().is_empty() {
            return Err(SteerError::Empty);
        }
        if !self.marker.exists() {
            return Err(SteerError::NotListening);
        }
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&self.messages)?;
        let mut file = files::wait_to_lock(file, TIME_TO_LOCK)?;
        // Whoever removes the marker reads the file afterwards, under this lock.
        if !self.marker.exists() {
            return Err(SteerError::NotListening);
        }
        let line = Line { version: VERSION, text: text.to_owned() };
        let line = serde_json::to_string(&line).map_err(io::Error::from)? + "\n";
        let length = file.metadata()?.len();
        if text.len() > MAX_STEERING || length + line.len() as u64 > MAX_FILE {
            return Err(SteerError::TooLarge);
        }
        // A full disk takes part of a line.
        file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(length)))?;
        Ok(())
    }

    /// All that were ever posted, in order.
    pub(crate) fn messages(&self) -> Vec<String> {
        let file = File::open(&self.messages).and_then(|it| files::wait_to_lock(it, TIME_TO_LOCK));
        let bytes = file.and_then(|file| files::read_bounded(file, MAX_FILE)).unwrap_or_default();
        let lines = bytes.split(|byte| *byte == b'\n');
        lines.filter_map(|line| Some(serde_json::from_slice::<Line>(line).ok()?.text)).collect()
    }

    /// If this fails, the run only cannot be steered.
    pub(crate) fn open(&self) {
        let _ = File::create(&self.marker);
    }

    /// After this, `messages` has all that there will be.
    pub(crate) fn close(&self) {
        let _ = std::fs::remove_file(&self.marker);
    }
}
