//! The cancellation and the deadline that all tries share, for the work between them.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::event::Failure;
use crate::run::Canceller;

/// The command line gives a stopped run five seconds, of which a try may have used four.
const TIME_TO_TIDY: Duration = Duration::from_millis(400);

#[derive(Clone)]
pub(super) struct Stop {
    pub(super) canceller: Canceller,
    pub(super) deadline: Instant,
    /// The limit that the deadline stands for.
    pub(super) timeout: Duration,
}

impl Stop {
    pub(super) async fn wait(&self) -> Failure {
        tokio::select! {
            biased;
            () = self.canceller.cancelled() => Failure::cancelled(),
            () = sleep_until(self.deadline) => Failure::timed_out(self.timeout),
        }
    }

    /// Does not begin `work` if the run must stop, and drops it when it must.
    pub(super) async fn race<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            failure = self.wait() => Err(failure),
            done = work => Ok(done),
        }
    }

    /// Gives `work` a moment even if the run must stop. `None` if that was not enough.
    pub(super) async fn tidy<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let out_of_time = async {
            self.wait().await;
            sleep(TIME_TO_TIDY).await;
        };
        tokio::select! {
            done = work => Some(done),
            () = out_of_time => None,
        }
    }
}
