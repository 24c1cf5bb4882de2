//! `run`, `resume`, `replay` and `verify`.

use std::path::Path;

use super::mcp_args::DirectServer;
use super::{inspect, mcp};
use crate::cli::args::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::ui::progress::Progress;
use crate::cli::{Ended, signals};
use crate::config::{Check, Format, Provider};
use crate::event::Status;
use crate::model::ScriptFile;
use crate::run::{Limits, MAX_PROMPT, Resumable, RunRequest, RunStart, StartError};
use crate::{config, files, run, text};

pub(crate) async fn run(invocation: &Invocation, prompt: String, flags: &RunFlags) -> Ended {
    let request = invocation.request(flags)?.with_fallback();
    let prompt = message_from(prompt)?;
    if flags.dry_run {
        return inspect::dry_run(invocation, request, &prompt);
    }
    watch(invocation, request, RunStart::New(prompt)).await
}

pub(crate) async fn verify(invocation: &Invocation, flags: &RunFlags) -> Ended {
    const PROMPT: &str = "run the checks";
    let mut request = invocation.request(flags)?.without_agent();
    let verify = &mut request.options.settings.verify;
    // With no agent, there is nobody to protect files from.
    verify.protect = None;
    if verify.checks.as_ref().is_none_or(Vec::is_empty) {
        verify.checks = Some(vec![Check::Command(run::AUTO.to_owned())]);
    }
    if flags.dry_run {
        let of_an_agent = ["prompt", "agent", "model", "phase", "tools", "protected", "limits"];
        return inspect::dry_run_without(&of_an_agent, invocation, request, PROMPT);
    }
    watch(invocation, request, RunStart::New(PROMPT.to_owned())).await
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
    if let Some(whole) = &earlier.header.options.part_of {
        return Err(StartError::usage(format!(
            "this run is part of {whole}; `reckon item run` goes on with an item, and a job is run again"
        )));
    }
    let request =
        invocation.resumed_request(&earlier.header.cwd, earlier.header.options.clone(), flags)?;
    if flags.dry_run {
        return inspect::dry_run(
            invocation,
            request,
            message.as_ref().unwrap_or(&earlier.header.prompt),
        );
    }
    watch(invocation, request, RunStart::Resumed(Box::new(earlier), message)).await
}

pub(crate) async fn replay(
    mut invocation: Invocation,
    script: &Path,
    mut flags: RunFlags,
    direct: &DirectServer,
) -> Ended {
    let path = invocation.env.locate(&invocation.cwd, script);
    let script: ScriptFile = config::load_json(&path, Format::Ours)?;
    let mut calls = script.steps.iter().flat_map(|step| &step.calls);
    if calls.clone().next().is_none() {
        return Err(StartError::usage(format!(
            "{} makes no call, so a replay would test nothing",
            path.display()
        )));
    }
    (invocation.global.agent, invocation.global.rlm) = (None, true);
    (flags.provider, flags.model) =
        (Some(Provider::Script), Some(path.to_string_lossy().into_owned()));
    // A script repairs nothing, and is as long as it is.
    (flags.max_repairs, flags.max_iterations) =
        (Some(0), flags.max_iterations.or(Some(u32::MAX.into())));
    if flags.phase.is_none() && flags.allowed_tools.is_none() {
        (flags.phase, flags.allowed_tools) = (script.phase, script.allowed_tools);
    }
    let name = calls.find_map(|call| {
        mcp::server_of(
            call.arguments.get("name").and_then(|name| name.as_str()).unwrap_or_default(),
        )
        .or(mcp::server_of(&call.tool))
    });
    let mut request = mcp::request_with(
        &invocation,
        &flags,
        direct.settings().map(|server| (name.unwrap_or(mcp::DEFAULT_NAME), server)),
    )?;
    request.options.is_replay = true;
    request.options.settings.budget.usd = None;
    let prompt = script.prompt.unwrap_or_else(|| format!("replay {}", path.display()));
    if flags.dry_run {
        return inspect::dry_run_without(&["agent", "limits"], &invocation, request, &prompt);
    }
    watch(&invocation, request, RunStart::New(prompt)).await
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

async fn watch(invocation: &Invocation, request: RunRequest, origin: RunStart) -> Ended {
    signals::exit_after(
        Limits::of(&request.options.settings).timeout + signals::TO_STOP,
        Status::TimedOut.exit_code(),
    );
    let mut run = run::start(request, origin, signals::cancel_on_signals(signals::TO_STOP)).await?;
    let mut progress = (!invocation.global.json).then(|| Progress::new(&invocation.global));
    while let Some(event) = run.next_event().await {
        match &mut progress {
            Some(progress) => progress.show(&event.kind, &event.run_id),
            None => output::json_line(&event),
        }
    }
    Ok(run.wait().await.exit_code)
}
