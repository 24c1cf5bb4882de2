//! Nothing that a run leaves behind runs later with the user's rights, or steers later runs unseen.

mod git;
mod git_processes;
mod other_runs;
mod project_files;

use crate::support::{CommandExt, Finished, Project, bash};

/// A run whose agent makes this one call.
fn agent(project: &Project, command: &str) -> Finished {
    project.calls(&[bash(command)]).finish()
}
