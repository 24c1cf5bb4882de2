//! Anthropic's Messages API as a wire of rig's. rig adapts the history and decodes the reply.
//!
//! Only the body is written here. rig's own encoder first parses rig's whole catalog of models,
//! which takes as long as all the rest of a start.

use rig_core::completion::options::{OptionFields, OptionMap};
use rig_core::completion::{Accepts, CompletionRequest, Pairing, Replay, ReplayTarget};
use rig_core::error::EncodeError;
use rig_core::message::{
    Api, AssistantContent, DocumentSourceKind, Image, Message, MimeType, Origin, ToolResultContent,
    UserContent,
};
use rig_core::operation::Completion;
use rig_core::providers::anthropic::streaming::MessagesDecoder;
use rig_core::providers::anthropic::wire::{
    ANTHROPIC, AnthropicConfig, Messages, ToolInputStreaming,
};
use rig_core::providers::internal::wire_ids::WireIds;
use rig_core::wire::{Body, Descriptor, Encoded, Framing, Mode, Wire, WireFrame};
use serde_json::{Value, json};

use super::fields::{Field, Fields};
use super::no_options::no_options;

#[derive(Clone, Debug)]
pub(super) struct AnthropicWire {
    /// For the rules of the API that need no catalog.
    rules: Messages,
    marks_cache: bool,
    streams_arguments: bool,
}

impl AnthropicWire {
    pub(super) fn new(base_url: &str, model: &str, fields: &Fields) -> Self {
        let rules = Messages {
            provider: AnthropicConfig::new("").with_base_url(base_url),
            model: model.to_owned(),
            default_max_tokens: None,
            prompt_caching: false,
            static_prefix_cache_ttl: None,
            strict_tools: false,
            tool_input_streaming: ToolInputStreaming::Off,
        };
        Self {
            rules,
            marks_cache: fields.has(Field::CacheMarks),
            streams_arguments: fields.has(Field::ArgumentStreaming),
        }
    }

    fn body(&self, request: CompletionRequest) -> Value {
        let ids = WireIds::for_target(&request.chat_history, self, self.model());
        let mut system = Vec::new();
        let mut messages = Vec::new();
        for message in &request.chat_history {
            let (role, content): (_, Vec<_>) = match message {
                Message::System { content } => {
                    system.extend(text(content));
                    continue;
                }
                Message::User { content } => {
                    ("user", content.iter().filter_map(|part| user_block(part, &ids)).collect())
                }
                Message::Assistant(turn) => {
                    let blocks = turn.content.iter();
                    ("assistant", blocks.filter_map(|it| self.assistant_block(it, &ids)).collect())
                }
            };
            if !content.is_empty() {
                let mut message = json!({ "role": role });
                message["content"] = content.into();
                messages.push(message);
            }
        }
        let mut tools = Vec::new();
        for tool in request.tools {
            let mut encoded =
                json!({ "name": tool.name.as_str(), "description": tool.description });
            encoded["input_schema"] = tool.parameters;
            if self.streams_arguments {
                encoded["eager_input_streaming"] = true.into();
            }
            tools.push(encoded);
        }
        if self.marks_cache {
            let last_blocks = messages.last_mut().and_then(|last| last["content"].as_array_mut());
            let lists = [&mut tools, &mut system].into_iter().chain(last_blocks);
            for last in lists.filter_map(|list| list.last_mut()) {
                last["cache_control"] = json!({ "type": "ephemeral" });
            }
        }
        let mut body =
            json!({ "model": self.model(), "max_tokens": request.max_tokens, "stream": true });
        for (name, list) in [("messages", messages), ("system", system), ("tools", tools)] {
            if !list.is_empty() {
                body[name] = list.into();
            }
        }
        body
    }

