//! One module for each vendor's CLI, and one for a plain command.

pub(super) mod amp;
pub(super) mod claude;
pub(super) mod codex;
pub(super) mod opencode;
pub(super) mod plain;
