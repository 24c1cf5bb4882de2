//! Providers' wires, through rig.

mod anthropic;
pub(super) mod call;
mod errors;
mod event_stream;
pub(super) mod fields;
mod login;
pub(super) mod messages;
mod no_options;
mod opening;
pub(super) mod prefix;
mod response;
mod route;
pub(super) mod stream_errors;
mod stream_lines;
pub(super) mod transport;
pub(super) mod wires;
mod wordings;
