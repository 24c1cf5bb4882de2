//! Threads near the user's limit of processes, which counts them too. Tokio and `ignore` panic when
//! they cannot start one.

use std::io;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::runtime::Runtime;

use super::protocol::AT_PROCESS_LIMIT;

/// Longer than the process lives.
const KEEP_IDLE_THREADS: Duration = Duration::from_hours(24 * 365 * 10);

/// False when the user or the machine is near its limit of processes.
pub(crate) fn can_start_threads(count: usize) -> bool {
    let gate = RwLock::new(());
    std::thread::scope(|scope| {
        let _closed = gate.write();
        let thread = || std::thread::Builder::new().stack_size(64 * 1024);
        (0..count).all(|_| thread().spawn_scoped(scope, || drop(gate.read())).is_ok())
    })
}

/// A runtime that always has a thread for blocking work, such as a file tool or the look-up of a
/// host name. At a limit of processes that work waits for the thread. With none, tokio would panic.
pub(crate) fn start_runtime(name: &str, workers: usize) -> io::Result<Runtime> {
    if !can_start_threads(workers + 1) {
        return Err(io::Error::other(AT_PROCESS_LIMIT));
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_name(name)
        .worker_threads(workers)
        .thread_keep_alive(KEEP_IDLE_THREADS)
        .enable_all()
        .build()?;
    drop(runtime.spawn_blocking(|| {}));
    Ok(runtime)
}
