//! `runs diff` and `runs undo`.

use std::io::IsTerminal;

use serde::Serialize;

use super::stdout_renderer;
use crate::cli::flags::RunFlags;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::ui::render::one_line;
use crate::cli::{Ended, FAILED};
use crate::journal::{RunFolder, Standing};
use crate::run::{PastChanges, snapshot_error};
use crate::text;
use crate::workspace::{self, Patch};

const RECENT_RUNS: usize = 100;

#[derive(Serialize)]
struct Diff<'a> {
    run_id: &'a str,
    files_changed: Vec<String>,
    diff: &'a str,
    /// Those of `files_changed` that the diff does not show.
    left_out: Vec<String>,
}

pub(super) async fn diff(invocation: &Invocation, run: &RunFolder) -> Ended {
    let past = PastChanges::open(run, &invocation.env).await?;
    let Patch { bytes: patch, left_out } =
        workspace::patch(&past.changes).await.map_err(snapshot_error)?;
    let files_changed = past.changes.paths();
    let readable = text::lenient(&patch);
    let masked = past.secrets(invocation.input(&RunFlags::default())?).mask(&readable).into_owned();
    if invocation.global.json {
        output::document(&Diff { run_id: &run.id, files_changed, diff: &masked, left_out });
        return Ok(0);
    }
    if files_changed.is_empty() {
        output::note(&format!("Run {} changed no files.", named(run)));
        point_to_run_with_changes(invocation, run);
    } else if std::io::stdout().is_terminal() {
        let renderer = stdout_renderer(invocation);
        for line in masked.lines() {
            output::raw((renderer.diff_line(line) + "\n").as_bytes());
        }
    } else {
        // Exact, so that it can be applied.
        output::raw(&patch);
    }
    if !left_out.is_empty() {
        let list = left_out.join(", ");
        let list = text::abridge(&list, 500);
        output::warning(&format!("these changed too, but there is no copy to show: {list}"));
    }
    Ok(0)
}

pub(super) async fn undo(invocation: &Invocation, run: &RunFolder, force: bool) -> Ended {
    let mut past = PastChanges::open(run, &invocation.env).await?;
    let undone = workspace::undo(&mut past.changes, force).await;
    if invocation.global.json {
        output::document(&undone);
    } else if undone.restored.is_empty() && undone.restaged.is_empty() && undone.refused.is_empty()
    {
        output::note(&format!("There is nothing to undo in run {}.", named(run)));
        point_to_run_with_changes(invocation, run);
    } else {
        for path in &undone.restored {
            output::line(&format!("undone: {path}"));
        }
        for path in &undone.restaged {
            output::line(&format!("undone in the index: {path}"));
        }
        if let Some(folder) = &undone.removed_to {
            let folder = folder.display();
            output::note(&format!(
                "What was removed or replaced is kept in {folder} until the run is pruned."
            ));
        }
        for file in &undone.refused {
            output::error(&format!("{} was left as it is: {}", file.path, file.reason));
        }
        if undone.refused.iter().any(|file| file.reason == workspace::EDITED) {
            output::note(
                "To undo edited files too, pass --force. Their edits are kept in the run's folder.",
            );
        }
    }
    Ok(if undone.refused.is_empty() { 0 } else { FAILED })
}

/// Its id and its task, since `--last` may not be the run that the user has in mind.
fn named(run: &RunFolder) -> String {
    let task = run.header().map(|header| one_line(&text::abridge(&header.prompt, 60)));
    format!("{} (\"{}\")", run.id, task.unwrap_or_default())
}

/// Names the latest of this workspace's runs that changed files, unless that is `looked_at`.
fn point_to_run_with_changes(invocation: &Invocation, looked_at: &RunFolder) {
    let Ok(store) = invocation.store() else { return };
    for run in store.all().into_iter().take(RECENT_RUNS) {
        let Ok(header) = run.header() else { continue };
        if header.workspace != invocation.workspace() || header.options.checks_only {
            continue;
        }
        if !matches!(run.standing(), Standing::Ended(it) if !it.files_changed.is_empty()) {
            continue;
        }
        if run.id != looked_at.id {
            output::note(&match header.options.part_of {
                Some(whole) => {
                    format!("The latest changes are those of {whole}, and not in this folder.")
                }
                None => format!("The latest run that changed files is {}.", named(&run)),
            });
        }
        return;
    }
}
