//! Bounds what a slow client can make the server hold. The body of a request, and an answer that
//! is not yet read, count against their user's share of memory, and each has a deadline.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::connections::Peer;
use crate::server::problem::{Problem, ProblemKind};
use crate::server::shares::Share;
use crate::server::state::Shared;

const MAX_BODY: usize = 10 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(60);
/// How long a client may send nothing of its body, or read nothing of its answer.
const STALL: Duration = Duration::from_secs(15);
/// A large answer has one second more for each so many bytes.
const SLOWEST_READER: usize = 50_000;
/// What a request costs beside its body. An answer of this size or less is never refused.
const SMALL: usize = 16 * 1024;

/// The user of a request, once its token has been checked.
#[derive(Clone, Default)]
pub(super) struct RequestUser(pub(super) Arc<OnceLock<String>>);

pub(super) struct Received {
    pub(super) bytes: Vec<u8>,
    /// Keep it for as long as what is made of the bytes.
    pub(super) share: Share,
}

pub(super) async fn receive(server: &Shared, user: &str, body: Body) -> Result<Received, Problem> {
    let deadline = Instant::now() + BODY_DEADLINE;
    let too_large = || {
        let limit = MAX_BODY >> 20;
        ProblemKind::TooLarge
            .because(format!("the body is cut off, or larger than the limit of {limit} MiB"))
    };
    let mut share = server.in_transit.take(user, SMALL).ok_or_else(|| over_share(user))?;
    let mut bytes = Vec::new();
    let mut pieces = body.into_data_stream();
    loop {
        let piece = timeout_at(deadline.min(Instant::now() + STALL), pieces.next()).await;
        let piece = piece.map_err(|_| ProblemKind::Invalid.because("the body came too slowly"))?;
        let Some(piece) = piece else { return Ok(Received { bytes, share }) };
        let piece = piece.map_err(|_| too_large())?;
        if bytes.len() + piece.len() > MAX_BODY {
            return Err(too_large());
        }
        if !share.grow(piece.len()) {
            return Err(over_share(user));
        }
        bytes.extend_from_slice(&piece);
    }
}

fn over_share(user: &str) -> Problem {
    ProblemKind::TooMany.because(format!(
        "the unfinished requests and unread answers of {user} fill their share of the server's \
         memory; send fewer at once"
    ))
}

/// A place for one stream of events, or for one patch that is being sent.
pub(super) fn open_stream(server: &Shared, user: &str) -> Result<Share, Problem> {
    server.streams.take(user, 1).ok_or_else(|| {
        ProblemKind::TooMany
            .because(format!("{user} has their share of the server's streams open; close some"))
    })
}

/// Middleware that closes the connection of a client who does not read its answer.
pub(super) async fn watch_answer(
    State(server): State<Shared>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(peer) = request.extensions().get::<Peer>().cloned() else {
        return next.run(request).await;
    };
    let user = RequestUser::default();
    request.extensions_mut().insert(user.clone());
    let only_reads = request.method().is_safe();
    let response = next.run(request).await;

    let Some(size) = response.body().size_hint().exact() else {
        return response.map(|body| watch_stream(body, peer));
    };
    let size = size as usize;
    let share = match user.0.get() {
        None => None,
        Some(_) if size <= SMALL => None,
        // It repeats the request, which had its share.
        Some(user) if response.status() == StatusCode::CREATED => {
            Some(server.in_transit.take_regardless(user, size))
        }
        Some(user) => match server.in_transit.take(user, size) {
            Some(share) => Some(share),
            None => return watch_whole(withheld(user, only_reads), None, &peer).await,
        },
    };
    watch_whole(response, share, &peer).await
}

/// Stands in for an answer for which its user has no room.
fn withheld(user: &str, only_reads: bool) -> Response {
    let mut problem = over_share(user);
    if !only_reads {
        problem.error.message.insert_str(0, "it was done, but the task cannot be shown: ");
    }
    problem.into_response()
}

async fn watch_whole(response: Response, share: Option<Share>, peer: &Peer) -> Response {
    let (head, body) = response.into_parts();
    let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    Response::from_parts(head, watch(bytes, share, peer).into())
}

fn watch_stream(body: Body, peer: Peer) -> Body {
    Body::new(body.map_frame(move |frame| frame.map_data(|bytes| watch(bytes, None, &peer))))
}

/// Bytes that hyper holds. It drops them once the client has made room for them all.
struct Unread {
    bytes: Bytes,
    _share: Option<Share>,
    _until_read: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The same bytes, which close the connection if they are not read in time.
fn watch(bytes: Bytes, share: Option<Share>, peer: &Peer) -> Bytes {
    let (until_read, read) = oneshot::channel();
    let patience = STALL + Duration::from_secs((bytes.len() / SLOWEST_READER) as u64);
    let hang_up = peer.hang_up.clone();
    tokio::spawn(async move {
        if timeout(patience, read).await.is_err() {
            hang_up.cancel();
        }
    });
    Bytes::from_owner(Unread { bytes, _share: share, _until_read: until_read })
}
