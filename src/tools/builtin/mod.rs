//! One module for each built-in tool.

pub(super) mod bash;
pub(super) mod edit;
pub(super) mod glob;
pub(super) mod grep;
pub(super) mod read;
pub(super) mod write;
