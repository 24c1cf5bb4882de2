//! Our conversation as rig's messages, and rig's response as our reply.

use rig_core::completion::{CompletionResponse, FinishReason};
use rig_core::message::{
    self as rig, AssistantContent, AssistantMessage, CallId, DocumentSourceKind, ImageMediaType,
    Message, StopReason, ToolCall, ToolFunction, ToolName, ToolResultContent, UserContent,
};
use serde_json::{Map, Value};

use super::prefix::STAND_IN;
use crate::conversation::history::HistoryEntry;
use crate::conversation::{
    Block, Call, CallResult, Content, Image, ImageFormat, Reply, ReplyOrigin, Stop,
};
use crate::event::FailureKind;
use crate::model::{Answer, ModelError, Tokens};

/// A stand-in takes the place of the first `kept` entries.
pub(crate) fn encode(system: &str, history: &[HistoryEntry], kept: usize) -> Vec<Message> {
    let mut messages = vec![Message::system(system)];
    messages.extend((kept > 0).then(|| Message::user(STAND_IN)));
    for entry in history.iter().skip(kept) {
        match entry {
            HistoryEntry::User(text) => messages.push(Message::user(text)),
            HistoryEntry::Images(images) => {
                let content = images.iter().map(|it| UserContent::Image(encode_image(it)));
                messages.push(Message::User { content: content.collect() });
            }
            HistoryEntry::Exchange(exchange) => {
                let content: Vec<_> =
                    exchange.reply.blocks.iter().filter_map(encode_block).collect();
                // Providers refuse an empty message.
                if content.iter().any(|block| !block.is_blank()) {
                    let origin = exchange.reply.origin.as_ref().map(encode_origin);
                    messages.push(Message::Assistant(
                        AssistantMessage::new(content).with_origin(origin),
                    ));
                }
                let results: Vec<_> = exchange
                    .answered()
                    .filter_map(|(call, result)| encode_result(call, result))
                    .collect();
                if !results.is_empty() {
                    messages.push(Message::User { content: results });
                }
            }
        }
    }
    messages
}

fn encode_origin(origin: &ReplyOrigin) -> rig::Origin {
    let mut encoded = rig::Origin::new(origin.wire.clone(), &origin.provider, &origin.model);
    encoded.context =
        origin.context.clone().and_then(|hex| serde_json::from_value(hex.into()).ok());
    encoded
}

fn call_id(call: &Call) -> CallId {
    let local = call.local_id.then(|| serde_json::from_value(call.id.clone().into()).ok());
    local.flatten().map_or_else(|| CallId::from_wire(&call.id), CallId::Local)
}

/// A model can make up a name that its own provider would refuse.
fn sendable(name: &str) -> Option<ToolName> {
    ToolName::new(crate::text::head(&crate::config::legal_name(name), 64)).ok()
}

fn encode_block(block: &Block) -> Option<AssistantContent> {
    let encoded = match &block.content {
        Content::Text { text } => AssistantContent::Text(rig::Text::new(text)),
        Content::Thinking { text, redacted } => AssistantContent::Reasoning(rig::Reasoning {
            text: text.clone(),
            redacted: *redacted,
            native: None,
        }),
        Content::Opaque => {
            return Some(AssistantContent::Opaque(rig::Opaque {
                item: block.native.clone()?,
                replay: true,
            }));
        }
        Content::Call(call) => {
            let name = ToolName::new(&call.tool).ok()?;
            let invalid_arguments = call.malformed.then(String::new);
            AssistantContent::ToolCall(ToolCall::new(
                call_id(call),
                ToolFunction { name, arguments: call.arguments.clone(), invalid_arguments },
            ))
        }
    };
    let mut encoded = block.native.iter().cloned().fold(encoded, AssistantContent::with_native);
    // Servers choke on broken arguments or names in the history. To rig this is now an edited
    // block, of whose native form it sends only the ids.
    if let AssistantContent::ToolCall(call) = &mut encoded {
        call.function.invalid_arguments = None;
        call.function.name = sendable(&call.function.name)?;
    }
    Some(encoded)
}

fn encode_image(image: &Image) -> rig::Image {
    let media_type = Some(match image.format {
        ImageFormat::Png => ImageMediaType::PNG,
        ImageFormat::Jpeg => ImageMediaType::JPEG,
        ImageFormat::Gif => ImageMediaType::GIF,
        ImageFormat::Webp => ImageMediaType::WEBP,
    });
    rig::Image { data: DocumentSourceKind::base64(&image.base64), media_type, ..Default::default() }
}

fn encode_result(call: &Call, result: &CallResult) -> Option<UserContent> {
    let images = result.images.iter().map(|image| ToolResultContent::Image(encode_image(image)));
    Some(UserContent::ToolResult(rig::ToolResult {
        call: call_id(call),
        name: sendable(&call.tool)?,
        content: [ToolResultContent::Text(rig::Text::new(result.sent_text()))]
            .into_iter()
            .chain(images)
            .collect(),
        is_error: result.is_sent_as_error(),
    }))
}

pub(crate) fn decode(response: CompletionResponse) -> Result<Answer, ModelError> {
    let stop = stop_of(&response)?;
    let usage = response.usage;
    let tokens = usage.input_tokens.filter(|input| *input > 0).map(|input| Tokens {
        input,
        cache_read: usage.cached_input_tokens.unwrap_or(0),
        cache_write: usage.cache_creation_input_tokens.unwrap_or(0),
        output: usage.output_tokens.unwrap_or(0),
    });
    let cost = reported_cost(&response.raw["usage"]);
    let candidate = &response.raw["candidates"][0];
    let continuation = candidate["continuationToken"].as_str().map(str::to_owned);
    let continuation = continuation.filter(|_| candidate["finishReason"] == "CONTINUATION");
    let origin = ReplyOrigin {
        wire: response.origin.api.to_string(),
        provider: response.origin.provider,
        model: response.origin.model,
        context: response
            .origin
            .context
            .and_then(|context| serde_json::to_value(context).ok()?.as_str().map(str::to_owned)),
    };
    let mut blocks: Vec<_> = response.choice.into_iter().filter_map(decode_block).collect();
    if matches!(stop, Stop::Refused(_)) {
        blocks.retain(|block| matches!(block.content, Content::Text { .. }));
    }
    Ok(Answer { reply: Reply { blocks, stop, origin: Some(origin) }, tokens, cost, continuation })
}

