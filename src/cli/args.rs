//! The command line, as the user writes it.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, value_parser};

use super::commands::mcp_args::{DirectServer, McpCommand};
use super::commands::server_args::{OperatorArgs, ServeArgs, TokenCommand, WorkerArgs};
use super::commands::task_args::{ItemCommand, JobCommand};
use crate::config::{
    AgentSettings, BudgetSettings, Check, Effort, Kind, Provider, RlmConfig, SandboxMode,
    SandboxSettings, Settings, VerifySettings, parse_seconds,
};

pub(super) const EXIT_CODES: &str = "\
Exit codes:
  0 finished, and every check passed     3 a limit was reached
  1 failed                               4 verification failed
  2 bad usage or config                  124 timed out; 130, 143 cancelled";

/// The coding agent that you can leave alone.
#[derive(Parser)]
#[command(name = "reckon", version, after_help = EXIT_CODES, args_override_self = true)]
pub(super) struct Cli {
    #[command(flatten)]
    pub(super) global: GlobalFlags,
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub(super) struct GlobalFlags {
    /// Who does the work: rlm, claude, codex, opencode, amp, process or mock
    #[arg(long, global = true, value_name = "KIND")]
    pub(super) agent: Option<Kind>,
    /// Short for --agent rlm
    #[arg(long, global = true)]
    pub(super) rlm: bool,
    /// Act as if started in this folder
    #[arg(short = 'C', long, global = true, value_name = "DIR")]
    pub(super) cwd: Option<PathBuf>,
    /// A further config file, above the project's
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Trust the project's config for this command
    #[arg(long, global = true)]
    pub(super) trust: bool,
    /// Ignore the project's .reckon/ and .mcp.json
    #[arg(long, global = true)]
    pub(super) no_project_config: bool,
    /// Print only JSON
    #[arg(long, global = true)]
    pub(super) json: bool,
    /// Print only the answer, warnings and errors
    #[arg(short, long, global = true)]
    pub(super) quiet: bool,
    /// Also print thinking, each tool's output, and MCP servers' stderr
    #[arg(short, long, global = true)]
    pub(super) verbose: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Have the agent do a task in the current folder
    #[command(after_help = EXIT_CODES)]
    Run {
        /// The task, - to read it from stdin, or an item's id
        prompt: String,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Go on with a run after a crash, a limit or a cancel, or with a follow-up
    #[command(override_usage = "reckon resume [OPTIONS] (RUN | --last) [MESSAGE]", after_help = EXIT_CODES)]
    Resume {
        /// The run's id, or the start of it
        run: Option<String>,
        /// A follow-up, or - to read it from stdin
        message: Option<String>,
        /// The last run in this workspace
        #[arg(long)]
        last: bool,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Play a script against the real tools and servers, with no model; exit 4 if a result differs
    #[command(after_help = EXIT_CODES)]
    Replay {
        /// A script, such as `runs export` prints
        script: PathBuf,
        #[command(flatten)]
        flags: RunFlags,
        #[command(flatten)]
        direct: DirectServer,
    },
    /// Run the project's checks, configured or detected, with no agent
    #[command(after_help = EXIT_CODES)]
    Verify(RunFlags),
    /// Keep a backlog, and take its items through phases to a branch
    #[command(subcommand)]
    Item(ItemCommand),
    /// Take a task from a fresh clone to a pull request, here or on a server
    #[command(subcommand)]
    Job(JobCommand),
    /// Run the service to which a team hands tasks
    Serve(Box<ServeArgs>),
    /// Make, list and revoke this server's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Run a server's jobs on this machine
    Worker(Box<WorkerArgs>),
    /// Run each AgenticSession as a Kubernetes Job (needs the cargo feature kubernetes)
    Operator(OperatorArgs),
    /// Try, check and log in to MCP servers, or be one
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Look at earlier runs, undo them or remove them
    #[command(subcommand)]
    Runs(RunsCommand),
    /// Show the tools that a run would offer, with their schemas
    Tools(RunFlags),
    /// Watch the agent fix a tiny project: scripted if no key is set, else with your model
    Demo(RunFlags),
    /// Write .reckon/config.json for this project, from the flags given and the checks detected
    Init(RunFlags),
    /// Trust the project's config as it is now, and list what that allows
    Trust,
    /// Check git, the config, the key, the sandbox and MCP servers
    Doctor(RunFlags),
    /// Look at the configuration
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(super) enum ConfigCommand {
    /// Show each value with its source, secrets masked
    Show(Box<RunFlags>),
    /// Print the JSON Schema of a config file
    Schema,
}

#[derive(Subcommand)]
pub(super) enum RunsCommand {
    /// List this workspace's runs, latest first
    List {
        /// Also those of other workspaces, of jobs and of `verify`
        #[arg(long)]
        all: bool,
    },
    /// Print a run's transcript
    Show(WhichRun),
    /// Print what a run changed, as a patch
    Diff(WhichRun),
    /// Print a run as a script, for `replay`
    Export(WhichRun),
    /// Take back what a run changed
    Undo {
        #[command(flatten)]
        which: WhichRun,
        /// Also for files that were edited since; those edits are lost
        #[arg(long)]
        force: bool,
    },
    /// Remove old runs of every workspace, with their snapshots
    Prune {
        /// Remove just these
        #[arg(conflicts_with = "all")]
        runs: Vec<String>,
        /// Remove those not written to for this long
        #[arg(long, value_name = "AGE", default_value = "30d", value_parser = humantime::parse_duration)]
        older_than: std::time::Duration,
        /// Remove all that are not running
        #[arg(long, conflicts_with = "older_than")]
        all: bool,
        /// Only say which would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(super) struct WhichRun {
    /// The run's id, or the start of it
    pub(super) run: Option<String>,
    /// The last run in this workspace
    #[arg(long)]
    pub(super) last: bool,
}

#[derive(Args, Clone, Default)]
pub(super) struct RunFlags {
    /// anthropic, openai, google, openai-compatible, openrouter, ollama or script
    #[arg(long, help_heading = "Model")]
    pub(super) provider: Option<Provider>,
    /// The model's id; for the script provider, a file
    #[arg(long, help_heading = "Model")]
    pub(super) model: Option<String>,
    /// Where the provider's API is
    #[arg(long, value_name = "URL", help_heading = "Model")]
    base_url: Option<String>,
    /// minimal, low, medium, high, xhigh or max
    #[arg(long, help_heading = "Model")]
    effort: Option<Effort>,
    /// The most tokens in one reply
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = "Model")]
    max_output_tokens: Option<u64>,
    /// The model's context window, in tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = "Model")]
    context_window: Option<u64>,
    /// Add this to the system prompt
    #[arg(long, value_name = "TEXT", help_heading = "Model")]
    pub(super) append_system_prompt: Option<String>,
    /// Make the final answer JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    pub(super) output_schema: Option<PathBuf>,

    /// A command that must succeed, or auto for the detected checks (repeatable)
    #[arg(long, value_name = "CMD", help_heading = "Verification")]
    pub(super) verify: Vec<String>,
    /// How many times a failed check goes back to the agent [default: 2]
    #[arg(long, value_name = "N", help_heading = "Verification")]
    pub(super) max_repairs: Option<u32>,
    /// Fail verification if a file that matches changes (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Verification")]
    pub(super) protect: Vec<String>,

    /// The most model calls [default: 100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = "Limits")]
    pub(super) max_iterations: Option<u64>,
    /// The most tokens, input and output together
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = "Limits")]
    max_total_tokens: Option<u64>,
    /// The most US dollars
    #[arg(long, value_name = "USD", value_parser = parse_dollars, help_heading = "Limits")]
    max_cost: Option<f64>,
    /// The time limit, in seconds or as in 30m [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse_seconds, help_heading = "Limits")]
    timeout: Option<u64>,

    /// Use a phase's tools: idea, research, plan, implement, review, pr, or your own
    #[arg(long, value_name = "NAME", help_heading = "Tools")]
    pub(super) phase: Option<String>,
    /// Offer only these tools; * is a wildcard
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Tools")]
    pub(super) allowed_tools: Option<Vec<String>>,
    /// A file with mcpServers (repeatable)
    #[arg(long, value_name = "FILE", help_heading = "Tools")]
    pub(super) mcp_config: Vec<PathBuf>,

    /// workspace, read-only or off [default: workspace]
    #[arg(long, value_name = "MODE", help_heading = "Sandbox")]
    sandbox: Option<SandboxMode>,
    /// Cut the commands' network, loopback included
    #[arg(long, help_heading = "Sandbox")]
    no_network: bool,
    /// Also allow writing here (repeatable)
    #[arg(long, value_name = "PATH", help_heading = "Sandbox")]
    pub(super) add_dir: Vec<String>,
    /// Allow reading this credential store (repeatable)
    #[arg(long, value_name = "PATH", help_heading = "Sandbox")]
    pub(super) allow_read: Vec<String>,
    /// Give commands this secret-looking variable (repeatable)
    #[arg(long, value_name = "NAME", help_heading = "Sandbox")]
    pass_env: Vec<String>,

    /// Show what would run, and with which tools; call and write nothing
    #[arg(long)]
    pub(super) dry_run: bool,
}

pub(super) fn parse_dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|usd| usd.is_finite() && *usd >= 0.0)
        .ok_or_else(|| "write an amount such as 2.50".to_owned())
}

