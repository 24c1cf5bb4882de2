//! The arguments of `worker`. Every build has them, so that `--help` is the same in all.

use clap::{Args, value_parser};

use crate::cli::flags::{Connection, JobFlags};

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// How tasks name this worker [default: the host's name]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// How many jobs run at once
    #[arg(long, value_name = "N", default_value_t = 2)]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    pub(crate) slots: u32,
    /// How many more wait here
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(..=1000))]
    pub(crate) queue: u32,
    #[command(flatten)]
    pub(crate) connection: Connection,
    #[command(flatten)]
    pub(crate) jobs: JobFlags,
}
