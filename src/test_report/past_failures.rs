//! Rewrites a check so that one failure keeps nothing else from running. Only then can a new failure
//! be told from an old one.

use super::command::{CommandLine, Runner, SimpleCommand};

#[rustfmt::skip]
const LINTERS: &[&str] = &[
    "biome", "black", "clippy", "eslint", "flake8", "fmt", "format", "gofmt", "lint", "mypy",
    "oxlint", "prettier", "pylint", "pyright", "ruff", "shellcheck", "tsc", "typecheck", "vet",
];
/// What these do lasts only as long as their shell.
const SHELL_SETTERS: &[&str] =
    &["cd", "pushd", "export", "declare", "unset", "set", "source", ".", "eval", "ulimit", "umask"];
const NO_LIMIT: &str = "--maxfail=0";

/// Whether `command` names a linter, and no tests.
pub(crate) fn is_linter(command: &str) -> bool {
    let mut words = command.split(|c: char| !c.is_alphanumeric());
    words.clone().any(|word| LINTERS.contains(&word)) && !words.any(|word| word == "test")
}

/// Commands that together run what `command` runs, with no flag that stops a runner at a failure. A
/// chain of nothing but checks, such as `ruff check && pytest`, is cut into them.
pub(crate) fn past_failures(command: &str) -> Vec<String> {
    let line = without_early_stops(command);
    let parsed = CommandLine::parse(&line);
    let can_be_cut = parsed.is_chain(&line)
        && parsed.commands.iter().all(|it| sets_up_the_shell(it) || is_a_check(it))
        && parsed.commands.last().is_some_and(is_a_check);
    if !can_be_cut {
        return vec![line];
    }
    let mut parts = Vec::new();
    let mut start = String::new();
    for simple in &parsed.commands {
        let text = &line[simple.start..simple.end];
        if sets_up_the_shell(simple) {
            start += &format!("{text} && ");
        } else {
            parts.push(format!("{start}{text}"));
        }
    }
    parts
}

/// Whether a failure of `command` may have kept a later part of it from running.
pub(crate) fn may_have_skipped_a_part(command: &str, has_run_tests: bool) -> bool {
    let parsed = CommandLine::parse(command);
    let mut steps = parsed.commands.iter().filter(|simple| !sets_up_the_shell(simple));
    steps.next_back();
    // If tests ran, and no earlier part could have run them, the last part was reached.
    let is_tests = |simple: &SimpleCommand| {
        simple.invocation().is_some() || has_word(simple, &["test", "tests"])
    };
    parsed.is_chain(command) && steps.any(|earlier| !has_run_tests || is_tests(earlier))
}

fn sets_up_the_shell(command: &SimpleCommand) -> bool {
    command.words.first().is_none_or(|word| SHELL_SETTERS.contains(&word.text.as_str()))
}

/// Among the first few, which name the program, its verb or its script.
fn has_word(command: &SimpleCommand, wanted: &[&str]) -> bool {
    let first = command.words.iter().take_while(|word| word.text != ".").take(3);
    first
        .flat_map(|word| word.text.split(|c: char| !c.is_alphanumeric()))
        .any(|it| wanted.contains(&it))
}

fn is_a_check(command: &SimpleCommand) -> bool {
    let is_named_so =
        has_word(command, LINTERS) || has_word(command, &["check", "style", "test", "tests"]);
    // `test -e x` guards what follows.
    let prepares =
        has_word(command, &["install", "add", "build", "eval", "rm", "mkdir", "cp", "echo"])
            || command.words.first().is_some_and(|word| word.text == "test");
    !sets_up_the_shell(command) && (command.invocation().is_some() || (is_named_so && !prepares))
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
            Runner::Unittest | Runner::Django => &["-f", "-vf", "-fv", "--failfast"],
            Runner::Go => &["-failfast", "--failfast", "-failfast=true"],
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
        let cases: [(&str, &[&str]); 9] = [
            ("pytest -x", &["pytest -x --maxfail=0"]),
            ("pytest -x --maxfail=0", &["pytest -x --maxfail=0"]),
            ("go vet ./... && go test -failfast ./...", &["go vet ./...", "go test ./..."]),
            (
                "cd web && npm run lint && npm test",
                &["cd web && npm run lint", "cd web && npm test"],
            ),
            ("sh check_style.sh && ruff check . test", &["sh check_style.sh", "ruff check . test"]),
            ("go test && touch deployed", &["go test && touch deployed"]),
            ("pip install ruff && ruff check", &["pip install ruff && ruff check"]),
            ("cmake --build b && ctest --stop-on-failure", &["cmake --build b && ctest"]),
            ("make lint && make test || true", &["make lint && make test || true"]),
        ];
        for (command, wanted) in cases {
            assert_eq!(past_failures(command), wanted);
        }
    }
}
