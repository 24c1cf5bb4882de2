//! The built-in tools and their allowlists.

mod allowlists;
mod bash;
mod editing;
mod patching;
mod reading;
mod searching;
