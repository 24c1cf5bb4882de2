//! Sorts a provider's errors into those that pass and those that last, and says what to do.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use rig_core::{ProviderError, http_client};
use serde_json::Value;

use super::transport::TransportError;
use crate::config::Endpoint;
use crate::environment::Secrets;
use crate::event::FailureKind;
use crate::model::ModelError;
use crate::text;

const OVERFLOW_CODES: &[&str] =
    &["context_length_exceeded", "request_too_large", "exceed_context_size_error"];
/// Most providers have no code for it.
const OVERFLOW_WORDS: &[&str] = &[
    "prompt is too long",
    "exceed context limit",
    "exceeds the context window",
    "exceed the configured limit",
    "maximum context length",
    "exceeds the maximum number of tokens",
    "exceeds the available context size",
    "context length of only",
    "no user query found in messages",
];
const QUOTA_CODES: &[&str] = &[
    "enforced_spend_limit_reached",
    "billing_error",
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
];
const QUOTA_WORDS: &[&str] = &["credit balance is too low", "api usage limits", "spend limit"];
const KEY_CODES: &[&str] =
    &["authentication_error", "permission_error", "invalid_api_key", "API_KEY_INVALID"];
const MODEL_CODES: &[&str] = &["model_not_found", "not_found_error"];
/// Inside a stream there is no status, and an error is taken to pass unless it has one of these.
const REQUEST_CODES: &[&str] = &["invalid_request_error", "invalid_prompt", "INVALID_ARGUMENT"];

pub(super) fn classify(error: &ProviderError, endpoint: &Endpoint) -> ModelError {
    let (provider, url) = (endpoint.provider, &endpoint.base_url);
    let wrong_server = |what: &dyn std::fmt::Display| {
        ModelError::permanent(FailureKind::Provider, format!("{what}; check the base URL, {url}"))
    };
    // Some servers quote the key, which could not be recognised once the message is cut.
    let read = |status, body: &str| {
        Complaint::read(
            status,
            &Secrets::new(endpoint.key.iter().map(|key| (&*key.variable, &*key.value)), [])
                .mask(body),
        )
    };
    if let Some(body) = error.provider_response_body() {
        let status = error.provider_response_status().map(|status| status.as_u16());
        return read(status, body).classify(error.provider_response_headers(), endpoint);
    }
    match error {
        ProviderError::Http(error) => match &**error {
            http_client::Error::Instance(error) => match error.downcast_ref() {
                Some(TransportError::Connect(why)) => ModelError::Unreached(format!(
                    "cannot reach {url}: {why}. Check the base URL, the network, and that the server is up"
                )),
                Some(TransportError::Reported(body)) => read(None, body).classify(None, endpoint),
                Some(
                    error @ (TransportError::WebPage
                    | TransportError::TooLarge
                    | TransportError::NoStream(_)),
                ) => wrong_server(error),
                _ => ModelError::transient(format!("{provider}: {error}")),
            },
            http_client::Error::InvalidContentType(kind) => {
                wrong_server(&format!("the server answered with {kind:?}, not with a stream"))
            }
            error => ModelError::transient(format!("{provider}: {error}")),
        },
        ProviderError::Truncated => {
            ModelError::transient(format!("{provider}: the reply broke off before its end"))
        }
        ProviderError::Json(_) | ProviderError::Response(_) => {
            ModelError::transient(format!("{provider} sent a garbled reply ({error})"))
        }
        ProviderError::UnsupportedOption(option) => ModelError::permanent(
            FailureKind::Provider,
            format!("{option}; change or leave out --effort"),
        ),
        error => ModelError::permanent(FailureKind::Provider, format!("{provider}: {error}")),
    }
}

/// An error body, whichever provider's shape it has.
struct Complaint {
    status: Option<u16>,
    message: String,
    codes: Vec<String>,
    /// Google's.
    details: Vec<Value>,
}

