//! `replay`: plays scripts against the real tools.

use std::path::PathBuf;

use clap::Args;

use super::mcp;
use crate::cli::Ended;
use crate::cli::dry_run::dry_run;
use crate::cli::flags::{DirectServer, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::watch;
use crate::event::Status;
use crate::run::{Replay, RunStart};

#[derive(Args)]
pub(crate) struct ReplayArgs {
    /// A script, such as `runs export` prints; each of several is a run of its own
    #[arg(required = true, value_name = "SCRIPT")]
    scripts: Vec<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    direct: DirectServer,
}

/// The exit code is that of the first script that fails.
pub(crate) async fn run(invocation: &Invocation, args: &ReplayArgs) -> Ended {
    let ReplayArgs { scripts, flags, direct } = args;
    // Calls have real effects, so none is made before every script has been read.
    let mut requests = Vec::new();
    let mut prompts = Vec::new();
    for script in scripts {
        let replay = Replay::load(invocation.env.locate(&invocation.cwd, script))?;
        let name = replay.server_name().unwrap_or(DirectServer::DEFAULT_NAME);
        let direct = direct.settings().map(|server| (name, server));
        requests.push(
            replay.request(invocation.input(flags)?, |input| mcp::request_with(input, direct))?,
        );
        prompts.push(replay.prompt());
    }
    if flags.dry_run {
        for (request, prompt) in requests.iter().zip(&prompts) {
            dry_run(invocation, request, prompt)?;
        }
        return Ok(0);
    }

    watch::exit_when_overdue(&requests);
    let is_summed_up = scripts.len() > 1 && !invocation.global.json;
    let mut failed = Vec::new();
    let mut exit_code = 0;
    for ((script, request), prompt) in scripts.iter().zip(requests).zip(prompts) {
        if is_summed_up && !invocation.global.quiet {
            output::note(&format!("{}:", script.display()));
        }
        let outcome = watch::show(invocation, request, RunStart::New { prompt }).await?;
        if outcome.status == Status::Cancelled {
            return Ok(outcome.exit_code);
        }
        if outcome.exit_code != 0 {
            if failed.is_empty() {
                exit_code = outcome.exit_code;
            }
            failed.push(script.display().to_string());
        }
        if is_summed_up && !invocation.global.quiet {
            output::note("");
        }
    }
    if is_summed_up {
        let passed =
            format!("{} of {} scripts passed", scripts.len() - failed.len(), scripts.len());
        let failed = if failed.is_empty() {
            String::new()
        } else {
            format!(" Failed: {}", failed.join(", "))
        };
        output::line(&format!("{passed}.{failed}"));
    }
    Ok(exit_code)
}
