//! What a turn makes of a passed limit on memory, processes or disk: a warning, or its end.

use std::time::Duration;

use tokio::time::timeout;

use super::Shared;
use crate::advice::{Control, Hint};
use crate::event::{Failure, FailureKind};
use crate::process::{Breach, Resource, Watchdog};

/// How long a command that was killed has to give its result, which tells a resumed model why.
const TIME_FOR_RESULT: Duration = Duration::from_secs(3);

impl Shared {
    /// The ending of `work`, unless a limit ends the turn. Then that is the ending, even if the
    /// work went on to an end of its own.
    pub(super) async fn within_resource_limits(
        &self,
        work: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Failure> {
        let Some(watchdog) = &self.spec.watchdog else { return work.await };
        watchdog.start().await.map_err(|error| {
            let message = format!("cannot start a thread to watch the run's limits: {error}");
            Failure::new(FailureKind::Io, message)
        })?;
        let ending = tokio::select! {
            biased;
            ending = work => ending,
            failure = self.follow(watchdog) => Err(failure),
        };
        watchdog.measure_disk().await;
        self.warn_of_breaches(watchdog);
        self.resource_failure().map_or(ending, Err)
    }

    /// Warns of each breach, until one ends the run.
    async fn follow(&self, watchdog: &Watchdog) -> Failure {
        loop {
            self.warn_of_breaches(watchdog);
            if let Some(failure) = self.resource_failure() {
                let _ = timeout(TIME_FOR_RESULT, watchdog.commands_ended()).await;
                return failure;
            }
            watchdog.next_breach().await;
        }
    }

    fn warn_of_breaches(&self, watchdog: &Watchdog) {
        for breach in watchdog.take_for_user() {
            if !breach.ends_run() {
                self.recorder
                    .warn(format!("{breach} ({})", self.spec.front.name(control(&breach))));
            }
        }
    }

    /// Why the run cannot go on, if a limit is the reason.
    pub(super) fn resource_failure(&self) -> Option<Failure> {
        let breach = self.spec.watchdog.as_ref()?.fatal_breach()?;
        let hint = match breach.resource {
            Resource::Memory => Hint(|front| front.go_on_with_higher(Control::MaxMemory)),
            Resource::Processes => Hint(|front| front.go_on_with_higher(Control::MaxProcesses)),
            Resource::Disk => Hint(|front| front.go_on_with_higher(Control::MaxDisk)),
        };
        Some(Failure::new(FailureKind::ResourceLimit, breach.to_string()).with_hint(hint))
    }
}

fn control(breach: &Breach) -> Control {
    match breach.resource {
        Resource::Memory => Control::MaxMemory,
        Resource::Processes => Control::MaxProcesses,
        Resource::Disk => Control::MaxDisk,
    }
}
