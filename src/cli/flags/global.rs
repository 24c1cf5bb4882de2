//! The flags that every command takes.

use std::path::PathBuf;

use clap::Args;

use crate::config::Kind;

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options", args_override_self = true)]
pub(crate) struct GlobalFlags {
    /// Who does the work: rlm, claude, codex, opencode, amp, process or mock
    #[arg(long, global = true, value_name = "KIND")]
    pub(crate) agent: Option<Kind>,
    /// Short for --agent rlm
    #[arg(long, global = true)]
    pub(crate) rlm: bool,
    /// Act as if started in this folder
    #[arg(short = 'C', long, global = true, value_name = "DIR")]
    pub(crate) cwd: Option<PathBuf>,
    /// A further config file, above the project's
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Trust the project's config for this command
    #[arg(long, global = true)]
    pub(crate) trust: bool,
    /// Ignore the project's config, MCP servers, skills, permission rules and hooks
    #[arg(long, global = true)]
    pub(crate) no_project_config: bool,
    /// Print only JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Print only the answer, warnings and errors
    #[arg(short, long, global = true)]
    pub(crate) quiet: bool,
    /// Also print thinking, each tool's output, and MCP servers' stderr
    #[arg(short, long, global = true)]
    pub(crate) verbose: bool,
}
