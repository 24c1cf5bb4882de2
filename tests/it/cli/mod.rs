//! Commands, and what a person sees.

mod commands;
mod first_minutes;
mod runs;
mod terminal;
