//! `verify`: the project's checks, with no agent.

use crate::cli::Ended;
use crate::cli::dry_run::dry_run;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::watch::watch;
use crate::run::RunStart;

pub(crate) async fn run(invocation: &Invocation, flags: &RunFlags) -> Ended {
    const PROMPT: &str = "run the checks";
    let request = invocation.request(flags)?;
    let checks = request.checks_or_auto();
    let request = request.checks_only(checks);
    if flags.dry_run {
        return dry_run(invocation, &request, PROMPT);
    }
    watch(invocation, request, RunStart::New { prompt: PROMPT.to_owned() }).await
}
