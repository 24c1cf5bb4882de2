//! `runs diff` and `runs undo`.

use std::io::IsTerminal;

use serde::Serialize;

use super::stdout_renderer;
use crate::cli::invocation::Invocation;
use crate::cli::ui::output;
use crate::cli::{Ended, FAILED};
use crate::environment::Secrets;
use crate::journal::RunFolder;
use crate::run::{PastChanges, snapshot_error};
use crate::{text, workspace};

#[derive(Serialize)]
struct Diff<'a> {
    run_id: &'a str,
    files_changed: Vec<String>,
    diff: &'a str,
}

pub(super) async fn diff(invocation: &Invocation, run: &RunFolder) -> Ended {
    let past = PastChanges::open(run, &invocation.env).await?;
    let patch = past.changes.patch().await.map_err(snapshot_error)?;
    let files_changed = past.changes.paths();
    let readable = text::lenient(&patch);
    let masked = Secrets::new([], invocation.env.texts()).mask(&readable).into_owned();
    if invocation.global.json {
        output::document(&Diff { run_id: &run.id, files_changed, diff: &masked });
    } else if files_changed.is_empty() {
        output::note("The run changed no files.");
    } else if std::io::stdout().is_terminal() {
        let renderer = stdout_renderer(invocation);
        for line in masked.lines() {
            output::raw((renderer.diff_line(line) + "\n").as_bytes());
        }
    } else {
        // Exact, so that it can be applied.
        output::raw(&patch);
    }
    Ok(0)
}

pub(super) async fn undo(invocation: &Invocation, run: &RunFolder, force: bool) -> Ended {
    let mut past = PastChanges::open(run, &invocation.env).await?;
    let undone = workspace::undo(&mut past.changes, force).await.map_err(snapshot_error)?;
    if invocation.global.json {
        output::document(&undone);
    } else if undone.restored.is_empty() && undone.refused.is_empty() {
        output::note("There is nothing to undo.");
    } else {
        for path in &undone.restored {
            output::line(&format!("undone: {path}"));
        }
        if let Some(folder) = &undone.removed_to {
            let folder = folder.display();
            output::note(&format!("Removed files are kept in {folder} until the run is pruned."));
        }
        for file in &undone.refused {
            output::error(&format!("{} was left as it is: {}", file.path, file.reason));
        }
    }
    Ok(if undone.refused.is_empty() { 0 } else { FAILED })
}
