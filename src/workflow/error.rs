//! Which kind of `Failure` each error is, when it ends an item or a job.

use std::io;
use std::path::{Path, PathBuf};

use crate::advice::Hint;
use crate::config::ConfigError;
use crate::event::{Failure, FailureKind};
use crate::git::{GitError, RemoteError};
use crate::run::{StartError, StartErrorKind};

/// An I/O error that names its file.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub(crate) struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl FileError {
    /// For `map_err`. `action` is a verb, such as "write".
    pub(crate) fn on(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self { action, path: path.to_owned(), cause }
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        Self::new(FailureKind::Io, error.to_string())
    }
}

impl From<FileError> for StartError {
    fn from(error: FileError) -> Self {
        Self::new(StartErrorKind::Journal, error.to_string())
    }
}

// This is part of the library's API. reckon itself uses `FileError`, which names the file.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(FailureKind::Io, error.to_string())
    }
}

impl From<GitError> for Failure {
    fn from(error: GitError) -> Self {
        Self { hint: hint_for(&error), ..Self::new(FailureKind::Git, error.to_string()) }
    }
}

/// The system's own words for a limit of processes do not name it.
fn hint_for(error: &GitError) -> Option<Hint> {
    match error {
        GitError::Spawn(cause) if cause.kind() == io::ErrorKind::WouldBlock => Some(Hint(|_| {
            "the limit of processes is reached; end some or raise it, and try again".to_owned()
        })),
        _ => None,
    }
}

impl From<RemoteError> for Failure {
    fn from(error: RemoteError) -> Self {
        let hint = error.hint().or_else(|| hint_for(&error.cause));
        Self { hint, ..Self::new(FailureKind::Git, error.to_string()) }
    }
}

impl From<StartError> for Failure {
    fn from(error: StartError) -> Self {
        let kind = match error.kind {
            StartErrorKind::Journal => FailureKind::Io,
            _ => FailureKind::Config,
        };
        Self { kind, message: error.message, hint: error.hint, lacks_check: error.lacks_check }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        StartError::from(error).into()
    }
}
