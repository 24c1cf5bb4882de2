//! The HTTP client under rig. It adds the key itself, so that no URL or error text holds it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderName, HeaderValue};
use parking_lot::{Mutex, MutexGuard};
use rig_core::http_client::{
    self, BoxedStream, HttpClientExt, LazyBody, MultipartForm, Request, Response, StreamingResponse,
};

use super::prefix::Prefix;
use super::stream_errors::ErrorWatch;
use super::stream_lines::{Framing, StreamLines, TooLarge, stream_limit};
use crate::config::{ConfigError, Endpoint, Key, Provider};
use crate::net::CONNECT_TIMEOUT;
use crate::{net, text};

const MAX_ERROR_BODY: usize = 64 * 1024;
/// A llama-server's properties hold its whole chat template.
const MAX_PROPS: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TransportError {
    #[error("{0}")]
    Connect(String),
    #[error("the server was silent for too long")]
    Stalled,
    #[error("the connection broke ({0})")]
    Broken(String),
    #[error("the server sent a web page, not an API's answer")]
    WebPage,
    #[error("the server sent no stream, but: {0}")]
    NoStream(String),
    /// The body of an error that came with a 200.
    #[error("{0}")]
    Reported(String),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("reckon makes only streamed requests")]
    NotStreamed,
}

impl From<reqwest::Error> for TransportError {
    fn from(error: reqwest::Error) -> Self {
        let root = net::root_cause(&error);
        if error.is_connect() || error.is_builder() {
            Self::Connect(root)
        } else if error.is_timeout() {
            Self::Stalled
        } else {
            Self::Broken(root)
        }
    }
}

fn failed(error: impl Into<TransportError>) -> http_client::Error {
    http_client::Error::instance(error.into())
}

#[derive(Clone)]
pub(crate) struct Transport {
    client: reqwest::Client,
    auth: Option<(HeaderName, HeaderValue)>,
    provider: Provider,
    /// Of the base URL, to follow the path that rig adds.
    query: Option<String>,
    prefix: Arc<Mutex<Prefix>>,
    stream_limit: usize,
}

impl Transport {
    pub(crate) fn new(endpoint: &Endpoint, idle_timeout: Duration) -> Result<Self, ConfigError> {
        let url = reqwest::Url::parse(&endpoint.base_url)
            .map_err(|error| ConfigError::invalid(format!("the base URL is not valid: {error}")))?;
        // A redirect would take the key with it.
        let builder = net::client_for(&url)
            .read_timeout(idle_timeout)
            .redirect(reqwest::redirect::Policy::none());
        let client = builder.build().map_err(|error| {
            ConfigError::invalid(format!(
                "cannot set up HTTPS ({}); install the system's CA certificates, or set \
                 SSL_CERT_FILE",
                TransportError::from(error)
            ))
        })?;
        Ok(Self {
            client,
            prefix: Arc::default(),
            stream_limit: stream_limit(0),
            provider: endpoint.provider,
            query: url.query().map(str::to_owned),
            auth: endpoint.key.as_ref().and_then(|key| auth_header(endpoint.provider, key)),
        })
    }

    /// Makes room for the stream of a reply of `max_tokens`.
    pub(crate) fn for_replies_of(self, max_tokens: u64) -> Self {
        Self { stream_limit: stream_limit(max_tokens), ..self }
    }

    pub(crate) fn prefix(&self) -> MutexGuard<'_, Prefix> {
        self.prefix.lock()
    }

    fn authorised(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        match &self.auth {
            Some((name, value)) => request.header(name, value),
            None => request,
        }
    }
}

fn auth_header(provider: Provider, key: &Key) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = match provider {
        Provider::Anthropic if !key.is_auth_token() => {
            (HeaderName::from_static("x-api-key"), key.value.clone())
        }
        Provider::Google => (HeaderName::from_static("x-goog-api-key"), key.value.clone()),
        _ => (AUTHORIZATION, format!("Bearer {}", key.value)),
    };
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some((name, value))
}

