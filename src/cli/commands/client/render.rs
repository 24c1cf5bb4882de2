//! Prints a server's tasks, and its refusals.

use serde::Serialize;

use crate::cli::ui::output;
use crate::cli::ui::render::{changed_files, one_line, spending};
use crate::cli::{FAILED, NOT_STARTED};
use crate::evidence::EvidenceLevel;
use crate::server::{Client, ClientError, Problem, Task, TaskStatus};

/// The server's own answer, with the fields that every `--json` error has.
#[derive(Serialize)]
struct Refusal<'a> {
    #[serde(flatten)]
    problem: &'a Problem,
    r#type: &'static str,
    exit_code: u8,
}

/// Returns the exit code. A refusal started nothing, which is exit 2 as everywhere.
pub(super) fn error(error: &ClientError, as_json: bool) -> u8 {
    let exit_code = match error {
        ClientError::Refused(_) => NOT_STARTED,
        ClientError::Unreachable(_) => FAILED,
    };
    if !as_json {
        output::error(&error.to_string());
        return exit_code;
    }
    match error {
        ClientError::Refused(problem) => {
            output::json_line(&Refusal { problem, r#type: "error", exit_code });
        }
        ClientError::Unreachable(message) => output::json_error("unreachable", message, exit_code),
    }
    exit_code
}

/// Prints the whole task as JSON, or else only `line`.
pub(super) fn task_or_line(task: &Task, line: &str, as_json: bool) {
    if as_json { output::document(task) } else { output::line(line) }
}

pub(super) fn list(client: &Client, tasks: &[Task], as_json: bool) {
    if as_json {
        output::document(&tasks);
    } else if tasks.is_empty() {
        output::note(&format!("The project {} has no task to list.", client.project));
    } else {
        output::table(&Vec::from_iter(tasks.iter().map(table_row)));
    }
}

fn table_row(task: &Task) -> [String; 5] {
    [
        task.id.clone(),
        match level_of(task) {
            None => status_text(task),
            Some(level @ EvidenceLevel::Altered) => {
                format!("{}: {}", status_text(task), level.meaning())
            }
            Some(level) => format!("{} ({})", status_text(task), level.as_str()),
        },
        task.creator.clone(),
        one_line(&task.title),
        task.pr_url.clone().unwrap_or_default(),
    ]
}

pub(super) fn details(client: &Client, task: &Task, as_json: bool) {
    if as_json {
        return output::document(task);
    }
    let mut rows = Vec::new();
    let mut row = |name: &str, value: &str| rows.push([name.to_owned(), value.to_owned()]);
    row("status", &status_text(task));
    if task.status.is_active() {
        row("stage", &task.message);
    }
    if let Some(failure) = &task.error {
        row("error", &failure.message);
    }
    if let Some(level) = level_of(task) {
        row("evidence", &level.in_words());
    }
    for reason in task.evidence.iter().flat_map(|evidence| &evidence.reasons) {
        row("", &reason.replace('\n', " "));
    }
    row("creator", &task.creator);
    row("repository", &task.repo);
    if let Some(worker) = &task.worker {
        row("worker", worker);
    }
    // Only a branch that was pushed has a commit.
    if task.commit.is_some()
        && let Some(branch) = &task.branch
    {
        row("branch", branch);
    }
    if let Some(url) = &task.pr_url {
        row("pull request", url);
    }
    if !task.files_changed.is_empty() {
        row("changes", &changed_files(&task.files_changed));
    }
    for side in &task.other_work.side_patches {
        row("side patch", &format!("{}: {}", side.name, side.source));
    }
    if let Some(folder) = &task.other_work.rescued_files {
        row("rescued files", folder);
    }
    for earlier in &task.earlier_attempts {
        row(&format!("attempt {}", earlier.attempt), &one_line(&earlier.message));
    }
    row("spent", &spending(task.usage));
    row("page", &client.link_to(task));
    for check in &task.checks {
        let verdict = if check.passed { "passed" } else { "failed" };
        row("check", &format!("{verdict}: {}", one_line(&check.name)));
    }
    output::line(&format!("{}  {}", task.id, task.title));
    output::table(&rows);
}

/// `None` until the task has ended, and if no check ran.
fn level_of(task: &Task) -> Option<EvidenceLevel> {
    task.evidence.as_ref().map(|it| it.level).filter(|level| *level != EvidenceLevel::None)
}

fn status_text(task: &Task) -> String {
    match task.status {
        TaskStatus::Queued => task.status.to_string(),
        TaskStatus::Running => format!("running {}%", task.progress),
        _ => task.message.clone(),
    }
}
