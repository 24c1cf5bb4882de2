//! Whether a task's row is whole, and what is left of the task if it is not. Knows no database.

use super::tokens::{check_project_name, check_user_name};
use crate::server::task::Task;

/// The columns by which a task is found. Its state repeats each of them.
pub(super) struct Columns<'a> {
    pub(super) id: &'a str,
    pub(super) project: &'a str,
    pub(super) creator: &'a str,
    pub(super) repo: &'a str,
    pub(super) status: &'a str,
    pub(super) log_since: Option<i64>,
}

impl<'a> Columns<'a> {
    pub(super) fn of(task: &'a Task) -> Self {
        let log_since = if task.log_expired { None } else { task.finished_at };
        Self {
            id: &task.id,
            project: &task.project,
            creator: &task.creator,
            repo: &task.repo,
            status: task.status.as_str(),
            log_since: log_since.map(u64::cast_signed),
        }
    }

    /// The name of the first column that says something else than `task`.
    pub(super) fn disagreement_with(&self, task: &Task) -> Option<&'static str> {
        let state = Columns::of(task);
        let agreements = [
            ("id", self.id == state.id),
            ("project", self.project == state.project),
            ("creator", self.creator == state.creator),
            ("repo", self.repo == state.repo),
            ("status", self.status == state.status),
            ("log_since", self.log_since == state.log_since),
        ];
        agreements.into_iter().find(|(_, agrees)| !agrees).map(|(name, _)| name)
    }

    /// Gives `task` names by which it can be found again. A column wins if it is well formed,
    /// as it has decided so far who sees the task.
    pub(super) fn rename(&self, task: &mut Task, spare_id: &str) {
        let is_project = |name: &str| check_project_name(name).is_ok();
        let is_user = |name: &str| check_user_name(name).is_ok();
        task.id = first_valid(is_id, [self.id, &task.id], spare_id);
        task.project = first_valid(is_project, [self.project, &task.project], "unknown");
        task.creator = first_valid(is_user, [self.creator, &task.creator], "unknown");
        task.repo = first_valid(|repo| !repo.is_empty(), [&task.repo, self.repo], "");
    }
}

fn is_id(id: &str) -> bool {
    id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn first_valid(is_valid: impl Fn(&str) -> bool, names: [&str; 2], otherwise: &str) -> String {
    names.into_iter().find(|name| is_valid(name)).unwrap_or(otherwise).to_owned()
}
