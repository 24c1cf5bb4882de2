//! The REST API and the page: routes, who may use them, and the port that serves them.

pub(super) mod access;
pub(super) mod events;
pub(super) mod handlers;
pub(super) mod listener;
pub(super) mod routes;
