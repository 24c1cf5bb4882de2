//! What every HTTP client of ours has in common. Knows nothing of the rest of the program.

use std::sync::LazyLock;
use std::time::Duration;

use reqwest::{ClientBuilder, Url};
use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;

/// Three of these, and the waits between them, stay under 30 s.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);

/// The system's roots take milliseconds to load, so all clients share them.
static TLS: LazyLock<Result<ClientConfig, rustls::Error>> = LazyLock::new(|| {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?;
    let mut config = builder.with_platform_verifier()?.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
});

/// A client for the one server at `url`.
pub(crate) fn client_for(url: &Url) -> ClientBuilder {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("reckon/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    if url.scheme() == "http" {
        // Loading the system's roots takes time, and fails where there are none.
        builder = builder.tls_certs_only([]);
    } else if let Ok(config) = &*TLS {
        // Otherwise the builder tries again, and reports why it cannot.
        builder = builder.tls_backend_preconfigured(config.clone());
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder
}

/// The innermost error, which is the one that says something.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// `cause`, with advice if it is one of the usual mistakes with the TLS of a reckon server.
#[cfg(feature = "server")]
pub(crate) fn explain_tls(cause: String) -> String {
    let advice = [
        (
            "CaUsedAsEndEntity",
            "the server's certificate is an authority's; make one with basicConstraints=CA:FALSE",
        ),
        ("UnknownIssuer", "name the certificate's authority with --ca-cert"),
        ("invalid HTTP version", "the server may speak https"),
        ("InvalidContentType", "the server may speak plain http"),
    ];
    match advice.iter().find(|(sign, _)| cause.contains(sign)) {
        Some((_, advice)) => format!("{cause} ({advice})"),
        None => cause,
    }
}
