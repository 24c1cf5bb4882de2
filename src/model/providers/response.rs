//! Hands rig the stream of a reply, or says why a response holds none.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use rig_core::http_client::{self, BoxedStream, Response, StreamingResponse};
use tokio::time::timeout;

use super::event_stream::{self, EventStream};
use super::login::LoginError;
use super::stream_errors::ErrorWatch;
use super::stream_lines::{Framing, StreamLines, TooLarge};
use crate::config::Api;
use crate::{net, text};

const MAX_ERROR_BODY: usize = 64 * 1024;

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
    #[error(transparent)]
    Login(#[from] LoginError),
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

pub(super) fn failed(error: impl Into<TransportError>) -> http_client::Error {
    http_client::Error::instance(error.into())
}

/// Fails once `idle` passes without a byte.
fn chunks_of(
    response: reqwest::Response,
    idle: Duration,
) -> impl Stream<Item = Result<Bytes, TransportError>> {
    stream::try_unfold(response, move |mut response| async move {
        let chunk =
            timeout(idle, response.chunk()).await.map_err(|_| TransportError::Stalled)??;
        Ok(chunk.map(|chunk| (chunk, response)))
    })
}

async fn body_of(response: reqwest::Response, idle: Duration) -> String {
    timeout(idle, net::read_error_body(response, MAX_ERROR_BODY)).await.unwrap_or_default()
}

pub(super) async fn stream_of(
    response: reqwest::Response,
    api: Api,
    stream_limit: usize,
    idle: Duration,
) -> http_client::Result<StreamingResponse> {
    let status = response.status();
    let mut headers = response.headers().clone();
    if !status.is_success() {
        let body = body_of(response, idle).await;
        return Err(http_client::Error::non_success_with_details(status, headers, body));
    }
    let content_type = headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
    if content_type.starts_with(b"text/html") {
        return Err(failed(TransportError::WebPage));
    }
    let is_chat = api == Api::Chat;
    if is_chat && content_type.starts_with(b"application/json") {
        let body = body_of(response, idle).await;
        return Err(failed(TransportError::NoStream(text::abridge(&body, 500).into_owned())));
    }
    let mut frames = content_type.starts_with(event_stream::CONTENT_TYPE).then(EventStream::new);
    // Sloppy servers label their stream wrongly, and leave its last event open.
    if is_chat || frames.is_some() {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    }
    let framing = if api == Api::Ollama { Framing::JsonLines } else { Framing::Events };
    let closing: &[u8] = if is_chat || framing == Framing::JsonLines { b"\n\n" } else { b"" };
    let mut lines = StreamLines::new(framing, stream_limit);
    let mut watch = is_chat.then(ErrorWatch::default);
    let chunks = chunks_of(response, idle).chain(stream::iter([Ok(Bytes::from_static(closing))]));
    let chunks = chunks.map(move |chunk| {
        let mut chunk = chunk.map_err(failed)?;
        if let Some(frames) = &mut frames {
            chunk = frames
                .push(&chunk)
                .map_err(|why| failed(TransportError::Broken(why.to_string())))?;
        }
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
