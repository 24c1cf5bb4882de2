//! Cuts a stream of bytes into lines of plain text.

use crate::text;

/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Calls `read` with each line that `bytes` completes.
    pub(super) fn push(&mut self, bytes: &[u8], mut read: impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = MAX_LINE_BYTES - self.unfinished.len();
            self.unfinished.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.finish(&mut read);
            }
        }
    }

    /// Calls `read` with a last line that has no line end.
    pub(super) fn finish(&mut self, mut read: impl FnMut(&str)) {
        if self.unfinished.is_empty() {
            return;
        }
        let line = text::lenient(&self.unfinished);
        let line = console::strip_ansi_codes(&line);
        // A terminal shows what follows the last carriage return.
        read(line.trim_end_matches(['\r', '\n']).rsplit('\r').next().unwrap_or_default());
        self.unfinished.clear();
    }
}
