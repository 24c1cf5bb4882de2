//! Keeps the bytes of the messages that were already sent, so that a step encodes only what is new.
//!
//! rig takes the whole history and clones it several times. So it gets a stand-in for the old
//! part, and the kept bytes take that one's place in the body. Works on any wire with one list of
//! messages.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use bytes::Bytes;
use serde_json::value::RawValue;

use crate::conversation::Content;
use crate::conversation::history::HistoryEntry;
use crate::model::ModelRequest;

/// The text of the user message that stands for all that is kept.
pub(crate) const STAND_IN: &str = "reckon-earlier-messages";
const LIST_KEYS: [&str; 3] = ["messages", "input", "contents"];

#[derive(Debug, thiserror::Error)]
#[error("the request has no list of messages where one was expected; this is a bug")]
pub(crate) struct NoList;

#[derive(Default)]
pub(crate) struct Prefix {
    generation: u64,
    /// The messages of the first `kept_entries` entries, each followed by a comma.
    kept: Vec<u8>,
    kept_entries: usize,
    last_sent: Option<Sent>,
    /// For the request under way, unless it goes out as rig wrote it.
    plan: Option<Plan>,
    /// How many entries have been looked at for entanglement.
    inspected: usize,
    call_ids: HashSet<String>,
    /// Some message's form depends on those before it, so rig must see them all.
    is_entangled: bool,
}

/// The extent of a request that was sent.
#[derive(Clone, Copy)]
struct Sent {
    entries: usize,
    /// How many messages it had after the kept ones.
    messages: usize,
}

struct Plan {
    entries: usize,
    /// The last request's messages, which have now lost their cache mark and are final.
    keep: Option<Sent>,
}

impl Prefix {
    /// How many entries of `request` are to be left to the stand-in.
    pub(crate) fn begin(&mut self, request: &ModelRequest) -> usize {
        self.plan = None;
        let Some(generation) = request.generation else { return 0 };
        if generation != self.generation {
            *self = Self { generation, ..Self::default() };
        }
        self.inspect(request.history);
        if self.is_entangled {
            return 0;
        }
        // A reply with a call is always sent, so nothing merges across its start.
        let starts_a_message = |sent: &Sent| {
            let next = request.history.get(sent.entries).and_then(HistoryEntry::exchange);
            next.is_some_and(|exchange| !exchange.slots.is_empty())
        };
        let keep = self.last_sent.filter(starts_a_message);
        self.plan = Some(Plan { entries: request.history.len(), keep });
        self.kept_entries
    }

    /// rig numbers the calls that have no id or a repeated one, and pairs opaque blocks.
    fn inspect(&mut self, history: &[HistoryEntry]) {
        let replies = history.iter().skip(self.inspected).filter_map(HistoryEntry::exchange);
        for block in replies.flat_map(|exchange| &exchange.reply.blocks) {
            self.is_entangled |= match &block.content {
                Content::Call(call) => call.local_id || !self.call_ids.insert(call.id.clone()),
                Content::Opaque => true,
                Content::Text { .. } | Content::Thinking { .. } => false,
            };
        }
        self.inspected = history.len();
    }

    /// The body that rig wrote, with the kept messages in place of the stand-in.
    pub(crate) fn complete(&mut self, body: Bytes) -> Result<Bytes, NoList> {
        let Some(Plan { entries, keep }) = self.plan.take() else { return Ok(body) };
        let messages = messages_in(&body).ok_or(NoList)?;
        let mut fresh = &messages[..];
        let mut whole = body.clone();
        if self.kept_entries > 0 {
            // A system message may come first. The stand-in is followed by a reply.
            let is_stand_in = |message: &Range<usize>| {
                memchr::memmem::find(&body[message.clone()], format!("\"{STAND_IN}\"").as_bytes())
                    .is_some()
            };
            fresh = &messages[messages.iter().position(is_stand_in).ok_or(NoList)? + 1..];
            let rest = fresh.first().ok_or(NoList)?.start;
            whole = [&body[..messages[0].start], &self.kept, &body[rest..]].concat().into();
        }
        if let Some(sent) = keep
            && sent.messages < fresh.len()
        {
            self.kept.extend_from_slice(&body[fresh[0].start..fresh[sent.messages].start]);
            self.kept_entries = sent.entries;
            fresh = &fresh[sent.messages..];
        }
        self.last_sent = Some(Sent { entries, messages: fresh.len() });
        Ok(whole)
    }
}

/// Where each message stands in `body`.
fn messages_in(body: &[u8]) -> Option<Vec<Range<usize>>> {
    let fields: HashMap<String, &RawValue> = serde_json::from_slice(body).ok()?;
    let list = LIST_KEYS.iter().find_map(|key| fields.get(*key))?;
    let messages: Vec<&RawValue> = serde_json::from_str(list.get()).ok()?;
    let place = |message: &&RawValue| {
        let start = message.get().as_ptr().addr() - body.as_ptr().addr();
        start..start + message.get().len()
    };
    Some(messages.iter().map(place).collect())
}
