//! The conversation as the model will next see it, and what must outlast its compaction.

use std::collections::{BTreeMap, BTreeSet};

use super::messages;
use crate::conversation::history::{Exchange, HistoryEntry, Slot};
use crate::conversation::{Call, CallResult, Content, FileTouch, Image, Reply};
use crate::journal::{ClearedResult, Purpose, Remedy};

const MAX_FILES_NOTED: usize = 2000;
const MAX_GUIDANCE: usize = 200;

/// Where a result stands: its entry, and its call's place in that entry's reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub(super) entry: usize,
    pub(super) index: usize,
}

#[derive(Default)]
pub(super) struct History {
    pub(super) entries: Vec<HistoryEntry>,
    /// How many replies there have been, compacted ones included.
    pub(super) replies: u64,
    /// The task and its follow-ups, word for word.
    pub(super) instructions: Vec<String>,
    /// The skills that were loaded, and the instructions for the files that were touched.
    pub(super) guidance: Vec<String>,
    /// What was said to the model since its last reply, other than instructions.
    pub(super) unanswered: Vec<String>,
    /// The summary that the last compaction wrote.
    pub(super) summary: String,
    /// Each file that a tool touched, and whether it was written.
    pub(super) files: BTreeMap<String, bool>,
    /// The entries are no longer what the provider signed: a secret in them was masked, or an image
    /// was not stored.
    pub(super) signatures_broken: bool,
    /// The results of the last reply before the last compaction.
    compacted_results: Vec<CallResult>,
    cleared: BTreeSet<Position>,
}

impl History {
    pub(super) fn add_message(&mut self, purpose: Purpose, text: String) {
        if purpose.is_users() {
            self.instructions.push(text.clone());
        } else if purpose == Purpose::Instructions {
            self.add_guidance(text.clone());
        } else {
            self.unanswered.push(text.clone());
        }
        self.entries.push(HistoryEntry::User(text));
    }

    pub(super) fn add_guidance(&mut self, text: String) {
        self.guidance.retain(|earlier| *earlier != text);
        if self.guidance.len() == MAX_GUIDANCE {
            self.guidance.remove(0);
        }
        self.guidance.push(text);
    }

    pub(super) fn add_images(&mut self, images: Vec<Image>) {
        self.entries.push(HistoryEntry::Images(images));
    }

    pub(super) fn add_reply(&mut self, reply: Reply) {
        self.replies += 1;
        self.unanswered.clear();
        self.entries.push(HistoryEntry::Exchange(Exchange::new(reply)));
    }

    /// Sets how far a call of the last reply has come.
    pub(super) fn set_slot(&mut self, index: usize, slot: Slot) {
        if let Some(HistoryEntry::Exchange(exchange)) = self.entries.last_mut()
            && let Some(place) = exchange.slots.get_mut(index)
        {
            *place = slot;
        }
    }

    /// A written file is always noted, and one that was only read while there is room.
    pub(super) fn note_file(&mut self, file: &FileTouch) {
        if file.written || self.files.len() < MAX_FILES_NOTED {
            *self.files.entry(file.path.clone()).or_default() |= file.written;
        }
    }

    /// Replaces all entries with one message.
    pub(super) fn compact(&mut self, message: String, summary: String) {
        self.compacted_results = self.last_results().into_iter().cloned().collect();
        self.entries = vec![HistoryEntry::User(message)];
        self.summary = summary;
        self.signatures_broken = false;
        self.cleared.clear();
    }

    /// Puts each note in the place of its result. Signatures cover all before them, and so must go.
    pub(super) fn clear(&mut self, results: Vec<ClearedResult>) {
        for ClearedResult { entry, index, note } in results {
            if let Some(HistoryEntry::Exchange(exchange)) = self.entries.get_mut(entry)
                && let Some(Slot::Done(result)) = exchange.slots.get_mut(index)
            {
                let is_error = result.is_sent_as_error();
                *result = CallResult { text: note, is_error, ..CallResult::default() };
                self.cleared.insert(Position { entry, index });
            }
        }
        if self.has_signatures() {
            self.apply(Remedy::Signatures);
        }
    }

