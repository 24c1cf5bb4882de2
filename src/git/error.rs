//! Why a git command failed. This is the only place that reads git's messages.

use std::io;

use crate::text;

const MAX_MESSAGE: usize = 500;

/// What git, curl, ssh and Gitea's ssh command say when a server is down or busy.
const OUTAGE: [&str; 14] = [
    "returned error: 5",
    "returned error: 429",
    "Could not resolve",
    "Failed to connect",
    "unable to connect",
    "ssh: connect to host",
    "exchange_identification",
    "Connection reset",
    "Connection closed by",
    "timed out",
    "Empty reply from server",
    "SSL_ERROR_SYSCALL",
    "unexpected eof while reading",
    "Internal Server",
];

#[derive(Debug, thiserror::Error)]
pub(crate) enum GitError {
    #[error("cannot start git: {0}")]
    Spawn(io::Error),
    #[error("timed out")]
    Timeout,
    /// Git's output, or a path that it named, could not be read.
    #[error(transparent)]
    Read(io::Error),
    #[error("git printed more than {limit_mib} MiB")]
    TooMuchOutput { limit_mib: u64 },
    /// The remote refused a push, and would refuse it again.
    #[error("git: {stderr}")]
    Rejected { stderr: String, is_about_workflows: bool },
    /// The remote wants credentials, or refused those that it got.
    #[error("git: {stderr}")]
    Auth { stderr: String },
    /// The remote does not allow this to whoever asked.
    #[error("git: {stderr}")]
    Forbidden { stderr: String },
    /// The network or the server failed, perhaps only for a moment.
    #[error("git: {stderr}")]
    Unreachable { stderr: String },
    /// The remote answered with a redirect, which was not followed.
    #[error("git: {stderr}")]
    Redirected { stderr: String },
    /// Any other failure that git reported. There is no `code` if a signal ended it.
    #[error("git: {stderr}")]
    Exit { code: Option<i32>, stderr: String },
}

impl GitError {
    /// Git's exit codes do not tell a remote's failures apart, so its words must. They are always
    /// in English, since every command runs with `LC_ALL=C`.
    pub(super) fn classify(code: Option<i32>, said: &str) -> Self {
        let stderr = text::tail(said.trim(), MAX_MESSAGE).to_string();
        if said.contains("rejected]") {
            let is_about_workflows = said.contains("to create or update workflow");
            Self::Rejected { stderr, is_about_workflows }
        } else if said.contains("could not read Username") || said.contains("Authentication failed")
        {
            Self::Auth { stderr }
        } else if said.contains("returned error: 403") {
            Self::Forbidden { stderr }
        } else if OUTAGE.iter().any(|words| said.contains(words)) {
            Self::Unreachable { stderr }
        } else if said.contains("returned error: 30") {
            Self::Redirected { stderr }
        } else {
            Self::Exit { code, stderr }
        }
    }

    /// Whether the remote gave no answer, as opposed to refusing.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Timeout)
    }

    /// Whether git ran to its end and chose to fail.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Exit { code: Some(_), .. })
    }
}

/// For callers that work on files and with git alike, and only show the error.
impl From<GitError> for io::Error {
    fn from(error: GitError) -> Self {
        let kind = match &error {
            GitError::Spawn(cause) | GitError::Read(cause) => cause.kind(),
            GitError::Timeout => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_classified_by_all_that_git_said() {
        let with_long_hint = format!(" ! [rejected] a -> a\n{}", "hint: pull first\n".repeat(99));
        for (said, wanted) in [
            (" ! [rejected]        a -> a (fetch first)", "Rejected"),
            (" ! [remote rejected] a -> a (pre-receive hook declined)", "Rejected"),
            ("remote: Authentication failed\n ! [remote rejected] a -> a", "Rejected"),
            (with_long_hint.as_str(), "Rejected"),
            ("fatal: could not read Username for 'https://git.test'", "Auth"),
            ("fatal: Authentication failed for 'https://git.test/o/r/'", "Auth"),
            ("fatal: The requested URL returned error: 301", "Redirected"),
            ("fatal: The requested URL returned error: 503", "Unreachable"),
            ("fatal: The requested URL returned error: 403", "Forbidden"),
            ("ssh: connect to host git.test port 22: Connection refused", "Unreachable"),
            ("git@git.test: Permission denied (publickey).", "Exit"),
            ("", "Exit"),
        ] {
            let found = format!("{:?}", GitError::classify(Some(128), said));
            assert_eq!(found.split(' ').next(), Some(wanted), "{said}");
        }
    }
}
