//! `item`: the backlog, and taking its items through phases.

mod backlog;
mod run;

use std::path::PathBuf;

use clap::Subcommand;

pub(crate) use run::{ItemRun, run as run_items};

use crate::cli::Ended;
use crate::cli::flags::{EXIT_CODES, RunFlags};
use crate::cli::invocation::Invocation;

#[derive(Subcommand)]
pub(crate) enum ItemCommand {
    /// Add a task to the backlog, or have an agent split notes into several
    Add {
        /// The task, or - to read it from stdin
        #[arg(required_unless_present = "from", conflicts_with = "from")]
        text: Option<String>,
        /// Notes to split into items, or - for stdin
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        #[command(flatten)]
        flags: Box<RunFlags>,
    },
    /// List the backlog
    List,
    /// Show an item, with its stories and reviews
    Show {
        /// Its id, such as 001
        id: String,
    },
    /// Take an item through research, plan, implement and review, from where it stopped
    #[command(after_help = EXIT_CODES)]
    Run(Box<ItemRun>),
}

pub(crate) async fn run(invocation: &Invocation, command: ItemCommand) -> Ended {
    match command {
        ItemCommand::Add { from: Some(file), flags, .. } => {
            backlog::add_from(invocation, &file, &flags).await
        }
        ItemCommand::Add { text, .. } => backlog::add(invocation, text.unwrap_or_default()),
        ItemCommand::List => Ok(backlog::list(invocation)),
        ItemCommand::Show { id } => backlog::show(invocation, &id),
        ItemCommand::Run(args) => run_items(invocation, *args).await,
    }
}
