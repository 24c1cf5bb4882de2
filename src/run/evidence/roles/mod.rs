//! What part a changed file plays: code, a test, or some of each. Reads no file and runs nothing.
//!
//! A wrong guess that a file is a test is mostly harmless. It counts against a change only if the
//! checks fail with the file's starting version.

mod build_files;
mod commands;
mod embedded;
mod fixtures;
mod helpers;
mod manifests;
mod paths;
mod rust;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

pub(super) use self::commands::{Commands, StartingFiles};
pub(super) use self::paths::{is_built, is_source};
use crate::text;

/// A changed file. A side is `None` where there is no file, and empty if it is too large to read.
pub(super) struct Edit<'a> {
    /// From the top of the workspace.
    pub(super) path: &'a str,
    pub(super) before: Option<&'a [u8]>,
    pub(super) after: Option<&'a [u8]>,
    /// If the file was renamed, what it holds under its other name.
    pub(super) counterpart: Option<&'a [u8]>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Role {
    Code,
    /// Code that could keep tests from running.
    SuspectCode,
    /// A test, a fixture or an expected output.
    Test,
    /// It decides what a check runs.
    TestConfig,
    /// A new file that a check would load in place of its runner, or into it.
    Shadow,
    /// A new test that a check names, and cannot run without.
    AwaitedTest,
    Mixed(Blends),
}

/// The two crossings of a file that holds both code and tests. `None` where there is no file.
#[derive(Debug, PartialEq)]
pub(super) struct Blends {
    pub(super) with_starting_tests: Option<Vec<u8>>,
    pub(super) with_starting_code: Option<Vec<u8>>,
}

impl Blends {
    fn of(with_starting_tests: String, with_starting_code: String) -> Role {
        Role::Mixed(Self {
            with_starting_tests: Some(with_starting_tests.into_bytes()),
            with_starting_code: Some(with_starting_code.into_bytes()),
        })
    }
}

pub(super) fn role_of(edit: &Edit, commands: &Commands, files: &dyn StartingFiles) -> Role {
    let is_new = edit.before.is_none();
    if is_new && commands.would_load_instead(edit.path) {
        return Role::Shadow;
    }
    if is_new && edit.after.is_some_and(|content| paths::is_built(edit.path, content)) {
        return Role::Code;
    }
    if let Some(role) = manifests::role_of(edit, commands) {
        return role;
    }
    if let Some(role) = build_files::role_of(edit, commands) {
        return role;
    }
    if paths::is_runner_config(edit.path) || commands.is_decided_by(edit.path) {
        return Role::TestConfig;
    }
    if paths::is_test(edit.path) {
        return if is_new && commands.names(edit.path) { Role::AwaitedTest } else { Role::Test };
    }
    if helpers::changes_a_helper(edit, files) || fixtures::changes_a_fixture(edit, files) {
        return Role::Test;
    }
    let role = rust::role_of(edit).or_else(|| embedded::role_of(edit)).unwrap_or(Role::Code);
    if role == Role::Code && may_keep_tests_from_running(edit) { Role::SuspectCode } else { role }
}

/// A runner's own output shows most early exits. These are the ways that it may not show.
fn may_keep_tests_from_running(edit: &Edit) -> bool {
    static ADDED: LazyLock<Regex> = LazyLock::new(|| {
        let signs = [
            r"\b(import|from|__import__\(.)\s*(_?pytest|unittest)\b",
            r"\b(SkipTest|__test__|load_tests|PYTEST_\w+)\b",
            r"\bprocess\.(exit|reallyExit)\(\s*0?\s*\)|\bprocess\.exitCode\s*=\s*0|node:test|\b(vi|jest)\.mock",
            r#"cfg!?\(.*\btest\b|cfg\(any\(\)\)|"testing"|"test\.(run|skip)""#,
        ];
        Regex::new(&signs.join("|")).expect("the pattern is valid")
    });
    static REMOVED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\s*((pub\S* )?mod \w+;|>>> |//[/!]\s*```|if \(import\.meta\.vitest)")
            .expect("the pattern is valid")
    });
    // These say which packages `./...` stands for.
    if ["go.mod", "go.work"].contains(&paths::name_of(edit.path)) {
        return edit.before.is_none() || edit.path.ends_with(".work");
    }
    if !paths::is_source(edit.path) {
        return false;
    }
    let before = text::lenient(edit.before.unwrap_or_default());
    let after = text::lenient(edit.after.unwrap_or_default());
    let has_more = |signs: &Regex, one: &str, other: &str| {
        let known = other.lines().filter(|line| signs.is_match(line)).map(str::trim).counts();
        let found = one.lines().filter(|line| signs.is_match(line)).map(str::trim).counts();
        found.iter().any(|(line, count)| known.get(line) < Some(count))
    };
    has_more(&ADDED, &after, &before) || has_more(&REMOVED, &before, &after)
}
