//! Python. `tools` and `tests` say what to run, and `environment` where.

mod environment;
mod requirements;
mod tests;
mod tools;

use super::automation::Step;
use super::folder::Folder;
use super::{Found, Role};

/// A module to run with `python -m`.
struct Tool<'a> {
    role: Role,
    module: &'static str,
    /// As shell text, with a space before each.
    arguments: String,
    /// Its variables, or a command and a pipe that give it its files.
    before: String,
    /// Where the project runs it.
    step: Option<&'a Step>,
    /// The file that speaks for it, if there is no `step`.
    source: String,
}

#[derive(Default)]
pub(super) struct Python {
    pub(super) found: Vec<Found>,
    /// Puts the project's environment on the `PATH` of a task of make or the like.
    pub(super) before_tasks: String,
    /// The tasks whose commands are among `found`.
    pub(super) expanded_tasks: Vec<String>,
}

pub(super) fn find(folder: &Folder) -> Python {
    let mut tools = tools::find(folder);
    tools.extend(tests::find(folder));
    if tools.is_empty() {
        return Python::default();
    }
    let mut python = environment::set_up(folder, &tools);
    python.expanded_tasks = tools.iter().filter_map(|tool| tool.step?.task.clone()).collect();
    python
}
