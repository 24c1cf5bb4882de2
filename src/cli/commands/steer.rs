//! `steer`: gives a run that is going a message.

use clap::Args;
use itertools::Itertools;
use serde::Serialize;

use super::resume::run_and_message;
use crate::cli::Ended;
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::ui::output::{self, Report};
use crate::journal::{RunFolder, Standing};
use crate::run::{self, StartError};

const USAGE: &str =
    "name the run and the message, as in: reckon steer --last \"leave the tests alone\"";
/// A run that is going has written lately, and so is among the first.
const MAX_RUNS_LOOKED_AT: usize = 200;

#[derive(Args)]
pub(crate) struct SteerArgs {
    /// The run's id, or the start of it
    run: Option<String>,
    /// What to tell the agent, or - to read that from stdin
    message: Option<String>,
    /// The latest run that is going in this workspace
    #[arg(long)]
    last: bool,
}

#[derive(Serialize)]
struct Steered {
    run_id: String,
}

impl Report for Steered {
    fn print_text(&self) {
        output::line(&format!("Run {} gets the message at its next step.", self.run_id));
    }
}

pub(crate) fn run(invocation: &Invocation, args: SteerArgs) -> Ended {
    let Some((prefix, Some(message))) = run_and_message(args.last, args.run, args.message) else {
        return Err(StartError::usage(USAGE));
    };
    let folder = match prefix {
        Some(prefix) => invocation.find_run(Some(&prefix))?,
        None => last_going(invocation)?,
    };
    run::steer(&folder, &message_from(message)?, &invocation.env)?;
    Steered { run_id: folder.id }.print(invocation.global.json);
    Ok(0)
}

fn last_going(invocation: &Invocation) -> Result<RunFolder, StartError> {
    let mut elsewhere = Vec::new();
    for run in invocation.store()?.all().into_iter().take(MAX_RUNS_LOOKED_AT) {
        let header = run.header().ok().filter(|it| !it.options.checks_only && !it.options.is_try);
        let Some(header) = header.filter(|_| matches!(run.standing(), Standing::Running)) else {
            continue;
        };
        if header.workspace == invocation.workspace() {
            return Ok(run);
        }
        let whose =
            header.options.part_of.unwrap_or_else(|| header.workspace.display().to_string());
        elsewhere.push(format!("{} ({whose})", run.id));
    }
    let advice = match elsewhere.iter().take(5).join(", ").as_str() {
        "" => "give the last one a follow-up with: reckon resume --last MESSAGE".to_owned(),
        others => format!("name one of these by its id: {others}"),
    };
    Err(StartError::usage(format!("no run is going in this workspace; {advice}")))
}
