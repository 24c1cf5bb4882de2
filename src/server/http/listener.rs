//! One port for HTTP/1.1, HTTP/2 and gRPC, with or without TLS.

use std::io;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connections::{Connections, Peer};
use crate::run::StartError;
use crate::server::state::max_connections;

/// How many connections may be closing, to make room for others.
const CLOSING_AT_ONCE: usize = 16;
/// What a connection may buffer in each direction. This is also the limit of a request's head.
const BUFFER: usize = 64 * 1024;
/// What the kernel may hold for a client that does not read. It would grow to megabytes.
const SOCKET_BUFFER: usize = 128 * 1024;
const REQUESTS_AT_ONCE: u32 = 100;
/// How long a client has for the handshake, and then for its first request.
const FIRST_BYTES: Duration = Duration::from_secs(30);
/// How long open requests have once the server closes.
const CLOSING_GRACE: Duration = Duration::from_secs(1);

/// Both files are in PEM.
pub(crate) struct TlsFiles {
    pub(crate) chain: PathBuf,
    pub(crate) key: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ListenError {
    #[error("cannot use {} and {} for TLS: {source}", chain.display(), key.display())]
    Tls { chain: PathBuf, key: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot listen on {address}: {source}; give --listen a free HOST:PORT")]
    Bind { address: String, source: io::Error },
}

impl From<ListenError> for StartError {
    fn from(error: ListenError) -> Self {
        Self::usage(error.to_string())
    }
}

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub(crate) async fn bind(address: String, tls: Option<TlsFiles>) -> Result<Self, ListenError> {
        let tls = match tls {
            Some(files) => Some(acceptor(&files).map_err(|source| ListenError::Tls {
                chain: files.chain,
                key: files.key,
                source,
            })?),
            None => None,
        };
        match bind(&address).await {
            Ok(socket) => Ok(Self { socket, tls }),
            Err(source) => Err(ListenError::Bind { address, source }),
        }
    }

    pub(crate) fn url(&self) -> String {
        let address =
            self.socket.local_addr().map(|address| address.to_string()).unwrap_or_default();
        format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" })
    }

    /// The URL to put into links. A listener on every address has none to give.
    pub(crate) fn url_for_links(&self) -> Option<String> {
        let address = self.socket.local_addr().ok()?;
        if address.ip().is_unspecified() { None } else { Some(self.url()) }
    }

    pub(crate) fn is_exposed_in_plaintext(&self) -> bool {
        self.tls.is_none()
            && self.socket.local_addr().is_ok_and(|address| !address.ip().is_loopback())
    }

    pub(crate) async fn serve(self, router: Router, closing: CancellationToken) {
        let limit = max_connections();
        let connections = Connections::up_to(limit);
        let sockets = limit + CLOSING_AT_ONCE;
        let places = Arc::new(Semaphore::new(sockets));
        let accept = crate::net::accept_connections(&self.socket, &places, |stream, address| {
            let peer = connections.admit(address.ip());
            let serving =
                open(stream, self.tls.clone(), peer.clone(), router.clone(), closing.clone());
            async move {
                peer.hang_up.run_until_cancelled(serving).await;
                peer.note_closed();
            }
        });
        closing.run_until_cancelled(accept).await;
        let _ = timeout(CLOSING_GRACE, places.acquire_many(sockets as u32)).await;
    }
}

/// The name is resolved here, because tokio would start a thread for that, and panic without one.
async fn bind(address: &str) -> io::Result<TcpListener> {
    let addresses: Vec<_> = address.to_socket_addrs()?.collect();
    TcpListener::bind(&addresses[..]).await
}

fn acceptor(files: &TlsFiles) -> Result<TlsAcceptor, Box<dyn std::error::Error + Send + Sync>> {
    let chain = CertificateDer::pem_file_iter(&files.chain)?.collect::<Result<_, _>>()?;
    let builder = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let mut config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(&files.key)?)?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

async fn open(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    peer: Peer,
    router: Router,
    closing: CancellationToken,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    rustix::net::sockopt::set_socket_send_buffer_size(&stream, SOCKET_BUFFER)?;
    match tls {
        Some(tls) => {
            serve_connection(
                timeout(FIRST_BYTES, tls.accept(stream)).await??,
                peer,
                router,
                closing,
            )
            .await
        }
        None => serve_connection(stream, peer, router, closing).await,
    }
    Ok(())
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: Peer,
    router: Router,
    closing: CancellationToken,
) {
    // Until it knows the protocol, hyper has no deadline of its own.
    let has_asked = CancellationToken::new();
    let asked = has_asked.clone();
    let router = TowerToHyperService::new(router);
    let service =
        hyper::service::service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            asked.cancel();
            request.extensions_mut().insert(peer.clone());
            hyper::service::Service::call(&router, request)
        });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(FIRST_BYTES).max_buf_size(BUFFER);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(FIRST_BYTES);
    builder.http2().max_send_buf_size(BUFFER).max_concurrent_streams(REQUESTS_AT_ONCE);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = connection.as_mut() => {}
        Err(_) = timeout(FIRST_BYTES, has_asked.cancelled()) => {}
        () = closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
