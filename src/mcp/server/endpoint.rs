//! Offers a run's tools to a vendor's CLI, over HTTP on loopback and only for a token.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{Response, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::{TokioIo, TokioTimer};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::toolbox::ToolboxServer;
use crate::config::BUILT_IN_TOOLS;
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

    /// Offers all but the built-in tools, of which a CLI has its own. `None` if that leaves none.
    pub(crate) async fn open(toolbox: &Arc<Toolbox>) -> io::Result<Option<Self>> {
        let mut routes = BTreeMap::<String, BTreeMap<String, String>>::new();
        for name in toolbox.names().into_iter().filter(|name| !BUILT_IN_TOOLS.contains(name)) {
            let (server, tool) = name
                .strip_prefix("mcp__")
                .and_then(|rest| rest.split_once("__"))
                .unwrap_or((OWN_SERVER, name));
            routes.entry(server.to_owned()).or_default().insert(tool.to_owned(), name.to_owned());
        }
        if routes.is_empty() {
            return Ok(None);
        }
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        let (token, stop) = (text::hex(&secret), CancellationToken::new());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;

        let services = routes.iter().map(|(name, tools)| {
            let server =
                ToolboxServer::new(Arc::clone(toolbox), tools.clone(), Arc::new(VendorCli));
            let mut config = StreamableHttpServerConfig::default();
            (config.legacy_session_mode, config.cancellation_token) = (false, stop.clone());
            (
                format!("/{name}"),
                StreamableHttpService::new(
                    move || Ok(server.clone()),
                    Arc::new(NeverSessionManager::default()),
                    config,
                ),
            )
        });
        let services = Arc::new(BTreeMap::from_iter(services));
        // Digests are compared, so that the time taken says nothing of the token.
        let expected: Arc<str> = text::digest(format!("Bearer {token}")).into();
        let answer =
            hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
                let (services, expected) = (Arc::clone(&services), Arc::clone(&expected));
                async move {
                    let is_known = request
                        .headers()
                        .get(AUTHORIZATION)
                        .is_some_and(|given| text::digest(given) == *expected);
                    let mut refusal = Response::new(Empty::new().boxed());
                    *refusal.status_mut() =
                        if is_known { StatusCode::NOT_FOUND } else { StatusCode::UNAUTHORIZED };
                    Ok::<_, Infallible>(
                        match services.get(request.uri().path()).filter(|_| is_known) {
                            Some(service) => service.handle(request).await,
                            None => refusal,
                        },
                    )
                }
            });
        let (stopped, places) = (stop.clone(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            while let Ok(place) = Arc::clone(&places).acquire_owned().await {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let connection = hyper::server::conn::http1::Builder::new()
                    .timer(TokioTimer::new())
                    .serve_connection(TokioIo::new(stream), answer.clone());
                tokio::spawn(
                    stopped
                        .clone()
                        .run_until_cancelled_owned(async move { (connection.await, place) }),
                );
            }
        }));
        let urls =
            routes.keys().map(|name| (name.clone(), format!("http://{address}/{name}"))).collect();
        Ok(Some(Self { token, urls, routes, _stop: stop.drop_guard() }))
    }

    /// reckon's name for a tool that a CLI calls `mcp__server__tool` or `server_tool`.
    pub(crate) fn name_of(&self, called: &str) -> Option<&str> {
        self.routes.iter().find_map(|(server, tools)| {
            let tool = called
                .strip_prefix(&format!("mcp__{server}__"))
                .or_else(|| called.strip_prefix(&format!("{server}_")))?;
            tools.get(tool).map(String::as_str)
        })
    }
}