/// Hands rig the stream of a reply, or says why the response holds none.
async fn stream_of(
    response: reqwest::Response,
    provider: Provider,
    stream_limit: usize,
) -> http_client::Result<StreamingResponse> {
    let status = response.status();
    let mut headers = response.headers().clone();
    if !status.is_success() {
        let body = net::read_error_body(response, MAX_ERROR_BODY).await;
        return Err(http_client::Error::non_success_with_details(status, headers, body));
    }
    let content_type = headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
    if content_type.starts_with(b"text/html") {
        return Err(failed(TransportError::WebPage));
    }
    let is_chat = matches!(provider, Provider::OpenAiCompatible | Provider::OpenRouter);
    if is_chat && content_type.starts_with(b"application/json") {
        let body = net::read_error_body(response, MAX_ERROR_BODY).await;
        return Err(failed(TransportError::NoStream(text::abridge(&body, 500).into_owned())));
    }
    // Sloppy servers label their stream wrongly, and leave its last event open.
    if is_chat {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    }
    let framing = if provider == Provider::Ollama { Framing::JsonLines } else { Framing::Events };
    let closing: &[u8] = if is_chat || framing == Framing::JsonLines { b"\n\n" } else { b"" };
    let mut lines = StreamLines::new(framing, stream_limit);
    let mut watch = is_chat.then(ErrorWatch::default);
    let chunks = response.bytes_stream().chain(stream::iter([Ok(Bytes::from_static(closing))]));
    let chunks = chunks.map(move |chunk| {
        let chunk = chunk.map_err(failed)?;
        if let Some(body) = watch.as_mut().and_then(|watch| watch.push(&chunk)) {
            return Err(failed(TransportError::Reported(body)));
        }
        let whole = lines.push(chunk).map_err(failed)?;
        Ok(stream::iter(whole).map(Ok::<_, http_client::Error>))
    });
    let mut response = Response::new(Box::pin(chunks.try_flatten()) as BoxedStream);
    *response.headers_mut() = headers;
    Ok(response)
}

impl HttpClientExt for Transport {
    fn send_streaming<T: Into<Bytes> + Send>(
        &self,
        request: Request<T>,
    ) -> impl Future<Output = http_client::Result<StreamingResponse>> + Send {
        let (mut parts, body) = request.into_parts();
        // rig is given an empty key, and these are where it puts that.
        parts.headers.remove("x-api-key");
        parts.headers.remove(AUTHORIZATION);
        let url = parts.uri.to_string();
        let mut url = url.strip_suffix("&key=").unwrap_or(&url).to_owned();
        if let Some(query) = &self.query {
            url = format!("{url}{}{query}", if url.contains('?') { '&' } else { '?' });
        }
        let Self { provider, stream_limit, .. } = *self;
        let request =
            self.authorised(self.client.request(parts.method, url).headers(parts.headers));
        let body = self.prefix().complete(body.into());
        async move {
            let request = request.body(body.map_err(http_client::Error::instance)?);
            let response = request.send().await.map_err(|error| match error.into() {
                // A port that accepts and closes, with nothing behind it, has not been reached.
                TransportError::Broken(why) => failed(TransportError::Connect(why)),
                error => failed(error),
            })?;
            stream_of(response, provider, stream_limit).await
        }
    }

    fn send<T, U>(
        &self,
        _: Request<T>,
    ) -> impl Future<Output = http_client::Result<Response<LazyBody<U>>>> + Send + 'static
    where
        T: Into<Bytes> + Send,
        U: From<Bytes> + Send + 'static,
    {
        std::future::ready(Err(failed(TransportError::NotStreamed)))
    }

    fn send_multipart<U>(
        &self,
        _: Request<MultipartForm>,
    ) -> impl Future<Output = http_client::Result<Response<LazyBody<U>>>> + Send + 'static
    where
        U: From<Bytes> + Send + 'static,
    {
        std::future::ready(Err(failed(TransportError::NotStreamed)))
    }
}

/// Asks a llama-server whether its chat template knows tools; without, it drops them silently.
/// `None` from any other server, and an error if there is none.
pub(crate) async fn chat_template_takes_tools(endpoint: &Endpoint) -> Result<Option<bool>, String> {
    let transport = Transport::new(endpoint, CONNECT_TIMEOUT).map_err(|error| error.to_string())?;
    let url = format!("{}/props", endpoint.base_url.trim_end_matches("/v1"));
    let request = transport.authorised(transport.client.get(url)).timeout(CONNECT_TIMEOUT * 2);
    let response = request.send().await.map_err(|error| TransportError::from(error).to_string())?;
    let body = net::read_body(response, MAX_PROPS).await.unwrap_or_default();
    let props: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    Ok(props["chat_template_caps"]["supports_tools"].as_bool())
}
