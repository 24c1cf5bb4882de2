//! Why a call to a forge's API failed.

use std::time::Duration;

use reqwest::StatusCode;

use crate::advice::{Control, Hint};
use crate::net::{self, BodyError};

#[derive(Debug, thiserror::Error)]
pub(super) enum ForgeError {
    /// The network or the server failed. The request may have been carried out all the same.
    #[error("{0}")]
    Transient(String),
    #[error("{said}")]
    Refused { status: StatusCode, said: String },
    /// There is not enough time left to wait for the limit's end.
    #[error("{said}; its rate limit ends in {} s", wait.as_secs())]
    RateLimited { wait: Duration, said: String },
    #[error("its answer is not that of a forge's API")]
    NotAForge,
    #[error("it has too many open ones to look through")]
    TooManyPullRequests,
    #[error(transparent)]
    TooLarge(BodyError),
}

impl ForgeError {
    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_))
    }

    /// Whether the pull request may exist, although the call to open it failed.
    pub(super) fn may_exist_already(&self) -> bool {
        match self {
            Self::Transient(_) => true,
            Self::Refused { status, .. } => {
                matches!(*status, StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY)
            }
            _ => false,
        }
    }

    /// What the user can do about a refusal, in words that suit every front.
    pub(super) fn advice(&self, token_variable: &str) -> Option<String> {
        let Self::Refused { status, .. } = self else { return None };
        match status.as_u16() {
            300..=399 => {
                Some("the repository or the API has moved, so give its new URL".to_owned())
            }
            401 => Some(format!("check {token_variable}")),
            403 | 404 => Some(format!("check that {token_variable} may write pull requests there")),
            _ => None,
        }
    }

    pub(super) fn hint(&self) -> Option<Hint> {
        Some(match self {
            Self::Refused { status: StatusCode::FORBIDDEN | StatusCode::NOT_FOUND, .. } => {
                Hint(|front| format!("also check {}", front.name(Control::ForgeUrl)))
            }
            Self::RateLimited { .. } => {
                Hint(|front| format!("(after the {})", front.name(Control::Timeout)))
            }
            Self::NotAForge => Hint(|front| {
                let [kind, url] = [Control::Forge, Control::ForgeUrl].map(|it| front.name(it));
                format!("check {kind} and {url}")
            }),
            _ => return None,
        })
    }
}

impl From<reqwest::Error> for ForgeError {
    fn from(error: reqwest::Error) -> Self {
        Self::Transient(net::root_cause(&error))
    }
}

impl From<BodyError> for ForgeError {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::Broken(cause) => cause.into(),
            BodyError::TooLarge { .. } => Self::TooLarge(error),
        }
    }
}
