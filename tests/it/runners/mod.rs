//! reckon's own loop, and vendors' CLIs.

mod amp;
mod compaction;
mod images;
mod replies;
mod subprocess;
