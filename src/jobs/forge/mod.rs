//! Forges, such as GitHub and Gitea: recognising one, and opening a pull request on it.
//!
//! What differs between forges is a `Dialect`. A new forge gets a file like `gitea.rs`, a
//! `ForgeKind` in the config, and a line each in `DIALECTS` and `dialect_of`, in `detect.rs`.

mod api;
mod complaint;
pub(super) mod description;
mod detect;
mod dialect;
mod error;
mod gitea;
mod github;

pub(super) use api::{ForgeApi, PullRequest};
pub(super) use detect::{Forge, token_variables};
pub(super) use dialect::NewPullRequest;
pub(super) use error::Obstacle;
