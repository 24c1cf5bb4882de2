//! `chat`, and `reckon` with no command: a conversation at a terminal.

use std::collections::BTreeMap;

use clap::Args;

use super::item::{self, ItemRun};
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::{Ended, chat};
use crate::items::{Backlog, Item};
use crate::jobs::DeliveryOptions;
use crate::run::{ChatSetup, StartError};
use crate::text;

const MAX_ITEMS_SHOWN: usize = 10;

#[derive(Args, Default)]
pub(crate) struct ChatArgs {
    /// The first message
    message: Option<String>,
    /// Go on with the last run in this workspace
    #[arg(short = 'c', long = "continue")]
    goes_on: bool,
    /// Go on with this run, by its id or the start of it
    #[arg(short, long, value_name = "RUN", conflicts_with = "goes_on")]
    resume: Option<String>,
    /// Do not end a turn with the checks; /checks on switches them on
    #[arg(long)]
    no_checks: bool,
    #[command(flatten)]
    flags: RunFlags,
}

pub(crate) async fn run(invocation: &Invocation, args: ChatArgs) -> Ended {
    if !chat::is_at_a_terminal() || invocation.global.json {
        return Err(StartError::usage(
            "a conversation needs a terminal, and prints no JSON; in a script, use `reckon run PROMPT`",
        ));
    }
    let is_resumed = args.goes_on || args.resume.is_some();
    let earlier = is_resumed.then(|| invocation.find_run(args.resume.as_deref())).transpose()?;
    let input = invocation.input(&args.flags)?;
    let setup = ChatSetup {
        input,
        earlier,
        settings_from: None,
        runs_checks: !args.no_checks,
        servers: BTreeMap::new(),
    };
    chat::converse(invocation, setup, args.message).await
}

/// With an agent named, it first offers the backlog's unfinished items.
pub(crate) async fn run_by_default(invocation: &Invocation) -> Ended {
    if !chat::is_at_a_terminal() || invocation.global.json {
        return Err(StartError::usage(
            "there is no command, and no terminal for a conversation. `reckon run PROMPT` does a \
             task, `reckon item run` works through the backlog, and `reckon --help` lists the rest",
        ));
    }
    let names_agent = invocation.global.rlm || invocation.global.agent.is_some();
    if names_agent && wants_backlog(invocation) {
        return item::run_items(invocation, ItemRun::default()).await;
    }
    run(invocation, ChatArgs::default()).await
}

fn wants_backlog(invocation: &Invocation) -> bool {
    let options = DeliveryOptions { until: None, pull_request: false, draft: false };
    let folders = Backlog::of(invocation.workspace()).folders();
    let items = folders.iter().filter_map(|folder| Item::open(folder).ok());
    let unfinished: Vec<_> = items.filter(|item| options.leave_work_for(item)).collect();
    if unfinished.is_empty() {
        return false;
    }
    output::note(&format!(
        "The backlog has {}:",
        text::counted(unfinished.len(), "unfinished item")
    ));
    for item in unfinished.iter().take(MAX_ITEMS_SHOWN) {
        output::note(&format!("  {}  {}", item.id, item.record.title));
    }
    eprint!("Work through them? If not, the conversation opens. [y/N] ");
    let mut answer = String::new();
    let _ = std::io::stdin().read_line(&mut answer);
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
