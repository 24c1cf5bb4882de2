//! Providers and their faults.

mod bill;
mod endpoints;
mod fallback;
mod providers;
mod recovery;
mod retries;
mod stream_errors;
