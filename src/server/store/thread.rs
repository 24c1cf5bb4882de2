//! The thread on which the store may block.
//!
//! It starts with the store and lasts as long. The runtime starts its blocking threads on demand,
//! and panics if a task has used up the machine's processes.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use tokio::sync::oneshot;

type Work = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub(super) struct StoreThread(mpsc::Sender<Work>);

impl StoreThread {
    pub(super) fn start() -> io::Result<Self> {
        let (sender, queue) = mpsc::channel::<Work>();
        std::thread::Builder::new().name("store".to_owned()).spawn(move || {
            for work in queue {
                let _ = catch_unwind(AssertUnwindSafe(work));
            }
        })?;
        Ok(Self(sender))
    }

    /// `None` if `work` panicked. It goes on even if this future is dropped.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, result) = oneshot::channel();
        self.0.send(Box::new(move || drop(sender.send(work())))).ok()?;
        result.await.ok()
    }
}
