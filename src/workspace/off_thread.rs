//! Slow file work on a thread of its own, which is told to stop when nobody waits for it.

use std::io;

use tokio_util::sync::CancellationToken;

/// Unlike the runtime's pool, this fails without a panic when no thread can be had, and does not
/// hold up the end of the process.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let stop = CancellationToken::new();
    let _stop_if_dropped = stop.clone().drop_guard();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || sender.send(work(&stop)).is_ok())?;
    receiver.await.map_err(|_| io::Error::other("the work on the snapshot crashed"))?
}

pub(crate) fn check_not_stopped(stop: &CancellationToken) -> io::Result<()> {
    if stop.is_cancelled() { Err(io::Error::other("there was no time")) } else { Ok(()) }
}

/// To free what holds a string for each file takes a tenth of the time of a snapshot.
pub(crate) fn drop_off_thread(large: impl Send + 'static) {
    // Without a thread, it is dropped here.
    let _ = std::thread::Builder::new().spawn(move || drop(large));
}
