//! Make.

use super::{Commands, Folder, Role};

/// Never `fmt` or `format`, which rewrite files, nor `install`, which writes to the system.
const TARGETS: [(Role, &[&str]); 5] = [
    (Role::Build, &["build", "all"]),
    (Role::Lint, &["lint"]),
    (Role::Format, &["fmt-check", "format-check", "check-fmt", "check-format"]),
    (Role::TypeCheck, &["typecheck", "type-check"]),
    (Role::Test, &["test", "tests", "check"]),
];

pub(super) fn commands(folder: &Folder) -> Commands {
    let name = ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| folder.has(name));
    let text = name.map(|name| folder.text(name)).unwrap_or_default();
    let rules = text.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| {
        let (targets, rest) = line.split_once(':')?;
        (!targets.contains('=') && !rest.trim_start_matches(':').starts_with('='))
            .then_some(targets)
    });
    let defined: Vec<_> = rules.flat_map(str::split_whitespace).collect();
    let command = |(role, names): (Role, &[&str])| {
        Some((role, format!("make {}", names.iter().find(|name| defined.contains(name))?)))
    };
    TARGETS.into_iter().filter_map(command).collect()
}
