//! `operator`, and `job run --session` for the Pods that it makes.

mod args;
#[cfg(feature = "kubernetes")]
mod run;

pub(crate) use args::OperatorArgs;
#[cfg(feature = "kubernetes")]
pub(crate) use run::{run, run_session};

#[cfg(not(feature = "kubernetes"))]
use crate::cli::{Ended, invocation::Invocation, lacks_feature};

#[cfg(not(feature = "kubernetes"))]
pub(crate) async fn run(_: &Invocation, _: OperatorArgs) -> Ended {
    Err(lacks_feature("kubernetes"))
}

#[cfg(not(feature = "kubernetes"))]
pub(crate) async fn run_session(_: &Invocation, _: &str, _: crate::workflow::RunTemplate) -> Ended {
    Err(lacks_feature("kubernetes"))
}
