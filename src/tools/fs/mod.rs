//! What the file tools share: access rules, walking, decoding and safe replacement.

pub(super) mod access;
pub(super) mod change;
pub(super) mod encoding;
mod ignored;
pub(super) mod image;
pub(super) mod line_ends;
pub(super) mod near_miss;
pub(super) mod patch;
pub(super) mod replace;
pub(super) mod splice;
pub(super) mod walk;
