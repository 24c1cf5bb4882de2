//! `job run`. The other `job` commands are a server's client, in `client`.

mod dry_run;
mod github_event;
mod many;

use std::sync::Arc;

use clap::{Args, Subcommand, value_parser};

use self::dry_run::DryRun;
use self::github_event::EventFlags;
use super::client::{self, ClientCommand};
use super::operator;
use crate::advice::Front;
use crate::cli::flags::{DeliveryFlags, EXIT_CODES, RunFlags, SubjectFlags};
use crate::cli::invocation::Invocation;
use crate::cli::stdin::message_from;
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, signals};
use crate::config::RunContext;
use crate::git::Git;
use crate::jobs::{self, JobSpec, Provenance, Standalone, Subject};
use crate::text::counted;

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
    #[arg(required_unless_present_any = ["session", "pr", "issue", "github_event"])]
    pub(crate) prompt: Option<String>,
    /// For the operator's Pods: take the task from this AgenticSession, and report to it
    #[arg(long, value_name = "NAME", hide = true, conflicts_with_all = ["prompt", "repo", "repos", "dry_run", "subject", "draft_on_failure", "github_event"])]
    pub(crate) session: Option<String>,
    /// The repository [default: this checkout's origin]
    #[arg(long, value_name = "URL_OR_PATH")]
    pub(crate) repo: Option<String>,
    /// One job for each of these, under one budget: separated by commas, or @FILE with one on each line
    #[arg(long, value_name = "LIST", value_delimiter = ',', action = clap::ArgAction::Append, conflicts_with_all = ["repo", "pr", "issue", "github_event"])]
    pub(crate) repos: Vec<String>,
    /// How many of --repos run at once [default: 3]
    #[arg(long, value_name = "N", requires = "repos", value_parser = value_parser!(u8).range(1..=32))]
    pub(crate) parallel: Option<u8>,
    #[command(flatten)]
    pub(crate) subject: SubjectFlags,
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
    pub(crate) event: EventFlags,
    #[command(flatten)]
    pub(crate) delivery: DeliveryFlags,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

pub(crate) async fn run(invocation: &Invocation, command: JobCommand) -> Ended {
    match command {
        JobCommand::Run(args) => run_job(invocation, *args).await,
        JobCommand::Client(command) => client::run(invocation, command).await,
    }
}

async fn run_job(invocation: &Invocation, args: JobRun) -> Ended {
    let JobRun { prompt, session, repo, name, phased, no_push, redis, delivery, flags, .. } = args;
    if phased {
        flags.refuse_those_of_one_run()?;
    }
    let template = invocation.template(&flags, &delivery, RunContext::Job)?;
    if let Some(name) = session {
        return operator::run_session(invocation, &name, template).await;
    }
    let env = &invocation.env;
    let prompt = message_from(prompt.unwrap_or_default())?;
    let spec_for = |remote| JobSpec {
        id: JobSpec::new_id(),
        attempt: 1,
        is_hosted: false,
        remote,
        prompt: prompt.clone(),
        subject: args.subject.subject(),
        as_of: None,
        draft_on_failure: args.subject.draft_on_failure,
        name: name.clone(),
        phased,
        draft: delivery.draft,
        push: !no_push,
        notifies: true,
        shared_budget: None,
        redis: redis.clone().or(env.get("RECKON_REDIS_URL").map(str::to_owned)),
        provenance: Provenance::default(),
    };
    let mut specs = if args.event.github_event {
        let spec = github_event::job(invocation, &args.event, &template, flags.dry_run, spec_for);
        Vec::from_iter(spec.await?)
    } else if args.repos.is_empty() {
        let remote = invocation.remote(repo.as_deref()).await?;
        if repo.is_none() && args.subject.subject() == Subject::Prompt {
            warn_of_unpushed_commits(invocation).await;
        }
        vec![spec_for(remote)]
    } else {
        many::remotes(invocation, &args.repos)?.into_iter().map(spec_for).collect()
    };
    if flags.dry_run {
        for spec in &specs {
            DryRun::of(spec, template.clone())?.show(invocation);
        }
        return Ok(0);
    }
    let settings = template.config(None, None)?.settings;
    for note in jobs::sweep(env, &template.secrets(&settings)).await {
        output::warning(&note);
    }
    let canceller = signals::cancel_on_signals(signals::TO_CLEAN_UP);
    if !args.repos.is_empty() {
        crate::run::check_message(&prompt)?;
        return many::run(
            invocation,
            specs,
            args.parallel,
            &template,
            &settings.budget,
            &canceller,
        )
        .await;
    }
    let Some(spec) = specs.pop() else { return Ok(0) };
    let events = jobs::start(spec, template, Arc::new(Standalone), canceller).await?;
    Ok(task_progress::follow(&invocation.global, Front::Job, events)
        .await
        .map_or(FAILED, |task_outcome| task_outcome.outcome.exit_code))
}

/// A job clones `origin`, which a newcomer may take for this folder.
async fn warn_of_unpushed_commits(invocation: &Invocation) {
    let git = Git::at(invocation.workspace(), &invocation.env);
    let ahead = git.line(&["rev-list", "--count", "HEAD", "--not", "--remotes"]).await;
    if let Ok(Ok(count @ 1..)) = ahead.map(|count| count.parse::<usize>()) {
        let commits = counted(count, "commit");
        output::warning(&format!(
            "the job clones origin, and will not see {commits} that you have not pushed"
        ));
    }
}
