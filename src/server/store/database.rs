//! The SQLite file and its migrations. Every change is one transaction, and one runs at a time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

use crate::files;
use crate::server::problem::{Problem, ProblemKind};

/// Add to the end, and never edit one: a database's version is how many it has had.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

/// Whether a change must outlast a power cut. Any outlasts a kill.
#[derive(Clone, Copy)]
pub(crate) enum Durability {
    Synced,
    Written,
}

#[derive(Clone)]
pub(crate) struct Database {
    connection: Arc<Mutex<Connection>>,
    pub(crate) folder: PathBuf,
}

impl Database {
    pub(crate) fn open(home: &Path) -> Result<Self, String> {
        let folder = home.join("server");
        let path = folder.join("reckon.db");
        let cannot = |why: &dyn std::fmt::Display| format!("cannot open {}: {why}", path.display());
        files::create_private_dir(&folder.join("patches")).map_err(|error| cannot(&error))?;
        // Switching to WAL does not wait for another process that does the same.
        let _opening = files::wait_for_lock(&folder.join("patches"), Duration::from_secs(30))
            .map_err(|error| cannot(&error))?;
        let mut connection = Connection::open(&path).map_err(|error| cannot(&error))?;
        match migrate(&mut connection).map_err(|error| cannot(&error))? {
            version if version > MIGRATIONS.len() => Err(cannot(&format!(
                "it has format {version}, and this reckon reads formats up to {}; upgrade reckon",
                MIGRATIONS.len()
            ))),
            _ => Ok(Self { connection: Arc::new(Mutex::new(connection)), folder }),
        }
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let mut connection = Arc::clone(&self.connection).lock_owned().await;
        let done = tokio::task::spawn_blocking(move || work(&mut connection)).await;
        done.map_err(|error| ProblemKind::Internal.because(error.to_string()))?
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        self.with(|connection| work(connection)).await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        work: impl FnOnce(&Connection) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        self.with(move |connection| {
            connection.execute_batch(match durability {
                Durability::Synced => "PRAGMA synchronous = FULL",
                Durability::Written => "PRAGMA synchronous = NORMAL",
            })?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let done = work(&transaction)?;
            transaction.commit()?;
            Ok(done)
        })
        .await
    }

    pub(crate) fn patch_of(&self, task_id: &str) -> PathBuf {
        self.folder.join("patches").join(format!("{task_id}.patch"))
    }
}

/// Returns the version that it found.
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
    transaction.commit().map(|()| found as usize)
}
