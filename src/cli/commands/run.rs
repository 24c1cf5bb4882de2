//! `run`, `resume`, `replay` and `verify`.

use std::path::Path;

use super::mcp_args::DirectServer;
use super::{inspect, mcp};
use crate::cli::args::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::ui::progress::Progress;
use crate::cli::{Ended, signals};
use crate::event::Status;
use crate::run::{Limits, MAX_PROMPT, Replay, Resumable, RunRequest, RunStart, StartError};
use crate::{files, run, text};

pub(crate) async fn run(invocation: &Invocation, prompt: String, flags: &RunFlags) -> Ended {
    let request = invocation.request(flags)?.with_fallback();
    let prompt = message_from(prompt)?;
    if flags.dry_run {
        return inspect::dry_run(invocation, &request, &prompt);
    }
    watch(invocation, request, RunStart::New { prompt }).await
}

pub(crate) async fn verify(invocation: &Invocation, flags: &RunFlags) -> Ended {
    const PROMPT: &str = "run the checks";
    let request = invocation.request(flags)?;
    let checks = request.checks_or_auto();
    let request = request.checks_only(checks);
    if flags.dry_run {
        return inspect::dry_run(invocation, &request, PROMPT);
    }
    watch(invocation, request, RunStart::New { prompt: PROMPT.to_owned() }).await
}

pub(crate) async fn resume(
    invocation: &Invocation,
    first: Option<String>,
    second: Option<String>,
    last: bool,
    flags: &RunFlags,
) -> Ended {
    let (prefix, message) = match (last, first, second) {
        (true, message, None) => (None, message),
        (false, Some(prefix), message) => (Some(prefix), message),
        _ => {
            return Err(StartError::usage(
                "name the run by its id or by --last, as in: reckon resume --last \"a follow-up\"",
            ));
        }
    };
    let message = message.map(message_from).transpose()?;
    let earlier = Resumable::open(invocation.find_run(prefix.as_deref())?)?;
    let request = earlier.request(invocation.input(flags)?)?;
    if flags.dry_run {
        let prompt = message.as_deref().unwrap_or(earlier.prompt());
        return inspect::dry_run(invocation, &request, prompt);
    }
    let how = RunStart::Resumed { earlier: Box::new(earlier), follow_up: message };
    watch(invocation, request, how).await
}

pub(crate) async fn replay(
    invocation: &Invocation,
    script: &Path,
    flags: &RunFlags,
    direct: &DirectServer,
) -> Ended {
    let replay = Replay::load(invocation.env.locate(&invocation.cwd, script))?;
    let name = replay.server_name().unwrap_or(mcp::DEFAULT_NAME);
    let direct = direct.settings().map(|server| (name, server));
    let request =
        replay.request(invocation.input(flags)?, |input| mcp::request_with(input, direct))?;
    let prompt = replay.prompt();
    if flags.dry_run {
        return inspect::dry_run(invocation, &request, &prompt);
    }
    watch(invocation, request, RunStart::New { prompt }).await
}

/// The argument, or for `-` the text on stdin.
pub(crate) fn message_from(argument: String) -> Result<String, StartError> {
    if argument != "-" {
        return Ok(argument);
    }
    let cannot = |why: &dyn std::fmt::Display| {
        StartError::usage(format!("cannot take the text on stdin: {why}"))
    };
    let bytes =
        files::read_bounded(std::io::stdin(), MAX_PROMPT).map_err(|error| cannot(&error))?;
    text::from_person(&bytes).map_err(|why| cannot(&why))
}

async fn watch(invocation: &Invocation, request: RunRequest, how: RunStart) -> Ended {
    signals::exit_after(
        Limits::of(request.settings()).timeout + signals::TO_STOP,
        Status::TimedOut.exit_code(),
    );
    let mut run = run::start(request, how, signals::cancel_on_signals(signals::TO_STOP)).await?;
    let mut progress = (!invocation.global.json).then(|| Progress::new(&invocation.global));
    while let Some(event) = run.next_event().await {
        match &mut progress {
            Some(progress) => progress.show(&event.kind, &event.run_id),
            None => output::json_line(&event),
        }
    }
    Ok(run.wait().await.exit_code)
}
