//! When a session's guards act, and how what they find reaches its events and its outcome.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::OnceCell;

use crate::event::{Failure, FailureKind, Outcome};
use crate::run::RunSpec;
use crate::run::guard_set::GuardSet;
use crate::run::recorder::Recorder;
use crate::runners::SettingsPlaces;
use crate::workspace::Changes;
use crate::workspace::listings::Listings;
use crate::workspace::restorer::Findings;

pub(super) struct Guards {
    set: GuardSet,
    recovered: OnceCell<Result<(), Failure>>,
    armed: OnceCell<()>,
    /// When an earlier part of the run was last at work. What changed later is the user's.
    last_active: SystemTime,
    listings: Listings,
    recorder: Arc<Recorder>,
}

impl Guards {
    pub(super) fn new(spec: &RunSpec, changes: &Changes, recorder: Arc<Recorder>) -> Self {
        Self {
            set: GuardSet::new(spec, spec.agent.cli().map(SettingsPlaces::of)),
            recovered: OnceCell::new(),
            armed: OnceCell::new(),
            last_active: changes.last_active,
            listings: changes.listings(),
            recorder,
        }
    }

    /// Puts back what killed runs left behind. Only the first call does anything.
    pub(super) async fn restore_after_crash(&self) -> Result<(), Failure> {
        let recover = async || self.tell(self.set.recover(self.last_active).await);
        self.recovered.get_or_init(recover).await.clone()
    }

    /// Puts back what runs left behind that were killed after this one began.
    pub(super) async fn restore_after_neighbours(&self) {
        self.warn(self.set.recover_neighbours().await);
    }

    /// Notes how the guarded files are now. Only the first call does anything.
    pub(super) async fn arm(&self) {
        let arm = async || self.warn(self.set.arm(self.listings.clone()).await);
        self.armed.get_or_init(arm).await;
    }

    /// After `restore`, for another turn.
    pub(super) fn allow_arming_again(&mut self) {
        self.armed.take();
    }

    /// A run that was killed after this one began is no reason to stop it.
    fn warn(&self, findings: Findings) {
        if let Err(failure) = self.tell(findings) {
            self.recorder.warn(failure.message);
        }
    }

    /// Puts back what changed since `arm`. If that fails, so does the run.
    pub(super) async fn restore(&self, outcome: &mut Outcome) {
        let restored = self.tell(self.set.restore().await);
        // A turn that was cancelled at once has not got this far.
        let recovered = self.restore_after_crash().await;
        let Err(failure) = restored.and(recovered) else { return };
        outcome.verified = false;
        match &mut outcome.error {
            Some(earlier) if earlier.message.contains(&failure.message) => {}
            Some(earlier) => earlier.message = format!("{}; {}", failure.message, earlier.message),
            None => {
                outcome.status = failure.kind.status();
                outcome.exit_code = outcome.status.exit_code();
                outcome.error = Some(failure);
            }
        }
    }

    /// Neither the CLI nor the checks may see settings that the other wrote.
    pub(super) fn reset_cli_settings(&self) -> Result<(), Failure> {
        self.tell(self.set.restore_cli_settings())
    }

    fn tell(&self, findings: Findings) -> Result<(), Failure> {
        for warning in findings.warnings {
            self.recorder.warn(warning);
        }
        if findings.errors.is_empty() {
            return Ok(());
        }
        Err(Failure::new(FailureKind::Io, findings.errors.join("; ")))
    }
}
