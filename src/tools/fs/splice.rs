//! Changes text inside a file's bytes, and leaves every other byte as it was. Does no I/O.

use std::borrow::Cow;
use std::ops::Range;
use std::time::{Duration, Instant};

use memchr::memmem;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::encoding::{Encoding, Line};
use super::line_ends::LineEnds;

const LATIN_1: Encoding = Encoding::Legacy(encoding_rs::WINDOWS_1252);

#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    NotFound,
    /// How often the text occurs, and on which lines at first.
    Ambiguous(usize, Vec<usize>),
    /// The file's encoding lacks a character of the new text.
    Unencodable(Encoding),
    TooLarge,
}

/// How a file spells its text.
#[derive(Clone, Copy)]
struct Format {
    encoding: Encoding,
    line_ends: LineEnds,
}

impl Format {
    fn lines(self, bytes: &[u8]) -> impl Iterator<Item = Line<'_>> {
        self.encoding.lines(bytes, self.line_ends == LineEnds::Cr)
    }

    /// `body` with LF for each CR that ends a line by itself. Every byte keeps its place.
    fn without_cr_ends(self, body: &[u8]) -> Cow<'_, [u8]> {
        if self.line_ends == LineEnds::Lf {
            return body.into();
        }
        let mut plain = Vec::with_capacity(body.len());
        for Line { content, ending } in self.lines(body) {
            plain.extend_from_slice(content);
            let is_cr = ending == self.encoding.cr();
            plain.extend_from_slice(if is_cr { self.encoding.lf() } else { ending });
        }
        plain.into()
    }
}

/// `file` with `old` replaced by `new`, and how often. A line break in `old` matches any kind.
pub(crate) fn edit(
    file: &[u8],
    old: &str,
    new: &str,
    all: bool,
    max_size: usize,
) -> Result<(Vec<u8>, usize), Refusal> {
    let (encoding, bom) = Encoding::of(file);
    let body = &file[bom..];
    let format = Format { encoding, line_ends: LineEnds::of(file) };
    let plain_old = format.line_ends.to_lf(old);
    let plain_new = format.line_ends.to_lf(new);
    // Texts that differ only in their line breaks ask for just that change.
    let literal = plain_old == plain_new;
    let pieces: Vec<&str> = if literal { vec![old] } else { plain_old.split('\n').collect() };
    let searched = if literal { body.into() } else { format.without_cr_ends(body) };

    let mut spelled = spell(&pieces, encoding);
    if occurrences(&searched, &spelled, encoding).next().is_none()
        && encoding == Encoding::Utf8
        && str::from_utf8(body).is_err()
    {
        // Read showed this file's stray bytes as Latin-1.
        spelled = spell(&pieces, LATIN_1);
    }
    let found = || occurrences(&searched, &spelled, encoding);
    if !all && found().nth(1).is_some() {
        let line_of = |span: Range<usize>| format.lines(&body[..span.start]).count();
        return Err(Refusal::Ambiguous(found().count(), found().take(5).map(line_of).collect()));
    }

    let mut edited = file[..bom].to_vec();
    let (mut copied, mut count) = (0, 0);
    let mut endings = LocalEndings::new(body, format);
    for span in found() {
        if span.start < copied {
            continue;
        }
        edited.extend_from_slice(&body[copied..span.start]);
        if literal {
            edited.extend_from_slice(&encoding.encode(new).ok_or(Refusal::Unencodable(encoding))?);
        } else {
            edited.extend(respell(
                &body[span.clone()],
                &plain_new,
                format,
                [endings.at(span.start), endings.at(span.end)],
            )?);
        }
        if edited.len() > max_size {
            return Err(Refusal::TooLarge);
        }
        copied = span.end;
        count += 1;
    }
    edited.extend_from_slice(&body[copied..]);
    if count == 0 { Err(Refusal::NotFound) } else { Ok((edited, count)) }
}

/// `content` in the encoding, BOM and line breaks of `file`. Content that has a break other than
/// LF keeps the breaks that it has.
pub(crate) fn rewrite(file: &[u8], content: &str) -> Result<Vec<u8>, Refusal> {
    let (encoding, bom) = Encoding::of(file);
    let format = Format { encoding, line_ends: LineEnds::of(file) };
    let (bom, body) = file.split_at(bom);
    let content = if bom.is_empty() { content } else { content.trim_start_matches('\u{feff}') };
    let body = if format.line_ends.to_lf(content) != content {
        encoding.encode(content).ok_or(Refusal::Unencodable(encoding))?.into_owned()
    } else {
        let mut endings = LocalEndings::new(body, format);
        respell(body, content, format, [endings.at(0), endings.at(body.len())])?
    };
    Ok([bom, &body].concat())
}

