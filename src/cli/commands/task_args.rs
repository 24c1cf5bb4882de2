//! The command line of `item` and `job`.

use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};

use super::server_args::ClientCommand;
use crate::cli::args::{EXIT_CODES, GlobalFlags, RunFlags};
use crate::config::{ForgeKind, ForgeSettings, Settings};
use crate::items::Phase;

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

#[derive(Args, Default)]
pub(crate) struct ItemRun {
    /// Its id, such as 001 [default: every item that is not done]
    pub(crate) id: Option<String>,
    /// Stop after this phase: research, plan, implement or review
    #[arg(long, value_name = "PHASE", conflicts_with = "pr", value_parser = parse_last_phase)]
    pub(crate) until: Option<Phase>,
    /// Push the item's branch to origin, and open a pull request
    #[arg(long)]
    pub(crate) pr: bool,
    #[command(flatten)]
    pub(crate) delivery: DeliveryFlags,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

fn parse_last_phase(text: &str) -> Result<Phase, &'static str> {
    let phase = text.parse().ok().filter(|phase| *phase <= Phase::Review);
    phase.ok_or("use research, plan, implement or review; for a pull request, pass --pr")
}

#[derive(Subcommand)]
pub(crate) enum JobCommand {
    /// Clone, have the agent do a task, verify, push, and open a pull request
    #[command(after_help = EXIT_CODES)]
    Run(Box<JobRun>),
    #[command(flatten)]
    Client(ClientCommand),
}

#[derive(Args)]
pub(crate) struct JobRun {
    /// The task, or - to read it from stdin
    #[arg(required_unless_present = "session")]
    pub(crate) prompt: Option<String>,
    /// For the operator's Pods: take the task from this AgenticSession, and report to it
    #[arg(long, value_name = "NAME", hide = true, conflicts_with_all = ["prompt", "repo", "dry_run"])]
    pub(crate) session: Option<String>,
    /// The repository [default: this checkout's origin]
    #[arg(long, value_name = "URL_OR_PATH")]
    pub(crate) repo: Option<String>,
    /// Work on the branch reckon/NAME; while that has an open pull request, only report it
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// Go through research, plan, implement and review, as an item does
    #[arg(long)]
    pub(crate) phased: bool,
    /// Only verify the work, and keep it as a patch
    #[arg(long, conflicts_with = "draft")]
    pub(crate) no_push: bool,
    /// Also stream the log to Redis, as job:ID:output [variable: RECKON_REDIS_URL]
    #[arg(long, value_name = "URL")]
    pub(crate) redis: Option<String>,
    #[command(flatten)]
    pub(crate) delivery: DeliveryFlags,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

#[derive(Args, Default)]
pub(crate) struct DeliveryFlags {
    /// The branch to start from, and to open the pull request against
    #[arg(long, value_name = "BRANCH", help_heading = "Delivery")]
    base: Option<String>,
    /// Open the pull request as a draft
    #[arg(long, help_heading = "Delivery")]
    pub(crate) draft: bool,
    /// github, gitea (also for Forgejo), or none to only push [default: github on github.com, else none]
    #[arg(long, value_name = "KIND", help_heading = "Delivery")]
    forge: Option<ForgeKind>,
    /// The base of the forge's API [default: on the repository's host]
    #[arg(long, value_name = "URL", help_heading = "Delivery")]
    forge_url: Option<String>,
    /// Use these configured set-up commands and variables
    #[arg(long, value_name = "NAME", help_heading = "Delivery")]
    pub(crate) environment: Option<String>,
    /// How many reviews an item gets before a rejection is final [default: 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100), help_heading = "Delivery")]
    max_reviews: Option<u32>,
}

impl DeliveryFlags {
    pub(crate) fn settings(&self, flags: &RunFlags, global: &GlobalFlags) -> Settings {
        Settings {
            base_branch: self.base.clone(),
            forge: ForgeSettings { kind: self.forge, url: self.forge_url.clone() },
            max_reviews: self.max_reviews,
            ..flags.settings(global)
        }
    }
}
