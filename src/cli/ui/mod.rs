//! What a person sees in the terminal.

mod call_tree;
mod evidence;
mod open_calls;
pub(super) mod output;
pub(super) mod progress;
pub(super) mod render;
pub(super) mod task_progress;
mod tries;
