//! Counts the images of a reply, of the conversation and of the journal against their limits. An
//! image takes few tokens and many bytes, so the context window does not bound them.

use crate::conversation::{CallResult, Image};
use crate::journal::Remedy;

/// In the results of one reply. It is well within the limit of a request.
const REPLY: Amount = Amount { images: 20, bytes: 15_000_000 };
/// About what the strictest providers take.
const REQUEST: Amount = Amount { images: 100, bytes: 20_000_000 };
const JOURNAL: Amount = Amount { images: usize::MAX, bytes: 128_000_000 };

#[derive(Clone, Copy, Default)]
struct Amount {
    images: usize,
    /// In base64.
    bytes: usize,
}

impl Amount {
    fn plus(self, images: &[Image]) -> Self {
        let bytes: usize = images.iter().map(|image| image.base64.len()).sum();
        Self { images: self.images + images.len(), bytes: self.bytes + bytes }
    }

    fn is_within(self, limit: Self) -> bool {
        self.images <= limit.images && self.bytes <= limit.bytes
    }
}

#[derive(Default)]
pub(super) struct ImageMeter {
    reply: Amount,
    conversation: Amount,
    journal: Amount,
    vision: Vision,
}

/// Whether the model takes images.
#[derive(Clone, Copy, Default, PartialEq)]
enum Vision {
    #[default]
    Unknown,
    /// The first images were taken out, which may have been chance.
    Doubted,
    Shown,
    Refused,
}

impl ImageMeter {
    pub(super) fn note_reply(&mut self) {
        self.reply = Amount::default();
        if self.are_in_conversation() {
            self.vision = Vision::Shown;
        }
    }

    pub(super) fn note_attached(&mut self, images: &[Image]) {
        self.conversation = self.conversation.plus(images);
    }

    pub(super) fn note_remedy(&mut self, remedy: Remedy) {
        if remedy != Remedy::Signatures {
            self.conversation = Amount::default();
        }
        match remedy {
            Remedy::AllImages => self.vision = Vision::Refused,
            Remedy::Images if self.vision == Vision::Unknown => self.vision = Vision::Doubted,
            Remedy::Images | Remedy::Signatures => {}
        }
    }

    pub(super) fn note_new_model(&mut self) {
        self.vision = Vision::Unknown;
    }

    pub(super) fn are_in_conversation(&self) -> bool {
        self.conversation.images > 0
    }

    pub(super) fn are_in_doubt(&self) -> bool {
        self.vision == Vision::Doubted
    }

    pub(super) fn note_compaction(&mut self) {
        self.conversation = Amount::default();
    }

    /// Counts a result's images. Drops them if a compaction must come before they could be sent.
    pub(super) fn note_result(&mut self, result: &mut CallResult) {
        self.reply = self.reply.plus(&result.images);
        self.conversation = self.conversation.plus(&result.images);
        if !result.images_dropped {
            self.journal = self.journal.plus(&result.images);
        }
        if self.needs_compaction() && !result.images.is_empty() {
            result.images = Vec::new();
            result.images_dropped = true;
        }
    }

    pub(super) fn needs_compaction(&self) -> bool {
        !self.conversation.is_within(REQUEST)
    }

    pub(super) fn fit_in_journal(&self, images: &[Image]) -> bool {
        self.journal.plus(images).is_within(JOURNAL)
    }

    /// Removes the images that the model does not take, or for which the last reply has no room, and
    /// says so in the result's text.
    pub(super) fn leave_out_excess(&self, result: &mut CallResult) {
        if self.vision == Vision::Refused && !result.images.is_empty() {
            result.images.clear();
            result.text += super::messages::NO_VISION;
        }
        let before = result.images.len();
        while !result.images.is_empty() && !self.reply.plus(&result.images).is_within(REPLY) {
            result.images.pop();
        }
        let left_out = before - result.images.len();
        if left_out > 0 {
            result.text += &super::messages::images_left_out(left_out, REPLY.images, REPLY.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::ImageFormat;

    #[test]
    fn a_run_of_large_images_fills_the_request_and_then_the_journal() {
        let image = Image { format: ImageFormat::Png, base64: "A".repeat(5_000_000) };
        let mut meter = ImageMeter::default();
        let mut stored = 0;
        let mut compactions = 0;
        for _ in 0..30 {
            let mut result = CallResult { images: vec![image.clone()], ..CallResult::default() };
            meter.note_reply();
            meter.leave_out_excess(&mut result);
            stored += usize::from(meter.fit_in_journal(&result.images));
            meter.note_result(&mut result);
            assert_eq!(result.images.is_empty(), meter.needs_compaction());
            if meter.needs_compaction() {
                compactions += 1;
                meter.note_compaction();
            }
        }
        assert_eq!((stored, compactions), (25, 6));
    }
}
