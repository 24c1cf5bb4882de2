//! `worker`: runs a server's jobs on this machine.

#[cfg(feature = "grpc")]
mod enabled;

use clap::{Args, value_parser};

use crate::cli::flags::{Connection, JobFlags};

#[cfg(feature = "grpc")]
pub(crate) use enabled::*;

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// How tasks name this worker [default: the host's name]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// How many jobs run at once
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u32).range(1..=1000))]
    pub(crate) slots: u32,
    /// How many more wait here
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(..=1000))]
    pub(crate) queue: u32,
    #[command(flatten)]
    pub(crate) connection: Connection,
    #[command(flatten)]
    pub(crate) jobs: JobFlags,
}

#[cfg(not(feature = "grpc"))]
pub(crate) async fn run(
    _: &crate::cli::invocation::Invocation,
    _: WorkerArgs,
) -> crate::cli::Ended {
    Err(crate::cli::lacks_feature("grpc"))
}
