//! One module for each command.

pub(super) mod backlog;
#[cfg(feature = "server")]
pub(super) mod client;
pub(super) mod config;
pub(super) mod demo;
pub(super) mod doctor;
pub(super) mod inspect;
pub(super) mod item;
pub(super) mod job;
pub(super) mod mcp;
pub(super) mod mcp_args;
pub(super) mod mcp_report;
#[cfg(feature = "kubernetes")]
pub(super) mod operator;
pub(super) mod project;
pub(super) mod run;
pub(super) mod runs;
#[cfg(feature = "server")]
pub(super) mod serve;
pub(super) mod server_args;
pub(super) mod task_args;
