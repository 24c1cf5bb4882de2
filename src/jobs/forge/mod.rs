//! Forges, such as GitHub and Gitea: recognising one, opening a pull request, and following one up.
//!
//! What differs between forges is a `Dialect`. A new forge gets a file like `gitea.rs`, a
//! `ForgeKind` in the config, and a line each in `DIALECTS` and `dialect_of`, in `detect.rs`.

mod api;
mod complaint;
pub(super) mod description;
mod detect;
mod dialect;
mod discussion;
mod error;
mod failed_ci;
mod gitea;
mod github;

pub(super) use api::{ForgeApi, PullRequest};
pub(super) use detect::{Forge, token_variables};
pub(super) use dialect::NewPullRequest;
pub(super) use discussion::Comment;
pub(super) use error::Obstacle;
pub(super) use failed_ci::CiFailure;
