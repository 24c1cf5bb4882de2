//! `job run --repos`: one job for each repository, a few at a time, and a table at the end.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use futures::StreamExt;
use itertools::Itertools;
use serde::Serialize;

use crate::advice::{Control, Front, Hint};
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::ui::render::{one_line, spending};
use crate::cli::{Ended, NOT_STARTED};
use crate::config::BudgetSettings;
use crate::event::{EventKind, Failure, FailureKind, Status, Usage};
use crate::evidence::EvidenceLevel;
use crate::files::{self, MIB};
use crate::jobs::{self, JobSpec, Remote, Standalone};
use crate::run::{Budget, Canceller, StartError};
use crate::text;
use crate::workflow::{RunTemplate, TaskEvent, TaskEventKind, TaskOutcome};

const PARALLEL: u8 = 3;
const MAX_REPOS: usize = 1000;

/// The last line of `--json`, which is a public format.
#[derive(Serialize)]
#[serde(tag = "type", rename = "jobs_finished")]
struct Summary {
    /// In the order in which the repositories were given.
    jobs: Vec<Row>,
    usage: Usage,
    exit_code: u8,
}

#[derive(Serialize)]
struct Row {
    repo: String,
    /// Null if it was not started.
    job_id: Option<String>,
    status: Status,
    exit_code: u8,
    verified: bool,
    evidence: EvidenceLevel,
    pr_url: Option<String>,
    error: Option<Failure>,
    usage: Usage,
    #[serde(skip)]
    verdict: String,
    #[serde(skip)]
    whereabouts: Option<String>,
}

/// Each repository once. `@FILE` stands for the lines of that file.
pub(super) fn remotes(
    invocation: &Invocation,
    given: &[String],
) -> Result<Vec<Remote>, StartError> {
    let mut names = Vec::new();
    for entry in given.iter().map(|entry| entry.trim()) {
        let Some(file) = entry.strip_prefix('@') else {
            let path = invocation.env.locate(&invocation.cwd, Path::new(entry));
            if is_list(&path) {
                let why = format!("--repos: {entry} is a file; to take its lines, write @{entry}");
                return Err(StartError::usage(why));
            }
            names.push(entry.to_owned());
            continue;
        };
        let bytes =
            files::read_regular(&invocation.env.locate(&invocation.cwd, Path::new(file)), MIB)
                .map_err(|error| {
                    StartError::usage(format!("--repos: cannot read {file}: {error}"))
                })?;
        let lines = text::decode(&bytes);
        for line in lines.split(['\r', '\n']).map(str::trim).filter(|it| !it.starts_with('#')) {
            let name = line.split_once(" #").map_or(line, |(name, _comment)| name);
            names.push(name.trim().to_owned());
        }
    }
    names.retain(|name| !name.is_empty());
    if !(1..=MAX_REPOS).contains(&names.len()) {
        return Err(StartError::usage(format!("--repos takes from 1 to {MAX_REPOS} repositories")));
    }
    let remotes = names.iter().map(|name| Remote::parse(name, &invocation.cwd, &invocation.env));
    let remotes: Vec<_> = remotes.try_collect().map_err(StartError::usage)?;
    let plain =
        |remote: &Remote| remote.url.trim_end_matches('/').trim_end_matches(".git").to_owned();
    Ok(remotes.into_iter().unique_by(plain).collect())
}

/// The only file that can be cloned is a git bundle.
fn is_list(path: &Path) -> bool {
    let Ok(mut file) = files::open_regular(path) else { return false };
    let mut start = [0; 15];
    file.read_exact(&mut start).is_err() || !start.ends_with(b"git bundle")
}

pub(super) async fn run(
    invocation: &Invocation,
    specs: Vec<JobSpec>,
    parallel: Option<u8>,
    template: &RunTemplate,
    limits: &BudgetSettings,
    canceller: &Canceller,
) -> Ended {
    let batch = Batch { invocation, template, limits, canceller, budget: Budget::default() };
    let jobs = futures::stream::iter(specs.into_iter().enumerate())
        .map(async |(place, spec)| (place, batch.run_one(spec).await))
        .buffer_unordered(parallel.unwrap_or(PARALLEL).into());
    let mut jobs: Vec<_> = jobs.collect().await;
    jobs.sort_by_key(|(place, _)| *place);
    let jobs = jobs.into_iter().map(|(_, row)| row).collect_vec();
    let mut codes = jobs.iter().map(|job| job.exit_code).filter(|code| *code != 0);
    let exit_code = codes.next().map_or(0, |first| canceller.exit_code().unwrap_or(first));
    let summary = Summary { usage: batch.budget.total().usage, exit_code, jobs };
    if invocation.global.json {
        output::json_line(&summary)
    } else {
        summary.print()
    }
    Ok(exit_code)
}

