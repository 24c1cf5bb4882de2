//! Both ends of the gRPC stream between a server and its workers. The only user of tonic.

mod dial;
mod holdings;
mod pool;
mod service;
mod wire;

pub(crate) use dial::{Server, work};
pub(crate) use holdings::Capacity;
pub(crate) use pool::Pool;
pub(crate) use service::routes;
