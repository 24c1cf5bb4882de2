//! `resume`: goes on with an earlier run.

use clap::Args;

use crate::cli::Ended;
use crate::cli::dry_run::dry_run;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::watch::watch;
use crate::run::{Resumable, RunStart, StartError};

#[derive(Args)]
pub(crate) struct ResumeArgs {
    /// The run's id, or the start of it
    run: Option<String>,
    /// A follow-up, or - to read it from stdin
    message: Option<String>,
    /// The last run in this workspace
    #[arg(long)]
    last: bool,
    #[command(flatten)]
    flags: RunFlags,
}

pub(crate) async fn run(invocation: &Invocation, args: ResumeArgs) -> Ended {
    let flags = &args.flags;
    let Some((prefix, message)) = run_and_message(args.last, args.run, args.message) else {
        return Err(StartError::usage(
            "name the run by its id or by --last, as in: reckon resume --last \"a follow-up\"",
        ));
    };
    let message = message.map(message_from).transpose()?;
    let earlier = Resumable::open(invocation.find_run(prefix.as_deref())?)?;
    let request = earlier.request(invocation.input(flags)?)?;
    if flags.dry_run {
        let prompt = message.as_deref().unwrap_or(earlier.prompt());
        return dry_run(invocation, &request, prompt);
    }
    let how = RunStart::Resumed { earlier: Box::new(earlier), follow_up: message };
    watch(invocation, request, how).await
}

/// The start of the run's id, and the message. With --last, the first argument is the message.
pub(super) fn run_and_message(
    last: bool,
    first: Option<String>,
    second: Option<String>,
) -> Option<(Option<String>, Option<String>)> {
    match (last, first, second) {
        (true, message, None) => Some((None, message)),
        (false, Some(prefix), message) => Some((Some(prefix), message)),
        _ => None,
    }
}
