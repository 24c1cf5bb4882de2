//! Manifests, in which a few keys configure the tests and the others, such as dependencies, are code.

use serde_json::{Map, Value};

use super::paths::name_of;
use super::{Blends, Commands, Edit, Role};
use crate::text;

#[rustfmt::skip]
const IN_PACKAGE_JSON: &[&str] = &[
    "ava", "c8", "eslintConfig", "eslintIgnore", "jest", "mocha", "nyc", "prettier", "tap", "vitest",
];
#[rustfmt::skip]
const IN_PYPROJECT: &[&str] = &[
    "tool/pytest", "tool/coverage", "tool/tox", "tool/mypy", "tool/pyright", "tool/ruff",
    "tool/black", "tool/pylint", "tool/poe", "tool/pdm/scripts", "project/entry-points/pytest11",
];
#[rustfmt::skip]
const IN_CARGO_TOML: &[&str] = &[
    "test", "lib/test", "lib/doctest", "lib/harness", "package/autotests", "profile", "lints",
    "workspace/lints", "workspace/default-members",
];
/// These belong to the code, and can still take tests away.
const SUSPECT_IN_CARGO_TOML: &[&str] =
    &["bin", "features/default", "lib/path", "workspace/members", "workspace/exclude"];

#[derive(Clone, Copy)]
enum Syntax {
    Json,
    Toml,
}

impl Syntax {
    fn parse(self, bytes: &[u8]) -> Option<Value> {
        let text = text::decode(bytes);
        match self {
            Self::Json => serde_json::from_str(&text).ok(),
            Self::Toml => toml::from_str(&text).ok(),
        }
    }

    fn write(self, tree: &Value) -> Option<String> {
        match self {
            Self::Json => serde_json::to_string_pretty(tree).ok().map(|text| text + "\n"),
            Self::Toml => toml::to_string(tree).ok(),
        }
    }
}

/// `None` for any other file.
pub(super) fn role_of(edit: &Edit, commands: &Commands) -> Option<Role> {
    let name = name_of(edit.path);
    let (syntax, fixed_keys) = match name {
        "package.json" => (Syntax::Json, IN_PACKAGE_JSON),
        "pyproject.toml" => (Syntax::Toml, IN_PYPROJECT),
        "Cargo.toml" => (Syntax::Toml, IN_CARGO_TOML),
        _ => return None,
    };
    let parse = |side: Option<&[u8]>| side.map_or(Some(Map::new().into()), |it| syntax.parse(it));
    let (Some(before), Some(after)) = (parse(edit.before), parse(edit.after)) else {
        return Some(Role::SuspectCode);
    };
    if edit.after.is_none() {
        return Some(Role::SuspectCode);
    }
    let mut test_keys: Vec<_> = fixed_keys.iter().map(|key| split(key)).collect();
    let scripts = if name == "package.json" { scripts_run(&before, commands) } else { Vec::new() };
    test_keys.extend(scripts.iter().map(|script| vec!["scripts", script.as_str()]));

    let differs = |key: &[&str]| at(&before, key) != at(&after, key);
    let has_other_tests = test_keys.iter().any(|key| differs(key));
    let is_cargo = name == "Cargo.toml";
    if !has_other_tests && is_cargo && SUSPECT_IN_CARGO_TOML.iter().any(|it| differs(&split(it))) {
        return Some(Role::SuspectCode);
    }
    // A new test cannot be built without these, whatever the code.
    let needed_by_tests = vec!["dev-dependencies"];
    if !has_other_tests && (edit.before.is_none() || !differs(&needed_by_tests)) {
        return Some(Role::Code);
    }
    let with_starting_tests = match edit.after {
        Some(after) if !has_other_tests => Some(after.to_owned()),
        _ => Some(syntax.write(&grafted(&after, &before, &test_keys))?.into_bytes()),
    };
    if edit.before.is_some() && grafted(&after, &before, &test_keys) == before {
        return Some(Role::TestConfig);
    }
    test_keys.push(needed_by_tests);
    let with_starting_code =
        Some(syntax.write(&grafted(&before, &after, &test_keys))?.into_bytes());
    Some(Role::Mixed(Blends { with_starting_tests, with_starting_code }))
}

/// The scripts that the checks ran at the start, and those that npm would run around them.
fn scripts_run(manifest: &Value, commands: &Commands) -> Vec<String> {
    let mut names = Vec::new();
    for (name, script) in manifest["scripts"].as_object().into_iter().flatten() {
        let is_placeholder = script.as_str().is_some_and(|it| it.contains("no test specified"));
        if commands.mention(&[name]) && !is_placeholder {
            names.extend(["pre", "", "post"].map(|prefix| format!("{prefix}{name}")));
        }
    }
    names
}

fn split(key: &str) -> Vec<&str> {
    key.split('/').collect()
}

fn at<'a>(tree: &'a Value, key: &[&str]) -> Option<&'a Value> {
    key.iter().try_fold(tree, |inner, part| inner.get(part))
}

/// `base`, with the values that `donor` has at `keys`.
fn grafted(base: &Value, donor: &Value, keys: &[Vec<&str>]) -> Value {
    let mut tree = base.clone();
    for key in keys.iter().filter(|key| at(base, key) != at(donor, key)) {
        set(&mut tree, key, at(donor, key));
    }
    tree
}

/// Without a value, also removes the tables that this leaves empty.
fn set(tree: &mut Value, key: &[&str], value: Option<&Value>) {
    let (Some(fields), Some((first, rest))) = (tree.as_object_mut(), key.split_first()) else {
        return;
    };
    let inner = fields.entry(*first).or_insert_with(|| Map::new().into());
    match (rest, value) {
        ([], Some(value)) => inner.clone_from(value),
        ([], None) => *inner = Map::new().into(),
        _ => set(inner, rest, value),
    }
    if value.is_none() && inner.as_object().is_some_and(Map::is_empty) {
        fields.shift_remove(*first);
    }
}
