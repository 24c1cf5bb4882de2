//! reckon's own loop, and vendors' CLIs.

mod compaction;
mod replies;
mod subprocess;
