//! What a conversation needs to know of each of its parts, which are its turns.

use tokio_util::sync::CancellationToken;

use super::compare::Comparison;
use super::state::TurnChanges;
use super::{Changes, paths_of};

impl Changes {
    /// From now on, each part can be undone by itself.
    pub(crate) fn keep_turns(&mut self) {
        self.state.turns.get_or_insert_default();
    }

    pub(super) fn note_turn(&mut self, comparison: &Comparison) {
        if self.state.turns.is_none() {
            return;
        }
        let mut changes = comparison.changes.clone();
        changes.retain(|_, change| !change.changes_nothing());
        self.latest_paths = paths_of(&changes);
        let index_changes = comparison.index_changes.clone();
        let opaque_changes = comparison.opaque_changes.len();
        self.state.note_turn(TurnChanges { changes, index_changes, opaque_changes });
    }

    /// Those of the part that was closed last. They are given once.
    pub(crate) fn take_latest_paths(&mut self) -> Vec<String> {
        std::mem::take(&mut self.latest_paths)
    }

    /// Whether the open part is known to have changed no file.
    pub(crate) async fn is_part_empty(&self) -> bool {
        let comparison = self.compare(&CancellationToken::new()).await;
        let Some(Ok(Comparison { changes, .. })) = comparison else { return false };
        changes.values().all(|change| change.changes_nothing() || !change.is_of_a_file())
    }
}
