//! The flags that a server or a worker applies to every job.

use clap::Args;

use super::{DeliveryFlags, RunFlags};

/// For every job that a server or a worker has.
#[derive(Args)]
pub(crate) struct JobFlags {
    /// Also stream the logs of this machine's jobs to Redis [variable: RECKON_REDIS_URL]
    #[arg(long, value_name = "URL")]
    pub(crate) redis: Option<String>,
    #[command(flatten)]
    pub(crate) delivery: DeliveryFlags,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}
