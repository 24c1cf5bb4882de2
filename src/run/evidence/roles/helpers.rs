//! Test helpers that lie outside the tests' folders, such as `support/asserts.py`.

use std::sync::LazyLock;

use regex::Regex;

use super::paths::{is_runner_config, is_source, is_test, name_of};
use super::{Edit, StartingFiles};
use crate::text;

#[rustfmt::skip]
const WORDS_OF_HELPERS: &[&str] = &[
    "assertions", "asserts", "fakes", "harness", "matchers", "mocks", "stubs", "support",
    "testhelper", "testhelpers", "testlib", "testsupport", "testutil", "testutils",
];

/// Whether the file looks like a helper, and at the start only tests used it. A library's own modules
/// are often used only by its tests too, so that alone says nothing.
pub(super) fn is_helper(edit: &Edit, files: &dyn StartingFiles) -> bool {
    let Some(before) = edit.before.filter(|_| is_source(edit.path)) else { return false };
    if !looks_like_a_helper(edit.path, &text::lenient(before)) {
        return false;
    }
    let module = module_of(edit.path);
    let import =
        format!(r#"(?m)(import|from|require|use|^\s*(\w+ )?").*\b{}\b"#, regex::escape(module));
    let Ok(import) = Regex::new(&import) else { return false };
    let mut is_used = false;
    for path in files.sources().into_iter().filter(|path| *path != edit.path) {
        if !files.text(path).is_some_and(|text| import.is_match(&text)) {
            continue;
        }
        // What has tests of its own is the code under test.
        let is_its_test = name_of(path).split(['.', '_', '-']).any(|word| word == module);
        if is_test(path) || is_runner_config(path) {
            if is_its_test {
                return false;
            }
            is_used = true;
        } else if folder_of(path).is_empty()
            || !(is_named_so(path) && folder_of(path) == folder_of(edit.path))
        {
            return false;
        }
    }
    is_used
}

fn looks_like_a_helper(path: &str, text: &str) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        let defines = r"\b(def|function|func|fn|const) ([Aa]ssert|[Ee]xpect)[_A-Z(]";
        let imports =
            r#"^\s*(import|from) (pytest|unittest)\b|["'](node:assert|chai|vitest|testing)[/"']"#;
        Regex::new(&format!("(?m){defines}|{imports}")).expect("the pattern is valid")
    });
    is_named_so(path) || SIGNS.is_match(text)
}

fn is_named_so(path: &str) -> bool {
    path.to_lowercase().split(['/', '.', '_', '-']).any(|word| WORDS_OF_HELPERS.contains(&word))
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The name by which other files import it.
fn module_of(path: &str) -> &str {
    let stem = name_of(path).split('.').next().unwrap_or_default();
    let goes_by_folder = path.ends_with(".go") || ["__init__", "index", "mod"].contains(&stem);
    if goes_by_folder && path.contains('/') { name_of(folder_of(path)) } else { stem }
}
