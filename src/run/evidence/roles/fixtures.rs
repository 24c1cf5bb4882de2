//! Fixtures and expected outputs that lie outside the tests' folders, such as `data/sums.json`. A
//! file's name proves nothing, so this goes by who names it.

use super::paths::{ending_of, is_runner_config, is_test, name_of};
use super::{Edit, StartingFiles};

#[rustfmt::skip]
const DATA_ENDINGS: &[&str] =
    &["bin", "csv", "dat", "in", "json", "jsonl", "out", "tsv", "txt", "xml", "yaml", "yml"];
/// These say what a package ships.
const MANIFESTS: &[&str] =
    &["package.json", "pyproject.toml", "setup.cfg", "MANIFEST.in", "Cargo.toml"];

/// Whether the edit changes data that a test of some code reads, and of which no code knows.
pub(super) fn changes_a_fixture(edit: &Edit, files: &dyn StartingFiles) -> bool {
    if edit.before.is_none() || !DATA_ENDINGS.contains(&ending_of(edit.path)) {
        return false;
    }
    let name = name_of(edit.path);
    let (tests, code): (Vec<_>, Vec<_>) =
        files.sources().into_iter().partition(|path| is_test(path) || is_runner_config(path));
    // A test that reads only the data is a test of the data.
    let tries_code = |test: &str| code.iter().any(|path| has_word(test, module_of(path)));
    let mut tests = tests.iter().filter_map(|path| files.text(path));
    if !tests.any(|test| has_word(&test, name) && tries_code(&test)) {
        return false;
    }
    // Code may put the path together, as in `locales/{language}.json`.
    let folder = edit.path.rsplit('/').nth(1);
    let knows = |text: String| {
        has_word(&text, name)
            || is_quoted(&text, stem_of(name))
            || folder.is_some_and(|folder| is_quoted(&text, folder))
    };
    !code.iter().chain(MANIFESTS).filter_map(|path| files.text(path)).any(knows)
}

fn stem_of(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// The name by which a source file is imported.
fn module_of(path: &str) -> &str {
    match stem_of(name_of(path)) {
        "__init__" | "index" | "mod" => path.rsplit('/').nth(1).unwrap_or("index"),
        stem => stem,
    }
}

fn has_word(text: &str, word: &str) -> bool {
    !word.is_empty() && stands_between(text, word, |c| !c.is_alphanumeric() && c != '_')
}

/// As a string, or as a part of a path in one.
fn is_quoted(text: &str, word: &str) -> bool {
    stands_between(text, word, |c| "\"'`/".contains(c))
}

fn stands_between(text: &str, word: &str, is_edge: fn(char) -> bool) -> bool {
    text.match_indices(word).any(|(place, _)| {
        text[..place].chars().next_back().is_none_or(is_edge)
            && text[place + word.len()..].chars().next().is_none_or(is_edge)
    })
}
