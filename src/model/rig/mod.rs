//! Providers' wires, through rig.

mod errors;
pub(super) mod messages;
pub(super) mod prefix;
pub(super) mod provider;
pub(super) mod stream_errors;
pub(super) mod transport;
