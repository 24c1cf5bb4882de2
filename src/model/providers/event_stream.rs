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
    /// rig stops reading at this event, so it waits for the next, which may tell of a guardrail.
    ending: Vec<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    /// An event, in base64.
    bytes: String,
    /// Of an exception.
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    /// A reply that a guardrail has replaced ends like any other, but for this field.
    #[serde(rename = "amazon-bedrock-guardrailAction")]
    guardrail: String,
}

fn error_event(kind: &str, message: &str) -> Vec<u8> {
    let event = json!({ "type": "error", "error": { "type": kind, "message": message } });
    format!("data: {event}\n\n").into()
}

impl EventStream {
    pub(super) fn new() -> Self {
        let decoder = MessageFrameDecoder::new_with_size_limits();
        Self { decoder, unread: BytesMut::new(), ending: Vec::new() }
    }

    /// The events that `chunk` completes. An exception becomes Anthropic's event for an error.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Result<Bytes, Box<dyn std::error::Error>> {
        self.unread.extend_from_slice(chunk);
        let mut events = Vec::new();
        while let DecodedFrame::Complete(frame) = self.decoder.decode_frame(&mut self.unread)? {
            let payload: Payload = serde_json::from_slice(frame.payload()).unwrap_or_default();
            let names_error = |name: &str| matches!(name, ":exception-type" | ":error-code");
            if let Some(kind) = frame.headers().iter().find(|it| names_error(it.name().as_str())) {
                let kind = kind.value().as_string().map_or("", |kind| kind.as_str());
                events.extend(error_event(kind, &payload.message));
                continue;
            }
            let mut data = BASE64_STANDARD.decode(payload.bytes)?;
            let Ok(event) = serde_json::from_slice::<Event>(&data) else { continue };
            if event.guardrail == "INTERVENED" {
                events.extend(error_event("content_filter", "a guardrail intervened"));
            }
            // In JSON a line break is only ever white space.
            data.retain(|byte| !b"\r\n".contains(byte));
            events.append(&mut self.ending);
            let queue =
                if event.r#type == "message_delta" { &mut self.ending } else { &mut events };
            queue.extend([b"data: ", &data[..], b"\n\n"].concat());
        }
        Ok(events.into())
    }
}
