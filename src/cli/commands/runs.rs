//! `runs`: listing, showing, diffing, undoing and pruning earlier runs.

use std::io::IsTerminal;
use std::time::{Duration, UNIX_EPOCH};

use clap::{Args, Subcommand};
use console::Style;
use serde::Serialize;
use serde_json::json;

use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::ui::render::{Renderer, one_line};
use crate::cli::{Ended, FAILED};
use crate::environment::Secrets;
use crate::event::Outcome;
use crate::journal::{Header, Journal, Purpose, Reader, Record, RunFolder, Standing};
use crate::model::ScriptFile;
use crate::run::{StartError, StartErrorKind};
use crate::text;
use crate::text::counted;
use crate::workspace::{Changes, undo};

#[derive(Subcommand)]
pub(crate) enum RunsCommand {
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
pub(crate) struct WhichRun {
    /// The run's id, or the start of it
    pub(crate) run: Option<String>,
    /// The last run in this workspace
    #[arg(long)]
    pub(crate) last: bool,
}

pub(crate) async fn run(invocation: &Invocation, command: RunsCommand) -> Ended {
    let find = |which: &WhichRun| invocation.find_run(which.run.as_deref().filter(|_| !which.last));
    match command {
        RunsCommand::List { all } => list(invocation, all),
        RunsCommand::Show(which) => show(invocation, &find(&which)?),
        RunsCommand::Diff(which) => diff(invocation, &find(&which)?).await,
        RunsCommand::Export(which) => {
            let script = json!(crate::run::export(&find(&which)?)?);
            output::document(&script);
            if script.to_string().contains(ScriptFile::ANYTHING) {
                output::note(&format!(
                    "What looked like a time or an id is now {}. Put back any that is data.",
                    ScriptFile::ANYTHING
                ));
            }
            Ok(0)
        }
        RunsCommand::Undo { which, force } => take_back(invocation, &find(&which)?, force).await,
        RunsCommand::Prune { runs, older_than, all, dry_run } => {
            let mut doomed = runs
                .iter()
                .map(|prefix| invocation.find_run(Some(prefix)))
                .collect::<Result<Vec<_>, _>>()?;
            if runs.is_empty() {
                doomed = invocation.store()?.all();
                doomed.retain(|run| {
                    all || run.last_written().elapsed().is_ok_and(|age| age >= older_than)
                });
                doomed.retain(|run| !matches!(run.standing(), Standing::Running));
            }
            prune(invocation, &doomed, dry_run)
        }
    }
}

#[derive(Serialize)]
struct Listed {
    run_id: String,
    /// A run's status, or `running` or `interrupted`.
    status: &'static str,
    created: String,
    cwd: std::path::PathBuf,
    prompt: String,
    outcome: Option<Box<Outcome>>,
    /// For a phase of an item or a job, whose prompt is a template.
    #[serde(skip)]
    label: Option<String>,
}

impl Listed {
    fn of(run: &RunFolder, header: Header) -> Self {
        let (status, outcome) = match run.standing() {
            Standing::Running => ("running", None),
            Standing::Interrupted => ("interrupted", None),
            Standing::Ended(outcome) => (outcome.status.as_str(), Some(outcome)),
        };
        // The formatter refuses a year of five digits.
        let created = UNIX_EPOCH
            + Duration::from_millis(header.created_ms).min(Duration::from_hours(24 * 365 * 8000));
        let created = humantime::format_rfc3339_seconds(created).to_string();
        let phase = header.options.part_of.zip(header.options.phase);
        Self {
            label: phase.map(|(whole, phase)| format!("{whole}: {phase}")),
            run_id: run.id.clone(),
            status,
            created,
            cwd: header.cwd,
            prompt: header.prompt,
            outcome,
        }
    }
}

fn list(invocation: &Invocation, all: bool) -> Ended {
    let mut listed = Vec::new();
    for run in invocation.store()?.all() {
        match run.header() {
            Ok(mut header)
                if all
                    || (header.workspace == invocation.workspace()
                        && !header.options.checks_only) =>
            {
                header.prompt = text::abridge(&header.prompt, 1000).into_owned();
                listed.push(Listed::of(&run, header));
            }
            Err(error) if all && run.is_a_run() => output::warning(&error.to_string()),
            _ => {}
        }
    }
    if invocation.global.json {
        output::document(&listed);
        return Ok(0);
    }
    if listed.is_empty() {
        output::note(if all {
            "There are no runs."
        } else {
            "There are no runs in this workspace; --all lists those of others."
        });
    }
    let rows = listed.into_iter().map(|run| {
        let cost = run
            .outcome
            .and_then(|outcome| outcome.usage.cost_usd)
            .map_or("-".to_owned(), |usd| format!("${usd:.2}"));
        let prompt = one_line(&text::abridge(&run.prompt, 70));
        let place = if all { format!("{}: ", run.cwd.display()) } else { String::new() };
        [run.run_id, run.created, run.status.to_owned(), cost, place + &run.label.unwrap_or(prompt)]
    });
    output::table(&rows.collect::<Vec<_>>());
    Ok(0)
}

fn stdout_renderer(invocation: &Invocation) -> Renderer {
    Renderer::new(output::is_fancy() && std::io::stdout().is_terminal(), !invocation.global.quiet)
}

fn show(invocation: &Invocation, run: &RunFolder) -> Ended {
    let (header, records) = Reader::open(run)?;
    let listed = Listed::of(run, header);
    let mut renderer = stdout_renderer(invocation);
    let print = |lines: Vec<String>| {
        lines.into_iter().for_each(|line| output::raw((line + "\n").as_bytes()))
    };
    if !invocation.global.json {
        output::line(&format!(
            "run {} · {} · {} · {}",
            listed.run_id,
            listed.status,
            listed.created,
            listed.cwd.display()
        ));
    }
    let mut transcript = Vec::new();
    let mut iteration = 0;
    for record in records {
        let record = record?;
        iteration += record.iterations();
        let events = record.events(iteration);
        match record {
            Record::Message { purpose, text } if invocation.global.json => {
                transcript.push(json!({ "type": "message", "purpose": purpose, "text": text }))
            }
            _ if invocation.global.json => {
                transcript.extend(events.iter().map(|event| json!(event)))
            }
            Record::Message { purpose, text } => {
                let speaker = if matches!(purpose, Purpose::Task | Purpose::FollowUp) {
                    "\nuser:"
                } else {
                    "\nreckon:"
                };
                print(vec![
                    output::labelled(speaker, Style::new(), &text, renderer.fancy),
                    String::new(),
                ]);
            }
            Record::Resumed { .. } => output::line("\n(resumed)"),
            _ => events.iter().for_each(|event| print(renderer.lines(event, &run.id))),
        }
    }
    if invocation.global.json {
        let mut document = json!(listed);
        document["transcript"] = transcript.into();
        output::document(&document);
    }
    Ok(0)
}

/// A run's changes, and a hold on the run that keeps it from being resumed meanwhile.
async fn changes_of(
    invocation: &Invocation,
    run: &RunFolder,
) -> Result<(Changes, Journal), StartError> {
    let held = Journal::lock(run)?;
    let header = run.header()?;
    if let Some(whole) = header.options.part_of.filter(|_| !header.workspace.exists()) {
        return Err(StartError::usage(format!(
            "this run was part of {whole}, whose checkout is gone; the work is on its branch, or in its patch"
        )));
    }
    crate::run::checked_folder(&header.workspace)?;
    let mut changes =
        Changes::load(run, &header.workspace, &invocation.env).map_err(snapshot_error)?;
    changes.settle().await.map_err(snapshot_error)?;
    if changes.is_unknown() {
        return Err(StartError::usage(format!(
            "run {} has no snapshot; one is taken only in a git repository, with git installed",
            run.id
        )));
    }
    Ok((changes, held))
}

fn snapshot_error(error: std::io::Error) -> StartError {
    StartError::new(StartErrorKind::Journal, format!("cannot use the run's snapshot: {error}"))
}

async fn diff(invocation: &Invocation, run: &RunFolder) -> Ended {
    let (changes, _held) = changes_of(invocation, run).await?;
    let patch = changes.patch().await.map_err(snapshot_error)?;
    let secrets = Secrets::new([], invocation.env.texts());
    let readable = text::lenient(&patch);
    if invocation.global.json {
        output::document(
            &json!({ "run_id": run.id, "files_changed": changes.paths(), "diff": secrets.mask(&readable) }),
        );
    } else if changes.paths().is_empty() {
        output::note("The run changed no files.");
    } else if std::io::stdout().is_terminal() {
        let renderer = stdout_renderer(invocation);
        secrets
            .mask(&readable)
            .lines()
            .for_each(|line| output::raw((renderer.diff_line(line) + "\n").as_bytes()));
    } else {
        // Exact, so that it can be applied.
        output::raw(&patch);
    }
    Ok(0)
}

async fn take_back(invocation: &Invocation, run: &RunFolder, force: bool) -> Ended {
    let (mut changes, _held) = changes_of(invocation, run).await?;
    let undone = undo(&mut changes, force).await.map_err(snapshot_error)?;
    if invocation.global.json {
        output::document(&undone);
    } else if undone.restored.is_empty() && undone.refused.is_empty() {
        output::note("There is nothing to undo.");
    } else {
        undone.restored.iter().for_each(|path| output::line(&format!("undone: {path}")));
        undone.removed_to.iter().for_each(|folder| {
            output::note(&format!(
                "Removed files are kept in {} until the run is pruned.",
                folder.display()
            ))
        });
        undone.refused.iter().for_each(|file| {
            output::error(&format!("{} was left as it is: {}", file.path, file.reason))
        });
    }
    Ok(if undone.refused.is_empty() { 0 } else { FAILED })
}

fn prune(invocation: &Invocation, doomed: &[RunFolder], dry_run: bool) -> Ended {
    doomed.iter().filter(|_| !dry_run).try_for_each(RunFolder::remove)?;
    let ids: Vec<_> = doomed.iter().map(|run| run.id.as_str()).collect();
    if invocation.global.json {
        output::document(&json!({ "removed": ids, "dry_run": dry_run }));
    } else if dry_run {
        output::line(
            format!("Would remove {}. {}", counted(ids.len(), "run"), ids.join(" ")).trim_end(),
        );
    } else {
        output::line(&format!("Removed {}.", counted(ids.len(), "run")));
    }
    Ok(0)
}
