//! The Read tool. Streams, so the size of a file does not matter.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read as _, Seek};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::file_tool::FileTool;
use crate::text;
use crate::tools::fs::access::{MAX_REWRITE, version_of};
use crate::tools::fs::encoding::{Encoding, SAMPLE, is_binary};
use crate::tools::fs::image::{MAX_IMAGE_BYTES, checked_image, format_of};
use crate::tools::fs::line_ends::{LineEnds, read_lines};
use crate::tools::seen::ShownLines;
use crate::tools::{FileAccess, Reader, ToolOutput};

pub(super) const DEFAULT_LINES: u64 = 2000;
/// A line that is read by itself may fill the whole result instead.
const MAX_LINE: usize = 2000;
/// Kept beyond a cut, so that a secret across the cut is still recognised.
const MASK_MARGIN: usize = 1000;

pub(crate) struct Read;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The file to read
    file_path: String,
    /// The first line to show, from 1
    offset: Option<u64>,
    /// How many lines to show (default 2000)
    limit: Option<u64>,
}

impl FileTool for Read {
    type Args = Args;
    const DESCRIPTION: &str = "Read a text file or an image. Each line comes as NUMBER→text, where \
        all after the arrow is the file's own. Page through long files with offset and limit.";

    fn run(
        workspace: &FileAccess,
        args: Args,
        stop: &CancellationToken,
    ) -> Result<ToolOutput, String> {
        let path = workspace.readable(&args.file_path)?;
        let name = workspace.show(&path);
        let mut file = workspace.open(&path)?;
        let cannot = |error| format!("cannot read {name}: {error}");
        let version = version_of(&mut file);
        let mut bytes = Vec::new();
        (&file).take(SAMPLE as u64).read_to_end(&mut bytes).map_err(cannot)?;

        let mut is_whole = true;
        let mut output = if format_of(&bytes).is_some() && is_binary(&bytes) {
            (&file).take(MAX_IMAGE_BYTES as u64).read_to_end(&mut bytes).map_err(cannot)?;
            let (image, pixels) = checked_image(&bytes)
                .map_err(|why| format!("cannot show the image {name}: {why}"))?;
            let mut output = ToolOutput::text(format!("The image {name}, {pixels}."));
            output.result.images.push(image);
            output
        } else if is_binary(&bytes) {
            let size = file.metadata().map_err(cannot)?.len();
            return Err(format!(
                "{name} is a binary file of {size} bytes, and cannot be shown as text."
            ));
        } else {
            file.rewind().map_err(cannot)?;
            let encoding = Encoding::of_stream((&file).take(MAX_REWRITE)).map_err(cannot)?;
            file.rewind().map_err(cannot)?;
            let text = read_lines(file, encoding, LineEnds::of(&bytes));
            let page = match workspace.reader {
                Reader::Script => data(text, &args, workspace.room, stop),
                Reader::Model | Reader::Person => page(text, encoding, &args, workspace, stop),
            };
            let page = page.map_err(cannot)?;
            is_whole = workspace.note_lines(&path, &version, &page.lines);
            page.output
        };
        if !output.result.is_error {
            let known_version = if is_whole { version } else { None };
            output.files.push(workspace.touch(&path, false, known_version));
        }
        Ok(output)
    }
}

struct Page {
    output: ToolOutput,
    lines: ShownLines,
}

