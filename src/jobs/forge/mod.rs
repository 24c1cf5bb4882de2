//! Forges, such as GitHub and Gitea: recognising one, and opening a pull request on it.

pub(super) mod api;
pub(super) mod description;
pub(super) mod detect;
