//! reckon's own use of the git program. Knows no run, item or job.

mod blobs;
mod command;
mod error;
mod ids;
mod index;
mod intent;
mod lfs;
mod path;
mod remote;
pub(crate) mod repository;
mod staging;
mod submodules;
mod work_tree;

pub(crate) use command::{Git, OLDEST_GIT, fields};
pub(crate) use error::GitError;
pub(crate) use ids::{BlobId, CommitId, TreeId};
pub(crate) use index::IndexEntry;
pub(crate) use path::{key_of, nul_separated, path_of};
pub(crate) use remote::{Connection, Login, REMOTE_RETRIES, RemoteError};
pub(crate) use repository::{Merge, Repository};
pub(crate) use staging::{Difference, Slot, Staged};
pub(crate) use submodules::Submodule;
pub(crate) use work_tree::{CONVERTING_ATTRIBUTES, FileSettings, Layout, TrackedFile, WorkTree};