/// What a gateway says that it has charged, in US dollars.
fn reported_cost(usage: &Value) -> Option<f64> {
    let mut cost = usage["cost"].as_f64()?;
    // With the user's own key behind OpenRouter, that is only its fee.
    if usage["is_byok"] == true {
        cost += usage["cost_details"]["upstream_inference_cost"].as_f64()?;
    }
    (cost >= 0.0).then_some(cost)
}

fn stop_of(response: &CompletionResponse) -> Result<Stop, ModelError> {
    const LIMITS: &[&str] = &["length", "max_", "limit"];
    const BREAKS: &[&str] = &["error", "fail", "cancel", "abort", "insufficient", "timeout"];
    #[rustfmt::skip]
    const REFUSALS: &[&str] = &[
        "block", "escalation", "filter", "guardrail", "language", "policy", "prohibited", "pup_",
        "recitation", "refus", "safety", "sensitive",
    ];
    const FAULTS: &[&str] = &[
        "MALFORMED_FUNCTION_CALL",
        "MALFORMED_RESPONSE",
        "UNEXPECTED_TOOL_CALL",
        "TOO_MANY_TOOL_CALLS",
        "MISSING_THOUGHT_SIGNATURE",
        "OTHER",
        "CONTINUATION",
        "FINISH_REASON_UNSPECIFIED",
        "schema_enforcement_failed",
        "function_call",
    ];
    // rig takes these two for an ordinary end and for the output limit.
    match response.raw["stop_reason"].as_str() {
        Some("pause_turn") => return Ok(Stop::Unfinished("it was paused".to_owned())),
        Some("model_context_window_exceeded") => {
            return Err(ModelError::permanent(
                FailureKind::ContextOverflow,
                "the reply ran into the end of the context window",
            ));
        }
        _ => {}
    }
    let said = |fallback: &str| {
        [response.error.clone().unwrap_or_default(), response.text()]
            .into_iter()
            .rfind(|text| !text.is_empty())
            .unwrap_or(fallback.to_owned())
    };
    // OpenAI's wires end a refusal like any other reply.
    let items = response.raw["output"].as_array().into_iter().flatten();
    let mut parts = items.filter_map(|item| item["content"].as_array()).flatten();
    let in_chat = response.raw["choices"][0]["message"]["refusal"]
        .as_str()
        .is_some_and(|why| !why.is_empty());
    if in_chat || parts.any(|part| part["type"] == "refusal") {
        return Ok(Stop::Refused(said("it gave no reason")));
    }
    Ok(match (response.finish_reason(), response.stop()) {
        (Some(FinishReason::ToolCalls), _) if response.tool_calls().next().is_none() => {
            Stop::Unfinished("a tool call was announced, and none arrived".to_owned())
        }
        (Some(FinishReason::Other(reason)), _)
            if REFUSALS.iter().any(|word| reason.to_lowercase().contains(word)) =>
        {
            Stop::Refused(format!("the provider stopped the reply with `{reason}`"))
        }
        (Some(FinishReason::Other(reason)), _)
            if LIMITS.iter().any(|word| reason.to_lowercase().contains(word)) =>
        {
            Stop::CutOff
        }
        (Some(FinishReason::Length), _) => Stop::CutOff,
        (Some(FinishReason::ContentFilter), _) => {
            Stop::Refused(said("the provider's content filter stopped the reply"))
        }
        (Some(FinishReason::Other(reason)), _)
            if FAULTS.contains(&reason.as_str()) || response.raw["status"] == "incomplete" =>
        {
            Stop::Unfinished(reason)
        }
        (Some(FinishReason::Other(reason)), _)
            if BREAKS.iter().any(|word| reason.to_lowercase().contains(word)) =>
        {
            return Err(ModelError::transient(format!(
                "the provider ended the reply with `{reason}`"
            )));
        }
        // A reason that was invented after this was written.
        (Some(FinishReason::Other(_)), _) => Stop::Finished,
        (_, StopReason::Error(why)) => Stop::Refused(said(&why)),
        (_, StopReason::Aborted(why)) => return Err(ModelError::transient(why)),
        _ => Stop::Finished,
    })
}

fn decode_block(block: AssistantContent) -> Option<Block> {
    let mut native: Option<Value> = block.native_item().cloned();
    let content = match block {
        AssistantContent::Text(text) => Content::Text { text: text.text },
        AssistantContent::Reasoning(reasoning) => {
            Content::Thinking { text: reasoning.text, redacted: reasoning.redacted }
        }
        AssistantContent::ToolCall(ToolCall { id, function, .. }) => {
            // rig closes arguments that were cut off, which makes half a file look whole.
            let malformed = function.invalid_arguments.is_some();
            let arguments = if malformed { Map::new() } else { function.arguments };
            Content::Call(Call {
                id: id.to_string(),
                local_id: id.is_local(),
                tool: function.name.into(),
                arguments,
                malformed,
            })
        }
        AssistantContent::Opaque(opaque) if opaque.replay => {
            native = Some(opaque.item);
            Content::Opaque
        }
        _ => return None,
    };
    Some(Block { content, native })
}
