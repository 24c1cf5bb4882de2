//! The jobs of GitHub's, Gitea's, Forgejo's, GitLab's and CircleCI's configs that judge an
//! ordinary change on Linux. These formats are loose, so they are read as plain trees.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::{Step, in_script, joined};
use crate::detect::reading::{strings_in, yaml_of};
use crate::files;

const WORKFLOW_FOLDERS: [&str; 3] = [".github/workflows", ".gitea/workflows", ".forgejo/workflows"];
const MAX_WORKFLOWS: usize = 100;
/// Such a condition, or such a toolchain, is not that of an ordinary checkout.
const UNUSUAL: &[&str] =
    &["nightly", "beta", "miri", "windows", "macos", "refs/tags", "labels", "failure()"];

/// Each job's steps that run in `folder`.
pub(super) fn jobs(folder: &Path) -> Vec<Vec<Step>> {
    let top = files::workspace_of(folder);
    let here = folder.strip_prefix(top).unwrap_or(Path::new("")).to_string_lossy();
    let mut jobs = Vec::new();
    for name in WORKFLOW_FOLDERS {
        let entries = top.join(name).read_dir().into_iter().flatten().flatten();
        let files =
            entries.take(MAX_WORKFLOWS).map(|it| it.file_name().to_string_lossy().into_owned());
        let files = files.filter(|file| !is_on_the_side(file));
        for file in files.sorted_by_key(|file| {
            (!file.starts_with("test") && !file.starts_with("ci."), file.clone())
        }) {
            let source = format!("{name}/{file}");
            let Some(workflow) = yaml_of(&top.join(&source)).filter(judges_changes) else {
                continue;
            };
            let all = workflow["jobs"].as_object().into_iter().flatten();
            for (_, job) in all.filter(|(name, job)| !is_on_the_side(name) && is_ordinary(job)) {
                jobs.push(steps_of(job, &workflow, &source, &here));
            }
        }
    }
    for source in [".gitlab-ci.yml", ".circleci/config.yml"] {
        let Some(config) = yaml_of(&top.join(source)) else { continue };
        for script in scripts_in(&config) {
            let steps = in_script(&script, source).into_iter();
            jobs.push(steps.filter(|(_, folder)| *folder == here).map(|(step, _)| step).collect());
        }
    }
    jobs
}

fn values(tree: &Value) -> impl Iterator<Item = &Value> {
    tree.as_object().into_iter().flat_map(|fields| fields.values())
}

fn items(tree: &Value) -> impl Iterator<Item = &Value> {
    tree.as_array().into_iter().flatten()
}

/// For the name of a workflow or a job that does something else than run the usual checks.
fn is_on_the_side(name: &str) -> bool {
    let name = name.to_lowercase();
    let is_main = ["continuous", "unit"].iter().any(|word| name.contains(word));
    let signs =
        ["acceptance", "bench", "codeql", "codspeed", "downstream", "e2e", "fuzz", "integration"];
    !is_main && signs.iter().any(|sign| name.contains(sign))
}

fn judges_changes(workflow: &Value) -> bool {
    let on = &workflow["on"];
    let has = |event: &str| on.get(event).is_some() || strings_in(on).contains(&event);
    let only_tags = on["push"].get("tags").is_some() && on["push"].get("branches").is_none();
    has("pull_request") || has("merge_group") || has("workflow_call") || (has("push") && !only_tags)
}

/// For a job or a step.
fn is_optional(part: &Value) -> bool {
    let condition = part["if"].as_str().unwrap_or_default().to_lowercase();
    let is_unusual = UNUSUAL.iter().any(|word| condition.contains(word));
    part["continue-on-error"] == true || (is_unusual && !condition.contains('!'))
}

fn is_ordinary(job: &Value) -> bool {
    let is_unusual = |text: &str| UNUSUAL.iter().any(|word| text.contains(word));
    let picks_unusual_rust = |step: &Value| {
        let action = step["uses"].as_str().unwrap_or_default();
        let toolchain = step["with"]["toolchain"].as_str().unwrap_or_default();
        let run = step["run"].as_str().unwrap_or_default();
        // This action's `@clippy` is a nightly toolchain.
        (action.contains("toolchain") && (is_unusual(action) || action.ends_with("@clippy")))
            || is_unusual(toolchain)
            || run.split("rustup default ").skip(1).any(|rest| rest.starts_with(['n', 'b']))
    };
    !is_optional(job)
        && !job["runs-on"]
            .as_str()
            .is_some_and(|it| !it.contains("${{") && is_unusual(&it.to_lowercase()))
        && !items(&job["steps"]).filter(|step| !is_optional(step)).any(picks_unusual_rust)
}

fn steps_of(job: &Value, workflow: &Value, source: &str, here: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for step in items(&job["steps"]).filter(|step| !is_optional(step)) {
        let places = [step, &step["with"], &job["defaults"]["run"], &workflow["defaults"]["run"]];
        let start =
            places.iter().find_map(|it| it["working-directory"].as_str()).unwrap_or_default();
        let script = step["run"].as_str().map(str::to_owned).or_else(|| of_action(step));
        let variables =
            [step, job, workflow].into_iter().filter_map(|it| it["env"].as_object()).flatten();
        for (mut step, folder) in in_script(&script.unwrap_or_default(), source) {
            for (name, value) in variables.clone() {
                step.set(name, value.as_str().unwrap_or("$"));
            }
            // A folder that is not in the checkout is one to build in.
            let folder = joined(start, &folder);
            if folder == here || (step.program() == "cmake" && folder.starts_with(here)) {
                steps.push(step);
            }
        }
    }
    steps
}

/// What a well-known action runs.
fn of_action(step: &Value) -> Option<String> {
    let with = |key: &str, default: &str| step["with"][key].as_str().unwrap_or(default).to_owned();
    let pinned =
        |tool: &str| format!("{tool}@{}", with("version", "latest").trim_matches(['v', '=']));
    Some(match step["uses"].as_str()?.split('@').next()? {
        "actions-rs/cargo" => format!("cargo {} {}", with("command", ""), with("args", "")),
        "actions-rs/clippy-check" => format!("cargo clippy {}", with("args", "")),
        "astral-sh/ruff-action" | "chartboost/ruff-action" => {
            format!("{} {} {}", pinned("ruff"), with("args", "check"), with("src", ""))
        }
        "psf/black" => {
            format!("{} {} {}", pinned("black"), with("options", "--check"), with("src", "."))
        }
        "golangci/golangci-lint-action" => "golangci-lint run".to_owned(),
        _ => return None,
    })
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
