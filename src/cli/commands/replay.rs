//! `replay`: plays a script against the real tools.

use std::path::PathBuf;

use clap::Args;

use super::mcp;
use crate::cli::Ended;
use crate::cli::dry_run::dry_run;
use crate::cli::flags::{DirectServer, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::watch::watch;
use crate::run::{Replay, RunStart};

#[derive(Args)]
pub(crate) struct ReplayArgs {
    /// A script, such as `runs export` prints
    script: PathBuf,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    direct: DirectServer,
}

pub(crate) async fn run(invocation: &Invocation, args: &ReplayArgs) -> Ended {
    let ReplayArgs { script, flags, direct } = args;
    let replay = Replay::load(invocation.env.locate(&invocation.cwd, script))?;
    let name = replay.server_name().unwrap_or(DirectServer::DEFAULT_NAME);
    let direct = direct.settings().map(|server| (name, server));
    let request =
        replay.request(invocation.input(flags)?, |input| mcp::request_with(input, direct))?;
    let prompt = replay.prompt();
    if flags.dry_run {
        return dry_run(invocation, &request, &prompt);
    }
    watch(invocation, request, RunStart::New { prompt }).await
}
