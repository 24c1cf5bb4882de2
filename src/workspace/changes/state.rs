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
    /// For the files that the user has edited between parts, what the run alone has changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) without_users_edits: BTreeMap<String, Change>,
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

impl TurnChanges {
    fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.index_changes.is_empty() && self.opaque_changes == 0
    }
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
    /// What the evidence judges. One of them may change nothing.
    pub(crate) fn own_changes(&self) -> BTreeMap<String, Change> {
        let all = self.changes.iter().chain(&self.without_users_edits);
        all.map(|(key, change)| (key.clone(), change.clone())).collect()
    }

    /// After an undo of the whole run, which has left only what it refused.
    pub(crate) fn forget_what_is_undone(&mut self) {
        self.without_users_edits.retain(|key, _| self.changes.contains_key(key));
        let mut opaque_changes = self.opaque_changes.len();
        for turn in self.turns.iter_mut().flatten().rev() {
            turn.changes.retain(|key, _| self.changes.contains_key(key));
            turn.index_changes
                .retain(|it| self.index_changes.iter().any(|left| left.key == it.key));
            turn.opaque_changes = turn.opaque_changes.min(opaque_changes);
            opaque_changes -= turn.opaque_changes;
        }
        self.turns.iter_mut().for_each(|turns| turns.retain(|turn| !turn.is_empty()));
    }

    /// Adds the changes of a later part.
    pub(crate) fn add(&mut self, changes: BTreeMap<String, Change>, of_index: Vec<IndexChange>) {
        for (key, mut change) in changes {
            if let Some(own) = self.without_users_edits.get_mut(&key) {
                own.after.clone_from(&change.after);
            }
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
        if !turn.is_empty() {
            turns.push(turn);
            turns.drain(..turns.len().saturating_sub(MAX_TURNS));
        }
    }

    pub(crate) fn versions(&mut self) -> Vec<&mut Version> {
        let of_turns =
            self.turns.iter_mut().flatten().map(|it| (&mut it.changes, &mut it.index_changes));
        let own = self.without_users_edits.values_mut();
        let mut versions: Vec<_> =
            own.flat_map(|it| it.before.iter_mut().chain(&mut it.after)).collect();
        for (changes, of_index) in of_turns.chain([(&mut self.changes, &mut self.index_changes)]) {
            for change in changes.values_mut() {
                versions.extend(change.before.iter_mut().chain(&mut change.after));
            }
            versions.extend(of_index.iter_mut().flat_map(|change| &mut change.content));
        }
        versions
    }
}
