//! Test helpers that lie outside the tests' folders, such as `support/asserts.py`. A file's name
//! proves nothing, so this goes by the function that was changed.

use std::sync::LazyLock;

use regex::Regex;

use super::paths::{is_runner_config, is_source, is_test};
use super::{Edit, StartingFiles};
use crate::text;

const MAX_LOOKED_UP: usize = 10;

struct Function<'a> {
    name: &'a str,
    text: &'a str,
}

/// Whether the edit changes a function that does nothing but assert, and that only tests called.
pub(super) fn changes_a_helper(edit: &Edit, files: &dyn StartingFiles) -> bool {
    let Some(before) = edit.before.filter(|_| is_source(edit.path)) else { return false };
    let before = text::lenient(before);
    let after = text::lenient(edit.after.unwrap_or_default());
    let (asserting, others): (Vec<_>, Vec<_>) =
        functions(&before).into_iter().partition(only_asserts);
    let now = functions(&after);
    let is_changed = |old: &&Function| {
        let mut namesakes = now.iter().filter(|new| new.name == old.name).peekable();
        namesakes.peek().is_none() || namesakes.any(|new| !before.contains(new.text))
    };
    let mut changed = asserting.iter().filter(is_changed).take(MAX_LOOKED_UP);
    changed.any(|function| {
        !others.iter().any(|other| calls(other.text, function.name))
            && is_only_for_tests(function.name, edit.path, files)
    })
}

/// Each goes on for as long as its lines are indented further than its first.
fn functions(source: &str) -> Vec<Function<'_>> {
    static HEAD: LazyLock<Regex> = LazyLock::new(|| {
        let keyword = r"(?:(?:export|async|pub) )*(?:def|function|func|fn) (\w+)";
        let assigned =
            r"(?:export |const |(?:module\.)?exports\.)+(\w+) = (?:async )?(?:\(|function)";
        Regex::new(&format!(r"(?m)^( {{0,4}})(?:{keyword}|{assigned}).*"))
            .expect("the pattern is valid")
    });
    let mut functions = Vec::new();
    for head in HEAD.captures_iter(source) {
        let (Some(first), Some(name)) = (head.get(0), head.get(2).or(head.get(3))) else {
            continue;
        };
        let is_inside = |line: &&str| {
            let rest = line.get(head[1].len()..).unwrap_or_default();
            line.trim().is_empty() || rest.starts_with([' ', '\t', ')', '}'])
        };
        let body: usize =
            source[first.end()..].split_inclusive('\n').take_while(is_inside).map(str::len).sum();
        let text = source[first.start()..first.end() + body].trim_end();
        functions.push(Function { name: name.as_str(), text });
    }
    functions
}

fn only_asserts(function: &Function) -> bool {
    static ASSERTS: LazyLock<Regex> = LazyLock::new(|| {
        let signs = r"\bassert[ .]|\bassert(_\w+!?|!|[A-Z]\w*)?\(|AssertionError|\bexpect\(.*\)\.|\b(t|tb|pytest)\.(Fatal|Error|Fail|fail)";
        Regex::new(signs).expect("the pattern is valid")
    });
    static GIVES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b(return|yield) +\S|\b(self|this)\.\w+ *[-+]?= ")
            .expect("the pattern is valid")
    });
    let body = function.text.split_once('(').map_or("", |(_, body)| body);
    ASSERTS.is_match(body) && !GIVES.is_match(body)
}

fn calls(source: &str, name: &str) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    source.match_indices(&format!("{name}(")).any(|(place, _)| !source[..place].ends_with(is_word))
}

fn is_only_for_tests(name: &str, own_path: &str, files: &dyn StartingFiles) -> bool {
    let mut is_used = false;
    for path in files.sources().into_iter().filter(|path| *path != own_path) {
        let Some(text) = files.text(path).filter(|text| calls(text, name)) else { continue };
        if !is_test(path) && !is_runner_config(path) {
            return false;
        }
        // A test that expects it to fail is a test of it.
        is_used |= !["raises", "Raises", "throws", "toThrow"].iter().any(|sign| {
            text.match_indices(sign).any(|(place, _)| calls(text::head(&text[place..], 120), name))
        });
    }
    is_used
}
