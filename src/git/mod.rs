//! reckon's own use of the git program. Knows no run, item or job.

mod command;
pub(crate) mod repository;

pub(crate) use command::{Git, fields, key_of, nul_separated, path_of};
pub(crate) use repository::Repository;
