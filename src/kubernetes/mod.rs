//! Jobs on Kubernetes: the `AgenticSession` resource, its operator, what its Pod does, and the
//! server's executor. The only user of kube. Knows no terminal and no HTTP route.

mod access;
mod api;
mod carried_settings;
mod claim;
mod crd;
mod diagnosis;
mod executor;
mod objects;
mod operator;
mod pod;
mod pod_log;
mod reconcile;
mod resource;
mod result_map;
mod session_attempt;
mod status;

pub(crate) use crd::definition;
pub(crate) use executor::Cluster;
pub(crate) use objects::Blueprint;
pub(crate) use operator::{Scope, operate};
pub(crate) use pod::work;