struct Batch<'a> {
    invocation: &'a Invocation,
    template: &'a RunTemplate,
    limits: &'a BudgetSettings,
    canceller: &'a Canceller,
    budget: Budget,
}

impl Batch<'_> {
    async fn run_one(&self, spec: JobSpec) -> Row {
        let repo = spec.remote.url.clone();
        let not_started = |failure: Failure| Row {
            verdict: "not started".to_owned(),
            ..Row::of(&repo, None, TaskOutcome::failed(failure.worded(Front::Job)))
        };
        if self.canceller.is_cancelled() {
            return not_started(Failure::cancelled());
        }
        if self.budget.is_spent(self.limits) {
            let hint = Hint(|front| {
                let [cost, tokens] =
                    [Control::MaxCost, Control::MaxTotalTokens].map(|it| front.name(it));
                format!("({cost} and {tokens} are for all the jobs together)")
            });
            return not_started(
                Failure::new(FailureKind::Budget, "the budget is spent").with_hint(hint),
            );
        }
        let id = spec.id.clone();
        let spec = JobSpec { shared_budget: Some(self.budget.clone()), ..spec };
        let lease = Arc::new(Standalone);
        let mut events =
            match jobs::start(spec, self.template.clone(), lease, self.canceller.clone()).await {
                Ok(events) => events,
                Err(error) => return Row { exit_code: NOT_STARTED, ..not_started(error.into()) },
            };
        let mut last = TaskOutcome::failed(Failure::crashed());
        while let Some(event) = events.recv().await {
            self.show(&repo, &event);
            if let TaskEventKind::JobFinished(ended) = event.kind {
                last = *ended;
            }
        }
        Row::of(&repo, Some(id), last)
    }

    /// Several transcripts at once could not be read, so a person gets only each job's stages.
    fn show(&self, repo: &str, event: &TaskEvent) {
        let global = &self.invocation.global;
        if global.json {
            return output::json_line(event);
        }
        let repo = repo.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).take(2);
        let repo = repo.collect_vec().into_iter().rev().join("/");
        let said = match &event.kind {
            TaskEventKind::OfRun(EventKind::Warning { message }) => {
                return output::warning(&format!("{repo}: {message}"));
            }
            TaskEventKind::JobFinished(ended) => Some(ended.verdict()),
            kind => kind.headline(),
        };
        if let Some(said) = said.filter(|_| !global.quiet) {
            output::note(&format!("▸ {repo}: {}", one_line(&said)));
        }
    }
}

impl Row {
    fn of(repo: &str, job_id: Option<String>, ended: TaskOutcome) -> Self {
        Self {
            repo: repo.to_owned(),
            job_id,
            status: ended.outcome.status,
            exit_code: ended.outcome.exit_code,
            verified: ended.outcome.verified,
            evidence: ended.level(),
            verdict: ended.verdict_with_level(),
            whereabouts: ended.whereabouts(Front::Job),
            pr_url: ended.pr_url,
            error: ended.outcome.error,
            usage: ended.outcome.usage,
        }
    }
}

impl Summary {
    fn print(&self) {
        let mut rows = vec![["REPOSITORY", "JOB", "OUTCOME", "SPENT", ""].map(str::to_owned)];
        rows.extend(self.jobs.iter().map(|job| {
            let id = job.job_id.clone().unwrap_or("-".to_owned());
            let place = job.whereabouts.clone().unwrap_or_default();
            [job.repo.clone(), id, job.verdict.clone(), spending(job.usage), place]
        }));
        output::table(&rows);
        for job in &self.jobs {
            job.error.iter().for_each(|error| output::error(&format!("{}: {error}", job.repo)));
        }
        let succeeded = self.jobs.iter().filter(|job| job.error.is_none()).count();
        let jobs = text::counted(self.jobs.len(), "job");
        output::note(&format!("{succeeded} of {jobs} succeeded · {}", spending(self.usage)));
    }
}
