//! The command line of `serve`, `token`, `worker`, `operator`, and of the commands that are a server's client.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand, ValueEnum, value_parser};

use super::task_args::DeliveryFlags;
use crate::cli::args::{EXIT_CODES, RunFlags, parse_dollars};
use crate::config::parse_seconds;

pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:7325";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum ExecutorKind {
    Local,
    #[value(alias = "worker", alias = "grpc")]
    Workers,
    #[value(alias = "k8s")]
    Kubernetes,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct OperatorArgs {
    #[command(subcommand)]
    pub(crate) command: Option<OperatorCommand>,
    /// A namespace to watch (repeatable) [default: the kubeconfig's, or the Pod's own]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub(crate) namespace: Vec<String>,
    /// Watch every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub(crate) all_namespaces: bool,
}

#[derive(Subcommand)]
pub(crate) enum OperatorCommand {
    /// Print the definition of AgenticSession, for `kubectl apply -f -`
    Crd,
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// Where to listen; port 0 takes any
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    pub(crate) listen: String,
    /// Where jobs run: local (in this process), workers or kubernetes
    #[arg(
        long,
        value_name = "KIND",
        value_enum,
        default_value = "local",
        hide_possible_values = true
    )]
    pub(crate) executor: ExecutorKind,
    /// The most active tasks of one user
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_per_user: u32,
    /// The most running tasks of one project
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_per_project: u32,
    /// The most running tasks in all
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    pub(crate) max_jobs: u32,
    /// Let a task name a repository by its path
    #[arg(long)]
    pub(crate) allow_local_repos: bool,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    /// How long running tasks have after SIGTERM, before they go back into the queue
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_seconds)]
    pub(crate) drain_timeout: u64,
    /// How long a worker may be away before its jobs are given out again
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_seconds)]
    pub(crate) worker_grace: u64,
    /// How long the events and the patch of a task are kept
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_seconds)]
    pub(crate) keep_logs: u64,
    #[command(flatten)]
    pub(crate) jobs: JobFlags,
}

/// For every job that a server or a worker has.
#[derive(Args)]
pub(crate) struct JobFlags {
    /// Also stream the logs of this machine's jobs to Redis [variable: RECKON_REDIS_URL]
    #[arg(long, value_name = "URL")]
    pub(crate) redis: Option<String>,
    #[command(flatten)]
    pub(crate) delivery: DeliveryFlags,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Print a new token; it cannot be shown again
    Create {
        /// Whose it is
        #[arg(long, value_name = "NAME", required_unless_present_any = ["worker", "admin"])]
        user: Option<String>,
        /// A project that it is for (repeatable)
        #[arg(long, value_name = "NAME", value_delimiter = ',', required_unless_present_any = ["worker", "admin"], conflicts_with_all = ["worker", "admin"])]
        project: Vec<String>,
        /// For a program: past --max-per-user, its tasks wait and are not refused
        #[arg(long, group = "role")]
        service: bool,
        /// For `reckon worker`
        #[arg(long, group = "role")]
        worker: bool,
        /// For every project's tasks
        #[arg(long, group = "role")]
        admin: bool,
    },
    /// List the tokens' ids and rights
    List,
    /// End a token, at once
    Revoke {
        /// Its id, or the token itself
        id: String,
    },
}

/// The token is taken from RECKON_TOKEN, since other users can read a command line.
#[derive(Args)]
pub(crate) struct Connection {
    /// The server; the token is in RECKON_TOKEN [variable: RECKON_SERVER] [default: http://127.0.0.1:7325]
    #[arg(long, value_name = "URL", help_heading = "Server")]
    pub(crate) server: Option<String>,
    /// Trust this certificate, in place of the system's
    #[arg(long, value_name = "FILE", help_heading = "Server")]
    pub(crate) ca_cert: Option<PathBuf>,
    /// Send the token over http to another machine
    #[arg(long, alias = "insecure", help_heading = "Server")]
    pub(crate) allow_plaintext: bool,
}

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// How tasks name this worker [default: the host's name]
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// How many jobs run at once
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u32).range(1..=1000))]
    pub(crate) slots: u32,
    /// How many more wait here
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(..=1000))]
    pub(crate) queue: u32,
    #[command(flatten)]
    pub(crate) connection: Connection,
    #[command(flatten)]
    pub(crate) jobs: JobFlags,
}

