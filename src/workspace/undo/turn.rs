//! Takes back one turn of a conversation, and leaves the turns before it.

use super::{Undone, take_back};
use crate::workspace::changes::Changes;
use crate::workspace::version::Change;

/// `None` if no turn is known. What is refused stays, for another try with `force`.
pub(crate) async fn undo_turn(changes: &mut Changes, force: bool) -> Option<Undone> {
    let state = &mut changes.state;
    let mut turn = state.turns.as_mut()?.pop()?;
    let mut reversed = turn.changes.clone();
    let kept = state.opaque_changes.len().saturating_sub(turn.opaque_changes);
    let mut opaque = state.opaque_changes.split_off(kept);
    let undone =
        take_back(&changes.storage, &mut turn.changes, &mut opaque, &mut turn.index_changes, force);
    let undone = undone.await;

    reversed.retain(|key, _| !turn.changes.contains_key(key));
    for Change { before, after, .. } in reversed.values_mut() {
        std::mem::swap(before, after);
    }
    if force {
        // The user's edits may have gone too.
        state.without_users_edits.retain(|key, _| !reversed.contains_key(key));
    }
    state.add(reversed, Vec::new());
    turn.opaque_changes = opaque.len();
    state.opaque_changes.extend(opaque);
    state.note_turn(turn);
    // If this fails, the next undo finds each file as it should be, and does nothing.
    let _ = changes.save();
    Some(undone)
}
