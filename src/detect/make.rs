//! Make.

use super::{Commands, Folder, Role};

const MAX_INCLUDED: usize = 20;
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
    let mut text = name.map(|name| folder.text(name)).unwrap_or_default();
    let included = text
        .lines()
        .filter_map(|line| line.trim_start_matches('-').strip_prefix("include "))
        .flat_map(str::split_whitespace);
    text += &included
        .take(MAX_INCLUDED)
        .map(|name| format!("\n{}", folder.text(name)))
        .collect::<String>();
    let rules = text.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| {
        let (targets, rest) = line.split_once(':')?;
        (!targets.contains('=') && !rest.trim_start_matches(':').starts_with('='))
            .then_some(targets)
    });
    let defined: Vec<_> = rules.flat_map(str::split_whitespace).collect();
    let command = |(role, names): (Role, &[&str])| {
        let target = names.iter().find(|name| defined.contains(name))?;
        // With a folder of its name and no .PHONY, make would do nothing, and succeed.
        let is_phony = text
            .lines()
            .filter_map(|line| line.strip_prefix(".PHONY"))
            .flat_map(|line| line.split([' ', ':', '\t']))
            .any(|name| name == *target);
        Some((
            role,
            format!("make {}{target}", if folder.has(target) && !is_phony { "-B " } else { "" }),
        ))
    };
    TARGETS.into_iter().filter_map(command).collect()
}
