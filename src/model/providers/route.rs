//! Where a cloud takes a request, and how its body differs there. Pure.

use http::HeaderMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::config::{Api, Endpoint, Route};

/// A model's name stays one part of the path.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':').remove(b'@');

/// `usual` is where the wire would send it. The base URL's own query is kept.
pub(super) fn url(endpoint: &Endpoint, usual: &str) -> String {
    let (base, query) = endpoint.base_url.split_once('?').unwrap_or((&endpoint.base_url, ""));
    let base = base.trim_end_matches('/');
    let model = utf8_percent_encode(endpoint.model.trim_start_matches("models/"), ESCAPED);
    let url = match &endpoint.route {
        // rig is given an empty key, and that is where it puts Google's.
        Route::Usual => usual.trim_end_matches("&key=").to_owned(),
        Route::Bedrock => format!("{base}/model/{model}/invoke-with-response-stream"),
        Route::Vertex { project, location } => {
            let place = project.as_ref().map(|it| format!("/projects/{it}/locations/{location}"));
            let (publisher, verb) = match endpoint.api {
                Api::Messages => ("anthropic", "streamRawPredict"),
                _ => ("google", "streamGenerateContent?alt=sse"),
            };
            let place = place.unwrap_or_default();
            format!("{base}{place}/publishers/{publisher}/models/{model}:{verb}")
        }
    };
    match query {
        "" => url,
        _ if url.contains('?') => format!("{url}&{query}"),
        _ => format!("{url}?{query}"),
    }
}

/// Adds to a merge patch. With Claude, the model leaves the body, and the API's version joins it.
pub(super) fn adapt(endpoint: &Endpoint, patch: &mut Value, headers: &mut HeaderMap) {
    let version = match endpoint.route {
        Route::Bedrock => "bedrock-2023-05-31",
        Route::Vertex { .. } if endpoint.api == Api::Messages => "vertex-2023-10-16",
        _ => return,
    };
    patch["model"] = Value::Null;
    if patch["anthropic_version"].is_null() {
        patch["anthropic_version"] = version.into();
    }
    if endpoint.route == Route::Bedrock {
        patch["stream"] = Value::Null;
        if let Some(betas) = headers.remove("anthropic-beta") {
            patch["anthropic_beta"] =
                betas.to_str().unwrap_or_default().split(',').map(str::trim).collect();
        }
    }
}