    fn assistant_block(&self, block: &AssistantContent, ids: &WireIds) -> Option<Value> {
        if let Replay::Item(signed) = block.replay(self, ids) {
            return Some(signed.into_owned());
        }
        match block {
            AssistantContent::Text(part) => text(&part.text),
            // Without its signature, thinking can go back only as text.
            AssistantContent::Reasoning(thinking) if !thinking.redacted => text(&thinking.text),
            AssistantContent::ToolCall(call) => Some(json!({
                "type": "tool_use",
                "id": ids.spell(&call.id),
                "name": call.function.name.as_str(),
                "input": call.function.arguments,
            })),
            AssistantContent::Opaque(opaque) if opaque.kind() != Some("container") => {
                Some(opaque.item.clone())
            }
            _ => None,
        }
    }
}

/// The API refuses a blank text.
fn text(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
}

fn image(image: &Image) -> Option<Value> {
    let DocumentSourceKind::Base64(data) = &image.data else { return None };
    let media_type = image.media_type.as_ref()?.to_mime_type();
    let source = json!({ "type": "base64", "media_type": media_type, "data": data });
    Some(json!({ "type": "image", "source": source }))
}

fn user_block(part: &UserContent, ids: &WireIds) -> Option<Value> {
    let result = match part {
        UserContent::Text(part) => return text(&part.text),
        UserContent::Image(part) => return image(part),
        UserContent::ToolResult(result) => result,
        _ => return None,
    };
    let content = result.content.iter().filter_map(|part| match part {
        ToolResultContent::Text(part) => text(&part.text),
        ToolResultContent::Image(part) => image(part),
        ToolResultContent::Json { .. } => None,
    });
    let mut block = json!({ "type": "tool_result", "tool_use_id": ids.spell(&result.call) });
    block["content"] = content.collect();
    if result.is_error {
        block["is_error"] = true.into();
    }
    Some(block)
}

impl Wire for AnthropicWire {
    type Op = Completion;
    type Payload = Encoded;
    type Frame = WireFrame;
    type Decoder<'id> = MessagesDecoder;
    type Reassembler = <Messages as Wire>::Reassembler;

    fn describe(&self) -> Descriptor<'_> {
        Descriptor::new(ANTHROPIC.name).model(self.model()).replay(self)
    }

    fn encode(&self, request: CompletionRequest, _: Mode) -> Result<Encoded, EncodeError> {
        let AnthropicConfig { base_url, version, .. } = &self.rules.provider;
        let request = http::Request::post(format!("{base_url}/v1/messages"))
            .header("anthropic-version", version)
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(Body::Bytes(serde_json::to_vec(&self.body(request))?))?;
        Ok(Encoded::new(request, Framing::Sse))
    }

    fn decoder<'id>(&self) -> Self::Decoder<'id> {
        self.rules.decoder()
    }
}

impl ReplayTarget for AnthropicWire {
    fn api(&self) -> Api {
        self.rules.api()
    }

    fn provider(&self) -> &str {
        self.rules.provider()
    }

    fn model(&self) -> &str {
        &self.rules.model
    }

    fn accepts(&self, _: &str) -> Accepts {
        Accepts {
            user_images: true,
            assistant_images: false,
            tool_result_images: true,
            tools: true,
        }
    }

    /// None is ever set. `fields` adds the effort to the body.
    fn map_options(&self, _: &CompletionRequest, _: OptionFields<'_>) -> OptionMap {
        no_options()
    }

    fn normalize_tool_call_id(&self, id: &str, model: &str, source: Option<&Origin>) -> String {
        self.rules.normalize_tool_call_id(id, model, source)
    }

    fn call_id_slot(&self) -> Option<&'static str> {
        self.rules.call_id_slot()
    }

    fn hosted_pair(&self, item: &Value) -> Option<(Pairing, String)> {
        self.rules.hosted_pair(item)
    }

    fn sends_alone(&self, block: &AssistantContent) -> bool {
        self.assistant_block(block, &WireIds::default()).is_some()
    }
}
