//! The HTTP client under rig. It adds the key itself, so that no URL or error text holds it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::request::Parts;
use parking_lot::Mutex;
use rig_core::http_client::{
    self, HttpClientExt, LazyBody, MultipartForm, Request, Response, StreamingResponse,
};
use serde_json::Value;

use super::login::Authoriser;
use super::prefix::Prefix;
use super::response::{TransportError, failed, stream_of};
use super::route;
use super::stream_lines::stream_limit;
use crate::config::{ConfigError, Endpoint};
use crate::environment::Secrets;
use crate::model::ModelSetup;
use crate::net::{self, CONNECT_TIMEOUT};

/// A llama-server's properties hold its whole chat template.
const MAX_PROPS: usize = 1 << 20;

/// What all requests to one endpoint share.
pub(super) struct Transport {
    client: reqwest::Client,
    endpoint: Endpoint,
    pub(super) authoriser: Authoriser,
    stream_limit: usize,
}

/// One request and its reply.
#[derive(Clone)]
pub(super) struct Exchange {
    pub(super) transport: Arc<Transport>,
    /// That of the request's conversation.
    pub(super) prefix: Arc<Mutex<Prefix>>,
    /// A JSON merge patch for the body that the wire wrote.
    pub(super) patch: Value,
    /// How long the server may be silent.
    pub(super) idle: Duration,
}

impl Transport {
    pub(super) fn new(setup: &ModelSetup, secrets: &Secrets) -> Result<Self, ConfigError> {
        let endpoint = setup.endpoint.clone();
        let url = reqwest::Url::parse(&endpoint.base_url)
            .map_err(|error| ConfigError::invalid(format!("the base URL is not valid: {error}")))?;
        // A redirect would take the key with it.
        let builder = net::client_for(&url).redirect(reqwest::redirect::Policy::none());
        let client = builder.build().map_err(|error| {
            ConfigError::invalid(format!(
                "cannot set up HTTPS ({}); install the system's CA certificates, or set \
                 SSL_CERT_FILE",
                TransportError::from(error)
            ))
        })?;
        Ok(Self {
            client,
            authoriser: Authoriser::new(&endpoint, &setup.env, secrets),
            endpoint,
            stream_limit: stream_limit(setup.max_tokens),
        })
    }

    fn add_headers(&self, request: &mut Parts) {
        // rig is given an empty key, and this is where it puts that.
        request.headers.remove(AUTHORIZATION);
        for header in &self.endpoint.headers {
            request.headers.insert(&header.name, header.value.clone());
        }
    }

    async fn send(
        &self,
        mut request: Parts,
        body: Bytes,
    ) -> Result<reqwest::Response, TransportError> {
        self.authoriser.authorise(&mut request, &body).await?;
        let request =
            self.client.request(request.method, request.uri.to_string()).headers(request.headers);
        request.body(body).send().await.map_err(|error| match error.into() {
            // A port that accepts and closes, with nothing behind it, has not been reached.
            TransportError::Broken(why) => TransportError::Connect(why),
            error => error,
        })
    }
}

impl Exchange {
    /// Points `request` to where the endpoint takes it, and returns the body to go with it.
    fn complete(&self, request: &mut Parts, mut body: Bytes) -> http_client::Result<Bytes> {
        let endpoint = &self.transport.endpoint;
        let url = route::url(endpoint, &request.uri.to_string());
        request.uri = url.parse().map_err(http_client::Error::instance)?;
        self.transport.add_headers(request);
        let mut patch = self.patch.clone();
        route::adapt(endpoint, &mut patch, &mut request.headers);
        if patch.as_object().is_some_and(|fields| !fields.is_empty()) {
            let mut tree = serde_json::from_slice(&body).map_err(http_client::Error::instance)?;
            json_patch::merge(&mut tree, &patch);
            body = serde_json::to_vec(&tree).map_err(http_client::Error::instance)?.into();
        }
        self.prefix.lock().complete(body).map_err(http_client::Error::instance)
    }
}

impl HttpClientExt for Exchange {
    fn send_streaming<T: Into<Bytes> + Send>(
        &self,
        request: Request<T>,
    ) -> impl Future<Output = http_client::Result<StreamingResponse>> + Send {
        let (mut request, body) = request.into_parts();
        let body = self.complete(&mut request, body.into());
        async move {
            let Self { transport, idle, .. } = self;
            let sent = tokio::time::timeout(*idle, transport.send(request, body?)).await;
            let response = sent.unwrap_or(Err(TransportError::Stalled)).map_err(failed)?;
            stream_of(response, transport.endpoint.api, transport.stream_limit, *idle).await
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
pub(crate) async fn chat_template_takes_tools(setup: &ModelSetup) -> Result<Option<bool>, String> {
    let transport =
        Transport::new(setup, &Secrets::default()).map_err(|error| error.to_string())?;
    let url = format!("{}/props", setup.endpoint.base_url.trim_end_matches("/v1"));
    let request = Request::get(url).body(()).map_err(|error| error.to_string())?;
    let mut request = request.into_parts().0;
    transport.add_headers(&mut request);
    let asked = async {
        let response = transport.send(request, Bytes::new()).await?;
        Ok(net::read_body(response, MAX_PROPS).await.unwrap_or_default())
    };
    let body = tokio::time::timeout(CONNECT_TIMEOUT * 2, asked).await;
    let body = body.unwrap_or(Err(TransportError::Stalled)).map_err(|error| error.to_string())?;
    let props: Value = serde_json::from_slice(&body).unwrap_or_default();
    Ok(props["chat_template_caps"]["supports_tools"].as_bool())
}
