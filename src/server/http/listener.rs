//! One port for HTTP/1.1, HTTP/2 and gRPC, with or without TLS.

use std::io;
use std::path::Path;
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

use super::access::Peer;

const MAX_CONNECTIONS: u32 = 4096;
const FIRST_BYTES: Duration = Duration::from_secs(30);
/// How long open requests have once the server closes.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    /// `tls` has the files of the certificate chain and of its key.
    pub(crate) async fn bind(address: &str, tls: Option<(&Path, &Path)>) -> Result<Self, String> {
        let tls = tls.map(|(chain, key)| {
            acceptor(chain, key).map_err(|why| {
                format!("cannot use {} and {} for TLS: {why}", chain.display(), key.display())
            })
        });
        let tls = tls.transpose()?;
        let socket = TcpListener::bind(address).await;
        Ok(Self {
            socket: socket.map_err(|error| {
                format!("cannot listen on {address}: {error}; give --listen a free HOST:PORT")
            })?,
            tls,
        })
    }

    pub(crate) fn url(&self) -> String {
        let address =
            self.socket.local_addr().map(|address| address.to_string()).unwrap_or_default();
        format!("{}://{address}", if self.tls.is_some() { "https" } else { "http" })
    }

    /// Unless it listens on every address, and so has none to give.
    pub(crate) fn url_for_links(&self) -> Option<String> {
        self.socket
            .local_addr()
            .is_ok_and(|address| !address.ip().is_unspecified())
            .then(|| self.url())
    }

    pub(crate) fn is_exposed_in_plaintext(&self) -> bool {
        self.tls.is_none()
            && self.socket.local_addr().is_ok_and(|address| !address.ip().is_loopback())
    }

    pub(crate) async fn serve(self, router: Router, closing: CancellationToken) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
        let accept = async {
            while let Ok(place) = Arc::clone(&places).acquire_owned().await {
                let Ok((stream, peer)) = self.socket.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let (router, tls, closing) = (router.clone(), self.tls.clone(), closing.clone());
                tokio::spawn(async move {
                    (open(stream, tls, Peer(peer.ip()), router, closing).await, place)
                });
            }
        };
        closing.run_until_cancelled(accept).await;
        let _ = timeout(LAST_WORDS, places.acquire_many(MAX_CONNECTIONS)).await;
    }
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
    let chain = CertificateDer::pem_file_iter(chain)?.collect::<Result<_, _>>()?;
    let builder = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let mut config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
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
    match tls {
        Some(tls) => {
            converse(timeout(FIRST_BYTES, tls.accept(stream)).await??, peer, router, closing).await
        }
        None => converse(stream, peer, router, closing).await,
    }
    Ok(())
}

async fn converse(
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
            request.extensions_mut().insert(peer);
            hyper::service::Service::call(&router, request)
        });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(FIRST_BYTES);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(FIRST_BYTES);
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