fn page(
    text: impl io::Read,
    encoding: Encoding,
    args: &Args,
    workspace: &FileAccess,
    stop: &CancellationToken,
) -> io::Result<Page> {
    let mut source = BufReader::with_capacity(64 * 1024, text);
    let first = args.offset.unwrap_or(1).max(1);
    let limit = args.limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES);
    let mut line = Vec::new();
    let mut passed = 0;
    while passed + 1 < first && next_line(&mut source, &mut line, 0, stop)?.is_some() {
        passed += 1;
    }

    let max_line = max_line_bytes(workspace, limit);
    let mut shown = String::new();
    let mut cut = Vec::new();
    let mut reaches_end = true;
    let mut is_utf8 = true;
    while let Some(length) = next_line(&mut source, &mut line, max_line + MASK_MARGIN, stop)? {
        let number = passed + 1;
        let decoded = text::lenient(line.strip_suffix(b"\r").unwrap_or(&line));
        let masked = workspace.secrets.mask(&decoded);
        let kept = text::head(&masked, max_line);
        if number - first == limit
            || (!shown.is_empty() && shown.len() + kept.len() > workspace.room)
        {
            let _ = writeln!(
                shown,
                "[Lines {first}-{passed}. The file goes on: continue with offset={number}.]"
            );
            reaches_end = false;
            break;
        }
        is_utf8 &= line.len() < length || str::from_utf8(&line).is_ok();
        let _ = write!(shown, "{number}→{kept}");
        if kept.len() < masked.len() || line.len() < length {
            cut.push(number - 1);
            let how = if limit == 1 { "Grep" } else { "limit=1, or Grep" };
            let _ = write!(shown, " [… cut: the line has {length} bytes; see more with {how}]");
        }
        shown.push('\n');
        passed = number;
    }
    if matches!(encoding, Encoding::Legacy(_)) && !shown.is_empty() {
        let _ = writeln!(
            shown,
            "[This file is not UTF-8. It is read, and edited, as {}.]",
            encoding.name()
        );
    } else if !is_utf8 {
        shown += "[This file is not UTF-8. Its other bytes are shown, and edited, as Latin-1.]\n";
    }
    let output = match passed {
        0 => ToolOutput::text("(the file is empty)"),
        _ if shown.is_empty() => ToolOutput::error(format!(
            "offset {first} is past the end: the file has {}.",
            text::counted(passed, "line")
        )),
        _ => ToolOutput::text(shown),
    };
    Ok(Page { output, lines: ShownLines { range: first - 1..passed, cut, reaches_end } })
}

/// For a script: the lines as they are, but for the CR of a CRLF, which Write puts back.
fn data(
    text: impl io::Read,
    args: &Args,
    room: usize,
    stop: &CancellationToken,
) -> io::Result<Page> {
    let mut source = BufReader::with_capacity(64 * 1024, text);
    let first = args.offset.unwrap_or(1).max(1) - 1;
    let limit = args.limit.filter(|limit| *limit > 0).unwrap_or(u64::MAX);
    let mut bytes = Vec::new();
    let mut passed = 0;
    while passed < first && next_line(&mut source, &mut bytes, 0, stop)?.is_some() {
        passed += 1;
    }
    let mut source = source.take(room as u64 + 1);
    while passed.saturating_sub(first) < limit && source.read_until(b'\n', &mut bytes)? > 0 {
        passed += 1;
    }
    if bytes.len() > room {
        let why = format!("a script gets at most {} MiB at once; use offset and limit", room >> 20);
        return Err(io::Error::other(why));
    }
    let reaches_end = source.fill_buf()?.is_empty();
    Ok(Page {
        output: ToolOutput::text(text::lenient(&bytes).replace("\r\n", "\n")),
        lines: ShownLines { range: first..passed, cut: Vec::new(), reaches_end },
    })
}

/// How much of each line a Read of `limit` lines shows.
fn max_line_bytes(workspace: &FileAccess, limit: u64) -> usize {
    if limit == 1 { workspace.room } else { MAX_LINE.min(workspace.room) }
}

/// The numbers of the lines of `content` that a Read of `limit` lines would cut.
pub(super) fn cut_lines(workspace: &FileAccess, content: &str, limit: u64) -> Vec<usize> {
    let max = max_line_bytes(workspace, limit);
    let is_cut =
        |line: &str| line.len() > max + MASK_MARGIN || workspace.secrets.mask(line).len() > max;
    content.lines().zip(1..).filter(|(line, _)| is_cut(line)).map(|(_, number)| number).collect()
}

/// Reads one line, keeps at most `keep` bytes of it, and returns its whole length.
fn next_line(
    source: &mut impl BufRead,
    line: &mut Vec<u8>,
    keep: usize,
    stop: &CancellationToken,
) -> io::Result<Option<usize>> {
    line.clear();
    let mut length = None;
    loop {
        let buffer = source.fill_buf()?;
        if buffer.is_empty() {
            return Ok(length);
        }
        let end = memchr::memchr(b'\n', buffer);
        let piece = end.unwrap_or(buffer.len());
        line.extend_from_slice(&buffer[..piece.min(keep - line.len())]);
        length = Some(length.unwrap_or(0) + piece);
        let exhausted = piece + 1 >= buffer.len();
        source.consume(piece + usize::from(end.is_some()));
        if exhausted && stop.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        if end.is_some() {
            return Ok(length);
        }
    }
}
