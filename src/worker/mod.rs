//! Both ends of the gRPC stream between a server and its workers. The only user of tonic.

mod connection;
mod error;
mod held_attempts;
mod pool;
mod service;
mod wire;

pub(crate) use connection::{ServerAddress, Worker};
pub(crate) use held_attempts::Capacity;
pub(crate) use pool::Pool;
pub(crate) use service::routes;
