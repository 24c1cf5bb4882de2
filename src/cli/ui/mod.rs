//! What a person sees in the terminal.

pub(super) mod activity;
mod call_tree;
mod evidence;
mod markdown;
mod open_calls;
pub(super) mod output;
mod paint;
pub(super) mod progress;
pub(super) mod render;
pub(super) mod task_progress;
mod tries;
mod wrap;