    pub(super) fn is_cleared(&self, position: Position) -> bool {
        self.cleared.contains(&position)
    }

    pub(super) fn answered_at(&self, position: Position) -> Option<(&Call, &CallResult)> {
        self.entries.get(position.entry)?.exchange()?.answered().nth(position.index)
    }

    pub(super) fn apply(&mut self, remedy: Remedy) {
        self.entries = remedied(std::mem::take(&mut self.entries), remedy);
    }

    /// Whether a reply holds something that only its provider can read.
    pub(super) fn has_signatures(&self) -> bool {
        let mut replies = self.entries.iter().filter_map(HistoryEntry::exchange);
        replies.any(|exchange| exchange.reply.blocks.iter().any(|block| block.native.is_some()))
    }

    pub(super) fn can_compact(&self) -> bool {
        self.entries.iter().any(|entry| entry.exchange().is_some())
    }

    /// The last reply, if nothing has been said since.
    pub(super) fn last_exchange(&self) -> Option<&Exchange> {
        self.entries.last()?.exchange()
    }

    /// Whether the last reply made calls, and each has ended with no error.
    pub(super) fn have_last_calls_succeeded(&self) -> bool {
        let slots = self.last_exchange().map_or(&[][..], |last| &last.slots);
        let has_succeeded = |slot: &Slot| matches!(slot, Slot::Done(result) if !result.is_error);
        !slots.is_empty() && slots.iter().all(has_succeeded)
    }

    /// A call of the last reply, by an index that a step gave.
    pub(super) fn call(&self, index: usize) -> &Call {
        let call = self.last_exchange().and_then(|last| last.reply.calls().nth(index));
        call.expect("steps name only calls of the last reply")
    }

    pub(super) fn running_calls(&self) -> Vec<usize> {
        let Some(Exchange { slots, .. }) = self.last_exchange() else { return Vec::new() };
        (0..slots.len()).filter(|index| slots[*index] == Slot::Running).collect()
    }

    /// The results of the last reply's calls, even if they have been compacted away.
    pub(super) fn last_results(&self) -> Vec<&CallResult> {
        match self.entries.iter().rev().find_map(HistoryEntry::exchange) {
            Some(exchange) => exchange.answered().map(|(_, result)| result).collect(),
            None => self.compacted_results.iter().collect(),
        }
    }
}

/// Every remedy takes the signatures out, as these cover all that came before them.
pub(super) fn remedied(mut entries: Vec<HistoryEntry>, remedy: Remedy) -> Vec<HistoryEntry> {
    let note = match remedy {
        Remedy::Signatures => None,
        Remedy::Images => Some(messages::IMAGE_REFUSED),
        Remedy::AllImages => Some(messages::NO_VISION),
    };
    for (turn, entry) in entries.iter_mut().enumerate() {
        if let (HistoryEntry::Images(_), Some(note)) = (&entry, note) {
            *entry = HistoryEntry::User(note.trim().to_owned());
        }
        let HistoryEntry::Exchange(Exchange { reply, slots }) = entry else { continue };
        reply.origin = None;
        reply.blocks.retain(|it| matches!(it.content, Content::Text { .. } | Content::Call(_)));
        for (place, block) in reply.blocks.iter_mut().enumerate() {
            block.native = None;
            // A provider may know by its own id that a call came with a signature.
            if let Content::Call(call) = &mut block.content {
                call.id = format!("r{turn:05}{place:03}");
                call.local_id = false;
            }
        }
        for slot in slots {
            if let (Slot::Done(result), Some(note)) = (slot, note)
                && !result.images.is_empty()
            {
                result.images.clear();
                result.text += note;
            }
        }
    }
    entries
}
