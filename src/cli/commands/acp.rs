//! `acp`: lets an editor hold conversations, over the Agent Client Protocol on stdio.

use clap::Args;

use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::{Ended, signals};

#[derive(Args)]
pub(crate) struct AcpArgs {
    /// Do not end a turn with the checks; /checks on switches them on
    #[arg(long)]
    no_checks: bool,
    #[command(flatten)]
    flags: RunFlags,
}

pub(crate) async fn run(invocation: &Invocation, args: &AcpArgs) -> Ended {
    let input = invocation.input(&args.flags)?;
    let canceller = signals::cancel_on_signals(signals::TO_STOP);
    crate::acp::serve(input, !args.no_checks, &canceller).await?;
    Ok(canceller.exit_code().unwrap_or(0))
}
