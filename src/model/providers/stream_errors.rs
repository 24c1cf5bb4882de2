//! Servers that only resemble OpenAI's report an error in mid-stream in ways that rig passes over,
//! which would make half a reply look whole.

/// An error message is short, and no longer line need be looked at.
const LINE_KEPT: usize = 4096;

#[derive(Default)]
pub(crate) struct ErrorWatch {
    line: Vec<u8>,
    in_error_event: bool,
}

impl ErrorWatch {
    /// The body of the first error that `chunk` completes.
    pub(crate) fn push(&mut self, chunk: &[u8]) -> Option<String> {
        chunk.split_inclusive(|byte| *byte == b'\n').find_map(|piece| {
            self.line.extend_from_slice(&piece[..piece.len().min(LINE_KEPT - self.line.len())]);
            piece.ends_with(b"\n").then(|| self.end_line()).flatten()
        })
    }

    fn end_line(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.line);
        let (field, value) = str::from_utf8(&line).ok()?.split_once(':')?;
        let value = value.trim();
        let is_error = match field {
            "event" => {
                self.in_error_event = value == "error";
                false
            }
            "data" => {
                self.in_error_event || value.replace(' ', "").starts_with(r#"{"object":"error""#)
            }
            field => field == "error",
        };
        is_error.then(|| value.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_found_however_the_stream_is_split() {
        for (stream, error) in [
            (
                "data: {\"object\": \"error\",\"code\":500}\n\n",
                Some("{\"object\": \"error\",\"code\":500}"),
            ),
            (": ping\nerror: {}\r\n", Some("{}")),
            ("event: error\ndata: oom\n\n", Some("oom")),
            ("data: {\"choices\":[{\"delta\":{\"content\":\"\\nerror: x\"}}]}\n\n", None),
        ] {
            let mut watch = ErrorWatch::default();
            assert_eq!(
                stream.as_bytes().chunks(3).find_map(|chunk| watch.push(chunk)).as_deref(),
                error
            );
        }
    }
}
