//! Sorts a provider's errors into transient and permanent ones, and says what to do.

use std::time::Duration;

use http::HeaderMap;
use rig_core::{ProviderError, http_client};
use serde_json::Value;

use super::response::TransportError;
use super::wordings::{self, Signs};
use crate::advice::{Control, Hint};
use crate::config::Endpoint;
use crate::environment::Secrets;
use crate::event::{Failure, FailureKind};
use crate::model::{Cause, ModelError, Rejection};
use crate::{net, text};

pub(super) fn classify(
    error: &ProviderError,
    endpoint: &Endpoint,
    secrets: &Secrets,
) -> ModelError {
    let provider = endpoint.provider;
    let url = &endpoint.base_url;
    let wrong_server = |what: &dyn std::fmt::Display| {
        ModelError::permanent(FailureKind::Provider, format!("{what}; check the base URL, {url}"))
    };
    // Some servers quote the key, which could not be recognised once the message is cut.
    let read = |status, body: &str| ErrorBody::read(status, &secrets.mask(body));
    if let Some(body) = error.provider_response_body() {
        let status = error.provider_response_status().map(|status| status.as_u16());
        return read(status, body).classify(error.provider_response_headers(), endpoint);
    }
    match error {
        ProviderError::Http(error) => match &**error {
            http_client::Error::Instance(error) => match error.downcast_ref() {
                Some(TransportError::Connect(why)) => {
                    let advice = net::advice_on_issuer(why)
                        .unwrap_or("Check the base URL, the network, and that the server is up");
                    ModelError::Unreached(format!("cannot reach {url}: {why}. {advice}"))
                }
                Some(TransportError::Stalled) => {
                    ModelError::Stalled(format!("{provider}: {error}"))
                }
                Some(TransportError::Login(error)) if !error.may_pass => {
                    ModelError::permanent(FailureKind::Authentication, error.to_string())
                }
                Some(TransportError::Reported(body)) => read(None, body).classify(None, endpoint),
                Some(
                    error @ (TransportError::WebPage
                    | TransportError::TooLarge(_)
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
        ProviderError::UnsupportedOption(option) => {
            let hint = Hint(|front| format!("change or leave out {}", front.name(Control::Effort)));
            let failure = Failure::new(FailureKind::Provider, option.to_string());
            let failure = failure.with_hint(hint);
            ModelError::Rejected(Rejection {
                failure,
                complaint: "effort".to_owned(),
                cause: Cause::Unexplained,
            })
        }
        error => ModelError::permanent(FailureKind::Provider, format!("{provider}: {error}")),
    }
}

/// An error body, whichever provider's shape it has.
struct ErrorBody {
    status: Option<u16>,
    message: String,
    /// The parameter that is refused, if the provider names it apart.
    parameter: String,
    codes: Vec<String>,
    /// Only Google sends these.
    details: Vec<Value>,
}

impl ErrorBody {
    fn read(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let root = json.get(0).unwrap_or(&json);
        let error = [&root["error"], &root["response"]["error"]]
            .into_iter()
            .find(|error| !error.is_null())
            .unwrap_or(root);
        let details = error["details"].as_array().cloned().unwrap_or_default();
        let fields = [
            &error["type"],
            &error["code"],
            &error["status"],
            &error["details"]["error_code"],
            &error["innererror"]["code"],
        ];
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
            parameter: error["param"].as_str().unwrap_or_default().to_owned(),
            codes: codes.filter_map(Value::as_str).map(str::to_owned).collect(),
            details,
        }
    }

    fn classify(&self, headers: Option<&HeaderMap>, endpoint: &Endpoint) -> ModelError {
        let said = match self.status {
            Some(status) => format!("{} answered {status}: {}", endpoint.provider, self.message),
            None => format!("{} reported: {}", endpoint.provider, self.message),
        };
        let complaint = format!("{} {}", self.parameter, self.message).to_lowercase();
        let advised = |kind, advice: &str| Failure::new(kind, format!("{said}\n{advice}"));
        let plain = || Failure::new(FailureKind::Provider, &said);
        let is_too_large =
            self.status == Some(413) || complaint.contains(wordings::ABOVE_RATE_LIMIT);

        let (failure, cause) = if self.shows(&wordings::POLICY) {
            let message = format!("the provider's policy blocked the request; {said}");
            (Failure::new(FailureKind::Refusal, message), Cause::Final)
        } else if is_too_large || self.shows(&wordings::OVERFLOW) {
            let hint = Hint(|front| {
                let limit = front.name(Control::MaxOutputTokens);
                format!("Shorten the task, allow fewer tools, or lower {limit}.")
            });
            let failure =
                advised(FailureKind::ContextOverflow, "Compaction cannot make the request fit.");
            (failure.with_hint(hint), Cause::Overflow)
        } else if self.status == Some(402)
            || self.shows(&wordings::QUOTA)
            || self.names_daily_quota()
        {
            let advice = "The account's quota or credit is spent. Add some or wait for it, then \
                resume the run.";
            (advised(FailureKind::Quota, advice), Cause::Unavailable)
        } else if matches!(self.status, Some(401 | 403)) || self.shows(&wordings::KEY) {
            let source = endpoint.login.source();
            let advice = format!("Check the key in {source}, and that it may use this model.");
            let cause = match self.status {
                _ if self.shows(&wordings::NO_ACCESS) => Cause::Unavailable,
                Some(403) => Cause::Forbidden,
                _ => Cause::Final,
            };
            (advised(FailureKind::Authentication, &advice), cause)
        } else if self.shows(&wordings::NO_VISION) {
            // Servers say this with any status.
            (plain(), Cause::NoVision)
        } else if matches!(self.status, Some(404 | 410)) || self.shows(&wordings::MODEL_GONE) {
            let Endpoint { model, base_url, .. } = endpoint;
            let asked = format!("reckon asked {base_url} for the model {model}.");
            let hint =
                Hint(|front| format!("Check {} and the base URL.", front.name(Control::Model)));
            (advised(FailureKind::UnknownModel, &asked).with_hint(hint), Cause::Unavailable)
        } else if self.is_transient(headers) {
            let cause =
                if self.status == Some(429) { Cause::Unavailable } else { Cause::ServerFault };
            return ModelError::Transient { wait: self.wait_hint(headers), message: said, cause };
        } else if let Some(location) = header(headers, "location") {
            let advice = format!(
                "It redirects to {location}, and reckon takes no key there. Correct the base URL."
            );
            (advised(FailureKind::Provider, &advice), Cause::Final)
        } else if self.shows(&wordings::SIGNATURE) {
            (plain(), Cause::Signature)
        } else if self.shows(&wordings::IMAGE) {
            (plain(), Cause::Image)
        } else {
            (plain(), Cause::Unexplained)
        };
        ModelError::Rejected(Rejection { failure, complaint, cause })
    }

    /// The words of a rate limit do not count, as they can resemble those of other limits.
    fn shows(&self, signs: &Signs) -> bool {
        let message = self.message.to_lowercase();
        self.has_code(signs)
            || (self.status != Some(429) && signs.words.iter().any(|words| message.contains(words)))
    }

    fn has_code(&self, signs: &Signs) -> bool {
        self.codes.iter().any(|code| signs.codes.contains(&code.as_str()))
    }

    fn is_transient(&self, headers: Option<&HeaderMap>) -> bool {
        match (header(headers, "x-should-retry"), self.status) {
            (Some("true"), _) => true,
            _ if self.has_code(&wordings::GARBLED_CALL) => true,
            (Some("false"), _) => false,
            (_, Some(status)) => matches!(status, 408 | 409 | 424 | 429 | 500..),
            (_, None) => {
                let of_request = [&wordings::BAD_REQUEST, &wordings::IMAGE, &wordings::SIGNATURE];
                !of_request.into_iter().any(|signs| self.has_code(signs))
            }
        }
    }

    /// Google's limits for a minute and for a day differ only in the quota's id.
    fn names_daily_quota(&self) -> bool {
        let mut violations =
            self.details.iter().filter_map(|detail| detail["violations"].as_array()).flatten();
        violations
            .any(|violation| violation["quotaId"].as_str().is_some_and(|id| id.contains("PerDay")))
    }

    /// How long the provider asks to wait, in any of the ways that providers have.
    fn wait_hint(&self, headers: Option<&HeaderMap>) -> Option<Duration> {
        let in_detail =
            |detail: &Value| duration(detail["retryDelay"].as_str()?.strip_suffix('s')?, 1.0);
        header(headers, "retry-after-ms")
            .and_then(|text| duration(text, 0.001))
            .or_else(|| net::retry_after(headers?))
            .or_else(|| self.details.iter().find_map(in_detail))
            .filter(|wait| !wait.is_zero())
    }
}

fn header<'a>(headers: Option<&'a HeaderMap>, name: &str) -> Option<&'a str> {
    headers?.get(name)?.to_str().ok()
}

fn duration(number: &str, seconds_per_unit: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds_per_unit).ok()
}

