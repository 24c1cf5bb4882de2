//! Finds a project's checks from its files. Runs nothing.
//!
//! `automation` reads what the project itself runs. Each language's module picks from that the
//! commands that it recognises, and falls back on the language's conventions.

mod automation;
mod cargo;
mod cmake;
mod folder;
mod go;
mod jvm;
mod node;
mod php;
mod python;
mod reading;
mod ruby;
mod script;
mod tasks;

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use self::folder::Folder;
use crate::config::{Check, keywords};
use crate::environment::Environment;
use crate::event::SkippedCheck;
use crate::files;

/// For a user in whose project nothing was found.
pub(crate) const LOOKED_FOR: &str = "Cargo.toml, package.json, go.mod, Python's tests, pom.xml, \
    build.gradle, CMakeLists.txt, Gemfile and composer.json, and for a test or lint task in a \
    Makefile, justfile or Taskfile";

const NO_PARTS: &[&str] =
    &["doc", "docs", "example", "examples", "node_modules", "third_party", "vendor"];
#[rustfmt::skip]
const MANIFESTS: &[&str] = &[
    "Cargo.toml", "package.json", "go.mod", "pyproject.toml", "setup.py", "requirements.txt",
    "pom.xml", "Gemfile", "composer.json",
];
const MAX_PARTS: usize = 50;

keywords! {
    /// In the order in which checks run.
    enum Role {
        Install = "install",
        Build = "build",
        Lint = "lint",
        Format = "format",
        TypeCheck = "type-check",
        Test = "test",
    }
}

impl Role {
    const CHECKING: [Self; 5] =
        [Self::Build, Self::Lint, Self::Format, Self::TypeCheck, Self::Test];

    fn timeout_seconds(self) -> u64 {
        match self {
            Self::Build | Self::Test => 1800,
            Self::Install | Self::Lint | Self::Format | Self::TypeCheck => 600,
        }
    }
}

/// A check, or something that would have been one.
struct Found {
    role: Role,
    /// Tells it from others of its role.
    label: String,
    command: String,
    /// The file that it came from.
    source: String,
    /// The project's own automation runs it. Otherwise it is only a convention.
    is_automated: bool,
    /// Why it is not run.
    left_out: Option<String>,
}

impl Found {
    fn new(role: Role, label: &str, command: impl Into<String>, source: &str) -> Self {
        let label = label.to_owned();
        let source = source.to_owned();
        Self { role, label, command: command.into(), source, is_automated: false, left_out: None }
    }

    fn run_by(self, step: Option<&automation::Step>) -> Self {
        match step {
            Some(step) => Self { source: step.source.clone(), is_automated: true, ..self },
            None => self,
        }
    }

    fn unless(self, why: Option<String>) -> Self {
        Self { left_out: why, ..self }
    }

