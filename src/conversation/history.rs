//! The conversation so far.

use super::{Call, CallResult, Content, Image, Reply};

/// About what an image costs, in bytes of text.
const IMAGE_WEIGHT: usize = 6000;
/// About what the wire puts around a message, call or result.
const WRAPPING: usize = 80;

#[derive(Clone, Debug)]
pub(crate) enum HistoryEntry {
    User(String),
    /// Those that the user attached to the message before.
    Images(Vec<Image>),
    Exchange(Exchange),
}

/// A reply together with the results of its calls, so that nothing can come between them.
#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub(crate) reply: Reply,
    /// One for each call.
    pub(crate) slots: Vec<Slot>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Slot {
    Waiting,
    Running,
    Done(CallResult),
}

impl Exchange {
    pub(crate) fn new(reply: Reply) -> Self {
        Self { slots: vec![Slot::Waiting; reply.calls().count()], reply }
    }

    pub(crate) fn answered(&self) -> impl Iterator<Item = (&Call, &CallResult)> {
        self.reply.calls().zip(&self.slots).filter_map(|(call, slot)| match slot {
            Slot::Done(result) => Some((call, result)),
            _ => None,
        })
    }
}

impl HistoryEntry {
    pub(crate) fn exchange(&self) -> Option<&Exchange> {
        match self {
            Self::Exchange(exchange) => Some(exchange),
            Self::User(_) | Self::Images(_) => None,
        }
    }

    /// About how many bytes this adds to a request.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::User(text) => text_weight(text),
            Self::Images(images) => IMAGE_WEIGHT * images.len(),
            Self::Exchange(exchange) => {
                reply_weight(&exchange.reply)
                    + exchange.answered().map(|(_, result)| result_weight(result)).sum::<usize>()
            }
        }
    }
}

pub(crate) fn text_weight(text: &str) -> usize {
    WRAPPING + text.len()
}

pub(crate) fn reply_weight(reply: &Reply) -> usize {
    let weights = reply.blocks.iter().map(|block| match &block.content {
        Content::Text { text } | Content::Thinking { text, .. } => text_weight(text),
        Content::Call(call) => text_weight(&arguments_text(call)),
        Content::Opaque => WRAPPING,
    });
    weights.sum()
}

pub(crate) fn result_weight(result: &CallResult) -> usize {
    text_weight(&result.sent_text()) + IMAGE_WEIGHT * result.images.len()
}

pub(crate) fn arguments_text(call: &Call) -> String {
    serde_json::to_string(&call.arguments).unwrap_or_default()
}

/// The usual number of tokens in so many bytes.
pub(crate) fn tokens_in(bytes: usize) -> u64 {
    bytes as u64 / 4
}

pub(crate) fn bytes_in(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(4)).unwrap_or(usize::MAX)
}
