//! The jobs of GitHub's, Gitea's and Forgejo's workflows that judge an ordinary change on Linux. The
//! format is loose, so it is read as a plain tree.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::MAX_STEPS;
use super::expressions::Values;
use super::matrix::is_unusual;
use super::shell::{PlacedStep, Shell, joined};
use crate::detect::reading::{items, strings_in, yaml_of};

const FOLDERS: [&str; 3] = [".github/workflows", ".gitea/workflows", ".forgejo/workflows"];
const MAX_WORKFLOWS: usize = 100;
/// How many times a workflow or an action that another one calls is read. They may call in a circle.
const MAX_CALLS: usize = 200;

/// The steps of each job.
pub(super) fn jobs(top: &Path) -> Vec<Vec<PlacedStep>> {
    let mut reader = Reader { top, jobs: Vec::new(), calls: 0 };
    for name in FOLDERS {
        let entries = top.join(name).read_dir().into_iter().flatten().flatten();
        let files =
            entries.take(MAX_WORKFLOWS).map(|it| it.file_name().to_string_lossy().into_owned());
        let files = files.filter(|file| !is_on_the_side(file));
        for file in files.sorted_by_key(|file| {
            (!file.starts_with("test") && !file.starts_with("ci."), file.clone())
        }) {
            let source = format!("{name}/{file}");
            if let Some(workflow) = yaml_of(&top.join(&source)).filter(judges_changes) {
                reader.read_workflow(&workflow, &source, Values::default());
            }
        }
    }
    reader.jobs
}

struct Reader<'a> {
    top: &'a Path,
    jobs: Vec<Vec<PlacedStep>>,
    calls: usize,
}

/// What the steps of one job, or of one action, have in common.
struct Scope<'a> {
    source: &'a str,
    values: Values,
    folder: &'a str,
}

/// A workflow or an action of the repository's own.
struct Called {
    source: String,
    tree: Value,
}

impl Reader<'_> {
    fn read_workflow(&mut self, workflow: &Value, source: &str, mut values: Values) {
        values.add("env", &workflow["env"]);
        let all = workflow["jobs"].as_object().into_iter().flatten();
        for (_, job) in all.filter(|(name, _)| !is_on_the_side(name)) {
            let variants = values.variants(&job["strategy"]["matrix"]);
            for mut values in variants.into_iter().filter(|values| !is_optional(job, values)) {
                if let Some(Called { source, tree }) = self.called(job, &[""]) {
                    let inputs = &tree["on"]["workflow_call"]["inputs"];
                    self.read_workflow(&tree, &source, values.for_call(inputs, &job["with"]));
                    continue;
                }
                values.add("env", &job["env"]);
                if is_ordinary(job, &values) {
                    let folders =
                        [job, workflow].map(|it| &it["defaults"]["run"]["working-directory"]);
                    let folder = folders.iter().find_map(|it| it.as_str()).unwrap_or_default();
                    let steps = self.steps(&job["steps"], &Scope { source, values, folder });
                    // Most jobs of a matrix differ only in what they install first.
                    if !self.jobs.contains(&steps) {
                        self.jobs.push(steps);
                    }
                }
            }
        }
    }

    /// What a job or a step `uses`, if that is in this repository. One of `endings` completes its path.
    fn called(&mut self, caller: &Value, endings: &[&str]) -> Option<Called> {
        let path =
            caller["uses"].as_str()?.strip_prefix("./").filter(|_| self.calls < MAX_CALLS)?;
        self.calls += 1;
        endings.iter().find_map(|ending| {
            let source = joined(path, ending);
            Some(Called {
                tree: yaml_of(&self.top.join(&source)).filter(Value::is_object)?,
                source,
            })
        })
    }

    fn steps(&mut self, listed: &Value, scope: &Scope) -> Vec<PlacedStep> {
        let mut steps = Vec::new();
        for step in items(listed).filter(|step| !is_optional(step, &scope.values)) {
            let mut values = scope.values.clone();
            values.add("env", &step["env"]);
            if let Some(Called { source, tree }) = self.called(step, &["action.yml", "action.yaml"])
            {
                let values = values.for_call(&tree["inputs"], &step["with"]);
                let scope = Scope { source: &source, values, folder: "" };
                steps.extend(self.steps(&tree["runs"]["steps"], &scope));
            } else if let Some(script) =
                step["run"].as_str().map(str::to_owned).or_else(|| of_action(step))
            {
                let own = [step, &step["with"]]
                    .into_iter()
                    .find_map(|it| it["working-directory"].as_str());
                let folder = values.filled(own.unwrap_or(scope.folder));
                let mut shell = Shell::new(scope.source).in_folder(self.top, &folder);
                for (name, value) in values.variables() {
                    shell.set(name, value);
                }
                steps.extend(shell.steps(&values.filled(&script)));
            }
            steps.truncate(MAX_STEPS);
        }
        steps
    }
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
    has("pull_request") || has("merge_group") || (has("push") && !only_tags)
}

/// For a job or a step.
fn is_optional(part: &Value, values: &Values) -> bool {
    let condition = part["if"].as_str().unwrap_or_default();
    let may_fail = &part["continue-on-error"];
    may_fail == true
        || may_fail.as_str().is_some_and(|text| values.filled(text) == "true")
        || values.rules_out(condition)
        || (is_unusual(condition) && !condition.contains('!'))
}

fn is_ordinary(job: &Value, values: &Values) -> bool {
    let text = |value: &Value| values.filled(value.as_str().unwrap_or_default());
    let is_plainly_unusual = |text: &str| !text.contains("${{") && is_unusual(text);
    let picks_unusual_rust = |step: &Value| {
        let action = text(&step["uses"]);
        let run = text(&step["run"]);
        // This action's `@clippy` is a nightly toolchain.
        (action.contains("toolchain") && (is_unusual(&action) || action.ends_with("@clippy")))
            || is_unusual(&text(&step["with"]["toolchain"]))
            || run.split("rustup default ").skip(1).any(|rest| rest.starts_with(['n', 'b']))
    };
    !is_plainly_unusual(&text(&job["runs-on"]))
        && !items(&job["steps"]).filter(|step| !is_optional(step, values)).any(picks_unusual_rust)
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
