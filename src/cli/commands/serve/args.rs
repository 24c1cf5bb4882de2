//! The arguments of `serve`. Every build has them, so that `--help` is the same in all.

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};

use crate::cli::flags::{DEFAULT_ADDRESS, JobFlags};
use crate::config::parse_seconds;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ExecutorKind {
    Local,
    #[value(alias = "worker", alias = "grpc")]
    Workers,
    #[value(alias = "k8s")]
    Kubernetes,
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// Where to listen; port 0 takes any
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    pub(crate) listen: String,
    /// Where jobs run: local (in this process), workers or kubernetes
    #[arg(
        long,
        value_name = "KIND",
        value_enum,
        default_value = "local",
        hide_possible_values = true
    )]
    pub(crate) executor: ExecutorKind,
    /// The most active tasks of one user
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_per_user: u32,
    /// The most running tasks of one project
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_per_project: u32,
    /// The most running tasks in all
    #[arg(long, value_name = "N", default_value_t = 256)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_jobs: u32,
    /// Let a task name a repository by its path
    #[arg(long)]
    pub(crate) allow_local_repos: bool,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    /// How long running tasks have after SIGTERM, before they go back into the queue
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_seconds)]
    pub(crate) drain_timeout: u64,
    /// How long a worker may be away before its jobs are given out again
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_seconds)]
    pub(crate) worker_grace: u64,
    /// How long the events and the patch of a task are kept
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_seconds)]
    pub(crate) keep_logs: u64,
    #[command(flatten)]
    pub(crate) jobs: JobFlags,
}