#[cfg(test)]
mod tests {
    use http::{HeaderName, HeaderValue, StatusCode};
    use serde_json::json;

    use super::*;
    use crate::advice::Front;
    use crate::config::{Provider, RlmConfig};

    const OVERFLOW: &str = "Compaction cannot make the request fit. Shorten the task, allow fewer \
        tools, or lower --max-output-tokens.";
    const QUOTA: &str =
        "The account's quota or credit is spent. Add some or wait for it, then resume the run.";
    const KEY: &str = "Check the key in RECKON_API_KEY, or the variable that agent.apiKeyEnv \
        names, and that it may use this model.";

    fn check(cases: impl IntoIterator<Item = (ProviderError, ModelError)>) {
        let config = RlmConfig {
            ai_provider: Some(Provider::OpenAi),
            model: Some("m".to_owned()),
            base_url: Some("http://api.invalid".to_owned()),
            ..RlmConfig::default()
        };
        let endpoint =
            Endpoint::resolve(&config, &Default::default(), &Default::default()).unwrap();
        for (error, expected) in cases {
            let found = match classify(&error, &endpoint, &Secrets::default()) {
                ModelError::Rejected(it) => ModelError::Permanent(it.failure.worded(Front::Run)),
                ModelError::Transient { message, wait, .. } => {
                    ModelError::Transient { message, wait, cause: Cause::Unavailable }
                }
                other => other,
            };
            assert_eq!(found, expected, "{error}");
        }
    }