/// Empty if some piece cannot be in a file of this encoding.
fn spell(pieces: &[&str], encoding: Encoding) -> Vec<Vec<u8>> {
    let spelled = pieces.iter().map(|piece| encoding.encode(piece).map(Vec::from));
    spelled.collect::<Option<_>>().unwrap_or_default()
}

/// Where `pieces` stand with a line break between each two, overlapping places included.
fn occurrences<'a>(
    body: &'a [u8],
    pieces: &'a [Vec<u8>],
    encoding: Encoding,
) -> impl Iterator<Item = Range<usize>> + 'a {
    let first = pieces.first().map(|first| if first.is_empty() { encoding.lf() } else { first });
    let finder = first.map(memmem::Finder::new);
    let mut from = 0;
    let starts = std::iter::from_fn(move || {
        let start = from + finder.as_ref()?.find(body.get(from..)?)?;
        from = start + 1;
        Some(start)
    });
    starts.filter(move |start| encoding.starts_character(body, *start)).filter_map(
        move |mut start| {
            if pieces[0].is_empty() && body[..start].ends_with(encoding.cr()) {
                start -= encoding.unit();
            }
            let mut rest = &body[start + pieces[0].len()..];
            for piece in &pieces[1..] {
                let after_break = rest
                    .strip_prefix(encoding.crlf())
                    .or_else(|| rest.strip_prefix(encoding.lf()))?;
                rest = after_break.strip_prefix(piece.as_slice())?;
            }
            Some(start..body.len() - rest.len())
        },
    )
}

/// Finds the line break in use at rising positions, looking at each byte once.
struct LocalEndings<'a> {
    lines: Box<dyn Iterator<Item = Line<'a>> + 'a>,
    passed: usize,
    ending: &'a [u8],
}

impl<'a> LocalEndings<'a> {
    fn new(body: &'a [u8], format: Format) -> Self {
        Self { lines: Box::new(format.lines(body)), passed: 0, ending: format.encoding.lf() }
    }

    fn at(&mut self, position: usize) -> &'a [u8] {
        while self.passed <= position
            && let Some(line) = self.lines.next()
        {
            self.passed += line.content.len() + line.ending.len();
            if !line.ending.is_empty() {
                self.ending = line.ending;
            }
        }
        self.ending
    }
}

