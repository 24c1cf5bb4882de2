//! How the wait for a command ended.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// It timed out, and goes on in the background.
    Moved,
    Cancelled,
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        match status.code() {
            Some(code) => Self::Exited(code),
            None => Self::Signalled(status.signal().unwrap_or(0)),
        }
    }
}

impl Ending {
    /// Whether the shell, or its last command, was ended for writing too large a file.
    pub(super) fn hit_file_size(self) -> bool {
        self == Self::Signalled(libc::SIGXFSZ) || self == Self::Exited(128 + libc::SIGXFSZ)
    }

    /// As bash would have it in `$?`.
    pub(crate) fn exit_code(self) -> i32 {
        match self {
            Self::Exited(code) => code,
            Self::Signalled(signal) => 128 + signal,
            Self::TimedOut | Self::Moved | Self::Cancelled => 128 + libc::SIGTERM,
        }
    }
}