impl Complaint {
    fn read(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let root = json.get(0).unwrap_or(&json);
        let error = [&root["error"], &root["response"]["error"]]
            .into_iter()
            .find(|error| !error.is_null())
            .unwrap_or(root);
        let details = error["details"].as_array().cloned().unwrap_or_default();
        let fields =
            [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"]];
        let codes = fields.into_iter().chain(details.iter().map(|detail| &detail["reason"]));
        let said = error["message"].as_str().or(error.as_str()).unwrap_or(body);
        // OpenRouter's own message is only "Provider returned error".
        let upstream = error["metadata"]["raw"].as_str().unwrap_or_default();
        let own_status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        Self {
            status: status
                .filter(|status| *status >= 300)
                .or(own_status.filter(|code| (400..600).contains(code))),
            message: text::abridge(format!("{said} {upstream}").trim(), 1000).into_owned(),
            codes: codes.filter_map(Value::as_str).map(str::to_owned).collect(),
            details,
        }
    }

    fn classify(&self, headers: Option<&HeaderMap>, endpoint: &Endpoint) -> ModelError {
        let has_code =
            |codes: &[&str]| self.codes.iter().any(|code| codes.contains(&code.as_str()));
        let says = |phrases: &[&str]| {
            self.status != Some(429)
                && phrases.iter().any(|phrase| self.message.to_lowercase().contains(phrase))
        };
        let header = |name: &str| headers?.get(name)?.to_str().ok();
        let said = match self.status {
            Some(status) => format!("{} answered {status}: {}", endpoint.provider, self.message),
            None => format!("{} reported: {}", endpoint.provider, self.message),
        };
        let permanent =
            |kind, advice: &str| ModelError::permanent(kind, format!("{said}\n{advice}"));

        if self.status == Some(413) || has_code(OVERFLOW_CODES) || says(OVERFLOW_WORDS) {
            return permanent(
                FailureKind::ContextOverflow,
                "Compaction cannot make the request fit. Shorten the task, allow fewer tools, or lower --max-output-tokens.",
            );
        }
        if self.status == Some(402)
            || has_code(QUOTA_CODES)
            || says(QUOTA_WORDS)
            || self.names_daily_quota()
        {
            return permanent(
                FailureKind::Quota,
                "The account's quota or credit is spent. Add some or wait for it, then resume the run.",
            );
        }
        if matches!(self.status, Some(401 | 403)) || has_code(KEY_CODES) {
            let source = endpoint.key.as_ref().map_or(
                "RECKON_API_KEY, or the variable that agent.apiKeyEnv names".to_owned(),
                |key| key.source(),
            );
            return permanent(
                FailureKind::Authentication,
                &format!("Check the key in {source}, and that it may use this model."),
            );
        }
        if self.status == Some(404) || has_code(MODEL_CODES) {
            return permanent(
                FailureKind::UnknownModel,
                &format!(
                    "Check --model ({}) and the base URL ({}).",
                    endpoint.model, endpoint.base_url
                ),
            );
        }
        let passes = match (header("x-should-retry"), self.status) {
            (Some(wish @ ("true" | "false")), _) => wish == "true",
            (_, Some(status)) => matches!(status, 408 | 409 | 429 | 500..),
            (_, None) => !has_code(REQUEST_CODES),
        };
        match header("location") {
            _ if passes => ModelError::Transient { wait: self.wait_hint(header), message: said },
            Some(location) => permanent(
                FailureKind::Provider,
                &format!(
                    "It redirects to {location}, and reckon takes no key there. Correct the base URL."
                ),
            ),
            None => ModelError::permanent(FailureKind::Provider, said),
        }
    }

    /// Google's limits for a minute and for a day differ only in the quota's id.
    fn names_daily_quota(&self) -> bool {
        let mut violations =
            self.details.iter().filter_map(|detail| detail["violations"].as_array()).flatten();
        violations
            .any(|violation| violation["quotaId"].as_str().is_some_and(|id| id.contains("PerDay")))
    }

    fn wait_hint<'a>(&self, header: impl Fn(&str) -> Option<&'a str>) -> Option<Duration> {
        let seconds = |text: &str, scale: f64| {
            Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? * scale).ok()
        };
        let date = |text| {
            Some(
                httpdate::parse_http_date(text)
                    .ok()?
                    .duration_since(SystemTime::now())
                    .unwrap_or_default(),
            )
        };
        header("retry-after-ms")
            .and_then(|text| seconds(text, 0.001))
            .or_else(|| {
                header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| date(text)))
            })
            .or_else(|| {
                self.details.iter().find_map(|detail| {
                    seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?, 1.0)
                })
            })
            .filter(|wait| !wait.is_zero())
    }
}
