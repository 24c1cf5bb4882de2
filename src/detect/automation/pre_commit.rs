//! The hooks of `.pre-commit-config.yaml`, each with the version that it pins.

use std::path::Path;

use super::Step;
use crate::detect::reading::{strings_in, text_of, yaml_of};

const FILE: &str = ".pre-commit-config.yaml";

/// Patterns for the paths that a hook is given.
#[derive(Clone, Default, PartialEq)]
pub(in crate::detect) struct Files {
    pub(in crate::detect) wanted: Vec<String>,
    pub(in crate::detect) unwanted: Vec<String>,
    /// It is given none, and finds them itself.
    pub(in crate::detect) is_given_none: bool,
}

pub(super) fn steps(folder: &Path) -> Vec<Step> {
    let config = yaml_of(&folder.join(FILE)).unwrap_or_default();
    let text = text_of(&folder.join(FILE));
    let mut steps = Vec::new();
    for repository in config["repos"].as_array().into_iter().flatten() {
        let version = repository["rev"].as_str().and_then(|rev| version_of(rev, &text));
        for hook in repository["hooks"].as_array().into_iter().flatten() {
            let mut arguments = strings_in(&hook["args"]);
            let command = match hook["id"].as_str().unwrap_or_default() {
                _ if strings_in(&hook["stages"]) == ["manual"] => continue,
                _ if repository["repo"] == "local" => hook["entry"].as_str().unwrap_or_default(),
                "ruff" | "ruff-check" => "ruff check",
                "ruff-format" => "ruff format",
                "black" | "black-jupyter" => "black",
                "mypy" if hook.get("args").is_none() => {
                    arguments = vec!["--ignore-missing-imports", "--scripts-are-modules"];
                    "mypy"
                }
                tool @ ("mypy" | "flake8" | "isort") => tool,
                "fmt" | "cargo-fmt" => "cargo fmt",
                "clippy" | "cargo-clippy" => "cargo clippy",
                "go-fmt" => "gofmt",
                "go-vet" => "go vet",
                _ => continue,
            };
            let mut step = Step::of(command, FILE);
            step.words.extend(arguments.into_iter().map(str::to_owned));
            let pin = version.map(|version| format!("{}=={version}", step.program()));
            step.needs.extend(pin);
            step.needs.extend(
                strings_in(&hook["additional_dependencies"]).into_iter().map(str::to_owned),
            );
            let patterns = |key: &str| {
                [&config[key], &hook[key]]
                    .into_iter()
                    .flat_map(strings_in)
                    .map(str::to_owned)
                    .collect()
            };
            let is_given_none = hook["pass_filenames"] == false;
            step.hook = Some(Files {
                wanted: patterns("files"),
                unwanted: patterns("exclude"),
                is_given_none,
            });
            steps.push(step);
        }
    }
    steps
}

/// A `rev` that is a commit has its tag in a comment.
fn version_of<'a>(rev: &'a str, config: &'a str) -> Option<&'a str> {
    let line = config.lines().find(|line| line.contains(rev))?;
    let comment = line.split_once('#').and_then(|(_, comment)| comment.split_whitespace().last());
    let is_version =
        |text: &&str| text.contains('.') && text.starts_with(|c: char| c.is_ascii_digit());
    [rev].into_iter().chain(comment).map(|tag| tag.trim_start_matches('v')).find(is_version)
}
