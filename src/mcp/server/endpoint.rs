//! Offers a run's tools to a vendor's CLI, over HTTP on loopback and only for a token.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::toolbox::ToolboxServer;
use crate::config::McpToolName;
use crate::text;
use crate::tools::{Caller, Toolbox};

/// The server under which tools appear that belong to none.
const OWN_SERVER: &str = "reckon";
const MAX_CONNECTIONS: usize = 256;

/// Needs nothing around a call. Its runner takes the snapshot before the CLI starts, and records
/// each call from the CLI's own output.
struct VendorCli;

impl Caller for VendorCli {}

/// Each server has a path of its own, so that a CLI names its tools as reckon does.
pub(crate) struct ToolEndpoint {
    pub(crate) address: std::net::SocketAddr,
    pub(crate) token: String,
    /// For each server's name, its URL.
    pub(crate) urls: BTreeMap<String, String>,
    /// For each server, the toolbox's name for each of its tools.
    routes: BTreeMap<String, BTreeMap<String, String>>,
    _stop: DropGuard,
}

impl ToolEndpoint {
    /// Each tool that is offered, as its server's name and its own.
    pub(crate) fn tools(&self) -> impl Iterator<Item = (&String, &String)> {
        self.routes.iter().flat_map(|(server, tools)| tools.keys().map(move |tool| (server, tool)))
    }

    /// Offers every tool of which a CLI has no version of its own. `None` if there is no such tool.
    pub(crate) async fn open(
        toolbox: &Arc<Toolbox>,
        cli_has_own: impl Fn(&str) -> bool,
    ) -> io::Result<Option<Self>> {
        let mut routes = BTreeMap::<String, BTreeMap<String, String>>::new();
        for name in toolbox.names() {
            if cli_has_own(name) {
                continue;
            }
            let McpToolName { server, tool } =
                McpToolName::parse(name).unwrap_or(McpToolName { server: OWN_SERVER, tool: name });
            routes.entry(server.to_owned()).or_default().insert(tool.to_owned(), name.to_owned());
        }
        if routes.is_empty() {
            return Ok(None);
        }
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        let token = text::hex(&secret);
        let stop = CancellationToken::new();
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;

        let services = routes
            .iter()
            .map(|(server, tools)| (format!("/{server}"), service_for(toolbox, tools, &stop)));
        let router = Router {
            services: services.collect(),
            authorization_digest: text::digest(format!("Bearer {token}")),
        };
        let serving = accept_connections(listener, Arc::new(router), stop.clone());
        tokio::spawn(stop.clone().run_until_cancelled_owned(serving));
        let urls =
            routes.keys().map(|name| (name.clone(), format!("http://{address}/{name}"))).collect();
        Ok(Some(Self { address, token, urls, routes, _stop: stop.drop_guard() }))
    }

    /// reckon's name for a tool that a CLI calls `mcp__server__tool` or `server_tool`.
    pub(crate) fn name_of(&self, called: &str) -> Option<&str> {
        let prefixed = McpToolName::parse(called);
        self.routes.iter().find_map(|(server, tools)| {
            let tool = match &prefixed {
                Some(name) if name.server == server => name.tool,
                _ => called.strip_prefix(&format!("{server}_"))?,
            };
            tools.get(tool).map(String::as_str)
        })
    }
}

type Service = StreamableHttpService<ToolboxServer, NeverSessionManager>;

fn service_for(
    toolbox: &Arc<Toolbox>,
    tools: &BTreeMap<String, String>,
    stop: &CancellationToken,
) -> Service {
    let server = ToolboxServer::new(Arc::clone(toolbox), tools.clone(), Arc::new(VendorCli));
    let mut config = StreamableHttpServerConfig::default();
    config.legacy_session_mode = false;
    config.cancellation_token = stop.clone();
    Service::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config)
}

struct Router {
    /// By path.
    services: BTreeMap<String, Service>,
    /// Digests are compared, so that the time taken says nothing of the token.
    authorization_digest: String,
}

impl Router {
    async fn answer(&self, request: Request<Incoming>) -> Response<BoxBody<Bytes, Infallible>> {
        let given = request.headers().get(AUTHORIZATION);
        if given.is_none_or(|given| text::digest(given) != self.authorization_digest) {
            return refusal(StatusCode::UNAUTHORIZED);
        }
        match self.services.get(request.uri().path()) {
            Some(service) => service.handle(request).await,
            None => refusal(StatusCode::NOT_FOUND),
        }
    }
}

fn refusal(status: StatusCode) -> Response<BoxBody<Bytes, Infallible>> {
    let mut response = Response::new(Empty::new().boxed());
    *response.status_mut() = status;
    response
}

async fn accept_connections(listener: TcpListener, router: Arc<Router>, stop: CancellationToken) {
    let answer = hyper::service::service_fn(move |request| {
        let router = Arc::clone(&router);
        async move { Ok::<_, Infallible>(router.answer(request).await) }
    });
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    crate::net::accept_connections(&listener, &permits, |stream, _| {
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(stream), answer.clone());
        stop.clone().run_until_cancelled_owned(connection)
    })
    .await;
}
