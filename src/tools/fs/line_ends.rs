//! Whether a carriage return by itself ends a line of a file. All file tools ask here, so that they
//! agree on its lines and their numbers.

use std::borrow::Cow;
use std::io::{self, Read};

use super::encoding::{Encoding, SAMPLE, decode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LineEnds {
    /// LF and CRLF. A lone CR is part of its line, as it is for git and for compilers.
    Lf,
    /// A lone CR too.
    Cr,
}

impl LineEnds {
    /// A file has CR line ends if its start has a CR and no LF. `file` may be only that start.
    pub(crate) fn of(file: &[u8]) -> Self {
        let start = &file[..file.len().min(SAMPLE)];
        if memchr::memchr(b'\r', start).is_none() {
            return Self::Lf;
        }
        let encoding = Encoding::of_ascii_in(start);
        let mut units = start.chunks(encoding.unit());
        if units.clone().any(|unit| unit == encoding.lf()) {
            return Self::Lf;
        }
        if start.len() == SAMPLE {
            // This could be half of a CRLF.
            units.next_back();
        }
        if units.any(|unit| unit == encoding.cr()) { Self::Cr } else { Self::Lf }
    }

    /// `text` with each of these line ends as LF.
    pub(crate) fn to_lf(self, text: &str) -> String {
        let text = text.replace("\r\n", "\n");
        if self == Self::Cr { text.replace('\r', "\n") } else { text }
    }
}

/// A whole file as text, in which `str::lines` finds the lines that Read shows.
pub(crate) fn decode_lines(file: &[u8]) -> Cow<'_, str> {
    match LineEnds::of(file) {
        LineEnds::Lf => decode(file),
        LineEnds::Cr => LineEnds::Cr.to_lf(&decode(file)).into(),
    }
}

/// Reads a file with each of its lines ending in LF or CRLF, and any other encoding as UTF-8.
pub(crate) fn read_lines<'a>(
    source: impl Read + 'a,
    encoding: Encoding,
    line_ends: LineEnds,
) -> Box<dyn Read + 'a> {
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    if let Encoding::Legacy(legacy) = encoding {
        decoder.encoding(Some(legacy));
    }
    let source = decoder.utf8_passthru(true).strip_bom(true).build(source);
    match line_ends {
        LineEnds::Lf => Box::new(source),
        LineEnds::Cr => Box::new(CrToLf { source, after_cr: false }),
    }
}

struct CrToLf<R> {
    source: R,
    after_cr: bool,
}

impl<R: Read> Read for CrToLf<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.source.read(buffer)?;
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                if !(self.after_cr && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_cr = byte == b'\r';
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_of_a_file_decides() {
        let long = "x".repeat(SAMPLE - 1);
        for (file, expected) in [
            (b"a\rb".to_vec(), LineEnds::Cr),
            (b"\xFF\xFEa\0\r\0\n\x01".to_vec(), LineEnds::Cr),
            (format!("a\r{long}\n").into(), LineEnds::Cr),
            (b"1%\r99%\rdone\n".to_vec(), LineEnds::Lf),
            (b"\xFF\xFE\r\x01".to_vec(), LineEnds::Lf),
            (format!("{long}\r\n").into(), LineEnds::Lf),
        ] {
            assert_eq!(LineEnds::of(&file), expected, "{}", file.escape_ascii());
        }
    }
}
