//! What a person sees in the terminal.

pub(super) mod output;
pub(super) mod progress;
pub(super) mod render;
pub(super) mod task_progress;
