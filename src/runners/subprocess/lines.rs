//! Reads a CLI's output in pieces that can be shown at once, however long its lines are.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, timeout_at};

use crate::environment::{Secrets, StreamMask};
use crate::event::Stream;

pub(super) const MAX_LINE: usize = 16 << 20;
/// Text with no line end is passed on after this long, or at this size.
const TEXT_PATIENCE: Duration = Duration::from_millis(300);
const TEXT_PIECE: usize = 64 * 1024;

pub(super) enum Piece {
    /// A whole line that should be an event.
    Event(Vec<u8>),
    /// A line that was longer than [`MAX_LINE`].
    Dropped,
    /// Masked. Ends in a line break if the line does.
    Text(Stream, String),
}

pub(super) async fn read_events(mut source: pipe::Receiver, pieces: Sender<Piece>) -> Option<()> {
    let mut buffer = vec![0; TEXT_PIECE];
    // `None` while the rest of a line that is too long is being skipped.
    let mut line = Some(Vec::new());
    loop {
        let count = source.read(&mut buffer).await.unwrap_or(0);
        let bytes = if count == 0 { b"\n" } else { &buffer[..count] };
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            line.take_if(|line| line.len() + part.len() > MAX_LINE);
            if let Some(line) = &mut line {
                line.extend_from_slice(part);
            }
            if part.ends_with(b"\n") {
                pieces
                    .send(line.replace(Vec::new()).map_or(Piece::Dropped, Piece::Event))
                    .await
                    .ok()?;
            }
        }
        if count == 0 {
            return None;
        }
    }
}

pub(super) async fn read_text(
    mut source: pipe::Receiver,
    stream: Stream,
    secrets: Secrets,
    pieces: Sender<Piece>,
) -> Option<()> {
    let mut buffer = vec![0; TEXT_PIECE];
    let mut mask = StreamMask::new(&secrets);
    let mut pending = Vec::new();
    // When what is pending must be passed on, even with no line end.
    let mut due = None;
    loop {
        let read = match due {
            Some(due) => timeout_at(due, source.read(&mut buffer)).await.ok(),
            None => Some(source.read(&mut buffer).await),
        };
        let count = read.map(|read| read.unwrap_or(0));
        match count {
            Some(0) => pending.extend(mask.finish()),
            Some(count) => pending.extend_from_slice(&mask.push(&buffer[..count])),
            None => {}
        }
        let is_overdue =
            due.is_some_and(|due| due <= Instant::now()) || pending.len() >= TEXT_PIECE;
        let ready = match count {
            Some(0) => pending.len(),
            // Not in the middle of a character.
            _ if is_overdue => {
                pending.len()
                    - pending.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())
            }
            _ => memchr::memrchr(b'\n', &pending).map_or(0, |end| end + 1),
        };
        for line in pending[..ready].split_inclusive(|byte| *byte == b'\n') {
            pieces.send(Piece::Text(stream, crate::text::lenient(line).into_owned())).await.ok()?;
        }
        pending.drain(..ready);
        if pending.is_empty() {
            due = None;
        } else if due.is_none() || ready > 0 || is_overdue {
            due = Some(Instant::now() + TEXT_PATIENCE);
        }
        if count == Some(0) {
            return None;
        }
    }
}
