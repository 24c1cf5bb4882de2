//! How a text file spells its characters and ends its lines.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::text;

/// So many bytes at the start of a file tell what kind of file it is.
pub(crate) const SAMPLE: usize = 8192;
/// The letters before the first foreign one help to tell its language.
const CONTEXT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
    /// Such as Windows-1252 or Shift-JIS. ASCII is itself in each, and so are the line ends.
    Legacy(&'static encoding_rs::Encoding),
}

/// One line of a file, as bytes.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub(crate) content: &'a [u8],
    /// Empty on a last line that has none.
    pub(crate) ending: &'a [u8],
}

impl Encoding {
    /// The encoding of a whole file, and the length of its BOM.
    pub(crate) fn of(file: &[u8]) -> (Self, usize) {
        Self::of_bom(file).unwrap_or_else(|| {
            let start = encoding_rs::Encoding::ascii_valid_up_to(file).saturating_sub(CONTEXT);
            (Self::guess(&file[start..file.len().min(start + SAMPLE)]), 0)
        })
    }

    fn of_bom(file: &[u8]) -> Option<(Self, usize)> {
        match encoding_rs::Encoding::for_bom(file)? {
            (encoding, bom) if encoding == UTF_16LE => Some((Self::Utf16Le, bom)),
            (encoding, bom) if encoding == UTF_16BE => Some((Self::Utf16Be, bom)),
            (_, bom) => Some((Self::Utf8, bom)),
        }
    }

    /// Enough to find ASCII characters in `file`. It spares the slow guess: a legacy encoding
    /// spells them as UTF-8 does.
    pub(crate) fn of_ascii_in(file: &[u8]) -> Self {
        Self::of_bom(file).map_or(Self::Utf8, |(encoding, _)| encoding)
    }

    /// As `of`, for a file that is not held whole.
    pub(crate) fn of_stream(source: impl Read) -> io::Result<Self> {
        let mut source = BufReader::with_capacity(64 * 1024, source);
        let mut kept = Vec::new();
        loop {
            let buffer = source.fill_buf()?;
            if buffer.is_empty() {
                return Ok(Self::Utf8);
            }
            let length = buffer.len();
            if !buffer.is_ascii() {
                source.take((length + SAMPLE) as u64).read_to_end(&mut kept)?;
                return Ok(Self::of(&kept).0);
            }
            kept = buffer[length.saturating_sub(CONTEXT)..].to_vec();
            source.consume(length);
        }
    }

    /// `sample` starts just before the first byte that is not ASCII.
    fn guess(sample: &[u8]) -> Self {
        if encoding_rs::Encoding::utf8_valid_up_to(sample) == sample.len() {
            return Self::Utf8;
        }
        let mut valid = 0;
        let mut invalid = 0;
        for chunk in sample.utf8_chunks() {
            valid += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
            invalid += usize::from(!chunk.invalid().is_empty());
        }
        // A stray byte does not make a UTF-8 file something else.
        if valid >= invalid {
            return Self::Utf8;
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(sample, sample.len() < SAMPLE);
        Self::Legacy(detector.guess(None, Utf8Detection::Deny))
    }

    /// Whether a character starts at `place`. In Shift-JIS, the second byte of one may look like ASCII.
    pub(crate) fn starts_character(self, bytes: &[u8], place: usize) -> bool {
        match self {
            Self::Legacy(legacy) if !legacy.is_single_byte() => {
                // No byte below `0` is ever part of a longer character.
                let known = bytes[..place].iter().rposition(|byte| *byte < b'0').unwrap_or(0);
                !self.decode(&bytes[known..place]).ends_with(char::REPLACEMENT_CHARACTER)
            }
            _ => place.is_multiple_of(self.unit()),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Utf8 => UTF_8.name(),
            Self::Utf16Le => UTF_16LE.name(),
            Self::Utf16Be => UTF_16BE.name(),
            Self::Legacy(legacy) => legacy.name(),
        }
    }

    /// Characters start at multiples of this.
    pub(crate) fn unit(self) -> usize {
        if matches!(self, Self::Utf16Le | Self::Utf16Be) { 2 } else { 1 }
    }

    /// `None` if some character cannot be spelled.
    pub(crate) fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Utf8 => Some(text.as_bytes().into()),
            Self::Utf16Le => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Legacy(legacy) => {
                // Some characters are given the bytes of others that look alike.
                let bytes = legacy.encode(text).0;
                (self.decode(&bytes) == text).then_some(bytes)
            }
        }
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Utf8 => text::lenient(bytes),
            Self::Legacy(legacy) => legacy.decode_without_bom_handling(bytes).0,
            Self::Utf16Le => UTF_16LE.decode_without_bom_handling(bytes).0,
            Self::Utf16Be => UTF_16BE.decode_without_bom_handling(bytes).0,
        }
    }

    pub(crate) fn crlf(self) -> &'static [u8] {
        match self {
            Self::Utf8 | Self::Legacy(_) => b"\r\n",
            Self::Utf16Le => b"\r\0\n\0",
            Self::Utf16Be => b"\0\r\0\n",
        }
    }

    pub(crate) fn cr(self) -> &'static [u8] {
        &self.crlf()[..self.unit()]
    }

    pub(crate) fn lf(self) -> &'static [u8] {
        &self.crlf()[self.unit()..]
    }

    /// The lines of `bytes`. As with `str::split`, the last has no ending and may be empty.
    pub(crate) fn lines(self, bytes: &[u8], cr_ends: bool) -> impl Iterator<Item = Line<'_>> {
        let is_end = move |unit: &[u8]| unit == self.lf() || (cr_ends && unit == self.cr());
        let mut rest = Some(bytes);
        std::iter::from_fn(move || {
            let bytes = rest.take()?;
            let Some(index) = bytes.chunks(self.unit()).position(is_end) else {
                return Some(Line { content: bytes, ending: &[] });
            };
            let mut end = (index + 1) * self.unit();
            if bytes[index * self.unit()..].starts_with(self.crlf()) {
                end += self.unit();
            }
            let (line, after) = bytes.split_at(end);
            rest = Some(after);
            let ending = if line.ends_with(self.crlf()) { self.crlf().len() } else { self.unit() };
            let (content, ending) = line.split_at(line.len() - ending);
            Some(Line { content, ending })
        })
    }
}

/// A NUL near the start means binary, unless a BOM says UTF-16.
pub(crate) fn is_binary(start: &[u8]) -> bool {
    let start = &start[..start.len().min(SAMPLE)];
    memchr::memchr(0, start).is_some() && Encoding::of_ascii_in(start).unit() == 1
}

/// A whole file as text.
pub(crate) fn decode(file: &[u8]) -> Cow<'_, str> {
    let (encoding, bom) = Encoding::of(file);
    encoding.decode(&file[bom..])
}