#[derive(Args)]
pub(crate) struct InProject {
    /// The project [variable: RECKON_PROJECT] [default: the token's only one]
    #[arg(long, value_name = "NAME", help_heading = "Server")]
    pub(crate) project: Option<String>,
    #[command(flatten)]
    pub(crate) connection: Connection,
}

#[derive(Args)]
pub(crate) struct OneTask {
    /// The task's id
    #[arg(value_parser = parse_task_id)]
    pub(crate) id: String,
    #[command(flatten)]
    pub(crate) place: InProject,
}

/// In a URL, `..` or nothing would name another route.
fn parse_task_id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_id.then(|| text.to_owned()).ok_or("`reckon job list` shows the ids")
}

#[derive(Subcommand)]
pub(crate) enum ClientCommand {
    /// Hand a task to a server, and print its id
    #[command(after_help = EXIT_CODES)]
    Submit(Box<Submission>),
    /// List a project's tasks on a server, newest first
    List {
        /// Only those that are queued, running, completed, failed and so on
        #[arg(long)]
        status: Option<String>,
        /// Only this user's
        #[arg(long, value_name = "NAME")]
        creator: Option<String>,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 50, value_parser = value_parser!(u32).range(1..))]
        limit: u32,
        #[command(flatten)]
        place: InProject,
    },
    /// Show a server's task
    Show {
        #[command(flatten)]
        task: OneTask,
        /// Print its patch, for `git apply`
        #[arg(long)]
        patch: bool,
    },
    /// Print what a server's task has done
    #[command(after_help = EXIT_CODES)]
    Logs {
        #[command(flatten)]
        task: OneTask,
        /// Go on until it ends, and exit as its job did
        #[arg(short, long)]
        follow: bool,
    },
    /// Stop a server's task
    Cancel(OneTask),
    /// Queue a server's task again
    Retry(OneTask),
}

#[derive(Args)]
pub(crate) struct Submission {
    /// The task, or - to read it from stdin
    pub(crate) prompt: String,
    /// The repository [default: this checkout's origin]
    #[arg(long, value_name = "URL")]
    pub(crate) repo: Option<String>,
    /// The branch to start from, and to open the pull request against
    #[arg(long, value_name = "BRANCH")]
    pub(crate) base: Option<String>,
    /// Work on the branch reckon/NAME; while that has an open pull request, only report it
    #[arg(long)]
    pub(crate) name: Option<String>,
    /// One of the project's named agents; --agent is taken as such a name too
    #[arg(long, value_name = "NAME")]
    pub(crate) agent_name: Option<String>,
    /// One of the server's environments
    #[arg(long, value_name = "NAME")]
    pub(crate) environment: Option<String>,
    /// Go through research, plan, implement and review
    #[arg(long)]
    pub(crate) phased: bool,
    /// Open the pull request as a draft
    #[arg(long)]
    pub(crate) draft: bool,
    /// Only verify the work, and keep it as a patch
    #[arg(long, conflicts_with = "draft")]
    pub(crate) no_push: bool,
    /// A time limit within the project's, in seconds or as in 30m
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    pub(crate) timeout: Option<u64>,
    /// A budget within the project's
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub(crate) max_cost: Option<f64>,
    /// The same, in tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub(crate) max_total_tokens: Option<u64>,
    /// With the same key again, get the first task and make no second
    #[arg(long, value_name = "KEY")]
    pub(crate) idempotency_key: Option<String>,
    /// Then show its log until it ends, and exit as its job did
    #[arg(short, long, alias = "wait")]
    pub(crate) follow: bool,
    #[command(flatten)]
    pub(crate) place: InProject,
}
