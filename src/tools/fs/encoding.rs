//! How a text file spells its characters and ends its lines.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::text;

/// So many bytes at the start of a file tell what kind of file it is.
pub(crate) const SAMPLE: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
    /// Windows-1252 in fact, which gives every byte a character.
    Latin1,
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
        match encoding_rs::Encoding::for_bom(file) {
            Some((encoding, bom)) if encoding == UTF_16LE => (Self::Utf16Le, bom),
            Some((encoding, bom)) if encoding == UTF_16BE => (Self::Utf16Be, bom),
            Some((encoding, bom)) if encoding == UTF_8 => (Self::Utf8, bom),
            // A stray byte does not make a UTF-8 file something else.
            _ if str::from_utf8(file).is_ok()
                || file.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) =>
            {
                (Self::Utf8, 0)
            }
            _ => (Self::Latin1, 0),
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
            Self::Latin1 => {
                let (bytes, _, lossy) = WINDOWS_1252.encode(text);
                (!lossy).then_some(bytes)
            }
        }
    }

    pub(crate) fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Utf8 | Self::Latin1 => text::lenient(bytes),
            Self::Utf16Le => UTF_16LE.decode_without_bom_handling(bytes).0,
            Self::Utf16Be => UTF_16BE.decode_without_bom_handling(bytes).0,
        }
    }

    pub(crate) fn crlf(self) -> &'static [u8] {
        match self {
            Self::Utf8 | Self::Latin1 => b"\r\n",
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
    Encoding::of(start).0.unit() == 1 && start.contains(&0)
}
