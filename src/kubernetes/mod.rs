//! Jobs on Kubernetes: the `AgenticSession` resource, its operator, what its Pod does, and the
//! server's executor. The only user of kube. Knows no terminal and no HTTP route.

mod api;
mod diagnosis;
mod executor;
mod objects;
mod operator;
mod pod;
mod pod_log;
mod resource;
mod status;

pub(crate) use executor::{Cluster, keys_that_stay_behind};
pub(crate) use objects::Blueprint;
pub(crate) use operator::{Scope, operate};
pub(crate) use pod::work;
pub(crate) use resource::definition;
