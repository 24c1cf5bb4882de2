//! `item run`: wires an item to its repository and, for a pull request, to a forge.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;

use clap::Args;
use futures::FutureExt;
use serde_json::json;

use crate::cli::flags::{DeliveryFlags, RunFlags};
use crate::cli::invocation::Invocation;
use crate::cli::ui::{output, task_progress};
use crate::cli::{Ended, FAILED, signals};
use crate::config::{RunContext, Settings};
use crate::event::{Failure, FailureKind, Status};
use crate::git::Repository;
use crate::items;
use crate::items::{Assignment, Backlog, Item, Phase};
use crate::jobs::{Destination, Provenance, Publication, Remote, Standalone};
use crate::run::{Canceller, StartError};
use crate::workflow::{GeneratedFiles, Reporter, RunGroup, RunTemplate, TaskEventKind};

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

/// What is the same for every item of one command.
#[derive(Clone)]
struct Plan {
    template: RunTemplate,
    settings: Settings,
    project_dir: PathBuf,
    repository: Repository,
    destination: Option<Destination>,
    until: Option<Phase>,
    draft: bool,
}

pub(crate) async fn run(invocation: &Invocation, args: ItemRun) -> Ended {
    args.flags.refuse_those_of_one_run()?;
    if args.delivery.draft && !args.pr {
        return Err(StartError::usage("--draft is for a pull request; pass --pr too"));
    }
    let (project_dir, env) = (invocation.workspace(), &invocation.env);
    let backlog = Backlog::of(project_dir);
    let mut code = 0;
    let mut chosen = match &args.id {
        Some(id) => vec![backlog.find(id)?],
        None => backlog
            .folders()
            .iter()
            .filter_map(|folder| {
                Item::open(folder)
                    .inspect_err(|error| {
                        output::error(&error.to_string());
                        code = FAILED;
                    })
                    .ok()
            })
            .collect(),
    };
    let last = args.until.unwrap_or(Phase::Pr).min(if args.pr { Phase::Pr } else { Phase::Review });
    chosen.retain(|item| args.id.is_some() || item.record.phase <= last);
    if chosen.is_empty() {
        output::note("No item has work left; `reckon item list` shows the backlog.");
        return Ok(code);
    }

    let mut template = invocation.template(&args.flags, &args.delivery, RunContext::Item)?;
    let settings = template.config(Some(project_dir), None)?.settings;
    let not_git = |_| {
        StartError::usage(format!(
            "an item's work is committed, and {} is no git repository; run `git init` and commit",
            project_dir.display()
        ))
    };
    let repository = Repository::of_work_tree(project_dir, env).await.map_err(not_git)?;
    let mut destination = None;
    if args.pr {
        let origin = Remote::origin_of(project_dir, env)
            .await
            .map_err(|why| StartError::usage(format!("{why}; add one, or leave out --pr")))?;
        destination = Some(Destination::new(origin, &settings, &mut template)?);
    }
    let phases = |item: &Item| items::phases_to_run(item.record.phase, args.until, args.pr);
    if args.flags.dry_run {
        return dry_run(invocation, &template, chosen.iter().map(|item| (item, phases(item))));
    }
    let earliest =
        chosen.iter().min_by_key(|item| item.record.phase).map(phases).unwrap_or_default();
    template.preflight(Some(project_dir), project_dir, &earliest)?;

    let plan = Plan {
        template,
        settings,
        project_dir: project_dir.to_owned(),
        repository,
        destination,
        until: args.until,
        draft: args.delivery.draft,
    };
    let canceller = signals::cancel_on_signals(signals::TO_CLEAN_UP);
    for item in chosen {
        let ended = match run_one(invocation, plan.clone(), &item, canceller.clone()).await {
            Err(error) if args.id.is_none() => {
                output::error(&error.message);
                FAILED
            }
            ended => ended?,
        };
        // Items stand alone, so one that fails does not hold up the rest.
        code = canceller.exit_code().unwrap_or(if code == 0 { ended } else { code });
        if canceller.exit_code().is_some() {
            break;
        }
    }
    Ok(code)
}

