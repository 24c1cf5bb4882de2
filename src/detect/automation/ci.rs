//! The jobs of a project's CI: its workflows, and the configs of GitLab and CircleCI.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::shell::{PlacedStep, Shell};
use super::{Step, workflows};
use crate::detect::reading::{items, strings_in, yaml_of};
use crate::files;

/// Each job's steps that run in `folder`.
pub(super) fn jobs(folder: &Path) -> Vec<Vec<Step>> {
    let top = files::workspace_of(folder);
    let mut jobs = workflows::jobs(top);
    for source in [".gitlab-ci.yml", ".circleci/config.yml"] {
        let Some(config) = yaml_of(&top.join(source)) else { continue };
        for script in scripts_in(&config) {
            jobs.push(Shell::new(source).in_folder(top, "").steps(&script));
        }
    }
    let here = folder.strip_prefix(top).unwrap_or(Path::new("")).to_string_lossy();
    // cmake is often run in a folder to build in, which is not in the checkout.
    let is_here = |PlacedStep { step, folder }: &PlacedStep| {
        *folder == here || (step.program() == "cmake" && folder.starts_with(&*here))
    };
    let own_steps =
        |job: Vec<PlacedStep>| job.into_iter().filter(is_here).map(|it| it.step).collect();
    jobs.into_iter().map(own_steps).collect()
}

fn values(tree: &Value) -> impl Iterator<Item = &Value> {
    tree.as_object().into_iter().flat_map(|fields| fields.values())
}

/// The script of each job of GitLab or CircleCI.
fn scripts_in(config: &Value) -> Vec<String> {
    let mut scripts = Vec::new();
    for job in values(config).chain(values(&config["jobs"])) {
        if job["allow_failure"] == true
            || job["when"] == "manual"
            || job.get("environment").is_some_and(Value::is_string)
        {
            continue;
        }
        let keys = ["before_script", "script"];
        let mut lines = keys.iter().flat_map(|key| strings_in(&job[*key])).collect_vec();
        let runs = items(&job["steps"]).map(|step| &step["run"]);
        lines.extend(runs.filter_map(|run| run.as_str().or(run["command"].as_str())));
        if !lines.is_empty() {
            scripts.push(lines.join("\n"));
        }
    }
    scripts
}
