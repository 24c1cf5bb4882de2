//! The open connections, and whose each is.
//!
//! A newcomer is never kept waiting. At the limit, whoever has the most connections loses their
//! oldest. All that have shown no token count as one holder.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Stranger,
    User(String),
    Worker,
}

#[derive(Clone)]
pub(super) struct Connections(Arc<Mutex<Table>>);

struct Table {
    limit: usize,
    /// The number of the last connection.
    opened: u64,
    holders: HashMap<u64, Holder>,
    /// What closes each connection, by its number.
    by_holder: HashMap<Holder, BTreeMap<u64, CancellationToken>>,
}

/// One connection. Each of its requests carries a copy.
#[derive(Clone)]
pub(super) struct Peer {
    pub(super) address: IpAddr,
    /// Cancel it to close the connection.
    pub(super) hang_up: CancellationToken,
    number: u64,
    connections: Connections,
}

impl Connections {
    pub(super) fn up_to(limit: usize) -> Self {
        let table = Table { limit, opened: 0, holders: HashMap::new(), by_holder: HashMap::new() };
        Self(Arc::new(Mutex::new(table)))
    }

    pub(super) fn admit(&self, address: IpAddr) -> Peer {
        let mut table = self.0.lock();
        if table.holders.len() >= table.limit {
            table.make_room();
        }
        table.opened += 1;
        let number = table.opened;
        let hang_up = CancellationToken::new();
        table.insert(number, Holder::Stranger, hang_up.clone());
        Peer { address, hang_up, number, connections: self.clone() }
    }
}

impl Table {
    fn insert(&mut self, number: u64, holder: Holder, hang_up: CancellationToken) {
        self.holders.insert(number, holder.clone());
        self.by_holder.entry(holder).or_default().insert(number, hang_up);
    }

    fn remove(&mut self, number: u64) -> Option<CancellationToken> {
        let holder = self.holders.remove(&number)?;
        let held = self.by_holder.get_mut(&holder)?;
        let hang_up = held.remove(&number);
        if held.is_empty() {
            self.by_holder.remove(&holder);
        }
        hang_up
    }

    fn make_room(&mut self) {
        let most = self.by_holder.values().max_by_key(|held| held.len());
        if let Some(&oldest) = most.and_then(|held| held.keys().next())
            && let Some(hang_up) = self.remove(oldest)
        {
            hang_up.cancel();
        }
    }
}

impl Peer {
    pub(super) fn belongs_to(&self, holder: Holder) {
        let mut table = self.connections.0.lock();
        if let Some(hang_up) = table.remove(self.number) {
            table.insert(self.number, holder, hang_up);
        }
    }

    pub(super) fn note_closed(&self) {
        self.connections.0.lock().remove(self.number);
        self.hang_up.cancel();
    }
}

/// Counts a connection as a worker's once `routes`, which check their own tokens, have admitted it.
pub(crate) fn note_workers(routes: Router) -> Router {
    routes.layer(middleware::from_fn(note_worker))
}

async fn note_worker(request: Request, next: Next) -> Response {
    let peer = request.extensions().get::<Peer>().cloned();
    let response = next.run(request).await;
    // gRPC refuses with a 200 whose headers already have the status.
    let is_admitted =
        response.status() == StatusCode::OK && !response.headers().contains_key("grpc-status");
    if is_admitted && let Some(peer) = peer {
        peer.belongs_to(Holder::Worker);
    }
    response
}
