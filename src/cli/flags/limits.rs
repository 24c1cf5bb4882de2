//! How much a run may spend.

use clap::{Args, value_parser};

use crate::config::{parse_mib, parse_seconds};

pub(crate) const HEADING: &str = "Limits";

#[derive(Args, Clone, Default)]
pub(crate) struct LimitFlags {
    /// The most model calls [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = HEADING)]
    pub(crate) max_iterations: Option<u64>,
    /// The most tokens, input and output together
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = HEADING)]
    pub(crate) max_total_tokens: Option<u64>,
    /// The most US dollars
    #[arg(long, value_name = "USD", value_parser = parse_dollars, help_heading = HEADING)]
    pub(crate) max_cost: Option<f64>,
    /// The time limit, in seconds or as in 30m [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse_seconds, help_heading = HEADING)]
    pub(crate) timeout: Option<u64>,
    /// The most memory of all processes, in MiB or as in 4G
    #[arg(long, value_name = "SIZE", value_parser = parse_mib, help_heading = HEADING)]
    pub(crate) max_memory: Option<u64>,
    /// The most processes at once
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = HEADING)]
    pub(crate) max_processes: Option<u64>,
    /// The most that the workspace and $TMPDIR may grow
    #[arg(long, value_name = "SIZE", value_parser = parse_mib, help_heading = HEADING)]
    pub(crate) max_disk: Option<u64>,
}

pub(crate) fn parse_dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|usd| usd.is_finite() && *usd >= 0.0)
        .ok_or_else(|| "write an amount such as 2.50".to_owned())
}
