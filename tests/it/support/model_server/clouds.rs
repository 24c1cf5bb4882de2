//! The forms that Bedrock, Vertex and Azure give to their makers' APIs.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use serde_json::{Value, json};

use super::KEY;
use super::http::{Incoming, Response};
use super::protocol::require;
use super::request::Fields;

pub(super) fn is_for_bedrock(incoming: &Incoming) -> bool {
    incoming.target.starts_with("/model/")
}

/// A request to a cloud as the maker's own API would get it. Any other stays as it is.
pub(super) fn unwrapped(mut incoming: Incoming) -> Result<Incoming, String> {
    let target = incoming.target.clone();
    let first_group = |pattern: &str| {
        let is_cloud = target.starts_with("/model/") || target.contains("/publishers/");
        Some(Regex::new(is_cloud.then_some(pattern)?).unwrap().captures(&target)?[1].to_owned())
    };
    let place = "/projects/[^/]+/locations/[^/]+";
    if let Some(model) = first_group("^/model/([^/]+)/invoke-with-response-stream$") {
        let authorization = incoming.headers.get("authorization").cloned().unwrap_or_default();
        if authorization.starts_with(&format!("AWS4-HMAC-SHA256 Credential={KEY}/")) {
            require!(authorization.contains("/bedrock/aws4_request"), "the scope is wrong");
            incoming.headers.insert("x-api-key".into(), KEY.into());
        }
        require!(!incoming.headers.contains_key("anthropic-beta"), "betas go into the body");
        name_the_model(&mut incoming, &model, false)?;
    } else if let Some(model) =
        first_group(&format!("^/v1{place}/publishers/anthropic/models/([^/]+):streamRawPredict$"))
    {
        name_the_model(&mut incoming, &model, true)?;
    } else if let Some(rest) = first_group(&format!("^/v1beta1(?:{place})?/publishers/google(/.*)"))
    {
        incoming.target = format!("/v1beta{rest}");
        if incoming.headers.get("authorization") == Some(&format!("Bearer {KEY}")) {
            incoming.headers.insert("x-goog-api-key".into(), KEY.into());
        }
    } else if let Some(rest) = target.strip_prefix("/anthropic").or(target.strip_prefix("/openai"))
    {
        incoming.target = format!("/v1{}", rest.trim_start_matches("/v1"));
        if let Some(key) = incoming.headers.get("api-key") {
            incoming.headers.insert("authorization".into(), format!("Bearer {key}"));
        }
    }
    Ok(incoming)
}

fn name_the_model(incoming: &mut Incoming, model: &str, takes_stream: bool) -> Result<(), String> {
    let mut body: Value = serde_json::from_slice(&incoming.body).map_err(|it| it.to_string())?;
    require!(!body.has("model"), "model: Extra inputs are not permitted");
    require!(body.has("stream") == takes_stream, "stream: Extra inputs are not permitted");
    require!(body.has("anthropic_version"), "anthropic_version: Field required");
    body["model"] = model.into();
    body["stream"] = true.into();
    incoming.body = body.to_string().into();
    incoming.target = "/v1/messages".into();
    incoming.headers.entry("anthropic-version".into()).or_insert("2023-06-01".into());
    Ok(())
}

/// A stream of server-sent events as Bedrock's binary frames.
pub(super) fn framed(response: Response) -> Response {
    let Some(events) = response.chunks() else { return response };
    let mut frames = Vec::new();
    for data in events.iter().filter_map(|event| Some(event.split_once("data: ")?.1.trim())) {
        let (headers, payload) = if data.contains("overloaded_error") {
            let headers =
                [(":message-type", "exception"), (":exception-type", "throttlingException")];
            (headers, json!({ "message": "Too many requests" }))
        } else {
            let headers = [(":message-type", "event"), (":event-type", "chunk")];
            (headers, json!({ "bytes": BASE64_STANDARD.encode(data), "p": "abc" }))
        };
        let headers =
            headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.into())));
        write_message_to(
            &Message::new_from_parts(headers.into(), payload.to_string()),
            &mut frames,
        )
        .unwrap();
    }
    Response::bytes(200, "application/vnd.amazon.eventstream", frames)
}
