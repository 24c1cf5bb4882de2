//! reckon's own loop, and vendors' CLIs.

mod compaction;
mod images;
mod replies;
mod subprocess;
