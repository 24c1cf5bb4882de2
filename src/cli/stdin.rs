//! What a command takes from stdin and from other pipes. It reads them only when it is told to.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::run::{Attachment, MAX_ATTACHMENT, MAX_PROMPT, StartError};
use crate::{files, text};

const STDIN: &str = "-";

/// Stdin has been read, or the user has been warned that it will not be.
static IS_DEALT_WITH: AtomicBool = AtomicBool::new(false);
/// A pipe can be read only once, and a command may build several requests.
static PIPES: Mutex<BTreeMap<PathBuf, Arc<Vec<u8>>>> = Mutex::new(BTreeMap::new());

fn take_stdin(limit: u64) -> io::Result<Vec<u8>> {
    if IS_DEALT_WITH.swap(true, Ordering::Relaxed) {
        return Err(io::Error::other("- is given twice, and there is only one stdin"));
    }
    files::read_bounded(io::stdin(), limit)
}

/// The argument, or for `-` the text on stdin.
pub(crate) fn message_from(argument: String) -> Result<String, StartError> {
    if argument != STDIN {
        return Ok(argument);
    }
    let cannot = |why: &dyn std::fmt::Display| {
        StartError::usage(format!("cannot take the text on stdin: {why}"))
    };
    let bytes = take_stdin(MAX_PROMPT).map_err(|error| cannot(&error))?;
    text::from_person(&bytes).map_err(|why| cannot(&why))
}

/// `given` is the argument of `--attach`, and `path` is where that leads.
pub(crate) fn attachment_from(given: &Path, path: PathBuf) -> Result<Attachment, StartError> {
    let name = given.to_string_lossy().into_owned();
    let is_stdin = name == STDIN || name == "/dev/stdin";
    if !is_stdin && !path.metadata().is_ok_and(|found| found.file_type().is_fifo()) {
        return Ok(Attachment::of_file(name, path));
    }
    let mut pipes = PIPES.lock();
    if !pipes.contains_key(given) {
        let read = if is_stdin {
            take_stdin(MAX_ATTACHMENT)
        } else {
            File::open(path).and_then(|pipe| files::read_bounded(pipe, MAX_ATTACHMENT))
        };
        let cannot = |error| StartError::usage(format!("cannot attach {name}: {error}"));
        pipes.insert(given.to_owned(), Arc::new(read.map_err(cannot)?));
    }
    Ok(Attachment::of_bytes(name, Arc::clone(&pipes[given])))
}

/// A warning, once, if data that nobody asked for is waiting on stdin. It neither reads nor blocks,
/// and is to be called again and again, since a slow writer's data comes late.
pub(crate) fn warning_of_unread_data() -> Option<String> {
    if IS_DEALT_WITH.load(Ordering::Relaxed) {
        return None;
    }
    let stdin = io::stdin();
    let has_data = rustix::io::ioctl_fionread(&stdin).is_ok_and(|bytes| bytes > 0);
    if !has_data || stdin.is_terminal() {
        return None;
    }
    IS_DEALT_WITH.store(true, Ordering::Relaxed);
    let warning = "there is data on stdin, which the agent does not get; add `--attach -` to give \
                   it that, or `</dev/null` to end this warning";
    Some(warning.to_owned())
}