    fn is_check(&self) -> bool {
        self.role != Role::Install && self.left_out.is_none()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Detected {
    pub(crate) checks: Vec<Check>,
    /// By the name of each detected check, the file that it came from.
    pub(crate) sources: BTreeMap<String, String>,
    pub(crate) skipped: Vec<SkippedCheck>,
}

/// When the checks will run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Now,
    /// They are written down, for this checkout and for fresh clones alike.
    Anywhere,
}

/// The checks of the nearest project from `cwd` upwards, and of those just below that it does not cover, as commands
/// that start in `cwd`. `env` says which programs are installed.
pub(crate) fn detect(cwd: &Path, when: Use, env: &Environment) -> Detected {
    let found_in = |path: &Path, way: &str| {
        let mut found = found_in(&Folder::new(path, when, env));
        for one in &mut found {
            one.command = in_folder(way, &one.command);
        }
        found
    };
    let mut upwards = files::up_to_workspace(cwd)
        .enumerate()
        .map(|(levels, path)| found_in(path, &"../".repeat(levels)));
    let mut found = upwards.find(|found| !found.is_empty()).unwrap_or_default();
    let has_tests = |found: &[Found]| found.iter().any(|it| it.role == Role::Test);
    let is_alone = found.is_empty();
    let is_tested = has_tests(&found);
    // Reading CI's files again for each folder of an ordinary project would be slow.
    let is_a_project =
        |name: &String| MANIFESTS.iter().any(|file| cwd.join(name).join(file).exists());
    for name in parts_of(cwd).into_iter().filter(|name| is_alone || is_a_project(name)) {
        let of_part = found_in(&cwd.join(&name), &name);
        // Its tox.ini or the like says nothing of whether the whole is tested that way.
        let is_from_ci = |it: &Found| it.is_automated && it.source.starts_with('.');
        let is_tested_in_ci = of_part.iter().any(|it| it.role == Role::Test && is_from_ci(it));
        if is_alone || is_tested_in_ci || (!is_tested && has_tests(&of_part)) {
            found.extend(
                of_part
                    .into_iter()
                    .map(|one| Found { label: format!("{name}/{}", one.label), ..one }),
            );
        }
    }
    describe(found)
}

fn describe(found: Vec<Found>) -> Detected {
    let mut detected = Detected::default();
    let runs = |one: &&Found| one.left_out.is_none();
    for one in found.iter().filter(runs) {
        let others = found.iter().filter(runs).filter(|other| other.role == one.role).collect_vec();
        let part = one.label.split('/').next().unwrap_or_default();
        let is_alone_in_part = others.iter().filter(|it| it.label.starts_with(part)).count() == 1;
        let name = match others.len() {
            1 => one.role.to_string(),
            _ if is_alone_in_part => format!("{} ({part})", one.role),
            _ => format!("{} ({})", one.role, one.label),
        };
        detected.sources.insert(name.clone(), one.source.clone());
        detected.checks.push(Check::Named {
            name: Some(name),
            command: one.command.clone(),
            timeout_seconds: Some(one.role.timeout_seconds()),
        });
    }
    for one in &found {
        let skipped =
            |reason: &String| SkippedCheck { name: one.role.to_string(), reason: reason.clone() };
        detected.skipped.extend(one.left_out.as_ref().map(skipped));
    }
    for role in Role::CHECKING.into_iter().filter(|role| found.iter().all(|it| it.role != *role)) {
        let reason = format!("no {role} command was found");
        detected.skipped.push(SkippedCheck { name: role.to_string(), reason });
    }
    detected
}

/// Such as `backend` and `frontend`.
fn parts_of(folder: &Path) -> Vec<String> {
    let entries = ignore::WalkBuilder::new(folder)
        .max_depth(Some(1))
        .sort_by_file_name(Ord::cmp)
        .build()
        .flatten();
    let folders = entries
        .filter(|entry| entry.depth() == 1 && entry.file_type().is_some_and(|kind| kind.is_dir()));
    let names = folders.filter_map(|entry| entry.file_name().to_str().map(str::to_owned));
    let is_part = |name: &String| {
        !NO_PARTS.contains(&name.as_str())
            && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    names.filter(is_part).take(MAX_PARTS).collect()
}

fn in_folder(way: &str, command: &str) -> String {
    if way.is_empty() { command.to_owned() } else { format!("cd ./{way} && ({command})") }
}

/// Whether `check` has the name and the time limit that detection gives, as one from `reckon init` has.
pub(crate) fn looks_detected(check: &Check) -> bool {
    let is_of = |role: Role| {
        check.name().split(" (").next() == Some(role.as_str())
            && check.timeout_seconds() == Some(role.timeout_seconds())
    };
    Role::CHECKING.into_iter().chain([Role::Install]).any(is_of)
}

pub(crate) fn is_install(check: &Check) -> bool {
    check.name().split(' ').next() == Some(Role::Install.as_str())
}

fn found_in(folder: &Folder) -> Vec<Found> {
    let python = python::find(folder);
    let mut tasks = tasks::find(folder);
    for task in &mut tasks {
        task.command.insert_str(0, &python.before_tasks);
    }
    // reckon installs Python's tools at their versions, which a task that starts them does not.
    let is_pinned = |role| python.found.iter().any(|it| it.role == role && it.is_automated);
    tasks.retain(|task| !is_pinned(task.role) && !python.expanded_tasks.contains(&task.label));

    let others = [cargo::find, node::find, go::find, jvm::find, ruby::find, php::find];
    let mut languages =
        others.map(|find| find(folder)).into_iter().chain([python.found]).collect_vec();
    let is_only_choice = languages.iter().flatten().all(|it| !it.is_check())
        && tasks.iter().all(|task| task.role != Role::Test);
    languages.push(cmake::find(folder, is_only_choice));
    languages.retain(|found| found.iter().any(|it| it.role != Role::Install));
    let mut found = languages.into_iter().flatten().collect_vec();

    // Where CI tests in another way, a task that it does not run may long have been dead.
    if found.iter().any(|it| it.role == Role::Test && it.is_automated) {
        tasks.retain(|task| task.is_automated);
    }
    // Otherwise a task is the project's own word on how to do that. But `check` is as often a linter
    // as the tests.
    let replaces = |task: &Found, other: &Found| {
        task.role == other.role
            && task.is_check()
            && (task.is_automated || !other.is_automated)
            && (task.role != Role::Test
                || !task.label.contains("check")
                || task.label.contains("test"))
    };
    found.retain(|other| !tasks.iter().any(|task| replaces(task, other)));
    found.extend(tasks);
    found.sort_by_key(|one| one.role);
    found
}
