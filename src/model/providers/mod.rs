//! Providers' wires, through rig.

pub(super) mod call;
mod errors;
pub(super) mod messages;
pub(super) mod prefix;
pub(super) mod stream_errors;
pub(super) mod transport;
