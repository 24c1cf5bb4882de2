//! Providers and their faults.

mod providers;
mod retries;
mod stream_errors;