    fn response(status: u16, error: Value) -> ProviderError {
        let body = json!({ "error": error }).to_string();
        ProviderError::from_http_response(StatusCode::from_u16(status).unwrap(), body)
    }

    fn with_header(status: u16, name: &'static str, value: &'static str) -> ProviderError {
        let header = (HeaderName::from_static(name), HeaderValue::from_static(value));
        response(status, json!("no")).with_response_headers(Some(HeaderMap::from_iter([header])))
    }

    fn in_stream(error: Value) -> ProviderError {
        ProviderError::from_provider_body(json!({ "error": error }).to_string())
    }

    #[test]
    fn permanent_errors_come_with_advice() {
        let advised = |kind, said: &str, advice: &str| {
            ModelError::permanent(kind, format!("openai answered {said}\n{advice}"))
        };
        let daily = json!([{ "violations": [{ "quotaId": "RequestsPerDay" }] }]);
        let bad_key = json!([{ "reason": "API_KEY_INVALID" }]);
        check([
            (
                response(413, json!("no")),
                advised(FailureKind::ContextOverflow, "413: no", OVERFLOW),
            ),
            (
                response(400, json!({ "message": "Prompt is too long" })),
                advised(FailureKind::ContextOverflow, "400: Prompt is too long", OVERFLOW),
            ),
            (
                response(429, json!({ "message": "no", "code": "insufficient_quota" })),
                advised(FailureKind::Quota, "429: no", QUOTA),
            ),
            (
                response(429, json!({ "message": "no", "details": daily })),
                advised(FailureKind::Quota, "429: no", QUOTA),
            ),
            (response(401, json!("no")), advised(FailureKind::Authentication, "401: no", KEY)),
            (
                response(400, json!({ "message": "no", "details": bad_key })),
                advised(FailureKind::Authentication, "400: no", KEY),
            ),
            (
                in_stream(json!({ "message": "no", "code": 404 })),
                advised(
                    FailureKind::UnknownModel,
                    "404: no",
                    "reckon asked http://api.invalid for the model m. Check --model and the base URL.",
                ),
            ),
            (
                with_header(307, "location", "/v2"),
                advised(
                    FailureKind::Provider,
                    "307: no",
                    "It redirects to /v2, and reckon takes no key there. Correct the base URL.",
                ),
            ),
        ]);
    }

    #[test]
    fn only_what_may_pass_is_retried() {
        let permanent = |message: &str| ModelError::permanent(FailureKind::Provider, message);
        let after_two_seconds = || ModelError::Transient {
            message: "openai answered 429: no".to_owned(),
            wait: Some(Duration::from_secs(2)),
            cause: Cause::Unavailable,
        };
        let delay = json!({ "message": "no", "details": [{ "retryDelay": "2s" }] });
        check([
            (response(400, json!("no")), permanent("openai answered 400: no")),
            (response(503, json!("no")), ModelError::transient("openai answered 503: no")),
            (with_header(503, "x-should-retry", "false"), permanent("openai answered 503: no")),
            (
                with_header(400, "x-should-retry", "true"),
                ModelError::transient("openai answered 400: no"),
            ),
            (
                response(429, json!("near the spend limit")),
                ModelError::transient("openai answered 429: near the spend limit"),
            ),
            (with_header(429, "retry-after", "2"), after_two_seconds()),
            (with_header(429, "retry-after-ms", "2000"), after_two_seconds()),
            (response(429, delay), after_two_seconds()),
            (
                with_header(429, "retry-after", "0"),
                ModelError::transient("openai answered 429: no"),
            ),
            (in_stream(json!("no")), ModelError::transient("openai reported: no")),
            (
                in_stream(json!({ "message": "no", "type": "invalid_request_error" })),
                permanent("openai reported: no"),
            ),
            (
                ProviderError::Truncated,
                ModelError::transient("openai: the reply broke off before its end"),
            ),
        ]);
    }
}
