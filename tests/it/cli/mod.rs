//! Commands, and what a person sees.

mod commands;
mod runs;
mod terminal;
