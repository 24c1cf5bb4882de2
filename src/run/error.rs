//! Why a run did not start.

use serde::Serialize;

use crate::advice::{Front, Hint, Notice};
use crate::config::ConfigError;
use crate::environment::NoHome;
use crate::journal::JournalError;

/// Why a run did not start. Nothing has been done.
#[derive(Debug, Serialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct StartError {
    pub kind: StartErrorKind,
    /// The cause, and what to do about it.
    pub message: String,
    /// `worded` moves it into the message before anyone outside sees the error.
    #[serde(skip)]
    pub(crate) hint: Option<Hint>,
    /// A level is required, and there is no check.
    #[serde(skip)]
    pub(crate) lacks_check: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StartErrorKind {
    Usage,
    Config,
    NoKey,
    MissingCli,
    Untrusted,
    Journal,
    Mcp,
}

impl StartError {
    pub(crate) fn new(kind: StartErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, lacks_check: false }
    }

    pub(crate) fn of(kind: StartErrorKind, notice: Notice) -> Self {
        Self { hint: notice.hint, ..Self::new(kind, notice.message) }
    }

    pub(crate) fn with_hint(self, hint: Hint) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// Ends the message with the hint, in the terms of `front`.
    pub(crate) fn worded(self, front: Front) -> Self {
        let message = Notice { message: self.message, hint: self.hint }.worded(front);
        Self { message, hint: None, ..self }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(StartErrorKind::Usage, message)
    }
}

impl From<ConfigError> for StartError {
    fn from(error: ConfigError) -> Self {
        let kind = match error {
            ConfigError::Untrusted { .. } | ConfigError::UntrustedForCli { .. } => {
                StartErrorKind::Untrusted
            }
            _ => StartErrorKind::Config,
        };
        Self { hint: error.hint(), ..Self::new(kind, error.to_string()) }
    }
}

impl From<NoHome> for StartError {
    fn from(error: NoHome) -> Self {
        ConfigError::from(error).into()
    }
}

impl From<JournalError> for StartError {
    fn from(error: JournalError) -> Self {
        Self::new(StartErrorKind::Journal, error.to_string())
    }
}
