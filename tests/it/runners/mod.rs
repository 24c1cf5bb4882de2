//! reckon's own loop, and vendors' CLIs.

mod amp;
mod background;
mod compaction;
mod images;
mod replies;
mod results;
mod subprocess;
