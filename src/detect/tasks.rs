//! Checks that are tasks of make, just or Task.

use itertools::Itertools;

use super::automation::Tasks;
use super::folder::Folder;
use super::reading::shell_words;
use super::script::{objection, only_checks, role_of};
use super::{Found, Role};

/// Where CI names none. Never `fmt` or `format`, which rewrite files, nor `install`.
const USUAL: [(Role, &[&str]); 5] = [
    (Role::Build, &["build", "all"]),
    (Role::Lint, &["lint"]),
    (
        Role::Format,
        &["fmt-check", "format-check", "check-fmt", "check-format", "fmt:check", "format:check"],
    ),
    (Role::TypeCheck, &["typecheck", "type-check"]),
    (Role::Test, &["test", "tests", "check"]),
];

/// No package manager of the project's installs these.
const SEPARATE_LINTERS: [&str; 6] =
    ["clang-format", "clang-tidy", "cppcheck", "golangci-lint", "shellcheck", "staticcheck"];

pub(super) fn find(folder: &Folder) -> Vec<Found> {
    let all = Tasks::all_in(folder.path);
    let mut found = Vec::new();
    for tasks in &all {
        for step in folder.steps.iter().filter(|step| step.task.is_none()) {
            for name in tasks.started_by(step) {
                let is_check = |role: &Role| {
                    *role != Role::Format
                        || name.contains("check")
                        || only_checks(&tasks.reach_of(name).text)
                };
                let role = role_of(name).filter(is_check);
                found.extend(
                    role.map(|role| as_check(tasks, name, role, folder).run_by(Some(step))),
                );
            }
        }
    }
    let ci_tests = found.iter().any(|it| it.role == Role::Test);
    for (role, names) in USUAL.into_iter().filter(|_| !ci_tests) {
        let mut defined = all.iter().cartesian_product(names);
        let defined = defined.find(|(tasks, name)| tasks.has(name));
        if found.iter().all(|it| it.role != role) {
            found.extend(defined.map(|(tasks, name)| as_check(tasks, name, role, folder)));
        }
    }
    found.into_iter().unique_by(|it| it.command.clone()).collect()
}

fn as_check(tasks: &Tasks, name: &str, role: Role, folder: &Folder) -> Found {
    // With a folder of its name and no .PHONY, make would do nothing, and succeed.
    let force = if tasks.program == "make" && folder.has(name) && !tasks.is_phony(name) {
        "-B "
    } else {
        ""
    };
    let command = format!("{} {force}{}", tasks.program, shell_words([name]));
    let reach = tasks.reach_of(name);
    let mut linters = SEPARATE_LINTERS.into_iter().filter(|_| role == Role::Lint);
    let missing = linters
        .find(|it| reach.text.lines().any(|line| line.starts_with(it)) && !folder.is_installed(it));
    let missing =
        missing.map(|linter| format!("`{command}` runs {linter}, which is not installed"));
    let objection = objection(&command, role, &reach, folder.path).or(missing);
    Found::new(role, &format!("{} {name}", tasks.program), command, &tasks.file).unless(objection)
}
