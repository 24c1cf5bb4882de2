//! An item or a job commits its files after the run. This notices when those are no longer the ones
//! that were judged: a process that the agent left running may have written, or a guard put a file back.

use super::Shared;
use crate::event::Outcome;
use crate::workspace::Changes;

impl Shared {
    pub(super) async fn note_judged_files(&self, changes: &mut Changes) {
        if self.spec.owns_workspace() && self.spec.mode.has_agent() {
            *self.judged_files.lock().await = changes.digest_so_far().await;
        }
    }

    /// To be called once no process of the run is left.
    pub(super) async fn note_late_changes(&self, outcome: &mut Outcome) {
        let Some(judged) = self.judged_files.lock().await.take() else { return };
        if outcome.error.is_none()
            && let Some(evidence) = &mut outcome.evidence
            && self.changes.lock().await.digest_so_far().await != Some(judged)
        {
            evidence.mark_outdated();
        }
    }
}
