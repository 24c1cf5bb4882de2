//! `worker`: runs a server's jobs on this machine.

mod args;
#[cfg(feature = "grpc")]
mod run;

pub(crate) use args::WorkerArgs;
#[cfg(feature = "grpc")]
pub(crate) use run::run;

#[cfg(not(feature = "grpc"))]
use crate::cli::{Ended, invocation::Invocation, lacks_feature};

#[cfg(not(feature = "grpc"))]
pub(crate) async fn run(_: &Invocation, _: WorkerArgs) -> Ended {
    Err(lacks_feature("grpc"))
}
