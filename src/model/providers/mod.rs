//! Providers' wires, through rig.

pub(super) mod call;
mod errors;
pub(super) mod messages;
pub(super) mod prefix;
pub(super) mod stream_errors;
mod stream_lines;
pub(super) mod transport;
