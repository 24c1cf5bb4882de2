//! The list of commands. Each has a module with its arguments and what it prints.

mod acp;
mod chat;
mod client;
mod config;
mod demo;
mod doctor;
mod init;
mod item;
mod job;
mod mcp;
mod operator;
mod replay;
mod resume;
mod run;
mod runs;
mod serve;
#[cfg(feature = "server")]
mod service;
mod steer;
mod token;
mod tools;
mod trust;
mod usage;
mod verify;
mod worker;

use clap::{Args, Parser, Subcommand};

#[cfg(test)]
pub(super) use self::job::JobCommand;
use super::Ended;
use super::flags::{EXIT_CODES, GlobalFlags, RunFlags};
use super::invocation::Invocation;
use super::ui::output;

/// The coding agent that you can leave alone.
#[derive(Parser)]
#[command(name = "reckon", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) global: GlobalFlags,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Talk to the agent in the current folder
    Chat(chat::ChatArgs),
    /// Have the agent do a task in the current folder
    #[command(after_help = EXIT_CODES)]
    Run(run::RunArgs),
    /// Go on with a run that has stopped, or give it a follow-up
    #[command(override_usage = "reckon resume [OPTIONS] (RUN | --last) [MESSAGE]", after_help = EXIT_CODES)]
    Resume(resume::ResumeArgs),
    /// Give a run that is going a message, at its next step
    #[command(override_usage = "reckon steer [OPTIONS] (RUN | --last) MESSAGE")]
    Steer(steer::SteerArgs),
    /// Serve an editor over the Agent Client Protocol, on stdio
    Acp(acp::AcpArgs),
    /// Play a script against the real tools and servers, with no model
    #[command(after_help = EXIT_CODES)]
    Replay(replay::ReplayArgs),
    /// Run the project's checks, configured or detected
    #[command(after_help = EXIT_CODES)]
    Verify(RunFlags),
    /// Keep a backlog, and take its items through phases
    #[command(subcommand)]
    Item(item::ItemCommand),
    /// Take a task from a fresh clone to a pull request
    #[command(subcommand)]
    Job(job::JobCommand),
    /// Total the tokens, the cost and the outcomes, here or on a server
    Usage(usage::UsageArgs),
    /// Run the service to which a team hands tasks
    Serve(Box<serve::ServeArgs>),
    /// Make, list and revoke this server's tokens
    #[command(subcommand)]
    Token(token::TokenCommand),
    /// Run a server's jobs on this machine
    Worker(Box<worker::WorkerArgs>),
    /// Run each AgenticSession as a Kubernetes Job
    Operator(operator::OperatorArgs),
    /// Try, check and log in to MCP servers, or be one
    #[command(subcommand)]
    Mcp(mcp::McpCommand),
    /// Look at earlier runs, undo them or remove them
    #[command(subcommand)]
    Runs(runs::RunsCommand),
    /// Show the tools that a run would offer, with their schemas
    Tools(RunFlags),
    /// Watch the agent fix a tiny project, with or without a key
    Demo(RunFlags),
    /// Write .reckon/config.json from the flags and the detected checks
    Init(RunFlags),
    /// Trust the project's config as it is, and list what that allows
    Trust,
    /// Check git, the config, the key, the sandbox and MCP servers
    Doctor(RunFlags),
    /// Look at the configuration
    #[command(subcommand)]
    Config(config::ConfigCommand),
    /// Print a completion script for a shell
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
}

impl Cli {
    /// The part of the grammar that `reckon run` needs. It is much quicker to build than the whole.
    pub(super) fn grammar_of_run() -> clap::Command {
        let run = run::RunArgs::augment_args(clap::Command::default().name("run"));
        GlobalFlags::augment_args(clap::Command::default().name("reckon")).subcommand(run)
    }

    /// `grammar` gives the command line as users see it, for completions.
    pub(super) async fn run(self, grammar: fn() -> clap::Command) -> Ended {
        let invocation = &Invocation::new(self.global)?;
        let Some(command) = self.command else { return chat::run_by_default(invocation).await };
        match command {
            Command::Chat(args) => chat::run(invocation, args).await,
            Command::Steer(args) => steer::run(invocation, args),
            Command::Acp(args) => acp::run(invocation, &args).await,
            Command::Run(args) => run::run(invocation, args).await,
            Command::Resume(args) => resume::run(invocation, args).await,
            Command::Replay(args) => replay::run(invocation, &args).await,
            Command::Verify(flags) => verify::run(invocation, &flags).await,
            Command::Item(command) => item::run(invocation, command).await,
            Command::Job(command) => job::run(invocation, command).await,
            Command::Usage(args) => usage::run(invocation, args).await,
            Command::Serve(args) => serve::run(invocation, *args).await,
            Command::Token(command) => token::run(invocation, command).await,
            Command::Worker(args) => worker::run(invocation, *args).await,
            Command::Operator(args) => operator::run(invocation, args).await,
            Command::Mcp(command) => mcp::run(invocation, command).await,
            Command::Runs(command) => runs::run(invocation, command).await,
            Command::Tools(flags) => tools::run(invocation, &flags).await,
            Command::Demo(flags) => demo::run(invocation.clone(), flags).await,
            Command::Init(flags) => init::run(invocation, &flags),
            Command::Trust => trust::run(invocation),
            Command::Doctor(flags) => Ok(doctor::run(invocation, &flags).await),
            Command::Config(command) => config::run(invocation, &command),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut grammar(), "reckon", &mut script);
                output::raw(&script);
                Ok(0)
            }
        }
    }
}
