//! reckon's own loop, and vendors' CLIs.

mod amp;
mod attachments;
mod background;
mod clearing;
mod compaction;
mod images;
mod replies;
mod results;
mod scripts;
mod scripts_and_models;
mod sub_agents;
mod subprocess;
mod tree;
