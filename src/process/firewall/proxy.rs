//! The HTTP proxy of a run's commands. Each connection leads to one allowed host, and what goes over
//! it is not read.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http::{StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy, copy_bidirectional,
};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Firewall, NoAddress};
use crate::environment::Environment;

const TIME_TO_CONNECT: Duration = Duration::from_secs(60);
const MAX_HEAD: u64 = 64 * 1024;
const MAX_HEADERS: usize = 128;

type Stream = BufReader<TcpStream>;

/// The user's own proxy, if there is one.
pub(super) struct Upstream(Matcher);

impl Upstream {
    pub(super) fn of(env: &Environment) -> Self {
        let get = |name: &str| {
            env.get(name).or(env.get(&name.to_uppercase())).unwrap_or_default().to_owned()
        };
        let builder = Matcher::builder().all(get("all_proxy")).no(get("no_proxy"));
        Self(builder.http(get("http_proxy")).https(get("https_proxy")).build())
    }
}

/// The reply to a request that leads nowhere.
struct Rejection {
    status: StatusCode,
    message: String,
}

impl From<io::Error> for Rejection {
    fn from(error: io::Error) -> Self {
        Self { status: StatusCode::BAD_GATEWAY, message: error.to_string() }
    }
}

struct Request {
    host: String,
    port: u16,
    /// `None` for a tunnel.
    plain: Option<Plain>,
}

/// A request for an `http://` URL.
struct Plain {
    method: String,
    /// What follows the host in its URL.
    path: String,
    /// The rest of its head, from the version on, without the empty line.
    rest: Vec<u8>,
    /// `None` if its body comes in chunks.
    length: Option<u64>,
}

/// Where a client's bytes go from now on.
struct Route {
    server: Stream,
    /// No more may go there, as a proxy would take them for another request.
    allowance: u64,
}

pub(super) async fn serve(firewall: Firewall, client: TcpStream) {
    let mut client = BufReader::new(client);
    let opened = timeout(TIME_TO_CONNECT, open(&firewall, &mut client)).await;
    match opened.unwrap_or_else(|late| Err(io::Error::from(late).into())) {
        Ok(Route { mut server, allowance: u64::MAX }) => {
            drop(copy_bidirectional(&mut client, &mut server).await)
        }
        Ok(Route { mut server, allowance }) => {
            let _ = copy(&mut (&mut client).take(allowance), &mut server).await;
            let _ = copy(&mut server, &mut client).await;
        }
        Err(Rejection { status, message }) => {
            // Many clients show only the first line.
            let reply = format!(
                "HTTP/1.1 {} {message}\r\nConnection: close\r\nContent-Type: text/plain\r\n\
                 Content-Length: {}\r\n\r\n{message}\n",
                status.as_u16(),
                message.len() + 1
            );
            let _ = client.write_all(reply.as_bytes()).await;
        }
    }
}

async fn open(firewall: &Firewall, client: &mut Stream) -> Result<Route, Rejection> {
    let Request { host, port, plain } =
        parse(&read_head(client).await?).ok_or_else(|| Rejection {
            status: StatusCode::BAD_REQUEST,
            message: "reckon's proxy takes CONNECT, or a request for an http:// URL".to_owned(),
        })?;
    let target = format!("{host}:{port}");
    let scheme = if plain.is_some() { "http" } else { "https" };
    let url: Uri = format!("{scheme}://{target}").parse().map_err(io::Error::other)?;
    let resolved = firewall.resolve(host.trim_matches(['[', ']']), Some(port)).await;
    let mut server = match (resolved, firewall.shared.upstream.0.intercept(&url)) {
        (Err(NoAddress::Refused(message)), _) => {
            return Err(Rejection { status: StatusCode::FORBIDDEN, message });
        }
        // Often only the user's proxy can resolve names.
        (_, Some(upstream)) => {
            let mut stream = reach(&upstream).await?;
            if let Some(Plain { method, path, rest, length: Some(length) }) = &plain {
                let start = format!("{method} http://{target}{path} ");
                stream
                    .write_all(
                        &[start.as_bytes(), rest, end_of_head(&upstream).as_bytes()].concat(),
                    )
                    .await?;
                return Ok(Route { server: stream, allowance: *length });
            }
            tunnel(stream, &upstream, &target).await?
        }
        (Err(NoAddress::Unknown), None) => {
            return Err(io::Error::other(format!("{host} has no address")).into());
        }
        (Ok(addresses), None) => {
            let sockets: Vec<_> = addresses.iter().map(|it| SocketAddr::new(*it, port)).collect();
            BufReader::new(TcpStream::connect(&sockets[..]).await?)
        }
    };
    match plain {
        Some(Plain { method, path, rest, .. }) => {
            server
                .write_all(&[format!("{method} {path} ").as_bytes(), &rest, b"\r\n"].concat())
                .await?;
        }
        None => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
    }
    Ok(Route { server, allowance: u64::MAX })
}

async fn reach(upstream: &Intercept) -> io::Result<Stream> {
    let url = upstream.uri();
    let Some(host) = url.host().filter(|_| url.scheme_str() == Some("http")) else {
        return Err(io::Error::other("with allowed hosts, your own proxy must be an http:// one"));
    };
    let address = (host.trim_matches(['[', ']']), url.port_u16().unwrap_or(80));
    Ok(BufReader::new(TcpStream::connect(address).await?))
}

fn end_of_head(upstream: &Intercept) -> String {
    match upstream.basic_auth().and_then(|login| login.to_str().ok()) {
        Some(login) => format!("Proxy-Authorization: {login}\r\n\r\n"),
        None => "\r\n".to_owned(),
    }
}

async fn tunnel(mut stream: Stream, upstream: &Intercept, target: &str) -> io::Result<Stream> {
    let head = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}", end_of_head(upstream));
    stream.write_all(head.as_bytes()).await?;
    let reply = read_head(&mut stream).await?;
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&reply).map_err(io::Error::other)?;
    match response.code.unwrap_or_default() {
        200..300 => Ok(stream),
        code => Err(io::Error::other(format!("your own proxy answered {code} for {target}"))),
    }
}

/// Reads up to the first empty line, and no further.
async fn read_head(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut limited = stream.take(MAX_HEAD);
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if limited.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::Error::other("the headers are cut short, or too long"));
        }
    }
    Ok(head)
}

fn parse(bytes: &[u8]) -> Option<Request> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(bytes).ok()?;
    let url: Uri = request.path?.parse().ok()?;
    let host = url.host()?.to_owned();
    if request.method? == "CONNECT" {
        return Some(Request { host, port: url.port_u16()?, plain: None });
    }
    if url.scheme_str()? != "http" {
        return None;
    }
    // The client must not use this connection for another host.
    let mut rest = format!("HTTP/1.{}\r\nConnection: close\r\n", request.version?).into_bytes();
    let mut lengths = Vec::new();
    for header in request.headers.iter() {
        let name = header.name.to_ascii_lowercase();
        if name == "content-length" || name == "transfer-encoding" {
            lengths.push(str::from_utf8(header.value).ok()?.parse().ok());
        }
        if name != "connection" && !name.starts_with("proxy-") {
            rest.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    let length = match lengths[..] {
        [] => Some(0),
        [only] => only.filter(|length| *length < u64::MAX),
        _ => None,
    };
    let method = request.method?.to_owned();
    let plain = Plain { method, path: url.path_and_query()?.to_string(), rest, length };
    Some(Request { host, port: url.port_u16().unwrap_or(80), plain: Some(plain) })
}
