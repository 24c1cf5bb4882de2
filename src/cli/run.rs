//! `run`, `resume` and `replay`.

use std::path::Path;

use super::args::RunFlags;
use super::invocation::Invocation;
use super::mcp_args::DirectServer;
use super::progress::Progress;
use super::{Ended, inspect, mcp, output, signals};
use crate::config::{self, Format, Provider};
use crate::event::Status;
use crate::run::{self, Limits, MAX_PROMPT, Origin, Request, Resumable, StartError};
use crate::runners::ScriptFile;
use crate::{files, text};

pub(super) async fn run(invocation: &Invocation, prompt: String, flags: &RunFlags) -> Ended {
    let request = invocation.request(flags)?;
    let prompt = message_from(prompt)?;
    if flags.dry_run {
        return inspect::dry_run(invocation, request, &prompt);
    }
    watch(invocation, request, Origin::New(prompt)).await
}

pub(super) async fn resume(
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
    let request =
        invocation.resumed_request(&earlier.header.cwd, earlier.header.options.clone(), flags)?;
    if flags.dry_run {
        return inspect::dry_run(
            invocation,
            request,
            message.as_ref().unwrap_or(&earlier.header.prompt),
        );
    }
    watch(invocation, request, Origin::Resumed(Box::new(earlier), message)).await
}

pub(super) async fn replay(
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
        return inspect::dry_run(&invocation, request, &prompt);
    }
    watch(&invocation, request, Origin::New(prompt)).await
}

/// The argument, or for `-` the text on stdin.
pub(super) fn message_from(argument: String) -> Result<String, StartError> {
    if argument != "-" {
        return Ok(argument);
    }
    let cannot = |why: &dyn std::fmt::Display| {
        StartError::usage(format!("cannot take the text on stdin: {why}"))
    };
    let bytes =
        files::read_bounded(std::io::stdin(), MAX_PROMPT).map_err(|error| cannot(&error))?;
    let message = text::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    if message.contains('\0') {
        return Err(cannot(&"it is binary, or UTF-16 with no BOM; save it as UTF-8"));
    }
    Ok(message.trim_end().to_owned())
}

async fn watch(invocation: &Invocation, request: Request, origin: Origin) -> Ended {
    signals::exit_after(
        Limits::of(&request.options.settings).timeout,
        Status::TimedOut.exit_code(),
    );
    let mut run = run::start(request, origin, signals::cancel_on_signals()).await?;
    let mut progress = (!invocation.global.json).then(|| Progress::new(&invocation.global));
    while let Some(event) = run.next_event().await {
        match &mut progress {
            Some(progress) => progress.show(&event),
            None => output::json_line(&event),
        }
    }
    Ok(run.wait().await.exit_code)
}
