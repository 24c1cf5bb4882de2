//! How the store can fail. None of it is the fault of whoever asked.

use std::io;
use std::path::PathBuf;

use crate::run::{StartError, StartErrorKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    /// The database's folder cannot be made or locked.
    #[error("cannot open {}: {source}", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("cannot open {}: {source}", path.display())]
    Open { path: PathBuf, source: rusqlite::Error },
    #[error("cannot open {}: {source}", path.display())]
    Migrate { path: PathBuf, source: rusqlite::Error },
    #[error(
        "cannot open {}: it has format {found}, and this reckon reads formats up to {known}; \
         upgrade reckon",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: usize, known: usize },
    #[error("the database failed: {0}")]
    Query(#[from] rusqlite::Error),
    #[error("a stored task cannot be read: {0}")]
    Json(#[from] serde_json::Error),
    /// A patch, which is kept beside the database, cannot be written or read.
    #[error("a file of the server cannot be used: {0}")]
    File(#[from] io::Error),
    /// The thread that had the connection panicked, or was shut down.
    #[error(transparent)]
    Thread(#[from] tokio::task::JoinError),
}

/// `journal` is the kind for all that reckon stores.
impl From<StoreError> for StartError {
    fn from(error: StoreError) -> Self {
        Self::new(StartErrorKind::Journal, error.to_string())
    }
}
