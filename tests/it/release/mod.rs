//! What version 0.1.0 offered. These tests fail if any of it goes away or changes its type, and
//! pass if something is only added.
//!
//! Most compare today's [`facts::Facts`] with a list in `tests/fixtures/v1/release/`. If one fails,
//! bring back what is missing. Never edit the list.

mod commands;
mod config;
mod documents;
mod events;
mod exit_codes;
mod facts;
mod kubernetes;
mod library;
mod proto;
mod replay;
#[cfg(feature = "server")]
mod server;
mod variables;
