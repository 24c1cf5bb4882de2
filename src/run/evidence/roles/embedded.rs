//! Tests inside Python and JavaScript source: doctests, and Vitest's in-source blocks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::paths::{ending_of, is_source};
use super::{Blends, Edit, Role};

/// Where a file's tests are, by the name of what they belong to.
pub(super) type Places<'a> = BTreeMap<&'a str, Vec<Range<usize>>>;

/// `None` unless the file held such tests, and they were changed.
pub(super) fn role_of(edit: &Edit) -> Option<Role> {
    let before = str::from_utf8(edit.before?).ok()?;
    let after = str::from_utf8(edit.after?).ok()?;
    let find = match ending_of(edit.path) {
        "py" if before.contains(">>>") => docstrings,
        _ if is_source(edit.path) && before.contains("import.meta.vitest") => vitest_blocks,
        _ => return None,
    };
    let crossed = |own: &str, other: &str| {
        let theirs = find(other);
        let mut edits = Vec::new();
        for (owner, places) in find(own) {
            let Some(others) = theirs.get(owner).filter(|it| it.len() == places.len()) else {
                continue;
            };
            for (place, other_place) in places.into_iter().zip(others) {
                let new = &other[other_place.clone()];
                if !tested_lines(&own[place.clone()]).eq(tested_lines(new)) {
                    edits.push((place, new.to_owned()));
                }
            }
        }
        with_edits(own, edits)
    };
    let with_starting_tests = crossed(after, before);
    if with_starting_tests == after {
        None
    } else if with_starting_tests == before {
        Some(Role::Test)
    } else {
        Some(Blends::of(with_starting_tests, crossed(before, after)))
    }
}

/// Of two edits that overlap, the later one is left out.
pub(super) fn with_edits(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut edited = String::new();
    let mut done = 0;
    for (range, new) in edits {
        let Some(kept) = text.get(done..range.start) else { continue };
        edited += kept;
        edited += &new;
        done = range.end;
    }
    edited + text.get(done..).unwrap_or_default()
}

/// Leaves out the prose of a docstring.
fn tested_lines(text: &str) -> impl Iterator<Item = &str> {
    let is_docstring = text.starts_with(['"', '\'']);
    let mut is_in_example = false;
    text.lines().map(str::trim).filter(move |line| {
        is_in_example = line.starts_with(">>>") || (is_in_example && !line.is_empty());
        is_in_example || !is_docstring
    })
}

/// Every string in triple quotes, under the name of the function or class above it.
fn docstrings(text: &str) -> Places<'_> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)""".*?"""|'''.*?'''|\b(?:def|class) +(\w+)"#)
            .expect("the pattern is valid")
    });
    let mut places = Places::new();
    let mut owner = "";
    for part in PARTS.captures_iter(text) {
        match part.get(1) {
            Some(name) => owner = name.as_str(),
            None => places.entry(owner).or_default().push(part.get_match().range()),
        }
    }
    places
}

/// Each runs from its condition to the brace that closes it.
fn vitest_blocks(text: &str) -> Places<'_> {
    let mut blocks: Vec<Range<usize>> = Vec::new();
    for (start, _) in text.match_indices("if (import.meta.vitest") {
        if blocks.last().is_some_and(|block| block.contains(&start)) {
            continue;
        }
        let mut depth = 0_usize;
        let closing = text[start..].match_indices(['{', '}']).find(|(_, brace)| {
            depth = if *brace == "{" { depth + 1 } else { depth.saturating_sub(1) };
            depth == 0
        });
        blocks.push(start..closing.map_or(text.len(), |(at, _)| start + at + 1));
    }
    Places::from([("", blocks)])
}
