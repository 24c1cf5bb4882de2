//! Finds a project's checks from its files. Runs nothing.

mod cargo;
mod go;
mod make;
mod node;
mod python;

use std::path::Path;

use crate::config::{Check, keywords};
use crate::event::SkippedCheck;
use crate::{files, text};

const NO_PARTS: &[&str] =
    &["doc", "docs", "example", "examples", "node_modules", "third_party", "vendor"];
const MAX_PARTS: usize = 50;
const MAX_WORKFLOWS: usize = 100;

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

type Commands = Vec<(Role, String)>;

#[derive(Clone, Default)]
pub(crate) struct Detected {
    pub(crate) checks: Vec<Check>,
    pub(crate) skipped: Vec<SkippedCheck>,
}

/// When the checks will run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    Now,
    /// They are written down, for this checkout and for fresh clones alike.
    Anywhere,
}

/// The checks of the nearest project from `cwd` upwards, or else of those just below, as commands
/// that start in `cwd`.
pub(crate) fn detect(cwd: &Path, when: Use) -> Detected {
    let found_in = |path: &Path, way: String| {
        let found = commands_of(&Folder { path, when }).into_iter();
        found
            .map(|(role, tool, command)| (role, tool.to_owned(), in_folder(&way, &command)))
            .collect::<Vec<_>>()
    };
    let upwards = files::up_to_workspace(cwd)
        .enumerate()
        .map(|(levels, path)| found_in(path, "../".repeat(levels)));
    let found = { upwards }.find(|found| !found.is_empty()).unwrap_or_else(|| {
        let of_part = |name: String| {
            found_in(&cwd.join(&name), name.clone())
                .into_iter()
                .map(move |(role, _, command)| (role, name.clone(), command))
        };
        parts_of(cwd).into_iter().flat_map(of_part).collect()
    });
    let count = |role: Role| found.iter().filter(|(other, ..)| *other == role).count();
    let checks = found.iter().map(|(role, tool, command)| Check::Named {
        name: Some(if count(*role) > 1 { format!("{role} ({tool})") } else { role.to_string() }),
        command: command.clone(),
        timeout_seconds: Some(role.timeout_seconds()),
    });
    let skipped =
        Role::CHECKING.into_iter().filter(|role| count(*role) == 0).map(|role| SkippedCheck {
            name: role.to_string(),
            reason: format!("the project defines no {role} command"),
        });
    Detected { checks: checks.collect(), skipped: skipped.collect() }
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

pub(crate) fn is_install(check: &Check) -> bool {
    check.name().split(' ').next() == Some(Role::Install.as_str())
}

fn commands_of(folder: &Folder) -> Vec<(Role, &'static str, String)> {
    let make = make::commands(folder);
    let others = [
        ("cargo", cargo::commands(folder)),
        ("node", node::commands(folder)),
        ("go", go::commands(folder)),
        ("python", python::commands(folder)),
    ];
    let mut found = Vec::new();
    for (tool, mut commands) in others {
        if commands.iter().all(|(role, _)| *role == Role::Install) {
            continue;
        }
        // A target of the Makefile is the project's own word on how to do that.
        // But `check` is as often a linter as the tests.
        commands.retain(|(role, _)| {
            make.iter().all(|(made, command)| {
                made != role || (*role == Role::Test && command.ends_with(" check"))
            })
        });
        found.extend(commands.into_iter().map(|(role, command)| (role, tool, command)));
    }
    found.extend(make.into_iter().map(|(role, command)| (role, "make", command)));
    found.sort_by_key(|(role, ..)| *role);
    found
}

struct Folder<'a> {
    path: &'a Path,
    when: Use,
}

impl Folder<'_> {
    fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// Empty if there is no such file.
    fn text(&self, name: impl AsRef<Path>) -> String {
        let bytes = files::read_regular(&self.path.join(name), 16 * files::MIB);
        text::decode(&bytes.unwrap_or_default()).into_owned()
    }

    /// Whether the project's CI or hooks hold one of these words. A formatter that the project
    /// does not use would have the agent rewrite every file.
    fn automates(&self, words: &[&str]) -> bool {
        let folders = [".github/workflows", ".gitea/workflows", ".forgejo/workflows"];
        let listed = folders.iter().flat_map(|folder| self.path.join(folder).read_dir()).flatten();
        let workflows = listed.flatten().take(MAX_WORKFLOWS).map(|entry| entry.path());
        let named = [
            ".gitlab-ci.yml",
            ".circleci/config.yml",
            ".pre-commit-config.yaml",
            "justfile",
            "Makefile",
        ];
        workflows.chain(named.map(Into::into)).any(|file| {
            let text = self.text(file);
            words.iter().any(|word| text.contains(word))
        })
    }
}
