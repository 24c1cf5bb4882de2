//! Rewrites a check so that one failure keeps nothing else from running. Only then can a new failure
//! be told from an old one.

use super::command::{CommandLine, Runner, SimpleCommand};

#[rustfmt::skip]
const LINTERS: &[&str] = &[
    "biome", "black", "clippy", "eslint", "flake8", "fmt", "format", "gofmt", "lint", "mypy",
    "oxlint", "prettier", "pylint", "pyright", "ruff", "shellcheck", "tsc", "typecheck", "vet",
];
/// What these do lasts only as long as their shell.
const SHELL_SETTERS: &[&str] = &["cd", "pushd", "export", "unset", "set", "source", ".", "ulimit"];
const NO_LIMIT: &str = "--maxfail=0";

/// Whether `command` names a linter, and no tests.
pub(crate) fn is_linter(command: &str) -> bool {
    let mut words = command.split(|c: char| !c.is_alphanumeric());
    words.clone().any(|word| LINTERS.contains(&word)) && !words.any(|word| word == "test")
}

/// Commands that together run what `command` runs, with no flag that stops a runner at a failure. A
/// chain such as `ruff check && pytest` is cut after each linter and each runner.
pub(crate) fn past_failures(command: &str) -> Vec<String> {
    let line = without_early_stops(command);
    let parsed = CommandLine::parse(&line);
    if !parsed.is_chain(&line) {
        return vec![line];
    }
    let mut parts = Vec::new();
    let mut settings = Vec::new();
    let mut part = Vec::new();
    for (place, simple) in parsed.commands.iter().enumerate() {
        let text = &line[simple.start..simple.end];
        part.push(text);
        if sets_up_the_shell(simple) {
            settings.push(text);
        } else if simple.invocation().is_some() || (is_linter(text) && !may_build(simple)) {
            parts.push(part.join(" && "));
            part.clone_from(&settings);
            continue;
        }
        if place + 1 == parsed.commands.len() {
            parts.push(part.join(" && "));
        }
    }
    parts
}

fn sets_up_the_shell(command: &SimpleCommand) -> bool {
    command.words.first().is_none_or(|word| SHELL_SETTERS.contains(&word.text.as_str()))
}

/// What follows may need its result, as after `pip install ruff`.
fn may_build(command: &SimpleCommand) -> bool {
    command.words.iter().any(|word| ["install", "add", "build"].contains(&word.text.as_str()))
}

fn without_early_stops(command: &str) -> String {
    let mut line = command.to_owned();
    for simple in CommandLine::parse(command).commands.iter().rev() {
        let Some(invocation) = simple.invocation() else { continue };
        let stops: &[&str] = match invocation.runner {
            // Its config may hold `-x` too, and the last flag wins.
            Runner::Pytest if !invocation.has(&["--"]) => {
                if let Some(last) = simple.words.last().filter(|word| word.text != NO_LIMIT) {
                    line.insert_str(last.end, &format!(" {NO_LIMIT}"));
                }
                continue;
            }
            Runner::Unittest | Runner::Django => &["-f", "--failfast"],
            Runner::Go => &["-failfast"],
            Runner::Jest | Runner::Vitest => &["--bail=1"],
            Runner::Nextest => &["--fail-fast", "--ff"],
            Runner::Ctest => &["--stop-on-failure"],
            Runner::Maven => &["-ff", "--fail-fast"],
            _ => continue,
        };
        for word in invocation.arguments.iter().rev().filter(|it| stops.contains(&&*it.text)) {
            line.replace_range(line[..word.start].trim_end().len()..word.end, "");
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::past_failures;

    #[test]
    fn nothing_is_left_to_stop_at_a_failure() {
        let cases: [(&str, &[&str]); 7] = [
            ("pytest -x", &["pytest -x --maxfail=0"]),
            ("pytest -x --maxfail=0", &["pytest -x --maxfail=0"]),
            ("go vet ./... && go test -failfast ./...", &["go vet ./...", "go test ./..."]),
            (
                "cd web && npm ci && npm run lint && npm test",
                &["cd web && npm ci && npm run lint", "cd web && npm test"],
            ),
            ("pip install ruff && ruff check", &["pip install ruff && ruff check"]),
            ("cmake --build b && ctest --stop-on-failure", &["cmake --build b && ctest"]),
            ("make lint && make test || true", &["make lint && make test || true"]),
        ];
        for (command, wanted) in cases {
            assert_eq!(past_failures(command), wanted);
        }
    }
}
