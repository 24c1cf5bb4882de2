//! What is stored of a run's changes, in `changes.json`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::opaque::OpaqueChange;
use crate::workspace::snapshot::staged::IndexChange;
use crate::workspace::version::{Change, Nanos, Version};

/// Of `changes.json`, `snapshot.json` and `ignore-rules.json`.
pub(crate) const VERSION: u32 = 2;
const MAX_TURNS: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) changes: BTreeMap<String, Change>,
    pub(crate) index_changes: Vec<IndexChange>,
    /// In the order of the run's parts.
    pub(crate) opaque_changes: Vec<OpaqueChange>,
    /// Set from the snapshot until the comparison.
    pub(crate) open: Option<OpenPart>,
    /// New files that checks made, and that the agent has not touched since.
    pub(crate) left_by_checks: BTreeSet<String>,
    /// In a conversation, the latest parts that changed anything, each by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) turns: Option<Vec<TurnChanges>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TurnChanges {
    pub(crate) changes: BTreeMap<String, Change>,
    pub(crate) index_changes: Vec<IndexChange>,
    /// So many of the run's last are this turn's.
    pub(crate) opaque_changes: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OpenPart {
    /// With the ctime at which a check left each.
    pub(crate) made_by_checks: BTreeMap<String, Nanos>,
    /// While checks run, the new paths that were the agent's before them.
    pub(crate) before_checks: Option<BTreeSet<String>>,
    /// When the run was last at work, if it stopped with this part still open.
    pub(crate) killed_at: Option<Nanos>,
}

impl State {
    /// Adds the changes of a later part.
    pub(crate) fn add(&mut self, changes: BTreeMap<String, Change>, of_index: Vec<IndexChange>) {
        for (key, mut change) in changes {
            if let Some(earlier) = self.changes.remove(&key) {
                change = earlier.followed_by(change);
            }
            if !change.changes_nothing() {
                self.changes.insert(key, change);
            }
        }

        let place = |change: &IndexChange| (change.folder.clone(), change.key.clone());
        let mut all: BTreeMap<_, _> =
            self.index_changes.drain(..).map(|change| (place(&change), change)).collect();
        for mut change in of_index {
            // If the user staged the path in between, that is the version to go back to.
            if let Some(earlier) = all.remove(&place(&change))
                && earlier.after == change.before
            {
                change.doubt = change.doubt.or(earlier.doubt);
                change.before = earlier.before;
                change.was_staged = earlier.was_staged;
                change.content = earlier.content;
            }
            all.insert(place(&change), change);
        }
        self.index_changes.extend(all.into_values().filter(|change| change.before != change.after));
    }

    pub(crate) fn note_turn(&mut self, turn: TurnChanges) {
        let Some(turns) = &mut self.turns else { return };
        if turn.changes.len() + turn.index_changes.len() + turn.opaque_changes > 0 {
            turns.push(turn);
            turns.drain(..turns.len().saturating_sub(MAX_TURNS));
        }
    }

    pub(crate) fn versions(&mut self) -> Vec<&mut Version> {
        let of_turns =
            self.turns.iter_mut().flatten().map(|it| (&mut it.changes, &mut it.index_changes));
        let mut versions = Vec::new();
        for (changes, of_index) in of_turns.chain([(&mut self.changes, &mut self.index_changes)]) {
            for change in changes.values_mut() {
                versions.extend(change.before.iter_mut().chain(&mut change.after));
            }
            versions.extend(of_index.iter_mut().flat_map(|change| &mut change.content));
        }
        versions
    }
}
