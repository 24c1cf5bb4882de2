//! Turns Bedrock's binary frames into the server-sent events that they carry.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::{Bytes, BytesMut};
use serde::Deserialize;
use serde_json::json;

pub(super) const CONTENT_TYPE: &[u8] = b"application/vnd.amazon.eventstream";

pub(super) struct EventStream {
    decoder: MessageFrameDecoder,
    unread: BytesMut,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    /// An event, in base64.
    bytes: String,
    /// Of an exception.
    message: String,
}

impl EventStream {
    pub(super) fn new() -> Self {
        Self { decoder: MessageFrameDecoder::new_with_size_limits(), unread: BytesMut::new() }
    }

    /// The events that `chunk` completes. An exception becomes Anthropic's event for an error.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Result<Bytes, Box<dyn std::error::Error>> {
        self.unread.extend_from_slice(chunk);
        let mut events = Vec::new();
        while let DecodedFrame::Complete(frame) = self.decoder.decode_frame(&mut self.unread)? {
            let payload: Payload = serde_json::from_slice(frame.payload()).unwrap_or_default();
            let mut event = BASE64_STANDARD.decode(payload.bytes)?;
            let names_error = |name: &str| matches!(name, ":exception-type" | ":error-code");
            if let Some(kind) = frame.headers().iter().find(|it| names_error(it.name().as_str())) {
                let kind = kind.value().as_string().map_or("", |kind| kind.as_str());
                let error = json!({ "type": kind, "message": payload.message });
                event = json!({ "type": "error", "error": error }).to_string().into_bytes();
            }
            // In JSON a line break is only ever white space.
            event.retain(|byte| !b"\r\n".contains(byte));
            if !event.is_empty() {
                events.extend([b"data: ", &event[..], b"\n\n"].concat());
            }
        }
        Ok(events.into())
    }
}