async fn run_one(invocation: &Invocation, plan: Plan, item: &Item, canceller: Canceller) -> Ended {
    let (private, _lock) = items::hold(item, &invocation.env)?;
    // Another process may have worked on it until now.
    let mut item = Item::open(&item.folder)?;
    let (reporter, events) = Reporter::new(plan.template.secrets(&plan.settings));
    let mut group =
        RunGroup::new(plan.template.clone(), &plan.settings, reporter, canceller, &item.branch());
    tokio::spawn(async move {
        let work =
            AssertUnwindSafe(plan.deliver(&mut group, &mut item, private)).catch_unwind().await;
        let task_outcome = group.conclude(work.unwrap_or_else(|_| Err(Failure::crashed())));
        group.reporter.tell(TaskEventKind::ItemFinished(Box::new(task_outcome))).await;
    });
    Ok(task_progress::follow(&invocation.global, events)
        .await
        .map_or(FAILED, |task_outcome| task_outcome.outcome.exit_code))
}

impl Plan {
    async fn deliver(
        &self,
        group: &mut RunGroup,
        item: &mut Item,
        private: PathBuf,
    ) -> Result<Status, Failure> {
        let repository = &self.repository;
        let assignment = Assignment {
            project_dir: &self.project_dir,
            repository,
            private,
            until: self.until,
            wants_pull_request: self.destination.is_some(),
            trailers: Vec::new(),
        };
        let status = items::advance(group, item, assignment, &mut GeneratedFiles::new()).await?;
        let (Some(destination), Phase::Pr, Some(base), Some(commit)) = (
            &self.destination,
            item.record.phase,
            &item.record.base,
            group.task_outcome.commit.clone(),
        ) else {
            return Ok(status);
        };
        let Some(branch) = base.branch.as_ref().or(self.settings.base_branch.as_ref()) else {
            return Err(Failure::new(
                FailureKind::Git,
                "the item did not start from a branch; name the pull request's target with --base",
            ));
        };
        let branch = branch.trim_start_matches("origin/");
        let known = repository.commit_named(&format!("refs/remotes/origin/{branch}")).await;
        let start = repository.commit_named(&base.commit).await.unwrap_or_default();
        if let Some(known) = &known
            && !repository.is_ancestor(&start, known).await
        {
            group.reporter.warn(format!("the item started from commits that origin/{branch} lacks, and these are pushed with it")).await;
        }
        let work = Publication {
            repository,
            base_branch: branch,
            base_commit: known.as_ref().unwrap_or(&start),
            commit: &commit,
            title: &item.record.title,
            task: &items::task_of(item),
            draft: self.draft,
            provenance: &Provenance::default(),
        };
        destination.publish(group, &Standalone, &work).await?;
        (item.record.phase, item.record.pr_url, group.task_outcome.next_phase) =
            (Phase::Done, group.task_outcome.pr_url.clone(), None);
        item.save()?;
        Ok(status)
    }
}

fn dry_run<'a>(
    invocation: &Invocation,
    template: &RunTemplate,
    chosen: impl Iterator<Item = (&'a Item, Vec<Option<&'a str>>)>,
) -> Ended {
    for (item, phases) in chosen {
        let mut rows = Vec::new();
        for phase in phases {
            let settings = template.config(Some(invocation.workspace()), phase)?.settings;
            rows.push([
                phase.unwrap_or_default().to_owned(),
                settings.kind().to_string(),
                settings.agent.rlm.model.unwrap_or_default(),
            ]);
        }
        if invocation.global.json {
            let phases: Vec<_> = rows.iter().map(|[phase, agent, model]| json!({ "phase": phase, "agent": agent, "model": Some(model).filter(|model| !model.is_empty()) })).collect();
            output::json_line(
                &json!({ "type": "dry_run", "item_id": item.id, "branch": item.branch(), "phases": phases }),
            );
        } else {
            output::line(&format!(
                "Dry run: item {} would go through these phases, on the branch {}.",
                item.id,
                item.branch()
            ));
            output::table(&rows);
        }
    }
    Ok(0)
}
