//! Just enough HTTP/1.1, a thread to a connection. Knows nothing of models.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

const REPEAT_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub struct Incoming {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Body,
    /// A chunk that is repeated for so long, before the others.
    prelude: Option<(String, Duration)>,
}

enum Body {
    Whole(Vec<u8>),
    Chunked(Vec<String>, Ending),
}

/// What follows the last chunk of a stream.
pub enum Ending {
    Complete,
    Hangup,
    Silence,
    Repeat(String),
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        Self::bytes(status, "application/json", body.to_string().into())
    }

    pub fn bytes(status: u16, content_type: &str, body: Vec<u8>) -> Self {
        Self::new(status, content_type, Body::Whole(body))
    }

    /// `None` if it is no stream.
    pub fn chunks(&self) -> Option<&[String]> {
        match &self.body {
            Body::Chunked(chunks, _) => Some(chunks),
            Body::Whole(_) => None,
        }
    }

    pub fn after_repeating(self, chunk: String, time: Duration) -> Self {
        Self { prelude: Some((chunk, time)), ..self }
    }

    pub fn web_page() -> Self {
        let page = "<!doctype html><html><title>Sign in</title><body>Please sign in.</body></html>";
        Self::new(200, "text/html; charset=utf-8", Body::Whole(page.into()))
    }

    pub fn stream(content_type: &str, chunks: Vec<String>, ending: Ending) -> Self {
        Self::new(200, content_type, Body::Chunked(chunks, ending))
    }

    fn new(status: u16, content_type: &str, body: Body) -> Self {
        let headers = vec![("content-type", content_type.into())];
        Self { status, headers, body, prelude: None }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

type Handler = dyn Fn(Incoming) -> Response + Send + Sync;

/// A bound port. Dropping it closes the port and every open connection.
pub struct Listener {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn start(handler: impl Fn(Incoming) -> Response + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").expect("bind a loopback port");
        let address = socket.local_addr().expect("read the bound address");
        let stopping = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&stopping);
        let acceptor = thread::spawn(move || accept(&socket, &flag, Arc::new(handler)));
        Self { address, stopping, acceptor: Some(acceptor) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // Only a connection wakes a thread that is blocked in `accept`.
        if TcpStream::connect(self.address).is_ok()
            && let Some(acceptor) = self.acceptor.take()
        {
            let _ = acceptor.join();
        }
    }
}

fn accept(socket: &TcpListener, stopping: &AtomicBool, handler: Arc<Handler>) {
    // Weak, so that a connection closes as soon as its own thread is done with it.
    let mut connections: Vec<Weak<TcpStream>> = Vec::new();
    for connection in socket.incoming() {
        if stopping.load(Ordering::SeqCst) {
            break;
        }
        let Ok(connection) = connection.map(Arc::new) else {
            continue;
        };
        connections.push(Arc::downgrade(&connection));
        let handler = Arc::clone(&handler);
        // An I/O error only means that the client left, which is its right.
        thread::spawn(move || serve(&connection, &*handler).ok());
    }
    for connection in connections.iter().filter_map(Weak::upgrade) {
        let _ = connection.shutdown(Shutdown::Both);
    }
}

fn serve(connection: &TcpStream, handler: &Handler) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut reader = BufReader::new(connection);
    loop {
        let incoming = read_request(&mut reader)?;
        let last = incoming
            .headers
            .get("connection")
            .is_some_and(|value| value.eq_ignore_ascii_case("close"));
        write_response(connection, handler(incoming))?;
        if last {
            return Ok(());
        }
    }
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Incoming> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head).map_err(io::Error::other)?;

    let mut headers = BTreeMap::new();
    for header in parsed.headers.iter() {
        let value = String::from_utf8_lossy(header.value);
        headers
            .entry(header.name.to_ascii_lowercase())
            .and_modify(|earlier| *earlier = format!("{earlier}, {value}"))
            .or_insert_with(|| value.to_string());
    }
    let length = headers.get("content-length").map_or(Ok(0), |n| n.parse());
    let mut body = vec![0; length.map_err(io::Error::other)?];
    reader.read_exact(&mut body)?;
    Ok(Incoming {
        method: parsed.method.unwrap_or_default().into(),
        target: parsed.path.unwrap_or_default().into(),
        headers,
        body,
    })
}

fn write_response(mut connection: &TcpStream, response: Response) -> io::Result<()> {
    let mut head = format!("HTTP/1.1 {} \r\n", response.status);
    for (name, value) in &response.headers {
        head += &format!("{name}: {value}\r\n");
    }
    match response.body {
        Body::Whole(body) => {
            let head = format!("{head}content-length: {}\r\n\r\n", body.len());
            connection.write_all(&[head.as_bytes(), &body].concat())
        }
        Body::Chunked(chunks, ending) => {
            connection.write_all(format!("{head}transfer-encoding: chunked\r\n\r\n").as_bytes())?;
            if let Some((chunk, time)) = &response.prelude {
                for _ in 0..time.as_millis() / REPEAT_INTERVAL.as_millis() {
                    write_chunk(connection, chunk)?;
                    thread::sleep(REPEAT_INTERVAL);
                }
            }
            for chunk in &chunks {
                write_chunk(connection, chunk)?;
            }
            end_stream(connection, ending)
        }
    }
}

fn end_stream(mut connection: &TcpStream, ending: Ending) -> io::Result<()> {
    match ending {
        Ending::Complete => write_chunk(connection, ""),
        Ending::Hangup => connection.shutdown(Shutdown::Both),
        Ending::Silence => io::copy(&mut connection, &mut io::sink()).map(drop),
        Ending::Repeat(chunk) => loop {
            write_chunk(connection, &chunk)?;
            thread::sleep(REPEAT_INTERVAL);
        },
    }
}

fn write_chunk(mut connection: &TcpStream, chunk: &str) -> io::Result<()> {
    connection.write_all(format!("{:x}\r\n{chunk}\r\n", chunk.len()).as_bytes())
}
