//! The `reckon` command: arguments, terminal output and exit codes. Wires the rest together.

mod args;
mod commands;
mod invocation;
mod signals;
mod ui;
mod unsupported_flags;

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::args::{Cli, Command, ConfigCommand};
#[cfg(feature = "kubernetes")]
use self::commands::operator;
use self::commands::task_args::{ItemRun, JobCommand};
#[cfg(feature = "server")]
use self::commands::{client, serve};
use self::commands::{config, demo, doctor, inspect, item, job, mcp, project, run, runs};
use self::invocation::Invocation;
use self::ui::output;
use crate::config::Kind;
use crate::environment::{Environment, Secrets};
use crate::items::Backlog;
use crate::run::StartError;

/// An exit code, or why nothing was started.
type Ended = Result<u8, StartError>;

const FAILED: u8 = 1;
const NOT_STARTED: u8 = 2;

pub fn main() -> ExitCode {
    let cli = match unsupported_flags::parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|arg| arg == "--json") => {
            let message = error.to_string();
            return report(&StartError::usage(message.trim_start_matches("error: ").trim()), true)
                .into();
        }
        Err(error) => error.exit(),
    };
    // Keeps other processes of the same user, our commands among them, out of our environment.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    if std::env::var_os("RECKON_LOG").is_some() {
        // Only our own lines: those of libraries may hold whole requests.
        let ours = Targets::new().with_target("reckon", LevelFilter::DEBUG);
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
            .with(ours)
            .init();
    }

    if matches!(cli.command, Command::Run { .. } | Command::Resume { .. })
        && cli.global.agent.is_none_or(|kind| kind == Kind::Rlm)
    {
        crate::model::warm_up();
    }
    let json = cli.global.json;
    // The run gets a thread of its own, so that a blocked stdout cannot hold up its deadline.
    let ended =
        match tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build() {
            Ok(runtime) => {
                let ended = runtime.block_on(dispatch(cli));
                runtime.shutdown_timeout(Duration::from_millis(300));
                ended
            }
            Err(error) => Err(StartError::usage(format!("cannot start a thread: {error}"))),
        };
    let code = ended.unwrap_or_else(|error| report(&error, json));
    match output::LOST.get() {
        Some(why) => {
            output::error(&format!("cannot write to stdout: {why}"));
            code.max(FAILED).into()
        }
        None => code.into(),
    }
}

async fn dispatch(cli: Cli) -> Ended {
    let invocation = Invocation::new(cli.global)?;
    match cli.command {
        Command::Run { prompt, flags } if Backlog::of(invocation.workspace()).has(&prompt) => {
            item::run(&invocation, ItemRun { id: Some(prompt), flags, ..ItemRun::default() }).await
        }
        Command::Run { prompt, flags } => run::run(&invocation, prompt, &flags).await,
        Command::Resume { run, message, last, flags } => {
            run::resume(&invocation, run, message, last, &flags).await
        }
        Command::Replay { script, flags, direct } => {
            run::replay(&invocation, &script, &flags, &direct).await
        }
        Command::Verify(flags) => run::verify(&invocation, &flags).await,
        Command::Item(command) => item::item(&invocation, command).await,
        Command::Job(JobCommand::Run(args)) => job::run(&invocation, *args).await,
        #[cfg(feature = "server")]
        Command::Job(JobCommand::Client(command)) => client::client(&invocation, command).await,
        #[cfg(feature = "server")]
        Command::Serve(args) => serve::serve(&invocation, *args).await,
        #[cfg(feature = "server")]
        Command::Token(command) => serve::token(&invocation, command).await,
        #[cfg(feature = "server")]
        Command::Worker(args) => serve::worker(&invocation, *args).await,
        #[cfg(not(feature = "server"))]
        Command::Job(_) | Command::Serve(_) | Command::Token(_) => Err(lacks_feature("server")),
        #[cfg(not(feature = "server"))]
        Command::Worker(_) => Err(lacks_feature("grpc")),
        #[cfg(feature = "kubernetes")]
        Command::Operator(args) => operator::operator(&invocation, args).await,
        #[cfg(not(feature = "kubernetes"))]
        Command::Operator(_) => Err(lacks_feature("kubernetes")),
        Command::Mcp(command) => mcp::mcp(&invocation, command).await,
        Command::Runs(command) => runs::runs(&invocation, command).await,
        Command::Tools(flags) => inspect::tools(&invocation, &flags).await,
        Command::Demo(flags) => demo::demo(invocation, flags).await,
        Command::Init(flags) => project::init(&invocation, &flags),
        Command::Trust => project::trust(&invocation),
        Command::Doctor(flags) => Ok(doctor::doctor(&invocation, &flags).await),
        Command::Config(ConfigCommand::Show(flags)) => config::show(&invocation, &flags),
        Command::Config(ConfigCommand::Schema) => {
            output::document(&crate::config::editor_schema());
            Ok(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut unsupported_flags::command(),
                "reckon",
                &mut script,
            );
            output::raw(&script);
            Ok(0)
        }
    }
}

#[cfg(not(all(feature = "grpc", feature = "kubernetes")))]
fn lacks_feature(name: &str) -> StartError {
    StartError::usage(format!(
        "this reckon was built without that; install it with `--features {name}`"
    ))
}

fn report(error: &StartError, json: bool) -> u8 {
    let secrets = Secrets::new([], Environment::of_process().texts());
    let error = StartError::new(error.kind, secrets.mask(&error.message));
    if json {
        output::json_line(&json!({ "type": "error", "error": error, "exit_code": NOT_STARTED }));
    } else {
        output::error(&error.message);
    }
    NOT_STARTED
}
