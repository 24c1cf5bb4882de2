//! Every integration test, in one binary.

mod allowlists;
mod architecture;
mod bash;
mod budgets;
mod chaos;
mod commands;
mod compaction;
mod config;
mod detection;
mod editing;
mod ending;
mod items;
mod jobs;
mod library;
mod mcp;
mod mcp_http;
mod mcp_remote;
mod model_server;
mod providers;
mod reading;
mod release;
mod replies;
mod resume;
mod retries;
mod runners;
mod runs;
#[cfg(target_os = "linux")]
mod sandbox;
mod searching;
mod secrets;
mod server;
mod sloppy_servers;
mod snapshots;
mod support;
mod terminal;
mod trust;
mod verification;
mod workbench;

mod e2e;
