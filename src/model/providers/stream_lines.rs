//! Cuts a reply's stream into whole lines, and refuses one that is too large. Knows no wire's content.
//!
//! rig searches all that it has buffered whenever a chunk arrives, and moves the rest after each
//! line. Given one whole line at a time, it does both once.

use bytes::Bytes;

/// The largest event that a provider sends repeats a whole reply, and has about a megabyte.
const MAX_EVENT: usize = 16 << 20;
/// A stream takes a few hundred bytes for each token.
const BYTES_PER_TOKEN: usize = 1024;
const SMALLEST_STREAM_LIMIT: usize = 32 << 20;
const LARGEST_STREAM_LIMIT: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    /// Server-sent events. A line ends with CR, LF or both, and an event with an empty line.
    Events,
    /// Each line is an event, and ends with LF.
    JsonLines,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum TooLarge {
    #[error("one event of the reply is larger than the limit of {} MiB", MAX_EVENT >> 20)]
    Event,
    #[error("the reply's stream is larger than the limit of {} MiB", .0 >> 20)]
    Stream(usize),
}

/// How many bytes the stream of a reply of `max_tokens` may have.
pub(super) fn stream_limit(max_tokens: u64) -> usize {
    let tokens = usize::try_from(max_tokens).unwrap_or(usize::MAX);
    tokens.saturating_mul(BYTES_PER_TOKEN).clamp(SMALLEST_STREAM_LIMIT, LARGEST_STREAM_LIMIT)
}

pub(super) struct StreamLines {
    framing: Framing,
    stream_limit: usize,
    stream_size: usize,
    /// Of the whole lines of the event that has yet to end.
    event_size: usize,
    unfinished: Vec<u8>,
    ended_with_cr: bool,
}

impl StreamLines {
    pub(super) fn new(framing: Framing, stream_limit: usize) -> Self {
        Self {
            framing,
            stream_limit,
            stream_size: 0,
            event_size: 0,
            unfinished: Vec::new(),
            ended_with_cr: false,
        }
    }

    /// The lines that `chunk` completes, each with its end.
    pub(super) fn push(&mut self, mut chunk: Bytes) -> Result<Vec<Bytes>, TooLarge> {
        self.stream_size += chunk.len();
        if self.stream_size > self.stream_limit {
            return Err(TooLarge::Stream(self.stream_limit));
        }
        let mut lines = Vec::new();
        while let Some(end) = self.line_end(&chunk) {
            let mut line = chunk.split_to(end + 1);
            if !self.unfinished.is_empty() {
                self.unfinished.extend_from_slice(&line);
                line = std::mem::take(&mut self.unfinished).into();
            }
            self.count(&line)?;
            lines.push(line);
        }
        self.unfinished.extend_from_slice(&chunk);
        if self.event_size + self.unfinished.len() > MAX_EVENT {
            return Err(TooLarge::Event);
        }
        Ok(lines)
    }

    fn line_end(&self, bytes: &[u8]) -> Option<usize> {
        match self.framing {
            Framing::Events => memchr::memchr2(b'\n', b'\r', bytes),
            Framing::JsonLines => memchr::memchr(b'\n', bytes),
        }
    }

    fn count(&mut self, line: &[u8]) -> Result<(), TooLarge> {
        self.event_size += line.len();
        if self.event_size > MAX_EVENT {
            return Err(TooLarge::Event);
        }
        let is_rest_of_crlf = self.ended_with_cr && line == b"\n";
        let is_empty = line.len() == 1 && !is_rest_of_crlf;
        if is_empty || self.framing == Framing::JsonLines {
            self.event_size = 0;
        }
        self.ended_with_cr = line.ends_with(b"\r");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_are_passed_on() {
        for (framing, expected) in [
            (Framing::Events, vec!["data: a\r", "\n", "\n", "b\r", "c\n"]),
            (Framing::JsonLines, vec!["data: a\r\n", "\n", "b\rc\n"]),
        ] {
            for size in 1..20 {
                let mut stream = StreamLines::new(framing, 100);
                let chunks = b"data: a\r\n\nb\rc\nrest".chunks(size);
                let lines = chunks.flat_map(|chunk| stream.push(chunk.into()).unwrap());
                assert_eq!(lines.collect::<Vec<_>>(), expected);
            }
        }
    }

    #[test]
    fn an_event_is_refused_before_the_stream_is() {
        let limit = stream_limit(1000);
        for (framing, end, expected) in [
            (Framing::Events, "", TooLarge::Event),
            (Framing::Events, "\n", TooLarge::Event),
            (Framing::Events, "\r\n", TooLarge::Event),
            (Framing::Events, "\r\n\r\n", TooLarge::Stream(limit)),
            (Framing::Events, "\r\r", TooLarge::Stream(limit)),
            (Framing::JsonLines, "\r", TooLarge::Event),
            (Framing::JsonLines, "\n", TooLarge::Stream(limit)),
        ] {
            let chunk = Bytes::from("x".repeat(1 << 20) + end);
            let mut stream = StreamLines::new(framing, limit);
            let refusal = (0..40).find_map(|_| stream.push(chunk.clone()).err());
            assert_eq!(refusal, Some(expected), "{end:?}");
        }
    }
}
