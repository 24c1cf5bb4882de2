//! Fixtures and expected outputs that lie outside the tests' folders, such as `data/sums.json`. A
//! file's name proves nothing, so this goes by who opens it.

use std::sync::LazyLock;

use regex::Regex;

use super::paths::{ending_of, is_runner_config, is_test, name_of};
use super::{Edit, StartingFiles};
use crate::text;

#[rustfmt::skip]
const DATA_ENDINGS: &[&str] =
    &["bin", "csv", "dat", "in", "json", "jsonl", "out", "tsv", "txt", "xml", "yaml", "yml"];
/// A file with such a word in its name is there for a tool or a user, even if a test looks at it.
#[rustfmt::skip]
const PRODUCTS: &[&str] = &[
    "action", "changelog", "cmakelists", "compose", "config", "constraints", "license", "lock",
    "manifest", "openapi", "requirements", "schema", "settings", "swagger", "version",
];
/// These say what a package ships.
const MANIFESTS: &[&str] =
    &["package.json", "pyproject.toml", "setup.cfg", "MANIFEST.in", "Cargo.toml"];

/// Whether the edit changes data that a test of some code opens, and of which no code knows.
pub(super) fn changes_a_fixture(edit: &Edit, files: &dyn StartingFiles) -> bool {
    let name = name_of(edit.path);
    let is_product = PRODUCTS.iter().any(|word| name.to_lowercase().contains(word));
    if edit.before.is_none() || is_product || !DATA_ENDINGS.contains(&ending_of(edit.path)) {
        return false;
    }
    let (tests, code): (Vec<_>, Vec<_>) =
        files.sources().into_iter().partition(|path| is_test(path) || is_runner_config(path));
    // A test that reads only the data is a test of the data.
    let is_its_test = |path: &&str| {
        let text = files.text(path).unwrap_or_default();
        opens(&text, name) && code.iter().any(|module| can_call(path, &text, module))
    };
    let knows = |text: String| has_word(&text, name) || may_build_path(&text, edit.path);
    tests.iter().any(is_its_test)
        && !code.iter().chain(MANIFESTS).filter_map(|path| files.text(path)).any(knows)
}

fn opens(test: &str, name: &str) -> bool {
    static OPENS: LazyLock<Regex> = LazyLock::new(|| {
        let signs =
            r"(?i)(open|path|join|require|read\w*)\(|\.parent\b|^\s*import |include_|go:embed";
        Regex::new(signs).expect("the pattern is valid")
    });
    test.lines().any(|line| has_word(line, name) && OPENS.is_match(line))
}

/// Whether the test at `path` imports `module`, or shares a package of Go's with it.
fn can_call(path: &str, test: &str, module: &str) -> bool {
    let folder_of = |path| std::path::Path::new(path).parent();
    let name = match stem_of(name_of(module)) {
        "__init__" | "index" | "mod" => module.rsplit('/').nth(1).unwrap_or("index"),
        stem => stem,
    };
    let is_import = |line: &&str| ["import", "require", "use"].iter().any(|it| has_word(line, it));
    (ending_of(module) == "go" && folder_of(path) == folder_of(module))
        || test.lines().filter(is_import).any(|line| has_word(line, name))
}

/// As in `locales/{language}.json`, `join(here, "locales")`, `"units" + ".txt"` or `*.json`.
fn may_build_path(code: &str, path: &str) -> bool {
    let is_no_quote = |c: char| !"\"'`/".contains(c);
    let is_about_files = |line: &&str| {
        let line = line.to_lowercase();
        ["/", "join(", "path", "dir", &format!(".{}", ending_of(path))]
            .iter()
            .any(|it| line.contains(it))
    };
    let parts = [Some(stem_of(name_of(path))), path.rsplit('/').nth(1)];
    let names_a_part =
        |line: &str| parts.iter().flatten().any(|part| stands_alone(line, part, is_no_quote));
    code.contains(&format!("*.{}", ending_of(path)))
        || code.lines().filter(is_about_files).any(names_a_part)
}

fn stem_of(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn has_word(text: &str, word: &str) -> bool {
    stands_alone(text, word, |c| c.is_alphanumeric() || c == '_')
}

fn stands_alone(text: &str, word: &str, goes_on: fn(char) -> bool) -> bool {
    !word.is_empty() && text::word_starts(text, word, goes_on).next().is_some()
}