impl RunFlags {
    pub(super) fn with_mcp_config(mcp_config: Vec<PathBuf>) -> Self {
        Self { mcp_config, ..Self::default() }
    }

    /// Those of the flags that have a config key.
    pub(super) fn settings(&self, global: &GlobalFlags) -> Settings {
        fn list<T>(given: &[String], convert: fn(String) -> T) -> Option<Vec<T>> {
            (!given.is_empty()).then(|| given.iter().cloned().map(convert).collect())
        }
        let rlm = RlmConfig {
            ai_provider: self.provider,
            model: self.model.clone(),
            base_url: self.base_url.clone(),
            effort: self.effort,
            max_iterations: self.max_iterations,
            max_tokens: self.max_output_tokens,
            context_window: self.context_window,
            ..RlmConfig::default()
        };
        Settings {
            agent: AgentSettings {
                kind: global.agent.or(global.rlm.then_some(Kind::Rlm)),
                rlm,
                ..AgentSettings::default()
            },
            timeout_seconds: self.timeout,
            budget: BudgetSettings { tokens: self.max_total_tokens, usd: self.max_cost },
            verify: VerifySettings {
                checks: list(&self.verify, Check::Command),
                max_repairs: self.max_repairs,
                protect: list(&self.protect, String::from),
            },
            sandbox: SandboxSettings {
                mode: self.sandbox,
                network: self.no_network.then_some(false),
                writable: list(&self.add_dir, PathBuf::from),
                readable: list(&self.allow_read, PathBuf::from),
                pass_env: list(&self.pass_env, String::from),
            },
            ..Settings::default()
        }
    }
}
