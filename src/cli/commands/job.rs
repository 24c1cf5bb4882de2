//! `job run`. The other `job` commands are a server's client, in `client`.

use std::sync::Arc;

use clap::{Args, Subcommand};
use serde::Serialize;

use super::client::{self, ClientCommand};
use super::operator;
use crate::advice::Front;
use crate::cli::flags::{DeliveryFlags, EXIT_CODES, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, signals};
use crate::config::{Kind, RunContext};
use crate::jobs;
use crate::jobs::{Destination, JobSpec, Provenance, Remote, Standalone, Subject};
use crate::run::StartError;
use crate::workflow::RunTemplate;
use crate::workflow::commit_text::title;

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
    #[arg(required_unless_present_any = ["session", "pr", "issue"])]
    pub(crate) prompt: Option<String>,
    /// For the operator's Pods: take the task from this AgenticSession, and report to it
    #[arg(long, value_name = "NAME", hide = true, conflicts_with_all = ["prompt", "repo", "dry_run", "subject", "draft_on_failure"])]
    pub(crate) session: Option<String>,
    /// The repository [default: this checkout's origin]
    #[arg(long, value_name = "URL_OR_PATH")]
    pub(crate) repo: Option<String>,
    /// Add a commit to this branch, on top of whatever it has
    #[arg(long, value_name = "BRANCH", group = "subject", conflicts_with_all = NOT_FOR_FOLLOW_UPS)]
    pub(crate) onto: Option<String>,
    /// Add a commit to this pull request, for its review comments and failed CI, and answer there
    #[arg(long, value_name = "N", group = "subject", conflicts_with_all = NOT_FOR_FOLLOW_UPS, value_parser = number)]
    pub(crate) pr: Option<u64>,
    /// Take the task from this issue
    #[arg(long, value_name = "N", group = "subject", value_parser = number)]
    pub(crate) issue: Option<u64>,
    /// Publish work that fails its checks too, as a marked draft; the exit code stays 4
    #[arg(long, conflicts_with = "no_push")]
    pub(crate) draft_on_failure: bool,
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

const NOT_FOR_FOLLOW_UPS: [&str; 4] = ["name", "phased", "draft", "draft_on_failure"];

fn number(given: &str) -> Result<u64, &'static str> {
    given.trim_start_matches('#').parse().map_err(|_| "write only its number, such as 12")
}

pub(crate) async fn run(invocation: &Invocation, command: JobCommand) -> Ended {
    match command {
        JobCommand::Run(args) => run_job(invocation, *args).await,
        JobCommand::Client(command) => client::run(invocation, command).await,
    }
}

async fn run_job(invocation: &Invocation, args: JobRun) -> Ended {
    let JobRun { prompt, session, repo, name, phased, no_push, redis, delivery, flags, .. } = args;
    let subjects = [
        args.onto.map(Subject::Branch),
        args.pr.map(Subject::PullRequest),
        args.issue.map(Subject::Issue),
    ];
    if phased {
        flags.refuse_those_of_one_run()?;
    }
    let template = invocation.template(&flags, &delivery, RunContext::Job)?;
    if let Some(name) = session {
        return operator::run_session(invocation, &name, template).await;
    }
    let env = &invocation.env;
    let remote = match repo {
        Some(repo) => Remote::parse(&repo, &invocation.cwd, env),
        None => Remote::origin_of(invocation.workspace(), env)
            .await
            .map_err(|why| format!("{why}; name the repository with --repo")),
    };
    let spec = JobSpec {
        id: JobSpec::new_id(),
        attempt: 1,
        is_hosted: false,
        remote: remote.map_err(StartError::usage)?,
        prompt: message_from(prompt.unwrap_or_default())?,
        subject: subjects.into_iter().flatten().next().unwrap_or_default(),
        draft_on_failure: args.draft_on_failure,
        name,
        phased,
        draft: delivery.draft,
        push: !no_push,
        redis: redis.or(env.get("RECKON_REDIS_URL").map(str::to_owned)),
        provenance: Provenance::default(),
    };
    if flags.dry_run {
        DryRun::of(&spec, template)?.show(invocation);
        return Ok(0);
    }
    let secrets = template.secrets(&template.config(None, None)?.settings);
    for note in jobs::sweep(env, &secrets).await {
        output::warning(&note);
    }
    let canceller = signals::cancel_on_signals(signals::TO_CLEAN_UP);
    let events = jobs::start(spec, template, Arc::new(Standalone), canceller).await?;
    Ok(task_progress::follow(&invocation.global, Front::Job, events)
        .await
        .map_or(FAILED, |task_outcome| task_outcome.outcome.exit_code))
}

/// What `--dry-run` shows. The JSON form is a public format.
#[derive(Serialize)]
#[serde(tag = "type", rename = "dry_run")]
struct DryRun {
    repo: String,
    base: Option<String>,
    branch: String,
    push: bool,
    forge_url: Option<String>,
    agent: Kind,
    warnings: Vec<String>,
}

impl DryRun {
    fn of(spec: &JobSpec, mut template: RunTemplate) -> Result<Self, StartError> {
        if spec.subject.needs_prompt() {
            crate::run::check_message(&spec.prompt)?;
        }
        let settings = template.config(None, None)?.settings;
        let mut forge_url = None;
        let mut warnings = Vec::new();
        match Destination::new(spec.remote.clone(), &settings, &mut template) {
            _ if !spec.push => {}
            Ok(destination) => forge_url = destination.forge_api(),
            Err(error) => {
                warnings.push(format!("a real job would not start: {}", error.worded(Front::Job)))
            }
        }
        let branch = match &spec.subject {
            Subject::Branch(branch) => branch.clone(),
            Subject::PullRequest(number) => format!("that of pull request {number}"),
            Subject::Issue(number) if spec.name.is_none() => {
                format!("one named after issue {number}")
            }
            _ => {
                spec.branch(&title(&template.secrets(&settings).mask(&spec.prompt)), Front::Job)?
            }
        };
        Ok(Self {
            repo: spec.remote.url.clone(),
            base: match spec.subject {
                Subject::PullRequest(number) => {
                    Some(format!("the target of pull request {number}"))
                }
                _ => settings.base_branch.clone(),
            },
            branch,
            push: spec.push,
            forge_url,
            agent: settings.kind(),
            warnings,
        })
    }

    fn show(self, invocation: &Invocation) {
        if invocation.global.json {
            return output::json_line(&self);
        }
        output::line(
            "Dry run: nothing was cloned, so the repository's own config and checks are not shown.",
        );
        let forge = self.forge_url.map(|api| format!("through {api}"));
        let rows = [
            ("repository", self.repo),
            ("base", self.base.unwrap_or("its default branch".to_owned())),
            ("branch", if self.push { self.branch } else { "none is pushed".to_owned() }),
            ("pull request", forge.unwrap_or("none".to_owned())),
            ("agent", self.agent.to_string()),
        ];
        output::table(&rows.map(|(name, value)| [name.to_owned(), value]));
        for warning in &self.warnings {
            output::warning(warning);
        }
    }
}