/// The bytes of `new`, which replaces `old`. A line that stays keeps its bytes and its break; any
/// other takes the break of the line that it replaces or follows. The two endings are those of the
/// lines on which `old` starts and ends.
fn respell<'a>(
    old: &'a [u8],
    new: &str,
    format: Format,
    [mut ending, last_ending]: [&'a [u8]; 2],
) -> Result<Vec<u8>, Refusal> {
    let encoding = format.encoding;
    let old: Vec<_> = format.lines(old).collect();
    let decoded: Vec<_> = old.iter().map(|line| encoding.decode(line.content)).collect();
    let old_texts: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
    let new: Vec<&str> = new.split('\n').collect();
    let deadline = Instant::now() + Duration::from_secs(1);
    let mut bytes = Vec::new();
    for change in capture_diff_slices_deadline(Algorithm::Myers, &old_texts, &new, Some(deadline)) {
        let (tag, old_range, new_range) = change.as_tag_tuple();
        let mut counterparts = old[old_range].iter();
        for index in new_range {
            let counterpart = counterparts.next();
            match counterpart.filter(|_| tag == DiffTag::Equal) {
                Some(same) => bytes.extend_from_slice(same.content),
                None => bytes.extend_from_slice(
                    &encoding.encode(new[index]).ok_or(Refusal::Unencodable(encoding))?,
                ),
            }
            if let Some(line) = counterpart {
                ending = if line.ending.is_empty() { last_ending } else { line.ending };
            }
            if index + 1 < new.len() {
                bytes.extend_from_slice(ending);
            }
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn edit_once(file: &[u8], old: &str, new: &str) -> Result<Vec<u8>, Refusal> {
        edit(file, old, new, false, usize::MAX).map(|(bytes, _)| bytes)
    }

    #[test]
    fn edits() {
        let check = |file: &[u8], old, new, expected: &[u8]| {
            let edited = edit_once(file, old, new).unwrap();
            assert_eq!(edited.escape_ascii().to_string(), expected.escape_ascii().to_string());
        };
        check(b"a\r\nb\r\n", "a\nb", "a\nc", b"a\r\nc\r\n");
        check(b"a\r\nb\nc\r\nd", "a\nb\nc\nd", "a\nb\nX\nY\nd", b"a\r\nb\nX\r\nY\r\nd");
        check(b"a\nb\r\nc", "c", "c\nd", b"a\nb\r\nc\r\nd");
        check(b"a\r\nb\r\n", "\nb", "", b"a\r\n");
        check(b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n");
        check(b"a\rb\rc\r", "a\nb", "a\nX\nb", b"a\rX\rb\rc\r");
        check(b"a\rb\rc\r", "\nb", "", b"a\rc\r");
        check(b"a\rb\r", "a\rb", "a\rc", b"a\rc\r");
        check(b"a\rb\r", "a\r", "a\n", b"a\nb\r");
        check(b"\xFE\xFF\0a\0\r\0b", "a\nb", "b\na", b"\xFE\xFF\0b\0\r\0a");
        check(b"caf\xE9\nn=1\n", "n=1", "n=2", b"caf\xE9\nn=2\n");
        check(b"caf\xE9\n", "café", "thé", b"th\xE9\n");
        check(b"\xC3\xA9 caf\xE9", "café", "tea", b"\xC3\xA9 tea");
        check(b"'x' \xE2\x80\x9Cz", "'x'", "‘x’", "‘x’ “z".as_bytes());
        // In Shift-JIS, the second byte of 表 is a backslash.
        let japanese = |text: &str| encoding_rs::SHIFT_JIS.encode(text).0.into_owned();
        check(&japanese("これは表です \\"), "\\", "猫", &japanese("これは表です 猫"));
        // The bytes of "a" also stand across two other characters here.
        check(b"\xFF\xFE\x01a\0\x01a\0", "a", "b", b"\xFF\xFE\x01a\0\x01b\0");
    }

    #[test]
    fn refusals() {
        assert_eq!(edit_once(b"x\ny\nx\n", "x", "z"), Err(Refusal::Ambiguous(2, vec![1, 3])));
        assert_eq!(edit_once(b"aaa", "aa", "b"), Err(Refusal::Ambiguous(2, vec![1, 1])));
        assert_eq!(edit_once(b"caf\xE9", "caf", "猫"), Err(Refusal::Unencodable(LATIN_1)));
        assert_eq!(edit_once(b"caf\xE9", "猫", "cat"), Err(Refusal::NotFound));
        assert_eq!(edit(b"aaaa", "a", "bbbb", true, 10), Err(Refusal::TooLarge));
    }

    fn file_format() -> impl Strategy<Value = (Encoding, &'static [u8])> {
        prop::sample::select(vec![
            (Encoding::Utf8, &b""[..]),
            (Encoding::Utf8, b"\xEF\xBB\xBF"),
            (Encoding::Utf16Le, b"\xFF\xFE"),
            (Encoding::Utf16Be, b"\xFE\xFF"),
            (LATIN_1, b""),
        ])
    }

    const TEXT: &str = "([ab é\t]|\n|\r\n){0,30}";

    proptest! {
        #![proptest_config(crate::text::tests::seeded())]

        #[test]
        fn edit_changes_no_byte_outside_its_match(
            (encoding, bom) in file_format(), before in TEXT, inside in TEXT, after in TEXT, new in "[xyé\n]{0,20}",
        ) {
            let bytes = |text: &str| encoding.encode(text).unwrap().into_owned();
            let old = format!("<{inside}>");
            let (prefix, suffix) = ([bom, &bytes(&format!("é{before}"))].concat(), bytes(&after));
            let file = [&prefix[..], &bytes(&old), &suffix].concat();
            let edited = edit_once(&file, &old.replace("\r\n", "\n"), &new).unwrap();
            let middle = edited.strip_prefix(&prefix[..]).unwrap().strip_suffix(&suffix[..]).unwrap();
            prop_assert_eq!(encoding.decode(middle).replace("\r\n", "\n"), new);
        }

        #[test]
        fn edit_keeps_any_bytes_around_its_match(before in any::<Vec<u8>>(), after in any::<Vec<u8>>()) {
            let file = |word: &[u8]| [b" ", &before[..], word, &after].concat();
            prop_assert_eq!(edit_once(&file(b"needle"), "needle", "pin"), Ok(file(b"pin")));
        }

        #[test]
        fn writing_back_what_was_read_changes_nothing((encoding, bom) in file_format(), text in TEXT) {
            let file = [bom, &encoding.encode(&text).unwrap()].concat();
            prop_assert_eq!(rewrite(&file, &text.replace("\r\n", "\n")), Ok(file));
        }
    }
}
