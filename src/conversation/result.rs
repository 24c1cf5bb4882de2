//! The result of a call: its text as events and scripts see it, and the leaner copy for the model.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Image;

/// What came of one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CallResult {
    pub(crate) text: String,
    pub(crate) is_error: bool,
    /// The run stopped while the call was going, so its effect is unknown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) interrupted: bool,
    /// The failure is no tool's answer: there is no such tool, or its server is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unanswered: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) images: Vec<Image>,
    /// The result had images that the journal or the history had no room for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) images_dropped: bool,
    /// Where in `text` a note of reckon's begins that is not about this call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) note_at: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unsent: Option<Unsent>,
    /// Follows the text for the model alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) aside: Option<String>,
    /// The call left a command running, which a resume will not find.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) in_background: bool,
    /// It tells the model how to work, and so outlasts clearing and compaction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_guidance: bool,
    /// A script has given this as its agent's final answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) answer: Option<String>,
}

/// A part of a result that the model has no use for. Users' scripts match on it, so it stays in the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unsent {
    /// Such as the diff of a change that the model has just written.
    Piece(String),
    /// The name of the one file that was searched, and the mark after it, on every line.
    FileName(String),
    /// The first line, which calls it an error. An exit code may only mean "no match".
    Verdict,
}

impl CallResult {
    pub(crate) fn add_note(&mut self, note: &str) {
        self.note_at.get_or_insert(self.text.len());
        self.text += "\n\n";
        self.text += note;
    }

    /// The text with no such note.
    pub(crate) fn own_text(&self) -> &str {
        self.note_at.and_then(|end| self.text.get(..end)).unwrap_or(&self.text)
    }

    /// The text that the model is sent.
    pub(crate) fn sent_text(&self) -> Cow<'_, str> {
        let text = self.text.as_str();
        let lean: Cow<str> = match &self.unsent {
            None => text.into(),
            Some(Unsent::Piece(piece)) => text.replacen(piece, "", 1).into(),
            Some(Unsent::Verdict) => text.split_once('\n').map_or(text, |(_, rest)| rest).into(),
            Some(Unsent::FileName(name)) => {
                let lines = text.split_inclusive('\n').map(|line| {
                    let rest = line.strip_prefix(name.as_str());
                    rest.and_then(|rest| rest.strip_prefix([':', '-'])).unwrap_or(line)
                });
                lines.collect::<String>().into()
            }
        };
        match &self.aside {
            Some(aside) => [&lean, aside.as_str()].concat().into(),
            None => lean,
        }
    }

    pub(crate) fn is_sent_as_error(&self) -> bool {
        self.is_error && self.unsent != Some(Unsent::Verdict)
    }
}
