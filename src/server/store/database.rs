//! The SQLite file and its migrations. Every change is one transaction, and one runs at a time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::Mutex;

use super::error::StoreError;
use crate::files;

/// Add to the end, and never edit one: a database's version is how many it has had.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

/// What a change must survive once it is committed.
#[derive(Clone, Copy)]
pub(crate) enum Durability {
    /// A power cut.
    Synced,
    /// A kill of the process.
    Written,
}

#[derive(Clone)]
pub(crate) struct Database {
    connection: Arc<Mutex<Connection>>,
    folder: PathBuf,
}

impl Database {
    /// Opens the database under `home`, and makes or migrates it as needed.
    pub(crate) fn open(home: &Path) -> Result<Self, StoreError> {
        let folder = home.join("server");
        let path = folder.join("reckon.db");
        let patches = folder.join("patches");
        let bad_folder = |source| StoreError::Folder { path: path.clone(), source };
        files::create_private_dir(&patches).map_err(bad_folder)?;
        // Switching to WAL does not wait for another process that does the same.
        let _opening =
            files::wait_for_lock(&patches, Duration::from_secs(30)).map_err(bad_folder)?;
        let mut connection = Connection::open(&path)
            .map_err(|source| StoreError::Open { path: path.clone(), source })?;
        let found = migrate(&mut connection)
            .map_err(|source| StoreError::Migrate { path: path.clone(), source })?;
        if found > MIGRATIONS.len() {
            return Err(StoreError::NewerFormat { path, found, known: MIGRATIONS.len() });
        }
        Ok(Self { connection: Arc::new(Mutex::new(connection)), folder })
    }

    /// Runs `work` on a thread that may block, once the connection is free.
    async fn with_connection<T, E>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        let mut connection = Arc::clone(&self.connection).lock_owned().await;
        let done = tokio::task::spawn_blocking(move || work(&mut connection)).await;
        done.map_err(StoreError::Thread)?
    }

    pub(crate) async fn read<T, E>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        self.with_connection(|connection| work(connection)).await
    }

    /// Runs `work` in a transaction, which any error of it rolls back.
    pub(crate) async fn write<T, E>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<StoreError> + Send + 'static,
    {
        self.with_connection(move |connection| {
            let transaction = begin(connection, durability).map_err(StoreError::Query)?;
            let done = work(&transaction)?;
            transaction.commit().map_err(StoreError::Query)?;
            Ok(done)
        })
        .await
    }

    /// The folder with all that the server stores.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn patch_of(&self, task_id: &str) -> PathBuf {
        self.folder.join("patches").join(format!("{task_id}.patch"))
    }
}

fn begin(connection: &mut Connection, durability: Durability) -> rusqlite::Result<Transaction<'_>> {
    connection.execute_batch(match durability {
        Durability::Synced => "PRAGMA synchronous = FULL",
        Durability::Written => "PRAGMA synchronous = NORMAL",
    })?;
    connection.transaction_with_behavior(TransactionBehavior::Immediate)
}

/// Applies the migrations that the database lacks. Returns the version that it had before.
fn migrate(connection: &mut Connection) -> rusqlite::Result<usize> {
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let found: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    for (version, migration) in (1..).zip(MIGRATIONS).skip(found as usize) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    transaction.commit()?;
    Ok(found as usize)
}
